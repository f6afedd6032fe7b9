"""`allred cytomine watch`, as a process, with people who ask for the wrong things and a server that fails."""

import threading
from contextlib import contextmanager

import pytest
import shapely

from tests.cytomine.lab import FIGURES, OUTLINE, Lab, synthetic
from tests.cytomine.test_broken_routes import breaking
from tests.live.app import watching
from tests.live.site import eventually
from tests.standin.messages import Reply

QUICKLY = {"ALLRED_RETRY_PAUSE_S": "0.02"}


@pytest.fixture
def lab():
    with Lab("monorepo") as server:
        yield server


@contextmanager
def served(lab, *words, **options):
    with watching(lab.environment() | QUICKLY, *words, **options) as service:
        yield service


def terms_of(lab, annotation):
    return {lab.terms[term]["name"] for term in annotation.terms}


def ask(lab, annotation, term):
    """The description, once the term is gone."""
    lab.give(annotation, lab.term(term))
    return answer(lab, annotation, term)


def answer(lab, annotation, term):
    eventually(lambda: term not in terms_of(lab, annotation), 60)
    eventually(lambda: not [key for key in lab.properties_of(annotation) if "@" in key], 60)
    return lab.descriptions.get(annotation.id, "")


def analyses(lab):
    return len(lab.windows())


def test_it_creates_its_terms_and_scores_any_members_outline(any_lab):
    lab = any_lab
    image, outline = lab.add_outlined(user=lab.add_user("pathologist"))
    lab.project.is_restricted = True
    with served(lab):
        assert "ER positive" in ask(lab, outline, "Score ER")
        assert "PR positive" in ask(lab, outline, "Score PR")
    assert terms_of(lab, outline) == {"Scored PR"}
    assert lab.graded_dots(image) == lab.tumor_nuclei(image)
    assert analyses(lab) == 2
    assert len(lab.terms) == len({term["name"] for term in lab.terms.values()}) == 26


def test_bad_requests_are_answered_once_and_the_service_goes_on(lab):
    image, outline = lab.add_outlined()
    unsized, theirs = lab.add_outlined()
    unsized.pixel_size_um = None
    with served(lab):
        assert "Score it first" in ask(lab, outline, "Rescore")
        assert "Score it first" in ask(lab, outline, "Edit dots")
        assert terms_of(lab, outline) == {"Request failed"}
        said = ask(lab, theirs, "Score ER")
        assert "Score ER failed" in said
        assert "the image's details in Cytomine. To try again" in said

        assert "failed" not in ask(lab, outline, "Score ER")
        assert terms_of(lab, outline) == {"Scored ER"}
        beside = lab.draw(image, shapely.box(0, 335, 100, 352))
        assert "an image has one marker" in ask(lab, beside, "Score PR")
        assert "no dot in this outline" in ask(lab, beside, "Edit dots")
        assert "indeterminate" in ask(lab, beside, "Score ER").partition("All 2 outlines")[0]
        assert not lab.properties_of(beside).keys() & FIGURES
    assert analyses(lab) == 2


def test_other_outlines_mean_what_their_terms_say_and_an_island_of_tumour_wins(lab):
    image = lab.add_image(synthetic(640, 480))
    stroma, dcis = lab.add_term("Stroma"), lab.add_term("DCIS")
    with served(lab):
        lab.draw(image, shapely.box(0, 0, 470, 480), stroma)
        left_out = lab.draw(image, shapely.box(50, 50, 150, 150), dcis)
        control = lab.draw(image, shapely.box(480, 0, 640, 480), lab.term("Control"))
        lab.draw(image, shapely.box(0, 340, 400, 480))  # nobody has asked about it
        said = ask(lab, lab.draw(image, OUTLINE), "Score ER")
    assert "ER positive" in said
    assert "Redrawn" not in said
    assert f"Left out: DCIS {left_out.id}." in said
    assert shapely.intersects_xy(OUTLINE - left_out.geometry, [dot.xy for dot in lab.dots(image)]).all()
    assert "control is stained" in lab.descriptions[control.id]


