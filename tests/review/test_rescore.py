import csv
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from allred.assessment import assess
from allred.cells import Cells
from allred.corrections import correct
from allred.errors import AllredError
from allred.flags import Flag
from allred.report.files import read_summary
from allred.result import Run
from allred.scoring import Counts
from allred.settings import Marker, MethodName
from allred.tables.points import Points, read_points


def changes(result):
    return result.correction.relabelled, result.correction.added, result.correction.deleted


def codes(result):
    return {flag.code for flag in result.flags}


def edit(table):
    """Ten negative nuclei become strong, three are deleted, and two moderate ones are added."""
    lines = table.read_text().replace(",1,N,", ",1,Strong,", 10).splitlines()
    del lines[100:103]
    return "\n".join([*lines, "20,20,1,2+", "40,20,1,M"])


def test_an_unedited_table_scores_as_before(allred, scored, tmp_path):
    folder = scored(marker=Marker.PR, method=MethodName.FAUZI2022)
    assert not allred("rescore", folder / "cells.csv", "--out", "new").error
    before, after = (json.loads((path / "result.json").read_text()) for path in (folder, tmp_path / "new"))
    assert after | {"correction": None} == before
    assert changes(read_summary(tmp_path / "new/result.json")) == (0, 0, 0)
    assert (tmp_path / "new/cells.csv").read_bytes() == (folder / "cells.csv").read_bytes()


@pytest.mark.parametrize("name", ["cells.csv", "my copy.csv"])
def test_edits_are_scored_and_counted(allred, scored, tmp_path, name):
    folder = scored()
    (folder / name).write_text(edit(folder / "cells.csv"))
    run = allred("rescore", folder / name, "--out", "new")
    result = read_summary(tmp_path / "new/result.json")
    assert (result.status, result.counts, result.control) == (
        "low_positive",
        Counts(582, 5, 2, 10),
        "stained",
    )
    assert (result.correction.automatic.status, changes(result)) == ("negative", (10, 2, 3))
    assert "10 relabelled, 2 added, 3 deleted" in run.text


def test_rescoring_in_place_twice_loses_nothing(allred, scored):
    folder = scored()
    table = folder / "cells.csv"
    table.write_text(edit(table).replace("region", "region,comment") + "\n900,900,1,S,,,is this tumour?")
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    allred("rescore", table, "--out", folder)
    assert {path.name: path.read_bytes() for path in (folder / "before-rescore-1").iterdir()} == before

    table.write_text(table.read_text().replace(",1,N,", ",0,N,", 1))
    allred("rescore", table, "--out", folder)
    result = read_summary(folder / "result.json")
    assert (result.counts, result.correction.relabelled) == (Counts(581, 5, 2, 10), 11)
    assert result.correction.automatic.counts == Counts(595, 5, 0, 0)
    assert (folder / "before-rescore-2/result.json").is_file()


def test_a_dot_outside_every_region_is_reported(allred, scored):
    folder = scored()
    with (folder / "cells.csv").open("a") as table:
        table.write("900,901,1,S\n")
    run = allred("rescore", folder / "cells.csv", "--out", "new")
    assert "outside the scored area: 1 dot, at x 900, y 901" in run.text
    assert "N 595, W 5, M 0, S 0" in run.text


def test_a_refusal_seen_in_the_image_stays(allred, scored, tmp_path):
    folder = scored([Flag("wrong_stain", "This is H&E.", declines=True, from_image=True)])
    allred("rescore", folder / "cells.csv", "--out", "new")
    result = read_summary(tmp_path / "new/result.json")
    assert (result.status, result.allred, codes(result)) == ("indeterminate", None, {"wrong_stain"})


