"""Wrong colours, pixel sizes and frames are declined, and what is merely unusual is not."""

import json

import cv2
import numpy as np
import pytest
import shapely

import allred
from allred.settings import Settings
from allred.slides.synthetic import DrawnSlide, draw_slide
from benchmarks.misreading import DAMAGE
from tests.readers.images import read_all

ALL_NUCLEI = Settings(all_nuclei=True)


@pytest.fixture(scope="module")
def pixels():
    return draw_slide(640, 640).pixels


def analyzed(pixels, size_um=0.5, regions=(), settings=ALL_NUCLEI):
    return allred.analyze(DrawnSlide(np.ascontiguousarray(pixels), None, size_um), regions, settings)


def refusals(result):
    return [flag.code for flag in result.flags if flag.declines]


@pytest.mark.parametrize("damage", [name for name in DAMAGE if name != "red and blue exchanged"])
def test_damaged_colour_is_declined(damage):
    [code] = refusals(analyzed(DAMAGE[damage](draw_slide(400, 400, glass_um=30).pixels)))
    assert code in ("impossible_colour", "wrong_stain", "not_brightfield")


@pytest.mark.parametrize(
    ("percent", "grades"), [(0, (0, 0, 1)), (30, (1, 1, 1)), (30, (0, 0, 1)), (100, (0, 0, 1))]
)
def test_red_and_blue_exchanged(percent, grades):
    shares = tuple(np.divide(grades, sum(grades)))
    stained = draw_slide(500, 500, percent_positive=percent, grade_shares=shares).pixels
    assert refusals(analyzed(stained[..., ::-1])) == ["impossible_colour"]


def test_a_negative_with_no_glass_is_declined(pixels):
    assert "as in a negative" in analyzed(~pixels).flags[0].message


def test_the_false_colours_of_an_image_server_are_blamed_on_the_background(pixels):
    result = analyzed((pixels * np.array([226, 133, 128]) / 255).astype(np.uint8))
    assert "background is not near white" in result.flags[0].message
    assert result.percent_positive is None


def test_green_ink_at_an_edge_is_no_fault_of_colour(pixels):
    inked = pixels.copy()
    inked[:, :120] = inked[:, :120] * np.array([0.2, 0.6, 0.3])
    assert "impossible_colour" not in refusals(analyzed(inked))


@pytest.mark.parametrize("side_px", [1000, pytest.param(12_000, marks=pytest.mark.full)])
def test_a_black_ground_is_not_fluorescence(pixels, side_px):
    ground = np.zeros((side_px, side_px, 3), np.uint8)
    ground[200:840, 300:940] = pixels
    alone, result = analyzed(pixels), analyzed(ground)
    assert result.status == alone.status == "positive"
    assert result.percent_positive == pytest.approx(alone.percent_positive, abs=2)
    assert result.counts.total == pytest.approx(alone.counts.total, rel=0.05)


def test_fluorescence_on_a_black_ground_is(pixels):
    glow = (255 - pixels[..., :1]).clip(40) - 40
    assert refusals(analyzed(glow * np.uint8([0, 0, 1]))) == ["not_brightfield"]


@pytest.mark.parametrize(("size_um", "fault"), [(1.2, "large"), (0.5 / 2.54, "small"), (0.125, "small")])
def test_a_wrong_pixel_size_is_declined(pixels, size_um, fault):
    result = analyzed(pixels, size_um)
    assert refusals(result) == ["pixel_size_doubtful"]
    assert f"probably too {fault}" in result.flags[0].message


@pytest.mark.parametrize("size_um", [0.4, 0.65])
def test_small_and_large_cells_pass(pixels, size_um):
    assert analyzed(pixels, size_um).status == "positive"


@pytest.mark.parametrize("method", ["default", pytest.param("sarikoc2013", marks=pytest.mark.full)])
def test_the_size_of_real_nuclei_for_any_method(data, method):
    field, settings = read_all(data / "bcdata/00.jpg"), Settings(method=method, all_nuclei=True)
    assert "pixel_size_doubtful" not in refusals(analyzed(field, 0.25, settings=settings))
    assert "pixel_size_doubtful" in refusals(analyzed(field, 0.635, settings=settings))


def test_an_open_frame_is_declined_only_where_the_score_depends_on_it(pixels, tmp_path):
    blue = cv2.transform(pixels, np.array([[1, 0, 0], [0.9, 0, 0], [0.5, 0, 0]])) + np.uint8([0, 20, 118])
    for name in "top.wkt", "top.top-left.wkt":
        (tmp_path / name).write_text("POLYGON ((0 0, 640 0, 640 600, 0 600, 0 0))")
    halves = np.vstack([pixels, blue])
    assert refusals(analyzed(halves, regions=tmp_path / "top.wkt")) == ["frame_doubtful"]
    assert analyzed(halves, regions=tmp_path / "top.top-left.wkt").status == "positive"
    # As Cytomine's viewer exports the top half, with a term and without.
    shape = {"type": "Polygon", "coordinates": [[[0, 1280], [640, 1280], [640, 680], [0, 680], [0, 1280]]]}
    for properties in {"path_class_name": "Tumor"}, {}:
        (export := tmp_path / "a.geojson").write_text(
            json.dumps({"geometry": shape, "properties": properties})
        )
        assert refusals(analyzed(halves, regions=export)) == ["frame_doubtful"]
    assert analyzed(np.vstack([pixels, pixels]), regions=tmp_path / "top.wkt").status == "positive"


@pytest.mark.parametrize(
    "boxes",
    [[(0, 0, 640, 600)], [(0, 0, 640, 600), (0, 680, 640, 1280)]],
    ids=["one half", "halves that change places"],
)
def test_an_open_frame_is_declined_where_both_are_positive_but_not_equally(pixels, tmp_path, boxes):
    halves = np.vstack([pixels, draw_slide(640, 640, percent_positive=20, stroma_share=0.1).pixels])
    for name in "a.wkt", "a.top-left.wkt", "a.cytomine.wkt":
        (tmp_path / name).write_text("\n".join(shapely.box(*box).wkt for box in boxes))
    down, up = (analyzed(halves, regions=tmp_path / f"a.{frame}.wkt") for frame in ("top-left", "cytomine"))
    assert down.status == up.status == down.regions[0].status == up.regions[0].status == "positive"
    assert down.regions[0].percent_positive > up.regions[0].percent_positive + 20
    assert refusals(analyzed(halves, regions=tmp_path / "a.wkt")) == ["frame_doubtful"]
