"""CZI and OME-Zarr, files of several scenes, and sound files that cannot be read."""

import sys

import cv2
import numpy as np
import pytest
import simplejpeg
import tifffile
import zarr
from PIL import Image
from pylibCZIrw import czi

from allred import AllredError
from allred.regions.region_file import read_regions
from allred.slides.opening import open_slide
from allred.slides.slide import UNSCANNED, Box
from tests.readers.images import binned, described, difference, read_all, texture, write_tiff

PIXELS = texture(400, 272)
OTHER = texture(200, 136, seed=1)
HALF = cv2.resize(PIXELS, (200, 136), interpolation=cv2.INTER_AREA)


def write_czi(path, *scenes, planes=({},)):
    with czi.create_czi(str(path), compression_options="zstd0:") as file:
        for number, (pixels, corner) in enumerate(scenes):
            for plane in planes:
                file.write(np.ascontiguousarray(pixels[..., ::-1]), corner, dict(plane), scene=number)
        file.write_metadata(scale_x=0.25e-6, scale_y=0.5e-6)
    return path


def write_zarr(path, *levels, version=3, name="", colours=("FF0000", "00FF00", "0000FF")):
    group = zarr.open_group(path, mode="w", zarr_format=version)
    datasets = []
    for number, pixels in enumerate(levels):
        group.create_array(
            str(number), data=np.moveaxis(pixels, 2, 0)[None, :, None], chunks=(1, 1, 1, 128, 128)
        )
        scale = [1, 1, 1, 500 * 2**number, 250 * 2**number]
        datasets.append(
            {"path": str(number), "coordinateTransformations": [{"type": "scale", "scale": scale}]}
        )
    axes = [{"name": "t", "type": "time"}, {"name": "c", "type": "channel"}]
    axes += [{"name": axis, "type": "space", "unit": "nanometer"} for axis in "zyx"]
    metadata = {
        "multiscales": [{"name": name, "axes": axes, "datasets": datasets}],
        "omero": {"channels": [{"color": colour} for colour in colours]},
    }
    group.attrs.update({"ome": metadata} if version == 3 else metadata)
    return path


