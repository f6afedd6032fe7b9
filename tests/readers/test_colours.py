import itertools
import struct

import imagecodecs
import numpy as np
import pytest
import simplejpeg
import tifffile
from PIL import Image, ImageCms

from allred import AllredError
from allred.slides.opening import open_slide
from allred.slides.slide import UNSCANNED
from tests.readers.images import described, difference, read_all, texture, write_ome, write_tiff

PIXELS = texture()
PLANES = np.moveaxis(PIXELS, 2, 0)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [(mode, suffix) for mode in ("RGBA", "P", "L", "LA", "1") for suffix in ("png", "tif")]
    + [("CMYK", "tif"), ("CMYK", "jpg"), ("L", "jpg"), ("P", "bmp"), ("RGB", "webp")],
)
def test_any_mode_is_read_as_rgb(tmp_path, mode, suffix):
    path = tmp_path / f"field.{suffix}"
    Image.fromarray(PIXELS).convert(mode).save(path)
    with Image.open(path) as saved:
        assert difference(read_all(path), np.asarray(saved.convert("RGB"))) < 0.5


def test_grey_with_white_as_zero(tmp_path):
    path = write_tiff(tmp_path / "field.tif", ~PIXELS[..., 0], photometric="miniswhite")
    assert np.array_equal(read_all(path), PIXELS[..., [0, 0, 0]])


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("kind", ["png", "big-endian strip", "tiles"])
def test_sixteen_bits_are_scaled_by_the_range_in_use(tmp_path, bits, kind):
    deep = np.round(PIXELS / 255 * (2**bits - 1)).astype(np.uint16)
    deep[0, 0] = 65535  # a hot pixel
    path = tmp_path / "field"
    if kind == "png":
        path.write_bytes(imagecodecs.png_encode(deep))
    else:
        write_tiff(path, deep, **({"tile": (64, 64)} if kind == "tiles" else {"byteorder": ">"}))
    assert np.array_equal(read_all(path)[1:], PIXELS[1:])
    assert described(path).notes["bit depth"].startswith(f"{bits} bits")


def test_every_level_of_a_sixteen_bit_pyramid_is_scaled_alike(tmp_path):
    with tifffile.TiffWriter(tmp_path / "deep.tif") as tiff:
        for side, value in (256, 4100), (64, 4090):
            tiff.write(np.full((side, side, 3), value, np.uint16), tile=(64, 64), subfiletype=side < 256)
    with open_slide(tmp_path / "deep.tif") as slide:
        assert slide.overview(64).max() == slide.overview(256).max() == 64


@pytest.mark.parametrize("kind", ["png", "unassalpha", "assocalpha"])
def test_transparent_black_is_unscanned(tmp_path, kind):
    rgba = np.dstack([PIXELS, np.full(PIXELS.shape[:2], 255, np.uint8)])
    rgba[:40] = 0
    rgba[40] = 0, 0, 0, 128
    path = tmp_path / "field"
    if kind == "png":
        Image.fromarray(rgba).save(path, "PNG")
    else:
        write_tiff(path, rgba, extrasamples=[kind], tile=(64, 64))
    pixels = read_all(path)
    assert (pixels[:40] == UNSCANNED).all()
    assert (pixels[40] == 127).all()
    assert np.array_equal(pixels[41:], PIXELS[41:])


def test_a_transparent_palette_entry_is_unscanned(tmp_path):
    image = Image.fromarray(np.array([[0, 1]], np.uint8))
    image.putpalette([0, 0, 0, 120, 80, 40])
    image.save(tmp_path / "field.png", transparency=0)
    assert read_all(tmp_path / "field.png").tolist() == [[[UNSCANNED] * 3, [120, 80, 40]]]


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_colour_profile_is_recorded_and_not_applied(tmp_path, suffix):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_and_blue_swapped = srgb.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    path = tmp_path / f"field.{suffix}"
    Image.fromarray(PIXELS).save(path, icc_profile=red_and_blue_swapped)
    assert np.array_equal(read_all(path), PIXELS)
    assert "not applied" in described(path).notes["colour profile"]


