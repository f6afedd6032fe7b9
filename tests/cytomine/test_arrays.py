"""Microarrays by the job and the command line. The viewer's way is in tests/live."""

import csv
import json
from functools import cache
from pathlib import Path

import pytest
import shapely
from typer.testing import CliRunner

from allred.cli import app
from tests.cytomine.test_cluster import cluster
from tests.study.arrays import build_array, drawn_core

PERCENTS = {(0, 0): 90, (0, 1): 0, (0, 2): 40, (1, 0): 70, (1, 2): 5}
MAP = b"P1,P2,P3\nP1,,P4\n"
OWN_SCORE = "--percent", 50, "--intensity", "weak"


@cache
def drawn():
    return build_array({at: drawn_core(percent) for at, percent in PERCENTS.items()}, tilt=4)


@pytest.fixture
def image(lab):
    image = lab.add_image(drawn()[0], "er.tif")
    lab.attach(image, "map.csv", MAP)
    return image


def score(lab, image, *words):
    return lab.score(image, "--tma", "--max-points", 50, *words)


def cores(lab, image, user=None):
    outlines = [a for a in lab.shapes(image, shapely.Polygon, user) if lab.term("Scored core") in a.terms]
    return {lab.properties_of(outline).get("Allred core"): outline for outline in outlines}


def table(content, key):
    return {row[key]: row for row in csv.DictReader(content.decode().splitlines())}


def test_a_job_declines_the_low_cores_of_an_array_whose_control_failed(lab, image):
    lab.attach(image, "tma_map 2.csv", b"P1,positive control,P3\nP1,,P4\n")
    job = lab.launch(image, tma=True, max_points=50).succeeded()
    outline = cores(lab, image, job.user)["B3"]
    assert lab.properties_of(outline) == {
        "Receptor status": "Indeterminate",
        "Allred core": "B3",
        "Allred patient": "P4",
    }
    assert "controls are unstained" in lab.descriptions[outline.id]

    lab.command("override", "--image", image, "--core", "b-3", "--lift").succeeded()
    assert table(lab.files_of(image)["patients.csv"], "patient")["P4"]["er_status"] == "low_positive"
    assert lab.properties_of(outline)["Receptor status (corrected)"] == "Low positive"


@pytest.mark.full
def test_a_correction_gives_no_low_score_while_the_controls_are_unstained(lab, image):
    lab.attach(image, "new map.csv", b"P1,positive control,P3\nP1,,P4\n")
    lab.score(image, "--tma", "--single-points").succeeded()
    outline = cores(lab, image)["A3"]
    for dot in lab.dots(image):
        if outline.geometry.contains(dot.geometry):
            dot.terms = [lab.grade_term("N")]
    lab.command("rescore", "--image", image).succeeded()

    assert lab.properties_of(outline)["Receptor status (corrected)"] == "Indeterminate"
    assert "controls are unstained" in lab.descriptions[outline.id]
    patients = table(lab.files_of(image)["patients.csv"], "patient")
    assert patients["P3"]["er_status"] == patients["P4"]["er_status"] == "indeterminate"
    lab.command("override", "--image", image, "--core", "A3", "--lift").succeeded()
    assert "Cores changed: none" in lab.command("rescore", "--image", image).succeeded().output
    assert lab.properties_of(outline)["Receptor status (corrected)"] == "Negative"


@pytest.mark.full
def test_an_orientation_stays_with_its_map(lab, image):
    def status_of(patient):
        return table(lab.files_of(image)["patients.csv"], "patient")[patient]["er_status"]

    Path("mirrored.csv").write_text("P3,P2,P1\nP5,,P4\n")  # its gap fits either way round
    score(lab, image, "--tma-map", "mirrored.csv", "--tma-orientation", "mirrored").succeeded()
    assert status_of("P5") == "low_positive"
    score(lab, image).succeeded()
    assert status_of("P5") == "low_positive"

    lab.attach(image, "upright map.csv", b"P1,P2,P3\nP4,,P5\n")
    score(lab, image).failed("last map lay mirrored")
    score(lab, image, "--tma-orientation", "upright").succeeded()
    assert status_of("P5") == "low_positive"


@pytest.mark.full
def test_a_jobs_array_is_not_replaced_by_one_score_and_its_bare_outlines_are_watched(lab, image):
    centre = shapely.Point(drawn()[1][0, 2])
    outline = lab.draw(image, centre.buffer(150))
    lab.launch(image, tma=True, max_points=50).succeeded()
    lab.launch(image).failed("scored as an array", '"Microarray"')

    lab.give(outline, lab.add_term("Request done"))
    lab.launch(image, rescore=True).succeeded()
    outline.location = image.flipped(centre.buffer(100))
    lab.launch(image, rescore=True).failed("outlines have changed")