TWELVE_BITS = (PIXELS * (4095 / 255)).round().astype(np.uint16)
WRITERS = {
    "czi": lambda path: write_czi(path, (PIXELS, (-70_000, 300))),
    "czi of 12 bits": lambda path: write_czi(path, (TWELVE_BITS, (0, 0))),
    "czi stack": lambda path: write_czi(path, (PIXELS, (0, 0)), planes=[{"Z": z} for z in range(3)]),
    "zarr 2": lambda path: write_zarr(path, PIXELS, HALF, version=2),
    "zarr 3 of 12 bits": lambda path: write_zarr(path, TWELVE_BITS),
    "zarr in blue, green, red": lambda path: write_zarr(
        path, PIXELS[..., ::-1], colours=("0000FF", "00FF00", "FF0000")
    ),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_pixels_and_their_size(tmp_path, kind):
    with open_slide(WRITERS[kind](tmp_path / "case 7")) as slide:
        assert slide.pixel_size[:2] == pytest.approx((0.25, 0.5))
        assert np.array_equal(slide.read(Box(0, 0, 400, 272), 1), PIXELS)
        assert difference(slide.read(Box(40, 80, 360, 240), 4), binned(PIXELS[80:240, 40:360], 4)) < 0.5
        assert difference(slide.overview(200), HALF) < 1


def test_the_overview_of_a_large_czi_is_in_place(tmp_path):
    large = cv2.resize(PIXELS, (4000, 2720))
    with open_slide(write_czi(tmp_path / "a.czi", (large, (500, -90)))) as slide:
        assert difference(slide.overview(1000), binned(large, 4)) < 2


def test_every_scene_of_a_czi_is_read(tmp_path):
    path = write_czi(tmp_path / "a.czi", (PIXELS, (0, 0)), (OTHER, (500, 0)))
    pixels = read_all(path)
    assert np.array_equal(pixels[:, :400], PIXELS) and np.array_equal(pixels[:136, 500:], OTHER)
    assert (pixels[:, 400:500] == UNSCANNED).all()
    (tmp_path / "a.geojson").write_text('{"type": "Polygon", "coordinates": [[[0, 0], [9, 0], [9, 9]]]}')
    with pytest.raises(AllredError, match="drawn on one scene"):
        read_regions(tmp_path / "a.geojson", described(path))


def test_a_converted_slide_may_hold_a_label_but_no_second_scene(tmp_path):
    zarr.open_group(tmp_path, mode="w", zarr_format=2).attrs["bioformats2raw.layout"] = 3
    write_zarr(tmp_path / "0", PIXELS, version=2)
    write_zarr(tmp_path / "1", OTHER, version=2, name="label image")
    assert np.array_equal(read_all(tmp_path), PIXELS)
    write_zarr(tmp_path / "2", OTHER, version=2, name="Scene 2")
    with pytest.raises(AllredError, match="2 separate images"):
        described(tmp_path)


def write_pages(path, *images, ome=False, **options):
    with tifffile.TiffWriter(path, ome=ome) as tiff:
        for pixels in images:
            tiff.write(pixels, metadata={"PhysicalSizeX": 0.25} if ome else None, **options)
    return path


@pytest.mark.parametrize(
    "write",
    [
        lambda path: write_pages(path, PIXELS, OTHER, ome=True),
        lambda path: write_pages(path, PIXELS, OTHER, tile=(64, 64)),
        lambda path: write_pages(path, OTHER[:70, :50], PIXELS),
        lambda path: write_czi(path, (PIXELS, (0, 0)), (OTHER, (0, 0))),
        lambda path: write_czi(path, (PIXELS, (0, 0)), planes=[{"T": 0}, {"T": 1}]),
        lambda path: Image.fromarray(HALF).save(
            path, "PNG", save_all=True, append_images=[Image.fromarray(OTHER)]
        ),
    ],
)
def test_a_second_scene_of_any_shape_is_not_dropped(tmp_path, write):
    write(tmp_path / "two")
    with pytest.raises(AllredError, match="two holds 2 separate images"):
        described(tmp_path / "two")


def test_neither_the_same_shape_nor_a_word_in_its_name_hides_a_scene(tmp_path):
    def on_glass(pixels):
        scene, middle = np.full_like(pixels, 250), slice(3 * len(pixels) // 10, 7 * len(pixels) // 10)
        scene[middle] = pixels[middle] // 4
        return scene

    write_pages(
        tmp_path / "alike", on_glass(texture(400, 1200)), on_glass(texture(200, 600, seed=1)), ome=True
    )
    with tifffile.TiffWriter(tmp_path / "named", ome=True) as tiff:
        for pixels, name in (PIXELS, "ER"), (OTHER, "double label 2"), (OTHER[:60], "a.svs - macro image"):
            tiff.write(pixels, metadata={"Name": name})
    for name in "alike", "named":
        with pytest.raises(AllredError, match="2 separate images"):
            described(tmp_path / name)


@pytest.mark.parametrize("ome", [False, True])
def test_smaller_copies_need_no_mark(tmp_path, ome):
    thumbnail = cv2.resize(PIXELS, (57, 39), interpolation=cv2.INTER_AREA)
    assert np.array_equal(read_all(write_pages(tmp_path / "a", PIXELS, thumbnail, HALF, ome=ome)), PIXELS)


def test_another_makers_header_gives_the_pixel_size(tmp_path):
    header = "Motic V1.0.0\n400x272|AppMag = 40|MPP = 0.26|OffsetZ = 0"
    assert described(write_pages(tmp_path / "a.svs", PIXELS, description=header)).pixel_size.x_um == 0.26


def test_unmarked_ycbcr_under_an_rgb_tag(tmp_path):
    grey = PIXELS[:128, :128].mean(axis=2, keepdims=True)
    pixels = (0.8 * grey + 0.2 * PIXELS[:128, :128]).astype(np.uint8)
    marked = simplejpeg.encode_jpeg(pixels, 98, colorsubsampling="444")
    assert marked[6:10] == b"JFIF"
    options = {"shape": pixels.shape, "dtype": "u1", "tile": (128, 128), "compression": "jpeg"}
    path = write_tiff(tmp_path / "a.tif", iter([marked[:2] + marked[20:]]), **options)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages.first.tags["PhotometricInterpretation"].overwrite(tifffile.PHOTOMETRIC.RGB)
    assert difference(read_all(path), pixels) < 2


def write_leica(path):
    header = '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01"></scn>'
    write_pages(path, PIXELS, tile=(64, 64), description=header)


def write_unknown_compression(path):
    with tifffile.TiffFile(write_pages(path, PIXELS, compression="zlib"), mode="r+") as tiff:
        tiff.pages.first.tags["Compression"].overwrite(tifffile.COMPRESSION.JBIG)


SOUND = {
    "a.scn": write_leica,
    "a.bif": lambda path: write_pages(
        path, PIXELS, tile=(64, 64), extratags=[(700, 1, 8, b"<iScan/>", True)]
    ),
    "a.vsi": lambda path: write_pages(path, PIXELS),
    "a.tif": write_unknown_compression,
    "a.jp2": lambda path: Image.fromarray(PIXELS).save(path),
    "a.isyntax": lambda path: path.write_text('<DataObject ObjectType="DPUfsImport">'),
    "a.zarr": lambda path: zarr.create_array(path, data=PIXELS),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_file_is_unsupported_and_not_damaged(tmp_path, name):
    SOUND[name](tmp_path / name)
    with pytest.raises(AllredError, match=f"{name} is in an unsupported format .* Convert it") as refusal:
        read_all(tmp_path / name)
    assert "damaged" not in str(refusal.value)


@pytest.mark.parametrize("write", [write_leica, WRITERS["czi"]])
def test_half_of_such_a_file_is_damaged(tmp_path, write):
    write(tmp_path / "cut")
    content = (tmp_path / "cut").read_bytes()
    (tmp_path / "cut").write_bytes(content[: len(content) // 2])
    with pytest.raises(AllredError, match="cut is damaged"):
        read_all(tmp_path / "cut")


def test_fluorescence_is_refused(tmp_path):
    for path in (
        write_czi(tmp_path / "a", (PIXELS[..., :1], (0, 0))),
        write_zarr(tmp_path / "b", PIXELS[..., :2]),
    ):
        with pytest.raises(AllredError, match="not a brightfield"):
            described(path)


@pytest.mark.parametrize(
    ("kind", "module", "extra"), [("czi", "pylibCZIrw", "czi"), ("zarr 2", "zarr", "zarr")]
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, kind, module, extra):
    path = WRITERS[kind](tmp_path / "a")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(AllredError, match=f"unsupported until .* `{extra}`"):
        described(path)
