import pytest
from PIL import Image

from allred.errors import PixelSizeError
from allred.slides.pixel_size import checked_pixel_size
from tests.readers.images import described, texture, write_ome, write_tiff

PIXELS = texture(64, 48)


@pytest.mark.parametrize(
    ("resolution", "unit", "expected_um"),
    [
        ((20_000, 20_000), "centimeter", (0.5, 0.5)),
        (((4_000_000, 100), (4_000_000, 100)), "centimeter", (0.25, 0.25)),
        ((50_800, 101_600), "inch", (0.5, 0.25)),
        ((2_000, 2_000), "millimeter", (0.5, 0.5)),
    ],
)
def test_tiff_resolution_honours_fraction_and_unit(tmp_path, resolution, unit, expected_um):
    path = write_tiff(tmp_path / "field.tif", PIXELS, resolution=resolution, resolutionunit=unit)
    assert described(path).pixel_size[:2] == pytest.approx(expected_um)


@pytest.mark.parametrize("unit", ["um", "micron", "\\u00B5m"])
def test_imagej_calibration(tmp_path, unit):
    path = write_tiff(tmp_path / "field.tif", PIXELS, imagej=True, resolution=(4, 4), metadata={"unit": unit})
    assert described(path).pixel_size[:2] == pytest.approx((0.25, 0.25))


@pytest.mark.parametrize(("unit", "scale"), [("µm", 1), ("nm", 1000), ("mm", 0.001)])
def test_ome_sizes_with_their_units_outrank_the_tags(tmp_path, unit, scale):
    sizes = {"PhysicalSizeX": 0.25 * scale, "PhysicalSizeY": 0.4 * scale}
    units = {"PhysicalSizeXUnit": unit, "PhysicalSizeYUnit": unit}
    path = write_ome(tmp_path / "a.ome.tif", PIXELS, metadata=sizes | units, resolution=(50_800, 50_800))
    assert described(path).pixel_size == (pytest.approx(0.25), pytest.approx(0.4), "OME metadata")


@pytest.mark.parametrize("stated", ["0.2527", "0,2527"])
@pytest.mark.parametrize("compression", ["jpeg", "zlib"])
def test_aperio_description(tmp_path, stated, compression):
    description = f"Aperio Image Library v12\n64x48 (16x16) JPEG/RGB Q=70|AppMag = 40|MPP = {stated}|Left = 2"
    options = {"tile": (16, 16), "compression": compression, "description": description, "metadata": None}
    assert described(write_tiff(tmp_path / "a.svs", PIXELS, **options)).pixel_size[:2] == (0.2527, 0.2527)


@pytest.mark.parametrize("suffix", ["tif", "png", "jpg"])
@pytest.mark.parametrize("dpi", [None, 72, 96, 300, 1200])
def test_a_screen_or_print_resolution_is_no_pixel_size(tmp_path, suffix, dpi):
    path = tmp_path / f"field.{suffix}"
    Image.fromarray(PIXELS).save(path, **({"dpi": (dpi, dpi)} if dpi else {}))
    with pytest.raises(PixelSizeError, match=rf"field\.{suffix} does not state .* --mpp"):
        checked_pixel_size(described(path), None)


@pytest.mark.parametrize(
    "options",
    [
        {"resolution": (2, 2), "resolutionunit": "none"},
        {"resolution": (0, 0), "resolutionunit": "centimeter"},
        {"imagej": True, "resolution": (1, 1), "metadata": {"unit": "pixel"}},
        {"ome": True, "metadata": {"PhysicalSizeX": 1, "PhysicalSizeXUnit": "pixel"}},
    ],
)
def test_a_resolution_with_no_length_is_no_pixel_size(tmp_path, options):
    assert described(write_tiff(tmp_path / "field.tif", PIXELS, **options)).pixel_size is None


def test_an_implausible_size_is_refused_with_its_source(tmp_path):
    path = write_ome(tmp_path / "a.ome.tif", PIXELS, metadata={"PhysicalSizeX": 0.00275})
    with pytest.raises(PixelSizeError, match=r"0\.00275 µm \(OME metadata\)"):
        checked_pixel_size(described(path), None)
