"""The task, from the files that the App Engine provides to those that it collects."""

import csv
import io
import json
import subprocess
import sys

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from scipy.spatial import KDTree

from allred import Region, Role, Settings, analyze
from allred.app_engine import task
from allred.display import counts_text
from allred.slides.files import open_slide
from tests.app_engine import engine
from tests.cytomine.lab import OUTLINE, synthetic

HEIGHT_PX = synthetic().height_px
ANNOTATION = engine.y_up(OUTLINE, HEIGHT_PX)
FIGURES = "allred_score", "percent_positive", "h_score"


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    return synthetic().save(tmp_path_factory.mktemp("slide") / "slide.tif")


def run(folder, code=0, **values):
    """The synthetic nuclei are no test of the tumour call, so every nucleus is counted."""
    engine.provide(folder / "in", **{"score_all_nuclei": True} | values)
    assert task.run_task(folder / "in", folder / "out") == code
    return engine.collect(folder / "out")


def failure(folder, **values):
    outputs = run(folder, code=1, **values)
    assert outputs["status"] == "Failed"
    assert_no_score(outputs)
    assert all(geometry.is_empty for geometry in outputs["dots"])
    assert json.loads(outputs["result_json"]) == {"error": " ".join(outputs["flags"])}
    return " ".join(outputs["flags"])


def assert_no_score(outputs):
    assert [outputs[key] for key in FIGURES] == ["No score"] * 3


def dots_of(outputs):
    return shapely.get_coordinates(outputs["dots"][:4])


def share_on_nuclei(xy_up):
    truth = synthetic().truth
    distances, _ = KDTree(np.column_stack([truth.x_px, HEIGHT_PX - truth.y_px])).query(xy_up)
    return np.mean(distances < 5)


def test_a_slide_with_an_outline_gets_the_result_of_the_library(slide, tmp_path):
    engine.provide(tmp_path / "in", image=slide, include=ANNOTATION, marker="PR", score_all_nuclei=True)
    subprocess.run([sys.executable, "-m", "allred.app_engine", "in", "out"], cwd=tmp_path, check=True)

    outputs = engine.collect(tmp_path / "out")
    local = analyze(slide, [Region(OUTLINE)], Settings(marker="PR", all_nuclei=True))
    score = local.allred
    assert outputs["status"] == "Positive"
    assert outputs["allred_score"] == f"{score.total} ({score.proportion} + {score.intensity})"
    assert float(outputs["percent_positive"].rstrip("%")) == pytest.approx(local.percent_positive, abs=0.06)
    assert float(outputs["h_score"].split()[0]) == pytest.approx(local.h_score, abs=0.06)
    assert outputs["cell_counts"] == counts_text(local.counts)
    assert outputs["flags"] == [flag.message for flag in local.flags]
    assert json.loads(outputs["result_json"])["run"]["marker"] == "PR"
    assert "data:image/" in outputs["report_html"]

    rows = list(csv.DictReader(io.StringIO(outputs["cells_csv"])))
    for grade, dots in zip("NWMS", outputs["dots"], strict=True):
        listed = [(float(row["x"]), HEIGHT_PX - float(row["y"])) for row in rows if row["grade"] == grade]
        np.testing.assert_allclose(shapely.get_coordinates(dots), listed)
    assert share_on_nuclei(dots_of(outputs)) > 0.9
    assert shapely.intersects_xy(ANNOTATION.buffer(0.01), dots_of(outputs)).all()


def test_outlines_leave_out_and_mark_a_control(slide, tmp_path):
    left_out, control = shapely.box(20, 20, 120, 100), shapely.box(300, 20, 430, 140)
    outputs = run(
        tmp_path,
        image=slide,
        include=ANNOTATION,
        leave_out=engine.y_up(left_out, HEIGHT_PX),
        marked_control=engine.y_up(control, HEIGHT_PX),
    )
    regions = [Region(OUTLINE), Region(left_out, role=Role.EXCLUDE), Region(control, role=Role.CONTROL)]
    local = analyze(slide, regions, Settings(all_nuclei=True))
    assert outputs["cell_counts"] == counts_text(local.counts)
    assert json.loads(outputs["result_json"])["control"] == local.control != "not_marked"
    assert not shapely.contains_xy(engine.y_up(left_out | control, HEIGHT_PX), dots_of(outputs)).any()


