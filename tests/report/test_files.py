import csv
import io
import json
import resource
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from allred import AllredError, Region, Role
from allred.assessment import assess
from allred.cells import Cells
from allred.report.files import cells_csv, cells_geojson, read_summary, result_json, write_result
from allred.review.rescoring import rescore
from allred.scoring import Allred, Counts
from allred.tables.points import read_points
from allred.tables.spreadsheet import plain_text, spreadsheet_text
from tests.report.results import counted_result, result_of, run_of

STORED = Path(__file__).with_name("format_1")


def rows_of(result):
    return list(csv.reader(io.StringIO(cells_csv(result).decode(), newline="")))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@contextmanager
def room_for_files_of(size_bytes):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_the_four_files_are_written_and_the_score_reads_back(drawn, out):
    result = result_of(drawn, [Region(shapely.box(0, 0, 600, 500), "Tumour")])
    write_result(result, out, drawn)
    assert set(contents(out)) == {"result.json", "cells.csv", "cells.geojson", "report.html"}
    assert read_summary(out / "result.json") == result.summary()
    assert set(json.loads((out / "result.json").read_text())["counts"]) == set("NWMS")


def test_the_table_has_the_documented_columns():
    cells = Cells.of([1.5, 20], [2, 3.25], [1, 3], [True, False], [0.3999, np.nan])
    result = assess(cells, [Region(shapely.box(0, 0, 10, 10), "Piece", Role.PIECE)], run_of())
    assert rows_of(result) == [
        ["x", "y", "tumor", "grade", "dab_od", "region"],
        ["1.5", "2.0", "1", "W", "0.399", "Piece"],
        ["20.0", "3.25", "0", "S", "", ""],
    ]


def test_a_long_table_reads_back_row_for_row():
    result = counted_result([60_000, 20_000, 20_000, 1], side_px=200_000)
    points = read_points(cells_csv(result))
    for column in "x_px", "y_px", "tumor", "grade":
        assert np.array_equal(getattr(points, column), getattr(result.cells, column))
    assert np.abs(points.dab_od - result.cells.dab_od).max() < 0.0011


def test_no_nuclei_still_give_every_file(drawn, out):
    write_result(counted_result([0, 0, 0, 0]), out, drawn)
    assert (out / "cells.csv").read_text() == "x,y,tumor,grade,dab_od,region\n"
    assert json.loads((out / "cells.geojson").read_text()) == {"type": "FeatureCollection", "features": []}
    assert json.loads((out / "result.json").read_text())["allred"] is None


@given(st.text(alphabet="=+-@'\" \t\r\n,;1aé<"))
def test_any_region_name_stays_text_and_comes_back(name):
    result = assess(Cells.of([1], [1], 0), [Region(shapely.box(0, 0, 9, 9), name)], run_of())
    [[*_, cell]] = rows_of(result)[1:]
    assert not cell.lstrip().startswith(tuple("=+-@"))
    assert cell == spreadsheet_text(name)
    assert plain_text(cell) == name


def test_geojson_has_qupaths_classes_in_its_frame():
    cells = Cells.of([110.1, 120, 130, 140], [210.3, 220, 230, 240], [2, 0, 2, 0], [1, 1, 1, 0])
    features = json.loads(cells_geojson(assess(cells, [], run_of(bounds_origin_px=(100, 200)))))["features"]
    assert {f["properties"]["classification"]["name"]: f["geometry"]["coordinates"] for f in features} == {
        "Tumor: Negative": [[20, 20]],
        "Tumor: 2+": [[10.1, 10.3], [30, 30]],
        "Other: Negative": [[40, 40]],
    }
    # QuPath refuses a class that has no colour.
    assert features[1]["properties"]["classification"]["color"] == [255, 215, 0]
    assert {(f["geometry"]["type"], f["properties"]["objectType"]) for f in features} == {
        ("MultiPoint", "annotation")
    }


def test_a_newer_format_is_refused_whatever_it_holds():
    with pytest.raises(AllredError, match=r"format 2.*Upgrade"):
        read_summary(b'{"format_version": 2, "status": {"new": "shape"}}')


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff\xfe{", b'{"format_version": 1}', b'{"format_v'])
def test_a_damaged_result_is_named(content, tmp_path):
    (tmp_path / "mine.json").write_bytes(content)
    with pytest.raises(AllredError, match=r"mine\.json cannot be read"):
        read_summary(tmp_path / "mine.json")


def test_a_full_disk_keeps_the_score(out):
    result = counted_result([900, 100, 0, 0])
    with room_for_files_of(8000), pytest.raises(AllredError, match=r"cells\.csv.*Free some space"):
        write_result(result, out)
    assert contents(out) == {"result.json": result_json(result)}


def test_a_full_disk_leaves_an_earlier_result_whole(out):
    write_result(counted_result([900, 100, 0, 0]), out)
    before = contents(out)
    with room_for_files_of(8000), pytest.raises(AllredError):
        write_result(counted_result([100, 900, 0, 0]), out)
    assert contents(out) == before


def test_a_stored_result_of_format_1_opens_whole():
    """These files stand for what users have kept. Never write them again."""
    summary = read_summary(STORED / "result.json")

    def assert_holds(now, stored):
        if isinstance(stored, dict):
            for key, value in stored.items():
                assert_holds(now[key], value)
        elif isinstance(stored, list):
            for pair in zip(now, stored, strict=True):
                assert_holds(*pair)
        else:
            assert now == stored

    stored = json.loads((STORED / "result.json").read_text())
    del stored["format_version"]
    assert_holds(json.loads(result_json(summary)), stored)
    assert summary.allred == Allred(4, 2, 6)
    assert summary.correction.automatic.counts == Counts(150, 50, 50, 50)
    assert [(r.name, r.role) for r in summary.outlines()] == [
        ("=Tumour, é", Role.INCLUDE),
        ("DCIS", Role.EXCLUDE),
        ("Glands", Role.CONTROL),
    ]
    again = rescore(STORED / "cells.csv")
    assert (again.counts, again.control) == (summary.counts, summary.control)
    assert cells_csv(again).count(b"\n") == len((STORED / "cells.csv").read_bytes().splitlines())
