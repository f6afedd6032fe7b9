"""Past a thousand dots: groups, review fields, and what people do to each."""

import gzip
import json
import zlib

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from allred.cells import Cells
from allred.cytomine.publish import dots, upload
from allred.cytomine.publish.ledger import LEDGER_FILE
from allred.cytomine.publish.marks import all_places
from allred.result import Run
from tests.cytomine.lab import KEYS, Lab

UPPER_PART = shapely.box(0, 0, 448, 260)


@pytest.fixture(autouse=True)
def _few_single_points(monkeypatch):
    """So that the small slide has both kinds, and several groups of a grade."""
    monkeypatch.setattr(dots, "SINGLE_POINTS", 40)
    monkeypatch.setattr(dots, "_DOTS_IN_A_GROUP", 30)


@pytest.fixture
def lab():
    with Lab("monorepo") as server:
        yield server


def scored(lab, *words):
    image, outline = lab.add_outlined()
    lab.score(image, *words).succeeded()
    return image, outline


def groups_of(lab, image, grade):
    return [group for group in lab.groups(image) if group.terms == [lab.grade_term(grade)]]


def rescored(lab, image, *words):
    """How the counts moved, and what was said."""
    said = lab.command("rescore", "--image", image, *words).succeeded().stdout
    before, after = lab.result(image)["counts"], lab.corrected_counts(image)
    return {grade: after[grade] - before[grade] for grade in before if after[grade] != before[grade]}, said


@given(st.integers(1, 3000), st.sampled_from([1, 40, 9000]), st.integers(0, 99))
def test_every_nucleus_gets_exactly_one_dot_that_the_server_accepts(count, height_px, seed):
    rng = np.random.default_rng(seed)
    x_px, y_px = np.unique((rng.random((count, 2)) * (8999, height_px)).round(1), axis=0).T
    nuclei = Cells.of(x_px, y_px, rng.choice(4, len(x_px), p=[0.7, 0.001, 0.099, 0.2]))
    run = Run(marker="ER", method="default", software_version="", width_px=9000, height_px=9000)
    everything = np.ones(len(nuclei), bool)
    layout = dots.Dots("dots", 1, nuclei, run, [10, 11, 12, 13], everything, ~everything)
    layout.fill_review_fields([])

    marks = layout.marks([], {}, lambda annotations: ())

    drawn = sorted((p.real, p.imag, mark.term - 10) for mark in marks for p in mark.places)
    assert drawn == sorted(zip(x_px, y_px, nuclei.grade, strict=True))
    assert layout.is_single.sum() <= dots.SINGLE_POINTS
    assert all(min(np.subtract(m.bounds[2:], m.bounds[:2])) >= 1 for m in marks if m.grouped_xy)


@pytest.mark.parametrize("count", [50_000, pytest.param(1_000_000, marks=pytest.mark.full)])
def test_a_layer_stays_small_enough_to_keep_its_colours(count, monkeypatch):
    monkeypatch.undo()
    rng = np.random.default_rng(0)
    side_px = round(25 * count**0.5)
    nuclei = Cells.of(*(rng.random((2, count)) * side_px).round(1), rng.choice(4, count))
    run = Run(marker="ER", method="default", software_version="", width_px=side_px, height_px=side_px)
    layout = dots.Dots(
        "dots", 1, nuclei, run, [10, 11, 12, 13], *np.array([[True], [False]]).repeat(count, 1)
    )
    fields = layout.fill_review_fields([])
    marks = layout.marks([], {}, lambda annotations: ())
    assert len(all_places(marks)) == count
    assert 600 < len(marks) + len(fields) < 2000


@pytest.mark.parametrize(("points_a_second", "size"), [(170, 50), (2.5, 7)])
def test_a_batch_does_not_lock_the_project_for_long(lab, monkeypatch, points_a_second, size):
    image, _ = lab.add_outlined()

    def sizes():
        return [len(request.json) for request in lab.writes() if b'"POINT' in request.body]

    monkeypatch.setattr(upload, "perf_counter", lambda: len(lab.annotations) / points_a_second)
    lab.score(image, "--single-points").succeeded()
    assert set(sizes()[1:-1]) == {size}


def test_the_score_comes_first_then_the_groups_then_the_single_points(any_lab):
    lab = any_lab
    image, _ = scored(lab)
    assert lab.graded_dots(image) == lab.tumor_nuclei(image)
    bodies = [request.body for request in lab.writes()]
    score, groups, points = (
        [index for index, body in enumerate(bodies) if word in body]
        for word in (b'"Allred score"', b"MULTIPOINT", b'"POINT')
    )
    assert max(score) < min(groups) <= max(groups) < min(points)

    layer = dict(lab.annotations)
    lab.score(image).succeeded()
    assert lab.annotations == layer


