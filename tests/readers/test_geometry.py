"""Every way of storing an image gives the same pixels in the same places."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import cv2
import imagecodecs
import numpy as np
import pytest
import simplejpeg
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from allred.slides.opening import open_slide
from allred.slides.slide import UNSCANNED, Box
from tests.readers.images import binned, described, difference, read_all, texture, write_ome, write_tiff

WIDTH, HEIGHT = 333, 217
PIXELS = texture(WIDTH, HEIGHT)
PLANES = np.moveaxis(PIXELS, 2, 0)
JPEG = {"compression": "jpeg", "compressionargs": {"level": 98}}
RGB_JPEG = {"compression": "jpeg", "compressionargs": {"level": 98, "outcolorspace": "rgb"}}


def write_pyramid(path):
    with tifffile.TiffWriter(path, ome=True) as tiff:
        tiff.write(PIXELS, tile=(64, 64), subifds=2, compression="zlib")
        for step in 2, 4:
            small = cv2.resize(PIXELS, (WIDTH // step, HEIGHT // step), interpolation=cv2.INTER_AREA)
            tiff.write(small, tile=(64, 64), subfiletype=1, compression="zlib")


def write_jpeg_planes(path):
    padded = np.pad(PLANES, [(0, 0), (0, 256 - HEIGHT), (0, 384 - WIDTH)], mode="edge")
    tiles = (imagecodecs.jpeg8_encode(plane, 98) for plane in padded.copy())
    write_ome(path, tiles, "CYX", shape=PLANES.shape, dtype="u1", tile=(256, 384), compression="jpeg")


LOSSLESS = {
    "png": lambda path: Image.fromarray(PIXELS).save(path, "PNG"),
    "bmp": lambda path: Image.fromarray(PIXELS).save(path, "BMP"),
    "one raw strip": lambda path: write_tiff(path, PIXELS),
    "raw planes": lambda path: write_tiff(path, PLANES, photometric="rgb", planarconfig="separate"),
    "strips of 7 rows": lambda path: write_tiff(path, PIXELS, rowsperstrip=7, compression="lzw", predictor=2),
    "strips of 16 rows": lambda path: write_tiff(path, PIXELS, rowsperstrip=16),
    "bigtiff tiles": lambda path: write_tiff(path, PIXELS, tile=(48, 80), bigtiff=True, byteorder=">"),
    "ome planar tiles": lambda path: write_ome(path, PLANES, "SYX", tile=(64, 64), compression="zstd"),
    "ome page for each colour": lambda path: write_ome(path, PLANES, "CYX", tile=(64, 64)),
    "ome jpeg 2000": lambda path: write_ome(path, PIXELS, tile=(128, 128), compression="jpeg2000"),
    "ome pyramid": write_pyramid,
}
LOSSY = {
    "jpeg": lambda path: Image.fromarray(PIXELS).save(path, "JPEG", quality=98),
    "ycbcr jpeg tiles": lambda path: write_tiff(path, PIXELS, tile=(64, 64), **JPEG),
    "rgb jpeg tiles": lambda path: write_tiff(path, PIXELS, tile=(48, 48), **RGB_JPEG),
    "jpeg strips": lambda path: write_tiff(path, PIXELS, rowsperstrip=32, **JPEG),
    "jpeg planes": write_jpeg_planes,
    "shared jpeg tables": lambda path: Image.fromarray(PIXELS).save(
        path, "TIFF", compression="jpeg", quality=98
    ),
}


@pytest.fixture(scope="module", params=[*LOSSLESS, *LOSSY])
def stored(request, tmp_path_factory):
    """A slide, in a file with no extension, and how far its pixels may be from the original's."""
    path = tmp_path_factory.mktemp("stored") / "coupe n° 1 é"
    (LOSSLESS | LOSSY)[request.param](path)
    with open_slide(path) as slide:
        yield slide, 0.4 if request.param in LOSSLESS else 2.5