def test_a_rescore_counts_every_members_points_and_may_be_asked_for_on_a_dot(lab):
    image, outline = lab.add_outlined()
    with served(lab):
        ask(lab, outline, "Score ER")
        *negative, asking = lab.dots_of_grade(image, "N")[:3]
        for dot, name, term in zip(negative, ("one", "two"), ("S (strong)", "Exclude"), strict=True):
            lab.draw(image, dot.geometry, lab.term(term), user=lab.add_user(name))
        said = ask(lab, asking, "Rescore")
    assert all(words in said for words in ("Rescore done", "2 relabelled", "drawn by one, two"))
    counts = lab.result(image)["counts"]
    assert lab.corrected_counts(image) == counts | {"N": counts["N"] - 2, "S": counts["S"] + 1}
    assert terms_of(lab, asking) == {"N (negative)"}


def test_a_request_is_acknowledged_while_another_is_at_work(lab):
    (_, slow), (_, quick) = pairs = lab.add_outlined(), lab.add_outlined()
    behind = lab.draw(pairs[0][0], shapely.box(0, 0, 300, 300))
    is_released = threading.Event()

    def hold(request, serve):
        if f"/{pairs[0][0].id}/window" in request.path:
            is_released.wait(60)
        return serve()

    lab.intercept = hold
    with served(lab):
        lab.give(slow, lab.term("Score ER"))
        eventually(lab.windows)
        lab.give(behind, lab.term("Rescore"))
        assert "ER positive" in ask(lab, quick, "Score ER")
        assert "Work has begun on Score ER" in lab.descriptions[slow.id]
        assert "waits for an earlier request" in lab.descriptions[behind.id]
        is_released.set()
        assert "0 relabelled" in answer(lab, behind, "Rescore")


@pytest.mark.parametrize(
    ("moment", "analyses_due"),
    [("/window-", 2), ("POST annotation.json", 2), ("DELETE annotation/", 1)],
)
def test_it_outlasts_a_restart_of_the_server(lab, moment, analyses_due):
    image, outline = lab.add_outlined()
    has_gone = threading.Event()

    def away(request, serve):
        if moment in f"{request.method} {request.path}":
            has_gone.set()
        return Reply(b"<html>Bad gateway</html>", 502) if has_gone.is_set() else serve()

    with served(lab) as service:
        lab.intercept = away
        lab.give(outline, lab.term("Score ER"))
        eventually(lambda: "will be resumed" in service.log())
        lab.intercept = None
        said = answer(lab, outline, "Score ER")
    assert "ER positive" in said
    assert "stored" not in said
    assert terms_of(lab, outline) == {"Scored ER"}
    assert lab.graded_dots(image) == lab.tumor_nuclei(image)
    assert service.returncode == 0
    assert analyses(lab) - 5 * (moment == "/window-") == analyses_due


@pytest.mark.full
def test_a_request_that_kills_the_service_is_given_up_but_an_orderly_stop_does_not_count(lab):
    _, outline = lab.add_outlined()
    lab.intercept = lambda request, serve: None if "/window-" in request.path else serve()
    for stop in "terminate", "kill", "kill", "kill":
        with watching(lab.environment()) as service:
            if not outline.terms:
                lab.give(outline, lab.term("Score ER"))
            before = analyses(lab)
            eventually(lambda before=before: analyses(lab) > before)
            getattr(service, stop)()
            service.wait()
    before = analyses(lab)
    with served(lab):
        assert "interrupted 3 times" in answer(lab, outline, "Score ER")
    assert analyses(lab) == before


