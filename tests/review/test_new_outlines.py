"""`allred rescore --roi`."""

import json

import pytest
import shapely

from allred.demo import draw_slide
from allred.report.files import read_summary
from allred.tables.points import read_points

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


def test_scoring_again_keeps_an_override_or_says_that_it_is_withdrawn(allred, folder):
    allred("override", folder, "--by", "Me", "--percent", "5", "--intensity", "weak")
    (folder / "report.html").unlink()
    allred("score", "a.tif", "--all-nuclei", "--out", "results")
    assert read_summary(folder / "result.json").percent_positive == 5
    run = allred("score", "a.tif", "--all-nuclei", "--roi", "fold.geojson", "--out", "results")
    assert "An override no longer holds" in run.text
    assert read_summary(folder / "result.json").override is None
