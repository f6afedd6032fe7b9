"""Nuclei that the method did not take as tumour have no dot, and a person can still overrule it."""

import gzip
from dataclasses import replace

import pytest
import shapely

from allred import analyze
from allred.assessment import assess
from allred.cytomine.actions import task as analysis
from tests.cytomine.lab import FIGURES, synthetic


@pytest.fixture
def tumor_ends_at(monkeypatch):
    """Make the tumour call by position, so that no test depends on the weights' opinion of a drawing."""

    def set_edge(x_px):
        def analyzed(*arguments):
            found = analyze(*arguments)
            return assess(replace(found.cells, tumor=found.cells.x_px < x_px), found.outlines(), found.run)

        monkeypatch.setattr(analysis, "analyze", analyzed)

    return set_edge


def other_nuclei(lab, image, name="cells.csv.gz"):
    rows = [line.split(",") for line in gzip.decompress(lab.files_of(image)[name]).decode().splitlines()[1:]]
    return [shapely.Point(float(x), float(y)) for x, y, tumor, *_ in rows if tumor == "0"]


def run(lab, image, is_job, rescore=False):
    if is_job:
        return lab.launch(image, rescore=rescore).succeeded()
    return (lab.command("rescore", "--image", image) if rescore else lab.score(image)).succeeded()


@pytest.mark.parametrize("is_job", [True, pytest.param(False, marks=pytest.mark.full)])
def test_a_dot_added_on_another_nucleus_makes_it_tumour(lab, tumor_ends_at, is_job):
    tumor_ends_at(360)
    image, _ = lab.add_outlined()
    run(lab, image, is_job)
    counts, others = lab.result(image)["counts"], other_nuclei(lab, image)
    assert lab.graded_dots(image) == lab.tumor_nuclei(image)
    assert max(dot.xy[0] for dot in lab.dots(image)) < 360 <= min(other.x for other in others)

    overruled = max(others, key=lambda other: other.x)
    lab.draw(image, shapely.Point(overruled.x - 2, overruled.y), lab.grade_term("M"))
    run(lab, image, is_job, rescore=True)

    corrected = lab.result(image, "corrected-result.json")
    assert corrected["counts"] == counts | {"M": counts["M"] + 1}
    assert "1 relabelled, 0 added, 0 deleted; 100" in lab.descriptions[image.id]
    assert sum(corrected["counts_all_nuclei"].values()) == sum(counts.values()) + len(others)


@pytest.mark.parametrize("is_job", [True, pytest.param(False, marks=pytest.mark.full)])
def test_a_person_can_dot_a_tumour_that_was_missed_altogether(lab, tumor_ends_at, is_job):
    tumor_ends_at(0)
    image, _ = lab.add_outlined()
    lab.draw(image, shapely.Point(100, 100), lab.add_term("N (negative)"))  # from before, so no correction
    run(lab, image, is_job)
    assert lab.properties_of(image)["Receptor status"] == "Indeterminate"
    assert not lab.properties_of(image).keys() & FIGURES

    others = other_nuclei(lab, image)
    for nucleus in others:
        lab.draw(image, nucleus, lab.grade_term("S"))
    run(lab, image, is_job, rescore=True)

    assert lab.properties_of(image)["Receptor status (corrected)"] == "Indeterminate"
    lab.command("override", "--image", image, "--lift").succeeded()
    values = lab.properties_of(image)
    assert lab.corrected_counts(image) == {"N": 0, "W": 0, "M": 0, "S": len(others)}
    assert (values["Allred score (corrected)"], values["Receptor status"]) == ("8", "Indeterminate")


@pytest.mark.full
def test_a_rerun_that_finds_no_tumour_removes_the_dots_and_the_figures(lab, tumor_ends_at):
    image, outline = lab.add_outlined()
    lab.score(image).succeeded()
    tumor_ends_at(0)
    lab.score(image).succeeded()
    assert not lab.dots(image)
    assert not (lab.properties_of(image).keys() | lab.properties_of(outline).keys()) & FIGURES
    assert "positive" not in lab.descriptions[image.id]


def test_a_control_gets_no_dots_and_keeps_its_verdict_in_a_rescore(lab):
    image, _ = lab.add_outlined(synthetic(640, 480, percent_positive=0))
    normal = lab.add_term("Normal")
    control = lab.draw(image, shapely.box(450, 0, 640, 480), normal)
    lab.launch(image, control_term=normal).succeeded()
    assert max(dot.xy[0] for dot in lab.dots(image)) < 450
    lab.launch(image, rescore=True).succeeded()
    for suffix in "", " (corrected)":
        assert lab.properties_of(control)[f"Allred control{suffix}"] == "Unstained"
        assert lab.properties_of(image)[f"Receptor status{suffix}"] == "Indeterminate"
        assert f"Allred score{suffix}" not in lab.properties_of(image)
