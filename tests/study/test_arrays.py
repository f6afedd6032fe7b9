import json
import re

import cv2
import numpy as np
import pytest
import shapely
from PIL import Image
from typer.testing import CliRunner

from allred import Settings, analyze
from allred.cli import app
from allred.report.files import read_summary
from allred.study.arrays.microarray import Microarray
from allred.study.catalogue import refresh_around
from tests.study.arrays import WHITE, build_array, drawn_core, in_fragments, round_cut

PERCENTS = {(0, 0): 90, (0, 1): 0, (0, 2): 40, (1, 0): 70, (1, 2): 0}


@pytest.fixture(scope="module")
def array(tmp_path_factory):
    slide, centres = build_array({at: drawn_core(percent) for at, percent in PERCENTS.items()}, tilt=4)
    return slide.save(tmp_path_factory.mktemp("array") / "tma.tif"), centres


def test_from_an_array_and_its_map_to_patients(array, score, written, rows, out):
    image, centres = array
    assert score(image, "--tma-map", written("map.csv", "<b>,=P2,tonsil\n<b>,P4,=P2")).exit_code == 0
    cores, patients = rows("cores.csv", "core"), rows("patients.csv", "patient")
    assert [core["status"] for core in cores.values()] == [
        *("positive", "negative", "positive", "positive", "missing", "negative")
    ]
    for name, place in ("A1", (0, 0)), ("A3", (0, 2)), ("B1", (1, 0)):
        assert float(cores[name]["percent_positive"]) == pytest.approx(PERCENTS[place], abs=3)
        cells = np.loadtxt(out / "tma.tif" / name / "cells.csv", delimiter=",", skiprows=1, usecols=(0, 1))
        assert np.hypot(*(cells - centres[place]).T).max() < 245
    assert {name: row["er_status"] for name, row in patients.items()} == {
        "<b>": "positive",
        "'=P2": "negative",
        "P4": "indeterminate",
    }
    assert float(patients["<b>"]["er_percent_positive"]) == pytest.approx(80, abs=3)
    assert (patients["<b>"]["er_scored"], patients["<b>"]["pr_status"]) == ("2 of 2", "")
    [row] = rows("summary.csv", "image").values()
    assert (row["status"], row["percent_positive"]) == ("array", "")
    page = (out / "index.html").read_text()
    assert "Patient &lt;b&gt;" in page
    assert all((out / link).is_file() for link in re.findall(r'(?:href|src)="([^"#]+)"', page))

    # A correction and an override reach the tables, and a better map keeps both.
    table, picture = out / "tma.tif/A1/cells.csv", (out / "tma.tif/A1/thumbnail.jpg").read_bytes()
    table.write_text(re.sub(",[WMS],", ",N,", table.read_text()))
    for command in (
        ["rescore", table, "--out", table.parent],
        ["override", out / "tma.tif/A2", "--percent", 50, "--intensity", "weak", "--by", "Dr A"],
    ):
        done = CliRunner().invoke(app, list(map(str, command)))
        assert done.exit_code == 0, done.output
    refresh_around(table.parent)
    assert (out / "tma.tif/A1/thumbnail.jpg").read_bytes() != picture
    assert {"corrected", "results_disagree"} <= set(
        rows("patients.csv", "patient")["<b>"]["er_flags"].split()
    )
    assert "already finished" in score(image, "--tma-map", written("map.csv", "P1,P2,P3\nP1,P4,P2")).stdout
    cores, page = rows("cores.csv", "core"), (out / "index.html").read_text()
    assert (cores["A1"]["status"], cores["A1"]["corrected"], cores["A1"]["patient"]) == (
        "negative",
        "yes",
        "P1",
    )
    assert (cores["A2"]["percent_positive"], cores["A2"]["overridden"]) == ("50.0", "yes")
    assert rows("patients.csv", "patient")["P2"]["er_percent_positive"] == "50.0"
    assert "Overridden by Dr A" in page and "Corrected. Before: Positive" in page


def test_without_the_option_an_array_gets_no_score(array, score, rows, out):
    assert "--tma" in score(array[0]).stdout
    assert rows("summary.csv", "image")["tma.tif"]["status"] == "indeterminate"
    score(array[0], "--tma")
    assert not (out / "tma.tif/result.json").exists()
    assert list(rows("cores.csv", "core")) == ["A1", "A2", "A3", "B1", "B3"]


