"""Real files, against the reference readers."""

import shutil

import numpy as np
import pytest
import tifffile
from openslide import OpenSlide

from allred import AllredError
from allred.errors import PixelSizeError
from allred.slides.opening import open_slide
from allred.slides.pixel_size import checked_pixel_size
from allred.slides.slide import UNSCANNED, Box
from tests.readers.images import binned, described, difference, read_all

SVS = "formats/CMU-1-Small-Region.svs"
JPEG_2000_SVS = "formats/tcga-cr-7395-01a-01-ts1.svs"
NDPI = "formats/test3-DAPI-2-(387).ndpi"
MRXS = "formats/Mirax2-Fluorescence-2.mrxs"
DICOM = "formats/multi_frame_jpeg_camelyon_challenge_image.dcm"
LYMPH_NODE = "slides/lymph-node-keratin.tif"


def check_agreement(path, box, expected):
    assert expected.std() > 5, "the box should hold tissue"
    with open_slide(path) as slide:
        assert np.array_equal(slide.read(box, 1), expected)
        for reduction in 2, 4, 8:
            pixels = slide.read(box, reduction)
            # The NDPI's reductions are the scanner's own levels, each compressed by itself.
            assert difference(pixels, binned(expected, reduction)) < (2.5 if path.suffix == ".ndpi" else 1.5)
            inner = box.grown(-3 * reduction)
            assert np.array_equal(slide.read(inner, reduction), pixels[3:-3, 3:-3])


@pytest.mark.parametrize(
    ("file", "left", "top"),
    [
        (SVS, 1000, 1400),
        (JPEG_2000_SVS, 2000, 1800),
        (NDPI, 1800, 2400),
        (DICOM, 400, 200),
        (LYMPH_NODE, 9000, 7000),
    ],
)
def test_pixels_agree_with_openslide(data, file, left, top):
    with OpenSlide(data / file) as reference:
        expected = np.asarray(reference.read_region((left, top), 0, (600, 400)))[..., :3]
    check_agreement(data / file, Box(left, top, left + 600, top + 400), expected)


@pytest.mark.parametrize("scanner", ["ndpi", "vsi"])
def test_ome_pixels_agree_with_tifffile(data, scanner):
    path = data / f"slides/OS-2-{scanner}.ome.tif"
    check_agreement(path, Box(400, 200, 1440, 1440), tifffile.imread(path)[200:1440, 400:1440])


@pytest.mark.parametrize(
    ("file", "size_um"),
    [(SVS, 0.499), (NDPI, 0.2282), (DICOM, 28.969), (LYMPH_NODE, 0.5), ("slides/OS-2-vsi.ome.tif", 0.3461)],
)
def test_a_file_with_no_extension_is_known_by_its_content(data, tmp_path, file, size_um):
    (tmp_path / "lame n° 1").symlink_to(data / file)
    with open_slide(tmp_path / "lame n° 1") as slide, open_slide(data / file) as original:
        assert slide.pixel_size.x_um == pytest.approx(size_um, abs=1e-4)
        assert np.array_equal(slide.overview(200), original.overview(200))


def test_a_folder_of_dicom_files_is_one_slide(data, tmp_path):
    (tmp_path / "image/series").mkdir(parents=True)
    shutil.copyfile(data / DICOM, tmp_path / "image/series/1")
    (tmp_path / "image/README").write_text("exported")
    assert np.array_equal(read_all(tmp_path / "image"), read_all(data / DICOM))


def test_a_folder_of_two_dicom_slides_is_refused(data, tmp_path):
    with OpenSlide(data / DICOM) as slide:
        series = slide.properties["dicom.SeriesInstanceUID"].encode()
    content = (data / DICOM).read_bytes()
    (tmp_path / "a.dcm").write_bytes(content)
    (tmp_path / "b.dcm").write_bytes(content.replace(series, b"2" + series[1:]))
    with pytest.raises(AllredError, match="2 DICOM slides"):
        described(tmp_path)


@pytest.mark.parametrize(("file", "cause"), [(JPEG_2000_SVS, "does not state"), (DICOM, "too coarse")])
def test_unusable_pixel_sizes(data, file, cause):
    with pytest.raises(PixelSizeError, match=f"{cause}.*--mpp"):
        checked_pixel_size(described(data / file), None)


def test_mrxs_bounds_unscanned_areas_and_missing_data(data):
    scanned = Box(12_000, 104_000, 16_000, 108_000)
    with open_slide(data / MRXS) as slide:
        assert slide.bounds_origin_px == (9153, 102664)
        assert (slide.read(Box(0, 0, 64, 64), 1) == UNSCANNED).all()
        pixels = slide.read(scanned, 4)
        assert pixels.mean() < 128
        assert np.array_equal(slide.read(scanned.grown(-404), 4), pixels[101:-101, 101:-101])
        with pytest.raises(AllredError, match=r"Mirax2-Fluorescence-2\.mrxs is damaged"):
            slide.read(Box(9152, 102_664, 19_592, 110_304), 2)


@pytest.mark.parametrize("file", [SVS, JPEG_2000_SVS, NDPI, DICOM])
@pytest.mark.parametrize("kept", [0.3, 0.6])
def test_a_truncated_scan_is_refused(data, tmp_path, file, kept):
    content = (data / file).read_bytes()
    (tmp_path / "cut").write_bytes(content[: int(kept * len(content))])
    with pytest.raises(AllredError, match="cut is damaged"):
        read_all(tmp_path / "cut")
