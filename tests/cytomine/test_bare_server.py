"""A server with nothing but the routes and fields that every Cytomine has."""

import numpy as np
import pytest
import shapely

from allred.cytomine.server.credentials import Credentials
from allred.cytomine.server.gateway import Gateway
from allred.cytomine.server.records import Image
from allred.cytomine.server.remote_slide import RemoteSlide
from allred.errors import AllredError
from allred.slides.slide import Box
from tests.cytomine.lab import KEYS, TERM_NAMES, Lab, synthetic
from tests.standin.messages import Refusal


@pytest.fixture
def lab():
    with Lab("bare") as server:
        yield server


def test_the_job_runs_and_runs_again(lab):
    image, outline = lab.add_outlined(user=lab.add_user("reader"))
    lab.intercept = lambda r, serve: Refusal(501, "No").reply if "description" in r.path else serve()
    for as_process in True, False:
        ran = lab.launch(image, annotator=outline.user, as_process=as_process).succeeded()
        assert lab.graded_dots(image, ran.user) == lab.tumor_nuclei(image)
        assert set(lab.properties_of(image)) == set(lab.properties_of(outline)) - {"Allred region"} == KEYS
    assert "Older files are also named result.json" in ran.output


def test_permissions_are_found_out_without_a_list_of_managers(lab):
    contributor = lab.add_user("contributor")
    (theirs, _), (managed, _) = lab.add_outlined(user=contributor), lab.add_outlined()
    for name in TERM_NAMES.values():
        lab.add_term(name)
    lab.project.is_read_only = True
    lab.launch(theirs, user=contributor).failed("read-only")
    assert not lab.windows()

    lab.project.is_read_only, lab.project.is_restricted = False, True
    assert "restricted" in lab.launch(theirs, user=contributor).succeeded().comment
    lab.launch(managed).succeeded()
    assert set(lab.properties_of(lab.rectangles(theirs)[0])) == set(lab.properties_of(managed)) == KEYS


def test_reviewed_copies_are_traced_to_their_originals(lab):
    image, outline = lab.add_outlined()
    lab.accept(outline).location = image.flipped(shapely.box(0, 0, 448, 260))
    lab.launch(image).succeeded()
    assert max(dot.xy[1] for dot in lab.dots(image)) <= 260
    counts = lab.result(image)["counts"]

    first, second, third, *_ = map(lab.accept, lab.dots_of_grade(image, "N"))
    first.terms, second.terms, third.terms = [lab.grade_term("S")], [lab.grade_term("S")], []
    lab.launch(image, rescore=True).succeeded()

    counts |= {"N": counts["N"] - 3, "S": counts["S"] + 2}
    assert lab.corrected_counts(image) == counts


@pytest.fixture
def wide(lab, monkeypatch):
    """A slide of several windows, and the same through the server."""
    monkeypatch.setenv("ALLRED_RETRY_PAUSE_S", "0.001")
    monkeypatch.setattr("allred.cytomine.server.remote_slide.EXACT_UP_TO_PX", 0)
    image = lab.add_image(synthetic(2300, 200))
    gateway = Gateway(Credentials(lab.url, lab.manager.public_key, lab.manager.private_key))
    return image.slide, RemoteSlide(gateway, gateway.get(f"imageinstance/{image.id}.json", Image), "wide")


def test_an_overview_is_made_from_windows(wide):
    local, remote = (slide.overview(1024).astype(int) for slide in wide)
    assert remote.shape == local.shape
    assert np.abs(remote - local).mean() < 2 < np.abs(remote[:, ::-1] - local).mean()


def test_a_sick_server_is_not_asked_for_all_of_a_large_slide(lab, wide):
    _, remote = wide
    remote.width_px, remote.height_px = 200_000, 80_000
    lab.intercept = lambda *_: Refusal(503, "Busy").reply
    with pytest.raises(AllredError, match="503"):
        remote.overview(8192)
    assert not lab.windows()


def test_a_site_with_a_low_limit_on_windows_gets_smaller_ones(lab, wide):
    lab.intercept = lambda _, serve: (
        Refusal(400, "Too large").reply if lab.windows()[-1][2] > 2048 else serve()
    )
    local, remote = (slide.read(Box(0, 0, 2300, 200), 1) for slide in wide)
    assert np.array_equal(remote, local)