def test_a_map_of_another_shape_names_nobody(array, score, written, out):
    done = score(array[0], "--tma-map", written("map.csv", "P1,P2,P3\nP4,P5,P6\nP7,P8,P9"))
    assert done.exit_code == 1 and "does not fit" in done.stderr
    assert (out / "tma.tif/array.jpg").is_file()
    assert not (out / "patients.csv").exists()


def test_qupaths_grid_is_never_pooled(array, score, written, rows):
    def core(name, place, case, is_missing=False):
        properties = {
            "objectType": "tmaCore",
            "name": name,
            "isMissing": is_missing,
            "metadata": {"Case ID": case},
        }
        geometry = shapely.Point(array[1][place]).buffer(250).__geo_interface__
        return {"type": "Feature", "geometry": geometry, "properties": properties}

    grid = [core("C-1", (0, 0), "P1"), core("C-2", (0, 1), "P2"), core("C-3", (0, 2), "P3", is_missing=True)]
    score(array[0], "--roi", written("grid.geojson", json.dumps(grid)))
    assert [(row["core"], row["patient"], row["status"]) for row in rows("cores.csv", "core").values()] == [
        *(("C1", "P1", "positive"), ("C2", "P2", "negative"), ("C3", "P3", "missing"))
    ]


def test_outlines_narrow_a_core_or_make_it_a_control(array, score, written, rows):
    def outline(place, radius_px, kind):
        properties = {"objectType": "annotation", "classification": {"name": kind}}
        geometry = shapely.Point(array[1][place]).buffer(radius_px).__geo_interface__
        return {"type": "Feature", "geometry": geometry, "properties": properties}

    roi = written("a.geojson", json.dumps([outline((0, 0), 170, "Tumor"), outline((0, 2), 300, "Control")]))
    score(array[0], "--roi", roi, "--tma-map", written("map.csv", "P1,P2,P3\nP4,-,P6"))
    cores = rows("cores.csv", "core")
    assert ["no_tumor_outlined" in cores[name]["flags"] for name in ("A1", "A2")] == [False, True]
    assert (cores["A3"]["patient"], cores["A3"]["map_note"], cores["A3"]["status"]) == (
        "",
        "Control",
        "positive",
    )


def test_a_bad_core_costs_only_itself():
    good = drawn_core(60)
    darkness = 1 - good[..., :1] / 243
    pink = round_cut((np.array(WHITE) * (0.98, 0.72, 0.88) * (1 - darkness * (0.7, 1, 0.5))).astype(np.uint8))
    blank = round_cut(np.full_like(good, (205, 205, 225)))
    slide, _ = build_array(
        {(0, 0): pink, (0, 1): good, (1, 0): round_cut(cv2.GaussianBlur(good, (0, 0), 6)), (1, 1): blank}
    )
    array = Microarray(slide, Settings())
    results = [array.score(core)[0] for core in array.layout().cores]
    refusals = [[flag.code for flag in result.flags if flag.declines] for result in results]
    assert refusals == [["wrong_stain"], [], ["too_blurred"], ["too_few_cells"]]
    assert results[1].percent_positive == pytest.approx(60, abs=3)


def test_a_negative_core_takes_no_stain_from_larger_ones_that_touch_it():
    cores = {(r, c): drawn_core(95, 560) if (r + c) % 2 else drawn_core(0) for r, c in np.ndindex(2, 3)}
    array = Microarray(build_array(cores, pitch=0.92, tilt=3)[0], Settings())
    between_three = array.layout().cores[4]
    assert array.score(between_three)[0].counts.positive == 0


def test_an_unstained_positive_control_declines_the_negative_cores(array, score, written, rows, out):
    score(array[0], "--tma-map", written("map.csv", "P1,positive control,P3\nP4,-,P6"))
    statuses = {name: row["er_status"] for name, row in rows("patients.csv", "patient").items()}
    assert statuses == {"P1": "positive", "P3": "positive", "P4": "positive", "P6": "indeterminate"}
    folder = out / "tma.tif/B3"
    assert read_summary(folder / "result.json").percent_positive is None
    assert "positive controls are unstained" in (folder / "report.html").read_text()
    assert rows("cores.csv", "core")["B3"]["flags"].count("control_unstained") == 1

    for command, status in (
        (["rescore", folder / "cells.csv", "--out", folder], "indeterminate"),
        (["override", folder, "--lift", "--by", "Dr A"], "negative"),
    ):
        assert CliRunner().invoke(app, list(map(str, command))).exit_code == 0
        assert rows("patients.csv", "patient")["P6"]["er_status"] == status


