import re
import subprocess
from pathlib import PurePath

import pytest
import shapely

from allred.report.files import read_summary
from allred.settings import Marker
from allred.study.entry import Entry
from allred.study.markers import choose_marker
from allred.study.patients import patient_results
from tests.report.results import allred_command, counted_result


def test_a_folder_is_searched_but_not_its_results(score, image_at, tmp_path, rows, out):
    for name in "case10.tif", "case2.tif", "more/case1.tif", "._case2.tif":
        image_at(name)
    (tmp_path / "notes.txt").write_text("no image")
    assert score(tmp_path).exit_code == 0
    assert "0 scored, 3 already finished" in score(tmp_path).stdout
    assert list(rows("summary.csv", "image")) == ["case2.tif", "case10.tif", "case1.tif"]


def test_each_row_of_a_sheet_has_its_own_marker_size_and_regions(score, image_at, written, rows, out):
    image_at("a.tif", percent_positive=80), image_at("scans/b.png", percent_positive=5), image_at("c.tif")
    written("a.geojson", shapely.to_geojson(shapely.box(0, 0, 416, 380)))
    sheet = written(
        "sheet.csv",
        "Cohort 1\n\nFile name;Patient ID;Stain;Pixel size (µm);Region file;Age\n"
        "a.tif;007;Estrogen;;a.geojson;61\nB;007;PgR;0,5;;61\nc.tif;8;HER2;;;50\nlost.tif;9;ER;;;70\n",
    )
    done = score("--sheet", sheet)
    assert done.exit_code == 1 and "not used: Age" in done.stdout and "'HER2' is not ER or PR" in done.stderr
    assert read_summary(out / "a.tif/result.json").outlines()[0].geometry.bounds[3] == 380
    patients = rows("patients.csv", "patient")
    assert [patients["007"][f"{marker}_status"] for marker in ("er", "pr")] == ["positive", "positive"]
    assert float(patients["007"]["pr_percent_positive"]) < 10
    assert (patients["9"]["er_status"], patients["9"]["er_scored"]) == ("indeterminate", "0 of 1")
    assert re.findall("<h3>(.*?)</h3>", (out / "index.html").read_text())[:2] == ["c.tif", "lost.tif"]
    score(sheet.with_name("scans"), "--mpp", 0.5)
    assert rows("patients.csv", "patient")["007"] == patients["007"]


def test_a_sheet_that_gives_an_image_two_patients_is_refused(score, written):
    done = score("--sheet", written("sheet.csv", "image,patient\na.tif,1\na.tif,2"))
    assert "row 3, lists a.tif again" in str(done.exception)


def test_one_map_is_not_spread_over_two_arrays(score, written, image_at):
    done = score(image_at("a.tif"), image_at("b.tif"), "--tma-map", written("map.csv", "p1,p2\np3,p4"))
    assert "may be different arrays" in str(done.exception)


@pytest.mark.parametrize(
    ("stated", "path", "marker", "code"),
    [
        (None, "case7_PR.svs", "PR", "marker_from_name"),
        (None, "PR/case7.svs", "PR", "marker_from_name"),
        (None, "PR slides/case7.svs", "PR", "marker_from_name"),
        (None, "pr/case7_ER.svs", "ER", None),
        (None, "pr-2024-review/case7.svs", "ER", "marker_mismatch"),
        (Marker.ER, "pr-2024-review/case7.svs", "ER", None),
        (None, "pr/PR-data/er-pr-study/case7.svs", "ER", None),
        (None, "er-pr-study_7_PR.svs", "PR", "marker_from_name"),
        (None, "PR/ER_PR_7.svs", "PR", "marker_from_name"),
        (Marker.ER, "er-pr-study_7_PR.svs", "ER", "marker_mismatch"),
        (Marker.PR, "er-pr-study_7.svs", "PR", None),
        (None, "casePGR2.svs", "PR", "marker_from_name"),
        (None, "ER-PR.svs", "ER", "marker_mismatch"),
        (None, "7 Ki-67.svs", "ER", "marker_mismatch"),
        (Marker.ER, "7-pr.svs", "ER", "marker_mismatch"),
        (Marker.PR, "7 ER.svs", "PR", "marker_mismatch"),
        (Marker.PR, "7 PR.svs", "PR", None),
        (None, "APRIL primary other.svs", "ER", None),
    ],
)
def test_the_marker_in_a_name_is_heeded(stated, path, marker, code):
    chosen, flags = choose_marker(stated, PurePath(path))
    assert (chosen, [flag.code for flag in flags]) == (marker, [code] if code else [])


def test_a_pr_name_scored_as_er_is_flagged(score, image_at, rows):
    score(image_at("7_PR.tif"), "--marker", "ER")
    assert "marker_mismatch" in rows("summary.csv", "image")["7_PR.tif"]["flags"]


def test_a_large_negative_core_does_not_hide_a_positive_one():
    def patient(*counts):
        entries = [Entry(image="a", patient="p", marker="ER", summary=counted_result(c)) for c in counts]
        return patient_results(entries)["p"][Marker.ER]

    assert patient((9000, 0, 0, 0), (100, 0, 0, 50)).status == "indeterminate"
    pooled = patient((300, 0, 0, 100), (0, 0, 0, 600), (0, 0, 0, 50))
    assert (pooled.percent_positive, pooled.scored, pooled.flags[0]) == (70, "2 of 3", "some_not_scored")


def test_two_commands_share_a_folder(image_at, out, rows):
    batches = [
        [image_at(f"{side}/{n}.tif", seed=n + seed) for n in range(3)] for side, seed in (("a", 0), ("b", 9))
    ]
    commands = [subprocess.Popen(allred_command("score", *batch, "--out", out)) for batch in batches]
    assert [command.wait(120) for command in commands] == [0, 0]
    listed = rows("summary.csv", "path")
    assert set(listed) == {str(image) for batch in batches for image in batch}
    assert len({row["folder"] for row in listed.values()}) == 6
    assert (out / "index.html").read_text().count("<article") == 6
    assert not list(out.glob("edited-*"))