@settings(max_examples=4)
@given(left=st.floats(0, 90), bottom=st.floats(0, 70))
def test_a_crops_dots_land_on_the_slides_nuclei_inside_the_annotation(tmp_path_factory, left, bottom):
    folder = tmp_path_factory.mktemp("crop")
    shell = np.add([(0, 0), (350, 30), (320, 280), (40, 200)], (left, bottom))
    annotation = shapely.Polygon(shell) - shapely.Point(left + 120, bottom + 90).buffer(45)
    offset = engine.provide_crop(folder / "in", synthetic(), annotation)

    on_slide = dots_of(run(folder, pixel_size_um=0.5)) + offset

    assert share_on_nuclei(on_slide) > 0.9
    assert shapely.intersects_xy(annotation.buffer(0.01), on_slide).all()
    truth = synthetic().truth
    due = shapely.contains_xy(annotation, truth.x_px, HEIGHT_PX - truth.y_px).sum()
    assert len(on_slide) == pytest.approx(due, rel=0.15)


def test_real_tissue_scores_alike_as_a_slide_and_as_a_crop_with_its_outline_drawn_in(data, tmp_path):
    file = data / "slides" / "OS-2-ndpi.ome.tif"
    with open_slide(file) as real:
        shell = np.array([(0.03, 0.02), (0.97, 0.1), (0.7, 0.65), (0.1, 0.95)])
        annotation = shapely.Polygon(shell * (real.width_px, real.height_px))
        offset = engine.provide_crop(tmp_path / "in", real, annotation)
        pixel_size_um = real.pixel_size.x_um
    # Cytomine asks its image server for a crop with the annotation drawn on it.
    with Image.open(tmp_path / "in" / "image") as crop:
        line = [(x - offset[0], crop.height - (y - offset[1])) for x, y in annotation.exterior.coords]
        ImageDraw.Draw(crop).line(line, "red")
        crop.save(tmp_path / "in" / "image", "PNG", compress_level=1)
    (whole := tmp_path / "whole").mkdir()

    as_crop = run(tmp_path, pixel_size_um=pixel_size_um, score_all_nuclei=False)
    as_slide = run(whole, image=file, include=annotation, score_all_nuclei=False)

    ours, theirs = (json.loads(outputs["result_json"]) for outputs in (as_crop, as_slide))
    assert ours["status"] == theirs["status"] == "positive"
    assert ours["percent_positive"] == pytest.approx(theirs["percent_positive"], abs=3)
    distances, _ = KDTree(dots_of(as_slide)).query(dots_of(as_crop) + offset)
    assert np.mean(distances * pixel_size_um < 2) > 0.85


def test_an_indeterminate_result_has_no_figure_and_a_negative_one_has_zeros(slide, tmp_path):
    outputs = run(tmp_path, image=slide, include=shapely.box(50, 50, 170, 170))
    assert outputs["status"] == "Indeterminate"
    assert_no_score(outputs)
    assert "a score needs 100" in outputs["flags"][0]
    assert json.loads(outputs["result_json"])["allred"] is None
    assert len(dots_of(outputs)) == outputs["cells_csv"].count("\n") - 1 > 0

    unstained = synthetic(percent_positive=0).save(tmp_path / "unstained.tif")
    outputs = run(tmp_path, image=unstained, include=ANNOTATION)
    assert outputs["status"] == "Negative"
    assert [outputs[key] for key in FIGURES] == ["0 (0 + 0)", "0.0%", "0.0 of 300"]


def test_bare_glass_still_gives_every_output(tmp_path):
    Image.new("RGB", (300, 200), "white").save(glass := tmp_path / "glass.png")
    outputs = run(tmp_path, image=glass, pixel_size_um=0.5, score_all_tissue=True, show_positive_only=True)
    assert outputs["status"] == "Indeterminate"
    assert_no_score(outputs)
    assert [dots.is_empty for dots in outputs["dots"]] == [True] * 4


