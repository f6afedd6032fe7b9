"""Example outlines decide their nuclei, and teach the rest of the image."""

import json

import numpy as np
import pytest
import shapely
from PIL import Image
from typer.testing import CliRunner

import allred
from allred.cli import app
from allred.regions.tumor_area import tumor_area
from allred.slides.synthetic import DrawnSlide, draw_slide
from benchmarks import examples

TUMOR, STROMA = allred.Role.TUMOR_EXAMPLE, allred.Role.STROMA_EXAMPLE


def circle(x_px, y_px, role):
    return allred.Region(shapely.Point(x_px, y_px).buffer(100), role=role)


@pytest.fixture(scope="module")
def two_tissues():
    """A brown tumour beside a blue one, which stands for benign glands that the network counts too."""
    halves = draw_slide(700, 700, percent_positive=100), draw_slide(700, 700, percent_positive=0)
    return DrawnSlide(np.hstack([half.pixels for half in halves]), None, 0.5)


def test_one_kind_of_example_teaches_the_rest(two_tissues):
    plain = allred.analyze(two_tissues)
    taught = allred.analyze(two_tissues, [circle(900, 200, STROMA), circle(1200, 500, STROMA)])
    assert np.array_equal(taught.cells.x_px, plain.cells.x_px)
    assert plain.percent_positive == pytest.approx(50, abs=8)
    assert taught.percent_positive > 75
    assert taught.counts.positive > 0.95 * plain.counts.positive


def test_examples_outside_the_outline_teach_and_are_not_scored(two_tissues):
    outline = allred.Region(shapely.box(0, 0, 1400, 380))
    plain = allred.analyze(two_tissues, [outline])
    taught = allred.analyze(two_tissues, [outline, circle(900, 520, STROMA), circle(1200, 520, STROMA)])
    assert len(taught.cells) == len(plain.cells)
    assert taught.percent_positive > plain.percent_positive + 10


@pytest.mark.parametrize("method", ["default", "fauzi2022"])
@pytest.mark.parametrize("all_nuclei", [False, True])
def test_examples_decide_the_nuclei_inside_them(method, all_nuclei):
    shown = circle(150, 150, TUMOR), circle(380, 350, STROMA)
    settings = allred.Settings(method=method, all_nuclei=all_nuclei)
    cells = allred.analyze(draw_slide(512, 512), shown, settings).cells
    for example, is_tumor in zip(shown, (True, False), strict=True):
        assert set(cells.tumor[shapely.contains_xy(example.geometry, cells.x_px, cells.y_px)]) == {is_tumor}


def test_a_file_of_examples_alone_scores_all_tissue_and_is_recorded(two_tissues, tmp_path):
    Image.fromarray(two_tissues.pixels).save(tmp_path / "field.png")
    feature = {
        "type": "Feature",
        "geometry": shapely.geometry.mapping(circle(1000, 350, STROMA).geometry),
        "properties": {"classification": {"name": "Stroma example"}},
    }
    (tmp_path / "examples.geojson").write_text(json.dumps(feature))
    arguments = [tmp_path / "field.png", "--mpp", 0.5, "--roi", tmp_path / "examples.geojson"]
    assert (
        CliRunner().invoke(app, ["score", *map(str, arguments), "--out", str(tmp_path / "out")]).exit_code
        == 0
    )
    result = json.loads(next(tmp_path.rglob("result.json")).read_text())
    assert {"examples_used", "examples_moved", "no_tumor_outlined"} <= {
        flag["code"] for flag in result["flags"]
    }
    assert "stroma_example" in [region["role"] for region in result["regions"]]
    assert result["percent_positive"] > 60


@pytest.mark.full
def test_examples_make_no_real_image_worse(data):
    shares = examples.kept_shares(data, draws=3)
    for image, draws in shares.items():
        assert np.nanmin((draws[:, 1] - draws[:, 0]) @ (1, -1)) > -0.02, image
    tumor_kept, other_kept = np.nanmean([draws[:, 1] for draws in shares.values()], axis=(0, 1))
    assert tumor_kept >= 0.95
    assert other_kept <= 0.08


def test_the_tumour_outline_holds_the_tumour_and_little_else(two_tissues):
    cells = allred.analyze(two_tissues, [circle(900, 200, STROMA), circle(1200, 500, STROMA)]).cells
    area = tumor_area(cells, 0.5)
    is_inside = shapely.intersects_xy(area, cells.x_px, cells.y_px)
    assert area.is_valid
    assert is_inside[cells.tumor].mean() > 0.85
    assert is_inside[~cells.tumor].mean() < 0.15
    assert tumor_area(cells[~cells.tumor], 0.5).is_empty