def test_changes_are_unknown_without_the_automatic_cells(allred, scored, tmp_path):
    folder = scored()
    (folder / "cells.geojson").unlink()
    (folder / "cells.csv").write_text(edit(folder / "cells.csv"))
    assert not allred("rescore", folder / "cells.csv", "--out", "new", "--marker", "pr").error
    result = read_summary(tmp_path / "new/result.json")
    assert (result.status, result.counts, changes(result)) == ("positive", Counts(582, 5, 2, 10), (None,) * 3)
    assert "relabelled" not in (tmp_path / "new/report.html").read_text()

    (folder / "cells.csv").write_text("x,y,grade\n10,10,N")
    assert "Restore its column tumor" in allred("rescore", folder / "cells.csv", "--out", "new").error


def test_a_bare_table_is_scored_by_its_region_column(allred, tmp_path):
    lines = ["0,0,1,S,'=A"] * 100 + ["0,0,1,N,B"] * 200 + ["0,0,0,S,B", "0,0,1,N,"]
    (tmp_path / "t.csv").write_text("\n".join(["x,y,tumor,grade,region", *lines]))
    for table in "t.csv", "new/cells.csv":
        assert "No record of an analysis" in allred("rescore", table, "--out", "new").text
        result = read_summary(tmp_path / "new/result.json")
        assert "no_record" in codes(result)
        assert (result.counts, result.allred.total, result.correction) == (Counts(201, 0, 0, 100), 6, None)
        assert [(region.name, region.allred.total) for region in result.regions] == [("=A", 8), ("B", 0)]


def test_points_from_qupath_come_back_through_the_bounds_offset(allred, scored, tmp_path):
    folder = scored(bounds_origin_px=(7, 9))
    (folder / "export.geojson").write_text((folder / "cells.geojson").read_text().replace("1+", "3+"))
    allred("rescore", folder / "export.geojson", "--out", "new")
    result = read_summary(tmp_path / "new/result.json")
    assert (result.counts, changes(result)) == (Counts(595, 0, 0, 5), (5, 0, 0))
    assert (read_points(tmp_path / "new/cells.csv").dab_od == 0.25).all()


def test_reviewed_fields_are_merged_into_the_full_table(allred, scored, tmp_path):
    folder = scored()
    (folder / "field.csv").write_text("x,y,grade\n" + "".join(f"{10 + 20 * i},30,S\n" for i in range(19)))
    (tmp_path / "f.top-left.wkt").write_text("POLYGON((0 20, 400 20, 400 40, 0 40, 0 20))")
    allred("rescore", folder / "field.csv", "--out", "new", "--reviewed", "f.top-left.wkt")
    result = read_summary(tmp_path / "new/result.json")
    assert (result.counts, changes(result)) == (Counts(575, 5, 0, 19), (19, 0, 1))
    assert result.correction.shown_percent == pytest.approx(100 / 30)
    assert "partly_reviewed" in codes(result)
    assert "partial export" in allred("rescore", folder / "field.csv", "--out", "new").error
    assert "are gone" in allred("rescore", folder / "field.csv", "--out", "new", "--complete").text


def test_an_export_that_lacks_a_class_is_not_scored_as_negative(allred, scored):
    folder = scored()
    table = folder / "cells.csv"
    table.write_text(table.read_text().replace(",1,N,", ",1,S,", 30))
    allred("rescore", table, "--out", folder)
    features = json.loads((folder / "cells.geojson").read_text())["features"]

    def without(class_name):
        kept = [f for f in features if f["properties"]["classification"]["name"] != class_name]
        (folder / "export.geojson").write_text(json.dumps(kept))
        return allred("rescore", folder / "export.geojson", "--out", "new")

    assert "lacks 30 of the 600 tumour dots, and a whole grade" in without("Tumor: 3+").error
    assert "N 565, W 5, M 0, S 30" in without("Other: Negative").text
    table.write_text("\n".join(line for line in table.read_text().splitlines() if ",1,S," not in line))
    assert "30 deleted" in allred("rescore", table, "--out", "new").text


def test_a_table_cut_at_a_spreadsheets_last_row_is_refused(allred, scored, monkeypatch):
    monkeypatch.setattr("allred.review.rescoring._SPREADSHEET_ROWS", 550)
    table = scored() / "cells.csv"
    table.write_text("\n".join(table.read_text().splitlines()[:551]))
    assert "spreadsheet's last row" in allred("rescore", table, "--out", "new").error
    assert "Name the edited file" in allred("rescore", table.parent, "--out", "new").error