def test_fewer_dots_do_not_change_the_score(slide, tmp_path):
    sampled = run(tmp_path, image=slide, include=ANNOTATION, show_at_most=60)
    positive = run(tmp_path, image=slide, include=ANNOTATION, show_positive_only=True)
    every = run(tmp_path, image=slide, include=ANNOTATION, show_at_most=0)

    for key in *FIGURES, "cell_counts", "cells_csv":
        assert sampled[key] == positive[key] == every[key]
    assert positive["dots"] == [shapely.MultiPoint(), *every["dots"][1:]]
    in_fields = dots_of(every)[shapely.contains_xy(sampled["dots"][4], dots_of(every))]
    assert 0 < len(in_fields) <= 60
    np.testing.assert_array_equal(dots_of(sampled), in_fields)
    assert f"{len(in_fields)} of {len(dots_of(every))} dots" in sampled["flags"][-1]


def test_unset_inputs_and_stray_spaces_mean_the_defaults(slide, tmp_path):
    unset = dict.fromkeys(key for key, each in engine.DESCRIPTOR["inputs"].items() if "default" in each)
    outputs = run(tmp_path, image=slide, **unset | {"leave_out": "", "score_all_tissue": "\ufeff true\r\n"})
    record = json.loads(outputs["result_json"])["run"]
    assert (record["marker"], record["method"], record["pixel_size_um"]) == ("ER", "default", 0.5)
    assert any("No tumour was outlined" in flag for flag in outputs["flags"])


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"include": None}, '"Score all tissue"'),
        ({"include": None, "leave_out": ANNOTATION}, '"Tumour outline"'),
        ({"include": shapely.Point(5, 5)}, "encloses no area"),
        ({"include": "POLYGON ((0 0, 1 1, 0 1, 0 0))"}, "not a GeoJSON geometry"),
        ({"include": shapely.box(100, 100, 900, 300)}, "reaches outside the image"),
        ({"pixel_size_um": 25}, '"Pixel size (µm)"'),
        ({"pixel_size_um": "NaN"}, '"Pixel size (µm)"'),
        ({"pixel_size_um": "0,5"}, "pixel_size_um"),
        ({"marker": "HER2"}, "marker"),
        ({"show_at_most": -1}, "show_at_most"),
        ({"image": "<b>not a picture</b>"}, "not a kind of image"),
        ({"image": None}, "does not exist"),
    ],
)
def test_bad_input_is_explained_in_the_outputs(slide, tmp_path, capsys, values, words):
    message = failure(tmp_path, **{"image": slide, "include": ANNOTATION} | values)
    assert words in message and "--mpp" not in message
    assert capsys.readouterr().err == f"Failed. {message}\n"


def test_a_crop_that_cannot_be_placed_or_scaled_is_refused(tmp_path):
    engine.provide_crop(tmp_path / "in", synthetic(), ANNOTATION)
    assert '"Pixel size (µm)"' in failure(tmp_path)
    assert "cannot be placed" in failure(tmp_path, pixel_size_um=0.5, leave_out=shapely.box(9, 9, 99, 99))

    with Image.open(tmp_path / "in" / "image") as crop:
        crop.reduce(2).save(tmp_path / "in" / "image", "PNG")
    assert "but its picture has" in failure(tmp_path, pixel_size_um=0.5, leave_out="")


def test_a_picture_that_a_tag_turns_is_refused(tmp_path):
    exif = Image.Exif()
    exif[274] = 3
    Image.fromarray(synthetic().pixels).save(photo := tmp_path / "photo.jpg", exif=exif)
    assert "orientation tag" in failure(tmp_path, image=photo, include=ANNOTATION, pixel_size_um=0.5)


def test_a_crash_replaces_an_earlier_score_with_a_failure(slide, tmp_path, monkeypatch, capsys):
    run(tmp_path, image=slide, include=ANNOTATION, show_at_most=60)
    monkeypatch.setattr(task, "analyze", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in failure(tmp_path, image=slide, include=ANNOTATION)
    assert "Traceback" in capsys.readouterr().err


def test_missing_folders_get_a_message(tmp_path, capsys):
    assert task.run_task(tmp_path / "absent", tmp_path / "out") == 1
    (tmp_path / "file").touch()
    assert task.run_task(tmp_path, tmp_path / "file") == 1
    first, second = capsys.readouterr().err.splitlines()
    assert "App Engine task" in first and "Cannot write" in second