def grey_ink_profile():
    """A CMYK profile in which any ink prints a middle grey."""
    ramp = bytes(range(256))
    corners = b"".join(
        bytes([128 if any(inks) else 255, 128, 128]) for inks in itertools.product((0, 1), repeat=4)
    )
    identity = struct.pack(">9i", *(65536 * np.eye(3, dtype=int)).ravel())
    table = b"mft1" + bytes([0, 0, 0, 0, 4, 3, 2, 0]) + identity + 4 * ramp + corners + 3 * ramp
    header = struct.pack(">I4xI12s12x4s88x", 144 + len(table), 0x02100000, b"prtrCMYKLab ", b"acsp")
    return header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_cmyk_goes_through_its_profile(tmp_path, suffix):
    path = tmp_path / f"field.{suffix}"
    Image.new("CMYK", (16, 16), (255, 0, 0, 0)).save(path, icc_profile=grey_ink_profile())
    assert difference(read_all(path), np.full((16, 16, 3), 119)) < 3
    assert described(path).notes["colour profile"].startswith("applied")


@pytest.mark.parametrize("subsampling", ["444", "420"])
def test_ycbcr_tiles_under_an_rgb_tag(tmp_path, subsampling):
    """As Bio-Formats writes them."""
    pixels = np.ascontiguousarray(PIXELS[:128, :128])
    tile = simplejpeg.encode_jpeg(pixels, 98, colorsubsampling=subsampling)
    options = {"shape": pixels.shape, "dtype": "u1", "tile": (128, 128), "compression": "jpeg"}
    path = write_tiff(tmp_path / "slide.tif", iter([tile]), **options)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages.first.tags["PhotometricInterpretation"].overwrite(tifffile.PHOTOMETRIC.RGB)
    assert difference(read_all(path), pixels) < 2.5


@pytest.mark.parametrize(
    "channel", [{"Name": ["Blue", "Green", "Red"]}, {"Color": [0x0000FFFF, 0x00FF00FF, -0x00FFFF01]}]
)
def test_separate_channels_are_put_in_their_stated_order(tmp_path, channel):
    path = write_ome(tmp_path / "bgr.ome.tif", PLANES[::-1], "CYX", {"Channel": channel})
    assert np.array_equal(read_all(path), PIXELS)


@pytest.mark.parametrize(
    ("channels", "metadata"),
    [(2, {}), (4, {}), (7, {}), (3, {"Channel": {"ContrastMethod": ["Fluorescence"] * 3}})],
)
def test_fluorescence_channels_are_refused(tmp_path, channels, metadata):
    path = write_ome(tmp_path / "plex.ome.tif", np.ones((channels, 32, 32), np.uint16), "CYX", metadata)
    with pytest.raises(AllredError, match=r"plex\.ome\.tif .* not a brightfield"):
        read_all(path)


@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.uint32])
def test_samples_with_no_known_white_are_refused(tmp_path, dtype):
    with pytest.raises(AllredError, match="8-bit or 16-bit RGB"):
        read_all(write_tiff(tmp_path / "field.tif", PIXELS.astype(dtype), photometric="rgb"))


@pytest.mark.parametrize("axes", ["ZYXS", "ZCYX", "CZYX", "ImageJ"])
def test_a_z_stack_gives_its_middle_plane(tmp_path, axes):
    stack = np.stack([texture(seed=1), texture(seed=2), PIXELS, texture(seed=3), texture(seed=4)])
    path = tmp_path / "stack.tif"
    if axes == "ImageJ":
        write_tiff(path, stack, imagej=True, metadata={"axes": "ZYXS"})
    else:
        write_ome(path, stack.transpose(["ZYXS".index(axis) for axis in axes.replace("C", "S")]), axes)
    assert np.array_equal(read_all(path), PIXELS)
    assert "3 of 5" in described(path).notes["focal plane"]


@pytest.mark.parametrize("ome", [True, False])
@pytest.mark.parametrize("other", [texture(seed=1), texture(150, 130)])
def test_one_of_several_images_is_not_picked_silently(tmp_path, ome, other):
    with tifffile.TiffWriter(tmp_path / "two.tif", ome=ome) as tiff:
        for pixels in PIXELS, other:
            tiff.write(pixels, metadata={"PhysicalSizeX": 0.5} if ome else None)
    with pytest.raises(AllredError, match="2 separate images"):
        read_all(tmp_path / "two.tif")


def test_labels_and_overviews_beside_the_scan_are_passed_over(tmp_path):
    with tifffile.TiffWriter(tmp_path / "vsi.ome.tif") as tiff:
        tiff.write(texture(300, 300), metadata={"Name": "label"})
        tiff.write(texture(180, 60), metadata={"Name": "2x", "PhysicalSizeX": 3.4})
        tiff.write(PIXELS, metadata={"Name": "20x", "PhysicalSizeX": 0.34})
    assert np.array_equal(read_all(tmp_path / "vsi.ome.tif"), PIXELS)
    assert described(tmp_path / "vsi.ome.tif").pixel_size.x_um == 0.34