def test_another_images_result_is_not_replaced(allred, scored):
    first, second = scored(), scored(image="b.svs")
    assert "holds the result of b.svs" in allred("rescore", first / "cells.csv", "--out", second).error
    core = scored(image="b.svs", reader_notes={"core": "A1"}).rename(first.with_name("A1"))
    other = scored(image="b.svs", reader_notes={"core": "A2"})
    assert "b.svs, core A2" in allred("rescore", core / "cells.csv", "--out", other).error


def test_a_dot_on_a_hidden_nucleus_relabels_it(analysis):
    automatic = analysis()
    shown = automatic.cells.tumor
    edited = Points.concatenate(Points.from_cells(automatic.cells[shown]), Points.of([12], [613], grade=3))
    result = correct(automatic, edited, shown)
    assert (result.counts, changes(result)) == (Counts(595, 5, 0, 1), (1, 0, 0))
    assert (len(result.cells), result.control, result.correction.shown_percent) == (740, "stained", 100)


def test_dots_drawn_over_ours_relabel_or_add(analysis):
    automatic = analysis()
    over = Points.of([12, 20], [31, 20], grade=2)
    result = correct(automatic, Points.from_cells(automatic.cells), drawn_over=over)
    assert (result.counts, changes(result)) == (Counts(594, 5, 2, 0), (1, 1, 0))


def test_positive_confirms_a_grade_but_cannot_give_one(analysis):
    automatic = analysis()
    hidden = np.zeros(len(automatic.cells), bool)
    assert changes(correct(automatic, Points.of([10], [10], positive=1), hidden)) == (0, 0, 0)
    with pytest.raises(AllredError, match="none for 1 dot, at x 10, y 30"):
        correct(automatic, Points.of([10], [30], positive=1), hidden)


@given(st.integers(0, 10**6), st.floats(0, 1))
def test_merging_fields_equals_editing_the_whole_table(seed, share_shown):
    random = np.random.default_rng(seed)
    x_px, y_px = 20.0 * np.mgrid[:20, :20].reshape(2, -1)
    old, new = random.integers(0, 4, (2, 400))
    shown = random.random(400) < share_shown
    deleted = shown & (random.random(400) < 0.2)
    run = Run(marker=Marker.ER, method=MethodName.DEFAULT, software_version="0", pixel_size_um=0.5)
    edited = Points.of(x_px + 0.4, y_px, new)[random.permutation(np.flatnonzero(shown & ~deleted))]

    result = correct(assess(Cells.of(x_px, y_px, old), [], run), edited, shown)

    assert result.cells.grade.tolist() == np.where(shown, new, old)[~deleted].tolist()
    assert changes(result) == ((shown & ~deleted & (old != new)).sum(), 0, deleted.sum())


def test_a_corrected_field_keeps_its_pictures_and_reaches_the_summary(allred, data, tmp_path):
    command = "score", data / "bcdata/00.jpg", "--mpp", "0.25", "--out", "results"
    assert not allred(*command).error
    folder = tmp_path / "results/00.jpg"
    pictures = (folder / "report.html").read_text().count("data:image/")
    table = folder / "cells.csv"
    table.write_text(table.read_text().replace(",N,", ",W,", 1))

    assert "1 relabelled" in allred("rescore", table, "--out", folder).text
    assert (folder / "report.html").read_text().count("data:image/") >= pictures > 0

    allred(*command)
    with (tmp_path / "results/summary.csv").open() as summary:
        assert [row["corrected"] for row in csv.DictReader(summary)] == ["yes"]


def test_positions_whose_decimal_points_a_spreadsheet_dropped_are_refused(allred, scored):
    table = scored() / "cells.csv"
    table.write_text(table.read_text().replace(".0,", "0,"))
    assert "no spreadsheet changed x and y" in allred("rescore", table, "--out", "new").error