def test_a_job_groups_its_dots_and_takes_a_review_of_them():
    with Lab("grails") as lab:
        image, _ = lab.add_outlined()
        lab.launch(image).succeeded()
        group = groups_of(lab, image, "N")[0]
        lab.accept(group)
        lab.draw(image, group.geometry.geoms[0], lab.grade_term("W"))
        assert rescored(lab, image)[0] == {"N": -1, "W": 1}
        assert not lab.groups(image, lab.launch(image, single_points=True).succeeded().user)


def test_an_option_makes_every_dot_single_and_they_stay_so(lab):
    image, _ = scored(lab)
    for words in ["--single-points"], []:
        lab.score(image, *words).succeeded()
        assert lab.graded_dots(image) == lab.tumor_nuclei(image)
        assert not lab.groups(image)
        assert not lab.rectangles(image)


def test_the_newest_point_drawn_on_a_dot_relabels_it(lab):
    image, _ = scored(lab)
    contributor = lab.add_user("contributor")
    grouped, single = groups_of(lab, image, "N")[0].geometry.geoms[0], lab.dots_of_grade(image, "N")[0]
    for place, grade in (grouped, "W"), (shapely.affinity.translate(grouped, 1), "S"), (single.geometry, "M"):
        lab.draw(image, place, lab.grade_term(grade), user=contributor)

    moved, said = rescored(lab, image, "--layer", "contributor")

    assert moved == {"N": -2, "M": 1, "S": 1}
    assert "1 points have a newer one" in said


def test_a_change_to_a_whole_group_counts_with_a_warning_and_survives_a_rerun(lab):
    image, outline = scored(lab)
    (relabelled, deleted, *_), trimmed = groups_of(lab, image, "N"), groups_of(lab, image, "S")[0]
    sizes = len(relabelled.location.geoms), len(deleted.location.geoms)
    relabelled.terms = [lab.grade_term("W")]
    lab.erase(deleted)
    trimmed.location = shapely.MultiPoint(list(trimmed.location.geoms)[1:])
    shown = lab.graded_dots(image)

    for _ in range(2):
        moved, _ = rescored(lab, image)
        assert moved == {"N": -sum(sizes), "W": sizes[0], "S": -1}
        assert (
            f"Caution: {sum(sizes)} grouped dots were relabelled or deleted together"
            in lab.descriptions[outline.id]
        )
        lab.score(image).succeeded()
        assert lab.graded_dots(image) == shown

    lab.command("train", "--image", image).failed("as whole groups")
    lab.score(image, "--mpp", "0.52").succeeded()
    assert relabelled.id in lab.annotations
    rescored(lab, image)
    letters = [grade for *_, grade in lab.graded_dots(image)]
    assert lab.corrected_counts(image) == {grade: letters.count(grade) for grade in "NWMS"}


def test_a_rerun_regroups_around_whatever_bears_a_remark(lab):
    image, outline = scored(lab)
    group = max(lab.groups(image), key=lambda group: group.geometry.bounds[3])
    lab.descriptions[group.id] = "<p>Look at these.</p>"
    outline.location = image.flipped(UPPER_PART)

    lab.score(image).succeeded()

    outside = {tuple(xy) for xy in shapely.get_coordinates(group.geometry).round(2) if xy[1] > 260}
    assert [dot for dot in lab.graded_dots(image) if dot[:2] not in outside] == lab.tumor_nuclei(image)
    assert group.id in lab.annotations
    assert rescored(lab, image)[0] == {}


def test_a_lost_ledger_and_a_fresh_start_make_no_duplicates(lab):
    image, _ = scored(lab)
    nuclei = lab.tumor_nuclei(image)
    lab.erase(lab.groups(image)[0])
    del lab.files[next(key for key, row in lab.files.items() if row["filename"] == LEDGER_FILE)]
    lab.score(image).succeeded()
    assert lab.graded_dots(image) == nuclei

    for dot in *lab.dots(image), *lab.groups(image):
        lab.erase(dot)
    lab.score(image).succeeded()
    assert lab.graded_dots(image) == nuclei


def test_a_dot_changed_after_it_was_accepted_or_given_an_unknown_term_is_named(lab):
    image, _ = scored(lab)
    overruled, annotated, *_ = lab.dots_of_grade(image, "N")
    lab.accept(overruled)
    overruled.terms = [lab.grade_term("S")]
    annotated.terms.append(lab.add_term("Mitosis"))

    assert rescored(lab, image)[0] == {}

    for words in "1 dots differ from their accepted copies", "Mitosis give no grade":
        assert words in lab.descriptions[image.id]


