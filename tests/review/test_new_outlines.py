"""`allred rescore --roi`."""

import json
from pathlib import Path

import pytest
import shapely

from allred.flags import Flag
from allred.methods.default.doubt import Calls
from allred.report.files import read_summary
from allred.slides.synthetic import draw_slide
from allred.tables.points import read_points
from tests.study.arrays import build_array, drawn_core

STROMA, FOLD = shapely.box(20, 20, 200, 200), shapely.box(400, 20, 600, 150)


def features(**areas):
    return [
        {
            "type": "Feature",
            "geometry": area.__geo_interface__,
            "properties": {"objectType": "annotation", "classification": {"name": name.replace("_", " ")}},
        }
        for name, area in areas.items()
    ]


def tumor_in(folder, area):
    points = read_points(folder / "cells.csv")
    return points[shapely.intersects_xy(area, points.xy_px) & (points.tumor == 1)]


@pytest.fixture
def folder(allred, tmp_path):
    draw_slide(640, 480, stroma_share=0.0).save(tmp_path / "a.tif")
    assert not allred("score", "a.tif", "--all-nuclei", "--out", "results").error
    (tmp_path / "new.geojson").write_text(json.dumps(features(Stroma_example=STROMA, Exclude=FOLD)))
    (tmp_path / "fold.geojson").write_text(json.dumps(features(Exclude=FOLD)))
    return tmp_path / "results/a.tif"


@pytest.mark.parametrize("in_two_rounds", [False, True])
def test_new_outlines_count_and_corrections_win_over_them(allred, folder, tmp_path, in_two_rounds):
    before, everything = read_summary(folder / "result.json"), shapely.box(0, 0, 640, 480)
    rest = len(tumor_in(folder, everything - STROMA - FOLD))
    inside = tumor_in(folder, STROMA)
    x, y = inside[inside.grade == 0].xy_px[0]
    table = folder / "cells.csv"
    table.write_text("\n".join(table.read_text().replace(f"{x},{y},1,N", f"{x},{y},1,S").splitlines()[:-1]))
    if in_two_rounds:
        allred("rescore", table, "--out", "first")
        table = tmp_path / "first/cells.csv"

    run = allred("rescore", table, "--roi", "new.geojson", "--out", "new")

    result = read_summary(tmp_path / "new/result.json")
    assert "1 relabelled, 0 added, 1 deleted" in run.text
    assert tumor_in(tmp_path / "new", STROMA | FOLD).grade.tolist() == [3]
    assert (result.counts.total, result.correction.automatic.counts) == (rest, before.counts)
    assert {"examples_used", "outlines_revised"} <= {flag.code for flag in result.flags}
    assert (
        "Rescored with" not in allred("rescore", "new/cells.csv", "--roi", "new.geojson", "--out", "new").text
    )
    assert read_summary(tmp_path / "new/result.json").counts == result.counts


def test_outlines_exported_with_the_dots_count_but_ours_do_not(allred, folder, tmp_path):
    exported = json.loads((folder / "cells.geojson").read_text())["features"]
    assert exported[-1]["properties"]["classification"]["name"] == "Counted as tumor"
    (folder / "export.geojson").write_text(json.dumps(exported + features(Stroma_example=STROMA)))
    assert not allred("rescore", folder / "export.geojson", "--out", "new").error
    (folder / "unclear.geojson").write_text(json.dumps(exported + features(Zone_rouge=STROMA)))
    assert "were not used" in allred("rescore", folder / "unclear.geojson", "--out", "other").text
    assert [region.role for region in read_summary(tmp_path / "new/result.json").regions] == [
        "stroma_example"
    ]
    outline = json.loads((tmp_path / "new/cells.geojson").read_text())["features"][-1]["geometry"]
    assert shapely.geometry.shape(outline).contains(shapely.points([[110, 110], [320, 320]])).tolist() == [
        0,
        1,
    ]


def test_without_the_slide_areas_can_only_be_left_out(allred, folder, tmp_path):
    (tmp_path / "a.tif").rename("moved.tif")
    command = "rescore", folder / "cells.csv", "--out", "new", "--roi"
    assert "Give the slide with --image" in allred(*command, "new.geojson").error
    assert "without analysing the slide again" in allred(*command, "fold.geojson").text
    counts = read_summary(tmp_path / "new/result.json").counts
    assert counts.total == len(tumor_in(folder, shapely.box(0, 0, 640, 480) - FOLD))
    assert "without analysing" not in allred(*command, "fold.geojson", "--image", "moved.tif").text
    assert read_summary(tmp_path / "new/result.json").counts == counts


def test_without_the_slide_an_open_frame_that_matters_is_refused(allred, scored, tmp_path):
    table = scored() / "cells.csv"
    (tmp_path / "exclude.wkt").write_text(f"# Exclude\n{shapely.box(0, 0, 400, 40)}")
    command = "rescore", table, "--roi", "exclude.wkt", "--out", "new"
    assert "does not state its frame" in allred(*command).error
    assert not allred(*command, "--roi-frame", "top-left").error


def test_scoring_again_keeps_an_override_or_says_that_it_is_withdrawn(allred, folder):
    allred("override", folder, "--by", "Me", "--percent", "5", "--intensity", "weak")
    (folder / "report.html").unlink()
    allred("score", "a.tif", "--all-nuclei", "--out", "results")
    assert read_summary(folder / "result.json").percent_positive == 5
    run = allred("score", "a.tif", "--all-nuclei", "--roi", "fold.geojson", "--out", "results")
    assert "An override no longer holds" in run.text
    assert read_summary(folder / "result.json").override is None