@pytest.mark.full
def test_an_override_stays_with_its_tissue_until_that_result_changes(lab, image):
    score(lab, image).succeeded()
    outlines, override = cores(lab, image), ("override", "--image", image, *OWN_SCORE)
    lab.command(*override).failed("--core")
    lab.command(*override, "--core", "B2").failed("no core B2")
    lab.command(*override, "--core", "A2").succeeded()

    Path("better.csv").write_text(",4,5,6\nA,Q1,Q2,Q3\nB,Q1,,Q4\n")
    score(lab, image, "--tma-map", "better.csv").succeeded()
    assert cores(lab, image)["A5"] is outlines["A2"]
    assert table(lab.files_of(image)["patients.csv"], "patient")["Q2"]["er_percent_positive"] == "50.0"

    lab.draw(image, shapely.Point(drawn()[1][0, 1]).buffer(60), lab.add_term("Exclude"))
    lab.command("rescore", "--image", image).failed("outlines have changed")
    assert "withdrawn, since these cores have changed: A5" in score(lab, image).succeeded().output
    assert "Allred score (corrected)" not in lab.properties_of(outlines["A2"])
    assert table(lab.files_of(image)["patients.csv"], "patient")["Q2"]["er_status"] == "negative"


@pytest.mark.full
def test_a_term_on_a_cores_own_outline_leaves_it_out_or_makes_it_a_control(lab, image):
    score(lab, image).succeeded()
    outlines = cores(lab, image)
    lab.give(outlines["A1"], lab.add_term("Exclude"))
    lab.give(outlines["A3"], lab.add_term("Control"))
    score(lab, image).succeeded()
    assert cores(lab, image) == outlines
    rows = table(lab.files_of(image)["cores.csv"], "core")
    assert (rows["A1"]["status"], rows["A3"]["patient"]) == ("indeterminate", "")
    assert (
        "Cores changed: none" in lab.command("rescore", "--image", image, "--out", "out").succeeded().output
    )
    assert Path(f"out/{image.id}/B1/report.html").is_file()


@pytest.mark.full
def test_only_a_deliberate_step_turns_an_array_into_one_image(lab, image):
    score(lab, image).succeeded()
    kept = cores(lab, image)["A1"]
    lab.add_property(kept, "Manual percent", "80")
    lab.draw(image, shapely.Point(drawn()[1][0, 2]).buffer(200))
    lab.score(image).failed("scored as an array", "allred-array.json.gz")

    del lab.files[next(key for key, row in lab.files.items() if row["filename"] == "allred-array.json.gz")]
    lab.score(image).succeeded()
    assert list(cores(lab, image).values()) == [kept]
    assert lab.properties_of(kept) == {"Manual percent": "80"}
    assert len(lab.result(image)["regions"]) == 1
    assert not {"cores.csv", "patients.csv", "index.html"} & set(lab.files_of(image))
    lab.command("override", "--image", image, "--core", "A1", *OWN_SCORE).failed("no cores")


@pytest.mark.full
def test_a_map_that_does_not_fit_and_a_dry_run_write_nothing(lab, image):
    assert "Core B3, patient P4. ER low positive" in score(lab, image, "--dry-run").succeeded().output
    assert not lab.writes()
    lab.attach(image, "turned map.csv", b"P4,,P1\nP3,P2,P1\n")
    score(lab, image, "--out", "out").failed("turned-180", "property TMA orientation")
    assert Path(f"out/{image.id}/array.jpg").is_file()
    assert not cores(lab, image)
    lab.add_property(image, "TMA orientation", "Turned 180")
    score(lab, image).succeeded()
    assert sorted(lab.properties_of(each)["Allred patient"] for each in cores(lab, image).values()) == [
        *("P1", "P1", "P2", "P3", "P4")
    ]


@pytest.mark.full
def test_a_cluster_gives_the_same_cores_and_one_folder_puts_er_beside_pr(lab, image):
    other = lab.add_image(drawn()[0], "pr.tif")
    lab.attach(other, "map.csv", MAP)
    score(lab, image, "--out", "out").succeeded()
    with cluster(1, lab.environment()) as running:
        score(
            lab, other, "--marker", "PR", "--out", "out", "--scheduler", running.scheduler_address
        ).succeeded()
    patients = table(Path("out/patients.csv").read_bytes(), "patient")
    assert all(row["er_percent_positive"] == row["pr_percent_positive"] != "" for row in patients.values())
    assert (patients["P4"]["er_status"], patients["P4"]["pr_status"]) == ("low_positive", "positive")

    Path("manual.csv").write_text("patient,ER percent\nP1,80\nP2,0\nP3,40\n")
    done = CliRunner().invoke(app, ["validate", "out", "manual.csv", "--out", "validation"])
    assert done.exit_code == 0, done.output
    assert json.loads(Path("validation/validation.json").read_text())["groups"][0]["compared"] == 3
