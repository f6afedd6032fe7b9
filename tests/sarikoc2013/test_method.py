import csv
import json

import numpy as np
import pytest
from scipy.spatial import KDTree
from typer.testing import CliRunner

import allred
from allred.cli import app
from allred.methods import shipped_model
from allred.methods.model_folder import ModelFolder
from allred.methods.sarikoc2013 import read_tree
from allred.slides.synthetic import DrawnSlide, draw_slide
from allred.tables.points import read_points_by_image

METHOD = "sarikoc2013"


def analyzed(slide, **settings):
    return allred.analyze(slide, settings=allred.Settings(method=METHOD, workers=1, **settings))


def assert_same_cells(first, second):
    assert len(first) > 100
    for column in "x_px", "y_px", "grade":
        np.testing.assert_array_equal(getattr(first, column), getattr(second, column))


@pytest.mark.parametrize(
    ("percent", "shares", "status", "total"),
    [(0, (1, 1, 1), "negative", 0), (100, (0, 0, 1), "positive", 8)],
)
def test_plain_slides_get_their_score(percent, shares, status, total):
    slide = draw_slide(512, 512, percent_positive=percent, grade_shares=shares, stroma_share=0)
    result, truth = analyzed(slide), slide.truth
    assert (result.status, result.allred.total) == (status, total)
    distance_px, _ = KDTree(np.c_[truth.x_px, truth.y_px]).query(np.c_[result.cells.x_px, result.cells.y_px])
    assert np.mean(distance_px < 2) > 0.9
    assert len(result.cells) > 0.7 * len(truth)
    assert {"all_nuclei_counted", "one_threshold"} <= {flag.code for flag in result.flags}


@pytest.mark.parametrize("pixel_size_um", [0.25, 0.5, 0.37])
def test_the_tile_grid_changes_nothing(pixel_size_um):
    side_px = round(220 / pixel_size_um)
    slide = draw_slide(side_px, side_px, pixel_size_um=pixel_size_um, percent_positive=90, stroma_share=0)
    assert_same_cells(analyzed(slide, tile_px=160).cells, analyzed(slide, tile_px=2048).cells)


def test_a_strand_that_a_tile_cuts_short_is_no_nucleus():
    slide = draw_slide(880, 880, pixel_size_um=0.25, percent_positive=100, stroma_share=0)
    slide.pixels[300:340] = 205
    slide.pixels[317:323] = 40
    cells = analyzed(slide, tile_px=128).cells
    assert not (abs(cells.y_px - 320) < 10).any()
    assert_same_cells(cells, analyzed(slide).cells)


def test_the_tile_grid_changes_nothing_on_real_tissue(data):
    core = data / "cores" / "01.jpg"
    assert_same_cells(*(analyzed(core, pixel_size_um=0.23, tile_px=side).cells for side in (512, 1536)))


def test_the_shipped_tree_calls_brown_nuclei_positive_on_another_scanner(data):
    """A rebuilt tree can lean on its training scanner's texture, and then call dark nuclei negative."""
    grades = []
    for image, dots in read_points_by_image(data / "bcdata/points.csv").items():
        cells = analyzed(data / "bcdata" / image, pixel_size_um=0.25).cells
        distance_px, _ = KDTree(np.c_[dots.x_px, dots.y_px][dots.positive == 1]).query(
            np.c_[cells.x_px, cells.y_px]
        )
        grades += cells.grade[distance_px < 12].tolist()
    assert len(grades) > 200
    assert np.count_nonzero(grades) > 0.95 * len(grades)


@pytest.mark.parametrize("grey", [0, 180, 255])
def test_a_blank_image_is_indeterminate(grey):
    result = analyzed(DrawnSlide(np.full((200, 200, 3), grey, np.uint8), None, 0.25))
    assert (result.status, len(result.cells)) == ("indeterminate", 0)


def test_allred_score_runs_it(tmp_path):
    slide = draw_slide(512, 512, percent_positive=90)
    arguments = ["score", str(slide.save(tmp_path / "er.tif")), "--out", str(tmp_path / "out")]
    assert CliRunner().invoke(app, [*arguments, "--method", METHOD]).exit_code == 0
    written = json.loads((tmp_path / "out/er.tif/result.json").read_text())
    rows = list(csv.DictReader((tmp_path / "out/er.tif/cells.csv").read_text().splitlines()))
    assert written["run"]["method"] == METHOD
    assert written["run"]["model_hash"] == ModelFolder.open(shipped_model(METHOD)).hash
    assert written["status"] == "positive"
    assert [row["grade"] for row in rows] == ["NWMS"[grade] for grade in analyzed(slide).cells.grade]


def test_the_shipped_printout_is_of_the_shipped_tree():
    folder = shipped_model(METHOD)
    assert (folder / "tree.txt").read_text().endswith(str(read_tree(ModelFolder.open(folder))))


@pytest.mark.parametrize(
    ("parameters", "tree", "message"),
    [
        ({}, b"[]", "not a tree"),
        ({}, b'{"classes":["a"],"root":{"type":"class_leaf","examples":1,"label":0}}', "unknown grades"),
        ({"pixel_size_um": 0}, None, "pixel_size_um"),
        ({"min_area": 100}, None, "unknown field `min_area`"),
    ],
)
def test_a_bad_model_is_a_clear_error(tmp_path, parameters, tree, message):
    files = {"tree.json": tree} if tree else ModelFolder.open(shipped_model(METHOD)).files()
    ModelFolder.write(tmp_path, METHOD, parameters, files)
    with pytest.raises(allred.AllredError, match=message):
        analyzed(draw_slide(128, 128), model=tmp_path)