@pytest.mark.parametrize("reduction", [1, 2, 4, 8, 16])
def test_a_read_is_the_mean_of_its_squares(stored, reduction):
    slide, tolerance = stored
    assert (slide.width_px, slide.height_px) == (WIDTH, HEIGHT)
    pixels = slide.read(Box(0, 0, WIDTH // reduction, HEIGHT // reduction).scaled(reduction), reduction)
    assert pixels.dtype == np.uint8
    assert difference(pixels, binned(PIXELS, reduction)) < tolerance


@given(st.sampled_from([1, 2, 4, 8, 32]), st.data())
def test_a_pixel_is_the_same_in_any_box(stored, reduction, data):
    slide, _ = stored
    whole = Box(0, 0, WIDTH // reduction, HEIGHT // reduction)
    left, top = data.draw(st.integers(0, whole.right - 1)), data.draw(st.integers(0, whole.bottom - 1))
    right, bottom = (
        data.draw(st.integers(left + 1, whole.right)),
        data.draw(st.integers(top + 1, whole.bottom)),
    )
    box = Box(left, top, right, bottom)
    expected = slide.read(whole.scaled(reduction), reduction)[box.slices_in(whole)]
    assert np.array_equal(slide.read(box.scaled(reduction), reduction), expected)


@pytest.mark.parametrize("side_px", [50, 83, 100, 200, 333, 5000])
def test_an_overview_runs_from_edge_to_edge(stored, side_px):
    overview = stored[0].overview(side_px)
    height, width = overview.shape[:2]
    assert 0.74 * min(side_px, WIDTH) <= width <= min(side_px, WIDTH)
    assert abs(height - width * HEIGHT / WIDTH) <= 1
    assert difference(overview, cv2.resize(PIXELS, (width, height), interpolation=cv2.INTER_AREA)) < 6


def test_threads_read_the_same_pixels_and_own_them(stored):
    slide, _ = stored
    boxes = [Box(left, left // 2, left + 100, left // 2 + 90) for left in range(0, 200, 10)]
    expected = [slide.read(box, 1).copy() for box in boxes]
    slide.read(boxes[0], 1)[:] = 0
    with ThreadPoolExecutor(4) as pool:
        assert all(map(np.array_equal, pool.map(lambda box: slide.read(box, 1), boxes), expected))


def test_an_overview_takes_a_slightly_coarser_level_over_a_much_finer_one(tmp_path):
    with tifffile.TiffWriter(tmp_path / "levels.tif") as tiff:
        for side, shade in (1024, 10), (256, 20), (64, 30):
            tiff.write(np.full((side, side, 3), shade, np.uint8), tile=(64, 64), subfiletype=side < 1024)
    with open_slide(tmp_path / "levels.tif") as slide:
        assert [slide.overview(side)[0, 0, 0] for side in (70, 200, 300, 500)] == [30, 20, 20, 10]
        assert slide.read(Box(0, 0, 64, 64), 4).max() == 10


def test_a_slide_with_no_pyramid_is_never_held_whole(tmp_path):
    tile = simplejpeg.encode_jpeg(np.full((512, 512, 3), 200, np.uint8), colorsubsampling="420")
    tiles = (tile for _ in range(40 * 30))
    shape = 30 * 512, 40 * 512, 3
    path = write_tiff(
        tmp_path / "flat.tif", tiles, shape=shape, dtype="u1", tile=(512, 512), compression="jpeg"
    )
    tracemalloc.start()
    try:
        with open_slide(path) as slide:
            overview = slide.overview(640)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert difference(overview, np.full((480, 640, 3), 200)) < 1
    assert peak_bytes < np.prod(shape) / 50


def test_tiles_that_were_not_scanned_are_white(tmp_path):
    tiles = iter([PIXELS[:64, :64], None, None, PIXELS[64:128, 64:128]])
    pixels = read_all(
        write_tiff(tmp_path / "sparse.tif", tiles, shape=(128, 128, 3), dtype="u1", tile=(64, 64))
    )
    assert np.array_equal(pixels[64:, 64:], PIXELS[64:128, 64:128])
    assert (pixels[:64, 64:] == UNSCANNED).all()


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_turned_picture_is_read_as_a_viewer_shows_it(tmp_path, suffix, orientation):
    turn = Image.Transpose
    undo = [None, turn.FLIP_LEFT_RIGHT, turn.ROTATE_180, turn.FLIP_TOP_BOTTOM, turn.TRANSPOSE]
    undo = [*undo, turn.ROTATE_90, turn.TRANSVERSE, turn.ROTATE_270][orientation - 1]
    image = Image.fromarray(PIXELS) if undo is None else Image.fromarray(PIXELS).transpose(undo)
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = tmp_path / f"field.{suffix}"
    image.save(path, exif=exif, dpi=(50_800, 25_400), **({"quality": 98} if suffix == "jpg" else {}))

    assert difference(read_all(path), PIXELS) < 2.5
    slide = described(path)
    assert ("orientation" in slide.notes) == (orientation > 1)
    assert slide.pixel_size[:2] == pytest.approx((1, 0.5) if orientation >= 5 else (0.5, 1))
