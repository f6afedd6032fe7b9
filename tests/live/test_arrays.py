"""A microarray, from the slide and a map to patients and a validation."""

import csv
import json
import subprocess
from pathlib import Path

import pytest
import shapely

from tests.live.app import command, run, tumor_nuclei
from tests.live.test_jobs import NEGATIVE, STRONG, answered, served
from tests.study.arrays import build_array, drawn_core

PERCENTS = {(0, 0): 90, (0, 1): 0, (0, 2): 40, (1, 0): 70, (1, 2): 20}
MAP = "P1,P2,tonsil\nP1,P4,P3\n"


@pytest.fixture(scope="module")
def slide_file(tmp_path_factory):
    slide, _ = build_array({at: drawn_core(percent) for at, percent in PERCENTS.items()}, tilt=4)
    return slide.save(tmp_path_factory.mktemp("live") / "tma.tif")


def rows(table):
    """Without the columns that name the image."""
    return [
        {key: value for key, value in row.items() if key != "image" and "folder" not in key}
        for row in csv.DictReader(table.decode().splitlines())
    ]


def core_outlines(project):
    return {project.properties(each)["Allred core"]: each for each in project.layer("Polygon")}


def test_an_array_and_its_map_give_the_files_patients_and_a_validation(project, slide_file):
    Path("map.csv").write_text(MAP)
    run(project, "score", "--tma-map", "map.csv", "--out", "kept")
    subprocess.run(command("score", slide_file, "--tma-map", "map.csv", "--out", "local"), check=True)

    files, cores = project.files(), core_outlines(project)
    for name in "cores.csv", "patients.csv":
        assert rows(files[name]) == rows(Path("local", name).read_bytes())
        assert rows(files[name]) == rows(Path("kept", name).read_bytes())
    assert sorted(cores) == ["A1", "A2", "A3", "B1", "B3"]
    assert project.properties(cores["A2"]) == {
        "Allred score": "0",
        "Receptor status": "Negative",
        "Percent positive": "0.0",
        "Allred core": "A2",
        "Allred patient": "P2",
    }
    assert "Core A3, tonsil. ER positive" in project.description(cores["A3"])
    assert set(project.properties()) == {"Allred array", "Allred run"}
    assert "ER array of 5 cores: 4 positive, 1 negative. Missing: B2." in project.description()
    assert project.graded_dots() == tumor_nuclei(files["cells.csv.gz"])

    for name, percent in ("A1", "90"), ("A2", "30"), ("B1", "70"):
        project.set_property(project.member, cores[name], "Manual percent", percent)
    run(project, "validate", "--out", "validation")
    page = Path("validation/validation.html").read_text()
    [group] = json.loads(Path("validation/validation.json").read_text())["groups"]
    assert [case["case"][-2:] for case in group["discordant"]] == ["A2"]
    assert f"/annotation/{cores['A2'].id}" in page
    assert f"reports/{project.image}-A2.html" in page
    assert "Negative" in Path(f"validation/reports/{project.image}-A2.html").read_text()


@pytest.mark.full
def test_an_array_is_scored_corrected_and_overridden_in_the_viewer(project):
    member = project.member
    project.attach(member, "TMA map.csv", MAP)
    with served(project):
        around = project.draw(member, shapely.box(10, 10, 1850, 1300), "Score ER")
        assert "Score ER array" in answered(project, around, "Score ER")
        project.give(member, around, "Score ER array")
        assert "Patients: 4, from TMA map.csv" in answered(project, around, "Score ER array")
        assert project.terms_of(around) == {"Scored ER array"}
        assert "Receptor status" not in project.properties() | project.properties(around)
        assert "report.html" not in project.files()

        cores = core_outlines(project)
        dot = next(
            d
            for d in project.layer("Point")
            if d.terms == {NEGATIVE} and d.geometry.within(cores["B3"].geometry)
        )
        project.relabel(member, dot, STRONG)
        project.give(member, around, "Rescore")
        assert "Cores changed: B3." in answered(project, around, "Rescore")
        assert "1 relabelled, 0 added, 0 deleted" in project.description(cores["B3"])

        project.give(member, around, "Lift refusal")
        assert "this outline touches 5" in answered(project, around, "Lift refusal")
        own = {"A2": "5% weak", "B1": "60% strong"}
        for name, score in own.items():
            project.describe(member, cores[name], f"<p>{score}</p>")
        for name in own:
            project.give(member, cores[name], "Own score")
        for name in own:
            assert f"entered by {member.username}" in answered(project, cores[name], "Own score")

        project.give(member, around, "Score ER array")
        answered(project, around, "Score ER array")
        project.give(member, cores["A1"], "Score ER")
        assert "It has been scored as an array" in answered(project, cores["A1"], "Score ER")

    assert {name: each.id for name, each in core_outlines(project).items()} == {
        name: each.id for name, each in cores.items()
    }
    assert project.properties(cores["A2"])["Receptor status (corrected)"] == "Low positive"
    assert "Allred score (corrected)" not in project.properties(cores["A1"]) | project.properties()
    patients = {row["patient"]: row for row in rows(project.files()["patients.csv"])}
    assert (patients["P2"]["er_status"], patients["P2"]["er_percent_positive"]) == ("low_positive", "5.0")
    assert "corrected" in patients["P3"]["er_flags"].split()