def roles(folder):
    return sorted(region.role for region in read_summary(folder / "result.json").regions)


def test_dots_that_a_viewer_still_holds_do_not_undo_the_examples(allred, folder):
    dots = json.loads((folder / "cells.geojson").read_text())["features"]
    dots[1]["geometry"]["coordinates"].append(dots[0]["geometry"]["coordinates"].pop())
    export = folder / "export.geojson"
    export.write_text(json.dumps(dots + features(Stroma_example=STROMA)))
    allred("rescore", export, "--out", folder)
    first = read_summary(folder / "result.json")
    assert "1 relabelled, 0 added, 0 deleted" in allred("rescore", export, "--out", folder).text
    assert read_summary(folder / "result.json").counts == first.counts
    export.write_text(json.dumps(dots + features(Stroma_example=STROMA, Exclude=FOLD)))
    assert "1 relabelled, 0 added, 0 deleted" in allred("rescore", export, "--out", folder).text
    assert not len(tumor_in(folder, STROMA | FOLD))


def test_an_example_can_be_given_the_other_class_or_deleted(allred, folder, tmp_path):
    def rescore(**areas):
        (tmp_path / "e.geojson").write_text(json.dumps(features(**areas)))
        return allred("rescore", folder / "cells.csv", "--roi", "e.geojson", "--out", folder).text

    count = len(tumor_in(folder, STROMA))
    rescore(Stroma_example=STROMA)
    rescore(Tumor_example=STROMA)
    assert (roles(folder), len(tumor_in(folder, STROMA))) == (["tumor_example"], count)
    assert "Earlier examples still count: Tumor example." in rescore(Stroma_example=FOLD)
    assert "without Stroma example" in rescore(Tumor_example=STROMA)


def test_a_new_tumour_outline_does_not_drop_a_failed_control(allred, tmp_path):
    draw_slide(640, 480, stroma_share=0.0, percent_positive=0).save(tmp_path / "HER2.tif")
    for name, areas in (
        ("old", {"Tumor": shapely.box(0, 200, 640, 480), "Control": STROMA}),
        ("new", {"Tumor": shapely.box(0, 210, 640, 480)}),
    ):
        (tmp_path / f"{name}.geojson").write_text(json.dumps(features(**areas)))
    allred("score", "HER2.tif", "--all-nuclei", "--roi", "old.geojson", "--out", "results")
    allred("rescore", "results/HER2.tif/cells.csv", "--roi", "new.geojson", "--out", "new")
    result = read_summary(tmp_path / "new/result.json")
    assert (result.status, result.control) == ("indeterminate", "unstained")
    assert "says HER2" in allred("override", "new", "--by", "Me", "--percent", "0").text


def test_a_slide_analysed_as_pr_gets_the_doubts_of_er(allred, tmp_path, monkeypatch):
    doubt = Flag("uncertain_nuclei", "Low positive or positive.", declines=True, from_image=True)
    monkeypatch.setattr(Calls, "doubts", lambda calls, rows: [doubt] * (calls.marker == "ER"))
    draw_slide(640, 480).save(tmp_path / "a PR.tif")
    allred("score", "a PR.tif", "--out", "results")
    command = "rescore", "results/a PR.tif/cells.csv", "--marker", "ER", "--out", "new"
    text = allred(*command).text
    assert "Indeterminate" in text and "but it was scored as ER" in text and "scored as PR" not in text
    (tmp_path / "a PR.tif").unlink()
    assert "was analysed as PR" in allred(*command).text


@pytest.mark.parametrize("is_outlined", [False, pytest.param(True, marks=pytest.mark.full)])
def test_a_core_is_analysed_again_alone(allred, tmp_path, is_outlined):
    slide, centres = build_array({divmod(at, 2): drawn_core(90 * bool(at)) for at in range(4)})
    slide.save(tmp_path / "tma.tif")

    def outlines(name, side_px):
        halves = [shapely.box(x - side_px, y - 130, x + side_px, y + 130) for x, y in centres.values()]
        (tmp_path / name).write_text(json.dumps([f for half in halves for f in features(Tumor=half)]))
        return "--roi", name

    allred("score", "tma.tif", "--tma", *outlines("old.geojson", 130) * is_outlined, "--out", "results")
    new = outlines("new.geojson", 150)
    assert not allred("rescore", "results/tma.tif/A1/cells.csv", *new, "--out", "new").error
    allred("score", "tma.tif", "--tma", *new, "--out", "anew")
    rescored, anew = (read_summary(tmp_path / name / "result.json") for name in ("new", "anew/tma.tif/A1"))
    assert (rescored.counts, rescored.status, len(rescored.regions)) == (anew.counts, "negative", 1)


def test_a_model_folder_of_release_0_2_takes_examples(allred, folder):
    model = "--model", Path(__file__).parents[1] / "engine" / "model_0_2"
    allred("score", "a.tif", *model, "--out", "results")
    count = read_summary(folder / "result.json").counts.total
    run = allred("rescore", folder / "cells.csv", "--roi", "new.geojson", *model, "--out", "new")
    assert f"Before that, {count} nuclei were tumour" in run.text