def test_grouped_dots_are_compared_and_are_never_taken_for_manual_points(lab):
    image, _ = scored(lab)
    lab.command("compare", "--image", image).failed("no manual points")
    truth = shapely.MultiPoint([dot[:2] for dot in lab.graded_dots(image)])
    lab.draw(image, truth)
    figures = json.loads(lab.command("compare", "--image", image, "--json").succeeded().stdout)
    assert figures["pooled"]["detection"]["f1"] == 1


def test_a_layer_and_a_correction_of_release_0_2_0_are_taken_over(lab):
    image, outline = scored(lab, "--single-points")
    [row] = [row for row in lab.files.values() if row["filename"] == LEDGER_FILE]
    ledger = json.loads(gzip.decompress(row["content"]))
    old = {"Cell counts (corrected)": "N 1, W 2, M 3, S 4", "Allred run (corrected)": "corrects [ER, ...]"}
    for key, value in old.items():
        lab.add_property(image, key, value)
    title, text = "Allred (corrected):", "ER positive."
    lab.descriptions[image.id] += (
        f"<p><strong>{title}</strong> {text} [{zlib.crc32(f'{title} {text}'.encode()):08x}]</p>"
    )
    ledger["values"][str(image.id)] += old.items()
    ledger["files"] += [
        lab.attach(image, f"corrected-{n}", b"x")["id"] for n in ("cells.csv.gz", "report.html")
    ]
    # Format 1: a mark has seven fields, and one that outlived its nucleus has no term.
    survivor = lab.draw(image, shapely.Point(440, 345), lab.grade_term("N"), lab.grade_term("S"))
    ledger["marks"] = [mark[:7] for mark in ledger["marks"]]
    ledger["marks"].append(["dots", lab.manager.id, [440, 345, 440, 345], None, survivor.id, True, False])
    del ledger["editable_wkt"], ledger["runs"]["default"]["has_all_dots"]
    row["content"] = gzip.compress(json.dumps(ledger | {"format_version": 1}).encode())
    lab.dots_of_grade(image, "N")[0].terms = [lab.grade_term("S")]

    assert rescored(lab, image)[0] == {"N": -1, "S": 1}
    assert len(lab.properties_of(image).keys() - KEYS) == 4
    assert len(lab.files_of(image)) == 5
    assert lab.descriptions[image.id].startswith("<p><strong>Allred (corrected):")

    layer = dict(lab.annotations)
    lab.score(image).succeeded()
    assert lab.annotations == layer
    assert next(iter(lab.properties_of(outline))) == "Allred score (corrected)"
    assert lab.descriptions[image.id].startswith("<p><strong>Allred (corrected):")


def test_a_validated_review_of_the_groups_rejects_nothing_and_one_of_the_points_rejects_no_group(lab):
    image, _ = scored(lab)
    image.is_validated = True
    copies = list(map(lab.accept, lab.groups(image)[1:]))
    assert rescored(lab, image)[0] == {}

    rejected = lab.dots_of_grade(image, "N")[0]
    for copy in copies:
        lab.erase(copy)
    for dot in set(lab.dots(image)) - {rejected}:
        lab.accept(dot)
    assert rescored(lab, image)[0] == {"N": -1}


def test_an_edit_under_a_drawn_point_is_named(lab):
    image, _ = scored(lab)
    relabelled, deleted, agreeing, *_ = dots = lab.dots_of_grade(image, "N")
    for dot in dots[:3]:
        lab.draw(image, dot.geometry, lab.grade_term("S"))
    relabelled.terms, agreeing.terms = [lab.grade_term("W")], [lab.grade_term("S")]
    lab.erase(deleted)
    moved, said = rescored(lab, image)
    assert moved == {"N": -3, "S": 3}
    assert "2 edited or deleted dots have a point drawn on them" in said


def test_dots_edited_during_the_upload_stay_edited(lab):
    image, _ = lab.add_outlined()

    def edit_between_batches(request, serve):
        if b'"POINT' in request.body and lab.dots(image):
            lab.intercept = None
            deleted, ungraded, *_ = lab.dots(image)
            lab.erase(deleted)
            ungraded.terms = []
        return serve()

    lab.intercept = edit_between_batches
    lab.score(image, "--single-points").succeeded()
    assert "1 relabelled, 0 added, 1 deleted" in rescored(lab, image)[1]