def test_no_rescore_forgets_an_arrays_controls_or_the_doubts_about_a_name(array, score, written, out):
    def rescored(core, *options):
        command = "rescore", out / "tma.tif" / core / "cells.csv", "--out", out / core, *options
        assert CliRunner().invoke(app, list(map(str, command))).exit_code == 0
        result = read_summary(out / core / "result.json")
        return result.status, {"control_unstained", "orientation_assumed"} - {f.code for f in result.flags}

    score(array[0], "--tma-map", written("map.csv", "P1,positive control,P3\nP4,P5,P6"))
    table = out / "tma.tif/A1/cells.csv"
    table.write_text(re.sub(",[WMS],", ",N,", table.read_text()))
    assert rescored("A1") == ("indeterminate", set())

    def fold(place):
        geometry = shapely.Point(array[1][place]).buffer(40).__geo_interface__
        properties = {"objectType": "annotation", "classification": {"name": "Exclude"}}
        feature = {"type": "Feature", "geometry": geometry, "properties": properties}
        return written("fold.geojson", json.dumps([feature]))

    assert rescored("B3", "--roi", fold((1, 2))) == ("indeterminate", set())
    assert rescored("B1", "--roi", fold((1, 0))) == ("positive", set())

    CliRunner().invoke(app, ["override", str(out / "B3"), "--percent", "0", "--by", "reader"])
    own = read_summary(out / "B3/result.json")
    assert own.status == "negative"
    assert "control_unstained" in {flag.code for flag in own.flags}


def test_a_cores_own_files_hold_the_doubts_about_its_name(array, score, written, rows, out):
    def told():
        codes = [flag.code for flag in read_summary(out / "tma.tif/A1/result.json").flags]
        return (
            codes.count("orientation_assumed"),
            rows("cores.csv", "core")["A1"]["flags"].count("orientation_assumed"),
            "laid on the image as it is written" in (out / "tma.tif/A1/report.html").read_text(),
        )

    arguments = array[0], "--tma-map", written("map.csv", "P1,P2,P3\nP4,P5,P6")
    score(*arguments)
    assert told() == (1, 1, True)
    table = out / "tma.tif/A1/cells.csv"
    table.write_text(re.sub(",[WMS],", ",N,", table.read_text()))
    CliRunner().invoke(app, ["rescore", str(table), "--out", str(table.parent)])
    assert told() == (1, 1, True)
    for decision in ["--percent", "0"], ["--undo"]:
        CliRunner().invoke(app, ["override", str(table.parent), *decision, "--by", "Dr B"])
        assert told() == (1, 1, True)
    assert "already finished" in score(*arguments, "--tma-orientation", "upright").stdout
    assert told() == (0, 0, False)
    assert read_summary(out / "tma.tif/A1/result.json").status == "negative"

    # Turned, A1 is another patient's core, and inherits nothing.
    CliRunner().invoke(app, ["override", str(table.parent), "--percent", "0", "--by", "Dr A"])
    assert "Dr A" in (table.parent / "result.json").read_text()
    score(*arguments, "--tma-orientation", "turned-180")
    assert "Dr A" not in (table.parent / "result.json").read_text()
    assert "Dr A" in (out / "tma.tif/earlier-1/A1/result.json").read_text()


@pytest.mark.full
def test_real_cores_score_as_they_do_alone(data, score, rows, out, tmp_path):
    files = sorted((data / "cores").glob("*.jpg"))
    pixels = [np.asarray(Image.open(file)) for file in files]
    glass = (233, 233, 235)
    pixels[3] = in_fragments(pixels[3], np.random.default_rng(0), glass)
    cores = dict(zip([(0, 0), (0, 1), (0, 2), (1, 0), (1, 2)], pixels, strict=True))
    slide, _ = build_array(cores, pitch=0.95, tilt=3, pixel_um=0.23, white=glass)
    score(slide.save(tmp_path / "real.tif"), "--tma")
    for name, core in zip(rows("cores.csv", "core"), pixels, strict=True):
        alone = analyze(build_array({(0, 0): core}, pixel_um=0.23, white=glass)[0])
        in_array = read_summary(out / "real.tif" / name / "result.json")
        assert in_array.counts.percent_positive == pytest.approx(alone.counts.percent_positive, abs=3)


def test_a_wrong_pixel_size_declines_each_core():
    slide, _ = build_array({(row, column): drawn_core(40) for row in (0, 1) for column in (0, 1)})
    array = Microarray(slide, Settings(pixel_size_um=1.2))
    result = array.score(array.layout().cores[0])[0]
    assert "pixel_size_doubtful" in [flag.code for flag in result.flags if flag.declines]
