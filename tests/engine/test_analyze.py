"""`allred.analyze` on drawn slides, which prove plumbing, and on real ones."""

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import allred
from allred import AllredError, Region, Role, Settings
from allred.evaluation.matching import match_points
from allred.slides.synthetic import DrawnSlide, draw_slide

ALL_NUCLEI = Settings(all_nuclei=True)


@pytest.fixture(scope="module")
def drawn():
    return draw_slide(glass_um=20)


@pytest.fixture(scope="module")
def whole(drawn):
    return allred.analyze(drawn, settings=ALL_NUCLEI)


def slide_of(pixels, pixel_size_um=0.5):
    return DrawnSlide(np.ascontiguousarray(pixels), None, pixel_size_um)


def points(cells):
    return np.c_[cells.x_px, cells.y_px]


def codes(result):
    return {flag.code for flag in result.flags}


@pytest.mark.parametrize("pixel_size_um", [0.12, 0.25, 0.35, 0.5, 0.8])
def test_dots_lie_on_the_drawn_nuclei_with_their_grades_at_any_pixel_size(pixel_size_um):
    side_px = round(200 / pixel_size_um)
    slide = draw_slide(side_px, side_px, pixel_size_um=pixel_size_um)
    found, truth = allred.analyze(slide).cells, slide.truth[slide.truth.tumor]
    ours, theirs = match_points(points(found), points(truth), 3 / pixel_size_um)
    assert len(ours) > 0.95 * len(truth)
    assert np.abs(np.mean(points(found)[ours] - points(truth)[theirs], axis=0)).max() * pixel_size_um < 0.4
    assert np.mean(found.grade[ours] == truth.grade[theirs]) > 0.9


def test_pixels_that_are_not_square(drawn, whole):
    stretched = slide_of(cv2.resize(drawn.pixels, None, fx=1.5, fy=1))
    stretched.pixel_size = stretched.pixel_size._replace(x_um=0.5 / 1.5)
    found = allred.analyze(stretched).cells
    assert len(match_points(points(found) / (1.5, 1), points(whole.cells), 3)[0]) > 0.95 * len(whole.cells)


def test_holes_parts_overlaps_and_exclusions(drawn, whole):
    ring = shapely.box(40, 40, 400, 500) - shapely.box(100, 100, 200, 260)
    parts = shapely.box(300, 60, 500, 300) | shapely.box(600, 300, 900, 700)
    left_out = shapely.box(350, 0, 450, 120)
    regions = [Region(ring), Region(parts), Region(left_out, role=Role.EXCLUDE)]
    result = allred.analyze(drawn, regions, ALL_NUCLEI)

    def count_in(area):
        return shapely.intersects_xy(area - left_out, whole.cells.x_px, whole.cells.y_px).sum()

    assert [region.counts.total for region in result.regions] == [count_in(ring), count_in(parts), 0]
    assert result.counts.total == len(result.cells) == count_in(ring | parts)
    assert "no_tumor_outlined" in codes(whole) - codes(result)


@settings(max_examples=12)
@given(
    st.lists(st.tuples(st.integers(-100, 850), st.integers(-100, 650)), min_size=3, max_size=7),
    st.integers(128, 700),
)
def test_any_outline_and_tile_size_give_the_nuclei_of_the_whole_slide(drawn, whole, corners, tile_px):
    try:
        region = Region(shapely.Polygon(corners))
    except AllredError:
        return  # the corners lie on a line
    found = allred.analyze(drawn, [region], Settings(all_nuclei=True, tile_px=tile_px)).cells
    expected = whole.cells[shapely.intersects_xy(region.geometry, whole.cells.x_px, whole.cells.y_px)]
    assert len(found) == len(expected) == len(match_points(points(found), points(expected), 1)[0])


@pytest.mark.parametrize("image", ["slides/OS-2-ndpi.ome.tif", "cores/05.jpg"])
def test_tile_size_and_workers_change_no_score_on_real_tissue(data, image):
    size = {"pixel_size_um": 0.23} if image.endswith("jpg") else {}
    first, *others = (
        allred.analyze(data / image, settings=Settings(tile_px=tile_px, workers=workers, **size))
        for tile_px, workers in [(2048, 1), (256, 2), (600, 3)]
    )
    for other in others:
        assert (other.allred, other.status) == (first.allred, first.status)
        assert abs(len(other.cells) - len(first.cells)) < 0.001 * len(first.cells)
        assert abs(other.counts.total - first.counts.total) < 0.002 * first.counts.total


def test_a_control_is_reported_apart(drawn):
    regions = [
        Region(shapely.box(0, 0, 768, 576)),
        Region(shapely.box(0, 0, 250, 576), "Glands", Role.CONTROL),
    ]
    result = allred.analyze(drawn, regions, ALL_NUCLEI)
    assert result.control == "stained"
    assert result.counts.total == np.sum(result.cells.x_px > 250) == result.cells.tumor.sum()
    assert result.regions[1].counts.total == np.sum(result.cells.x_px <= 250) > 0


@pytest.mark.parametrize("area", [shapely.box(0, 0, 30, 30), shapely.box(5000, 5000, 6000, 6000)])
def test_a_region_on_no_tissue_is_not_negative(drawn, area):
    result = allred.analyze(drawn, [Region(area, "Astray")])
    assert result.status == "indeterminate"
    assert "empty_region" in codes(result)