def test_a_term_that_cannot_be_removed_is_not_done_again_even_after_a_restart(lab):
    _, outline = lab.add_outlined()
    lab.intercept = breaking("DELETE annotation/")
    for _ in range(2):
        with served(lab) as service:
            if not outline.terms:
                lab.give(outline, lab.term("Score ER"))
            eventually(lambda: "Remove it yourself" in service.log())
            looks = len(lab.requests)
            eventually(lambda looks=looks: len(lab.requests) > looks + 20)
            assert service.log().count("Remove it yourself") == 1
    assert analyses(lab) == 1
    assert "ER positive" in lab.descriptions[outline.id]


@pytest.mark.full
@pytest.mark.parametrize("route", ["description", "property"])
def test_it_answers_without_a_broken_route(lab, route):
    image, outline = lab.add_outlined()
    lab.intercept = breaking(route)
    with served(lab):
        ask(lab, outline, "Score ER")
    assert terms_of(lab, outline) == {"Scored ER"}
    assert lab.graded_dots(image) == lab.tumor_nuclei(image)


@pytest.mark.full
def test_it_scores_without_dots_while_the_retrieval_service_is_down(lab):
    _, outline = lab.add_outlined()
    lab.has_retrieval_service = False
    with served(lab):
        said = ask(lab, outline, "Score ER")
    assert terms_of(lab, outline) == {"Scored ER"}
    assert all(words in said for words in ("ER positive", "could not be brought up to date"))


def test_it_waits_for_a_server_that_is_starting_and_for_a_project(lab):
    lab.intercept = lambda *_: Reply(b"", 502)
    lab.manager.is_manager = False
    with served(lab, is_ready="Waiting for it") as service:
        lab.intercept = None
        eventually(lambda: "manages no project yet" in service.log())
        assert not lab.writes()
        lab.manager.is_manager = True
        eventually(lambda: "Watching project" in service.log())


def test_wrong_keys_or_a_wrong_project_end_it_at_once(lab):
    lab.command("watch", CYTOMINE_PRIVATE_KEY="wrong").failed("did not accept the API keys")
    lab.command("watch", "--project", 7).failed("no manager of project 7")
    assert not lab.writes()


def during_the_analysis(lab, act):
    def intercept(request, serve):
        if "/window-" in request.path:
            lab.intercept = None
            act()
        return serve()

    lab.intercept = intercept


def test_a_term_that_is_taken_back_during_the_work_is_not_answered_and_a_rescore_says_so(lab):
    _, outline = lab.add_outlined()
    with served(lab):
        during_the_analysis(lab, lambda: setattr(outline, "terms", [lab.term("Exclude")]))
        ask(lab, outline, "Score ER")
        assert terms_of(lab, outline) == {"Exclude"}
        corrected = ask(lab, outline, "Rescore").partition("</p>")[0]
    assert "has the term Exclude, but is scored as tumour" in corrected


def test_a_second_persons_rescore_during_the_first_is_done_too(lab):
    image, outline = lab.add_outlined()

    def relabel_and_ask():
        lab.dots_of_grade(image, "N")[0].terms = [lab.grade_term("S")]
        lab.give(outline, lab.term("Rescore"), lab.add_user("colleague"))

    with served(lab):
        ask(lab, outline, "Score ER")
        during_the_analysis(lab, relabel_and_ask)
        assert "1 relabelled" in ask(lab, outline, "Rescore")


def test_edit_dots_brings_back_a_deleted_group_and_refuses_too_many(lab):
    image = lab.add_image(synthetic(2200, 2000))
    with served(lab):
        outline = lab.draw(image, shapely.box(0, 0, 2200, 2000))
        ask(lab, outline, "Score ER")
        assert "past the limit of 5000" in ask(lab, outline, "Edit dots")
        group = lab.groups(image)[0]
        lab.erase(group)
        said = ask(lab, lab.draw(image, group.geometry.geoms[0].buffer(40)), "Edit dots")
    assert f"{len(group.location.geoms)} dots of deleted groups are back" in said
    assert lab.graded_dots(image) == lab.tumor_nuclei(image)
