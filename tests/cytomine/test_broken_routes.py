"""A route that always fails costs only the feature that needs it, and is reported at once."""

import re

import pytest
import shapely

from allred.cytomine.server.gateway import Gateway
from tests.cytomine.lab import KEYS, Lab
from tests.standin.messages import Crash


@pytest.fixture
def lab():
    with Lab("monorepo") as server:
        yield server


def breaking(pattern):
    def intercept(request, serve):
        is_broken = re.search(pattern, f"{request.method} {request.path} {request.query}")
        return Crash().reply if is_broken else serve()

    return intercept


@pytest.mark.parametrize(
    ("route", "lost"),
    [
        ("admin.json|user.json|'reviewed'|preview.png", ()),
        ("description", ("description",)),
        ("property", ("properties",)),
        ("POST annotation.json", ("dots",)),
        ("'filename': 'report.html'", ("files",)),
        ("POST attachedfile", ("dots", "files")),
        ("attachedfile", ("dots", "files")),
    ],
)
def test_the_rest_is_stored_and_the_next_run_completes_it(lab, route, lost):
    image, outline = lab.add_outlined()
    lab.intercept = breaking(route)

    ran = lab.score(image)

    assert ran.code == bool(set(lost) - {"description"}), ran.output
    assert "<" not in ran.output
    assert all(re.search(rf"{part}[\w ]* could not be brought up to date", ran.output) for part in lost)
    assert ("ER positive" in lab.descriptions.get(outline.id, "")) is ("description" not in lost)
    assert ("could not be" in lab.descriptions.get(outline.id, "")) is bool(set(lost) - {"description"})
    assert (set(lab.properties_of(image)) == KEYS) is ("properties" not in lost)
    assert bool(lab.dots(image)) is ("dots" not in lost)
    assert ("report.html" in lab.files_of(image)) is ("files" not in lost)

    lab.intercept = None
    lab.score(image).succeeded()
    assert lab.graded_dots(image) == lab.tumor_nuclei(image)
    assert set(lab.properties_of(image)) == KEYS
    assert len(lab.files_of(image)) == 4
    assert "could not be" not in lab.descriptions[image.id]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("has_retrieval_service", "image-retrieval service"), ("has_rights_on_ontology", "a new ontology")],
)
def test_a_lasting_fault_is_reported_within_seconds_with_its_likely_cause(lab, monkeypatch, fault, cause):
    image, _ = lab.add_outlined()
    setattr(lab, fault, False)
    pauses_s = []
    monkeypatch.setattr(Gateway, "pause", lambda self, multiple: pauses_s.append(multiple))
    assert "html" not in lab.score(image).failed(cause).output
    assert sum(pauses_s) < 5


def test_dots_that_were_not_all_stored_are_not_rescored(lab):
    image, outline = lab.add_outlined()
    lab.score(image).succeeded()
    outline.location = image.flipped(shapely.box(0, 0, 448, 352))
    lab.has_retrieval_service = False
    lab.score(image).failed("The dots and outlines could not be")
    lab.command("rescore", "--image", image).failed("not all stored")


def test_an_accepted_outline_is_not_passed_over_when_the_review_layer_cannot_be_read(lab):
    image, outline = lab.add_outlined()
    lab.accept(outline)
    lab.intercept = breaking("'reviewed'")
    lab.score(image).failed("status 500")
    assert not lab.properties_of(image)


def test_a_rescore_says_when_the_attached_report_is_the_old_one(lab):
    image, _ = lab.add_outlined()
    lab.score(image).succeeded()
    lab.intercept = breaking("report.html")
    lab.command("rescore", "--image", image).failed("The files could not be")
    assert "The files could not be" in lab.descriptions[image.id]


def test_a_listing_that_is_cut_short_deletes_no_dot(lab):
    def capped(request, serve):
        if (request.method, request.path) == ("GET", "annotation.json"):
            request.query["max"] = "80"
        return serve()

    image, _ = lab.add_outlined()
    lab.score(image).succeeded()
    lab.intercept = capped
    lab.command("rescore", "--image", image).failed("only part of the annotations")