def test_an_on_slide_control_is_not_added_to_a_negative_tumour():
    tumour, control = (
        draw_slide(1024, 832, percent_positive=0, glass_um=90),
        draw_slide(832, 832, glass_um=90),
    )
    slide = slide_of(np.hstack([tumour.pixels, control.pixels]))
    result = allred.analyze(slide)
    assert result.status == "indeterminate"
    assert "possible_control" in codes(result)
    assert [region.status for region in result.regions] == ["negative", "positive"]
    assert allred.analyze(slide, [Region(shapely.box(0, 0, 1024, 832))]).allred.total == 0


@pytest.mark.parametrize("unscanned", [0, 255])
def test_glass_and_unscanned_areas_are_skipped(drawn, whole, unscanned):
    pixels = np.full((3072, 4096, 3), unscanned, np.uint8)
    pixels[512:2048, 512:2560] = np.median(drawn.pixels[:8], axis=(0, 1))
    pixels[1024 : 1024 + 576, 1024 : 1024 + 768] = drawn.pixels
    result = allred.analyze(slide_of(pixels), settings=ALL_NUCLEI)
    assert result.run.white_point_rgb == pytest.approx(whole.run.white_point_rgb, abs=2)
    assert result.run.analyzed_area_mm2 < 0.25
    assert result.counts.total == pytest.approx(whole.counts.total, rel=0.02)
    assert result.allred == whole.allred
    assert "area_skipped" in codes(
        allred.analyze(slide_of(pixels), [Region(shapely.box(600, 600, 2500, 2000))])
    )


@pytest.mark.parametrize("light", [(1, 1, 1), (0.8, 0.8, 0.8), (1, 0.95, 0.82)])
def test_a_field_without_glass_under_any_lamp_gets_the_same_score(drawn, whole, light):
    inner = (drawn.pixels[64:-64, 64:-64] * np.array(light)).astype(np.uint8)
    expected = whole.cells[shapely.intersects_xy(shapely.box(64, 64, 704, 512), *points(whole.cells).T)]
    result = allred.analyze(slide_of(inner), settings=ALL_NUCLEI)
    assert result.h_score == pytest.approx(expected.tumor_counts().h_score, rel=0.1)


def test_blur_is_flagged_and_then_declined(drawn, whole):
    soft, smeared = (allred.analyze(slide_of(cv2.GaussianBlur(drawn.pixels, (0, 0), s))) for s in (1.7, 5))
    assert "blur" in codes(soft) - codes(whole)
    assert soft.status == "positive"
    assert "too_blurred" in codes(smeared)
    assert smeared.status == "indeterminate"


@pytest.mark.parametrize("method", ["default", "fauzi2022", "sarikoc2013"])
def test_focus_is_judged_alike_at_every_methods_pixel_size(data, method):
    result = allred.analyze(data / "bcdata" / "24.jpg", settings=Settings(method=method, pixel_size_um=0.25))
    assert not {"blur", "too_blurred"} & codes(result)


def test_a_grey_image_is_declined(drawn):
    result = allred.analyze(slide_of(drawn.pixels[..., [1, 1, 1]]))
    assert result.status == "indeterminate"
    assert "no_colour" in codes(result)


@pytest.mark.parametrize(
    "pixels", [np.full((1, 1, 3), 255), np.full((300, 2, 3), 0), np.full((200, 200, 3), 240)]
)
def test_an_empty_image_is_indeterminate(pixels):
    assert allred.analyze(slide_of(pixels.astype(np.uint8), 0.25)).status == "indeterminate"


@pytest.mark.parametrize(
    ("file", "code"),
    [("CMU-1-Small-Region.svs", "wrong_stain"), ("test3-DAPI-2-(387).ndpi", "not_brightfield")],
)
def test_other_stains_are_declined(data, file, code):
    result = allred.analyze(data / "formats" / file)
    assert (result.status, result.allred, result.flags[0].code) == ("indeterminate", None, code)


@pytest.mark.parametrize("pixel_size_um", [None, 0, -1, 0.00275, 352, float("nan")])
def test_a_missing_or_implausible_pixel_size_names_the_option(drawn, tmp_path, pixel_size_um):
    Image.fromarray(drawn.pixels).save(tmp_path / "field.jpg")
    with pytest.raises(AllredError, match=r"field\.jpg.*--mpp"):
        allred.analyze(tmp_path / "field.jpg", settings=Settings(pixel_size_um=pixel_size_um))


def test_a_tile_that_cannot_be_read_fails_the_image(drawn):
    class Torn(DrawnSlide):
        def read(self, box, reduction):
            if box.left > 300:
                raise AllredError("torn")
            return super().read(box, reduction)

    with pytest.raises(AllredError, match="torn"):
        allred.analyze(Torn(drawn.pixels, None, 0.5), settings=Settings(tile_px=128))


def test_a_heavy_brown_background_is_measured_and_flagged(drawn, whole):
    brown = (drawn.pixels * (np.array([225, 175, 148]) / whole.run.white_point_rgb)).astype(np.uint8)
    result = allred.analyze(slide_of(brown), settings=ALL_NUCLEI)
    assert codes(result) - codes(whole) >= {"tinted_background"}
    assert result.counts.total == pytest.approx(whole.counts.total, rel=0.05)
    assert result.percent_positive == pytest.approx(whole.percent_positive, abs=3)
