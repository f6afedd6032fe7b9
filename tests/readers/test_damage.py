"""A file that cannot be read in full is an error, never grey or white pixels."""

import struct
import zlib

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from allred import AllredError
from allred.slides.opening import open_slide
from allred.slides.slide import Box
from tests.readers.images import described, read_all, texture, write_ome, write_tiff

PIXELS = texture()
WRITERS = {
    "png": lambda path: Image.fromarray(PIXELS).save(path, "PNG"),
    "jpeg": lambda path: Image.fromarray(PIXELS).save(path, "JPEG", quality=95),
    "jpeg tiles": lambda path: write_tiff(path, PIXELS, tile=(128, 128), compression="jpeg"),
    "ome": lambda path: write_ome(path, PIXELS, tile=(64, 64), compression="zlib"),
    "lzw strips": lambda path: Image.fromarray(PIXELS).save(path, "TIFF", compression="tiff_lzw"),
    "raw": lambda path: write_tiff(path, PIXELS),
}


@pytest.fixture(scope="module", params=WRITERS)
def whole(request, tmp_path_factory):
    """A path to write on, the bytes of a sound file, and its pixels."""
    path = tmp_path_factory.mktemp("damage") / "case 7"
    WRITERS[request.param](path)
    return path, path.read_bytes(), read_all(path)


@given(kept=st.floats(0, 0.95))
def test_a_truncated_file_is_refused_on_opening(whole, kept):
    path, content, _ = whole
    path.write_bytes(content[: int(kept * len(content))])
    with pytest.raises(AllredError, match=r"case 7 is (damaged|empty)"):
        described(path)


@pytest.mark.parametrize("kind", ["png", "jpeg", "jpeg tiles", "ome"])
def test_a_file_whose_copy_stopped_and_left_zeros_is_refused(tmp_path, kind):
    path = tmp_path / "case 7"
    WRITERS[kind](path)
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    with pytest.raises(AllredError, match="case 7 is damaged"):
        read_all(path)


def test_a_jpeg_that_lost_its_middle_is_refused(tmp_path):
    WRITERS["jpeg"](tmp_path / "a.jpg")
    content = (tmp_path / "a.jpg").read_bytes()
    (tmp_path / "a.jpg").write_bytes(content[:3000] + content[6000:])
    with pytest.raises(AllredError, match="damaged"):
        read_all(tmp_path / "a.jpg")


@pytest.mark.filterwarnings("ignore")
@given(place=st.integers(0, 300), value=st.integers(0, 255))
def test_a_damaged_header_raises_nothing_but_our_error(whole, place, value):
    path, content, _ = whole
    path.write_bytes(content[:place] + bytes([value]) + content[place + 1 :])
    try:
        with open_slide(path) as slide:
            overview = slide.overview(100)
    except AllredError as error:
        assert "case 7" in str(error)
    else:
        assert overview.dtype == np.uint8 and overview.shape[2] == 3


def test_a_closed_slide_does_not_read_another_file(tmp_path):
    closed = described(write_tiff(tmp_path / "a.tif", PIXELS))
    with open_slide(write_tiff(tmp_path / "b.tif", ~PIXELS)), pytest.raises(AllredError, match=r"a\.tif"):
        closed.read(Box(0, 0, 8, 8), 1)


def test_what_is_no_slide_is_named_as_such(tmp_path):
    (tmp_path / "notes.svs").write_text("not an image")
    (tmp_path / "folder").mkdir()
    Image.fromarray(PIXELS).save(tmp_path / "alone.mrxs", "JPEG")
    for name, cause in {
        "missing.svs": "does not exist",
        "notes.svs": "not a kind of image",
        "folder": "no DICOM slides",
        "alone.mrxs": "Put its folder 'alone'",
    }.items():
        with pytest.raises(AllredError, match=f"{name} .*{cause}"):
            described(tmp_path / name)


@pytest.mark.parametrize("side_px", [13_000, 60_000])
def test_a_picture_past_the_limit_is_refused_from_its_header(tmp_path, side_px):
    WRITERS["png"](tmp_path / "huge.png")
    content = (tmp_path / "huge.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side_px, side_px) + content[24:29]
    (tmp_path / "huge.png").write_bytes(
        content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]
    )
    with pytest.raises(AllredError, match="limit of 150 megapixels"):
        described(tmp_path / "huge.png")


@pytest.mark.parametrize(
    ("width_px", "height_px", "cause"),
    [
        (2_000_000, 100, "1,000,000 px a side"),
        (900_000, 900_000, "100 gigapixels"),
        (20_000, 20_000, "150 megapixels in one piece"),
        (70_000, 100, "strips wider than"),
    ],
)
def test_a_tiff_past_a_limit_is_refused_from_its_tags(tmp_path, width_px, height_px, cause):
    path = write_tiff(tmp_path / "huge.tif", PIXELS, compression="zlib", rowsperstrip=1000, metadata=None)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for tag, value in {
            "ImageWidth": width_px,
            "ImageLength": height_px,
            "RowsPerStrip": height_px,
        }.items():
            tiff.pages.first.tags[tag].overwrite(value, dtype="I")
    with pytest.raises(AllredError, match=cause):
        described(path)
