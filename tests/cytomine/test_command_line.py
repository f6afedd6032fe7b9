"""`allred cytomine score` on every generation, and what a second run does to the first."""

import json

import pytest
import shapely

from allred.cytomine.publish.ledger import LEDGER_FILE
from tests.cytomine.lab import FIGURES, KEYS, TERM_NAMES, counts_text, synthetic


def test_a_whole_project_is_scored_and_a_rerun_adds_nothing(any_lab):
    lab = any_lab
    for number in range(30):  # more than a page
        lab.add_term(f"Finding {number}")
    tumour = lab.add_term("Tumour")
    images = [lab.add_image(synthetic(seed=seed)) for seed in (0, 1)]
    for image in images:
        lab.draw(image, shapely.box(0, 0, 448, 300), tumour)
    words = "score", "--project", lab.project, "--region-term", "tumour", "--all-nuclei"

    assert "ER positive" in lab.command(*words).succeeded().stdout
    first = dict(lab.annotations)
    lab.command(*words).succeeded()

    assert lab.annotations == first
    assert len(lab.terms) == 36
    for image in images:
        assert lab.graded_dots(image, lab.manager) == lab.tumor_nuclei(image)
        assert set(lab.properties_of(image)) == KEYS
        assert lab.properties_of(image)["Cell counts"] == counts_text(lab.result(image)["counts"])
        assert set(lab.files_of(image)) == {"result.json", "cells.csv.gz", "report.html", LEDGER_FILE}
        assert lab.descriptions[image.id].count("<p>") == 1


def test_a_contributor_in_a_restricted_project(any_lab):
    lab, contributor = any_lab, any_lab.add_user("contributor")
    image, outline = lab.add_outlined(user=contributor)
    lab.project.is_restricted = True
    if not lab.profile.is_monorepo:
        lab.score(image, user=contributor).failed("may not create the terms", "--grade-terms")
    for name in TERM_NAMES.values():
        lab.add_term(name)

    for _ in range(2):
        assert "restricted" in lab.score(image, user=contributor).succeeded().stdout

    [frame] = lab.rectangles(image)
    assert lab.graded_dots(image) == lab.tumor_nuclei(frame)
    assert lab.properties_of(outline)["Allred score"] == lab.properties_of(frame)["Allred score"]


def test_a_dry_run_writes_nothing_and_says_what_it_would(any_lab, tmp_path):
    image, _ = any_lab.add_outlined()
    said = any_lab.score(image, "--dry-run", "--out", "kept").succeeded().stdout
    result = json.loads((tmp_path / "kept" / str(image.id) / "result.json").read_text())
    assert not any_lab.writes()
    assert f"Would add {sum(result['counts'].values())} dots" in said
    assert f"Allred score: {result['allred']['total']}" in said
    assert "Would create the term S (strong)" in said


def test_a_rerun_removes_only_our_untouched_dots(any_lab):
    lab = any_lab
    image, outline = lab.add_outlined()
    earlier = lab.draw(image, shapely.Point(200, 300), lab.add_term("N (negative)"))
    lab.score(image).succeeded()
    ours = [dot for dot in lab.dots(image) if dot is not earlier]
    leaving = [dot for dot in ours if dot.xy[1] > 220]
    relabelled, moved, commented, accepted = leaving[:4]
    relabelled.terms = [lab.add_term("Stroma")]
    moved.location = shapely.Point(moved.location.x + 1, moved.location.y)
    commented.comments = 1
    lab.accept(accepted)
    twin = lab.keep(image, lab.manager, leaving[4].location, leaving[4].terms)
    deleted = ours[0]
    lab.erase(deleted)

    outline.location = image.flipped(shapely.box(0, 0, 448, 200))
    lab.score(image).succeeded()

    kept = {earlier, relabelled, moved, commented, accepted, twin}
    assert {dot for dot in lab.dots(image) if dot.xy[1] > 200} == kept
    due = [nucleus for nucleus in lab.tumor_nuclei(image) if nucleus[:2] != deleted.xy]
    assert [dot for dot in lab.graded_dots(image) if dot[1] <= 200] == due


def test_an_edited_dot_stands_in_for_its_nucleus_when_a_rerun_moves_them_all(any_lab):
    lab = any_lab
    image, _ = lab.add_outlined()
    lab.score(image).succeeded()
    edited, deleted = lab.dots_of_grade(image, "S")[3:5]
    edited.terms = [lab.grade_term("N")]
    lab.erase(deleted)

    lab.score(image, "--mpp", "0.53").succeeded()

    near = [
        [dot for dot in lab.dots(image) if dot.location.distance(each.location) < 5]
        for each in (edited, deleted)
    ]
    assert near == [[edited], []]
    assert len(lab.dots(image)) == len(lab.tumor_nuclei(image)) - 1
    assert "1 relabelled, 0 added, 1 deleted" in lab.command("rescore", "--image", image).succeeded().stdout


def test_deleting_every_dot_gives_a_fresh_start(any_lab):
    lab = any_lab
    image, _ = lab.add_outlined()
    lab.score(image).succeeded()
    for dot in lab.dots(image):
        lab.erase(dot)
    lab.command("rescore", "--image", image).failed("All of its dots have been deleted")
    lab.score(image).succeeded()
    assert lab.graded_dots(image) == lab.tumor_nuclei(image)


def test_a_lost_ledger_makes_no_duplicates_and_a_damaged_one_is_named(lab):
    image, _ = lab.add_outlined()
    lab.score(image).succeeded()
    dots = lab.dots(image)
    [ledger] = [row for row in lab.files.values() if row["filename"] == LEDGER_FILE]
    ledger["content"] = ledger["content"][:50]
    lab.score(image).failed(LEDGER_FILE, "damaged")
    del lab.files[ledger["id"]]
    assert "ledger was missing" in lab.score(image).succeeded().stdout
    assert lab.dots(image) == dots
    assert set(lab.properties_of(image)) == KEYS


def test_a_persons_score_file_and_text_survive_reruns(any_lab):
    lab = any_lab
    image, _ = lab.add_outlined()
    lab.add_property(image, "Allred score", "2")
    theirs = lab.attach(image, "report.html", b"The signed report")
    lab.descriptions[image.id] = "<p>Left breast, core 2.</p>"
    lab.score(image).succeeded()
    lab.descriptions[image.id] += "<p>Seen.</p>"
    assert "also named" in lab.score(image, "--marker", "PR").succeeded().stdout

    text = lab.descriptions[image.id]
    assert text.startswith("<p>Left breast, core 2.</p><p><strong>Allred:</strong> PR positive")
    assert text.endswith("<p>Seen.</p>")
    assert lab.properties_of(image)["Allred score (manual)"] == "2"
    assert theirs["id"] in lab.files
    assert [row["filename"] for row in lab.files.values()].count("report.html") == 2

    lab.descriptions[image.id] = edited = text.replace("PR positive", "PR positive, and I agree")
    lab.score(image).succeeded()
    assert lab.descriptions[image.id].startswith(edited)


def test_names_stay_text(any_lab):
    lab = any_lab
    image = lab.add_image(synthetic(), "<script>a</script>.svs")
    term = lab.add_term("=1+1<script>b</script>")
    lab.draw(image, shapely.box(0, 0, 440, 340), term)
    lab.draw(image, shapely.box(0, 0, 1, 1), term)  # empty, so that a flag names it
    lab.score(image, "--region-term", term).succeeded()
    assert "=1+1&lt;script&gt;b" in lab.descriptions[image.id]
    assert "<script>" not in lab.descriptions[image.id]
    assert not any(mark in lab.files_of(image)["report.html"] for mark in (b"<script>a<", b"<script>b<"))


def test_a_region_that_is_no_longer_scored_loses_its_score(any_lab):
    lab = any_lab
    image, outline = lab.add_outlined()
    lab.score(image).succeeded()
    lab.draw(image, shapely.box(0, 0, 448, 300), lab.add_term("Tumour"))
    lab.score(image, "--region-term", "Tumour").succeeded()
    assert lab.properties_of(outline) == {}
    assert lab.properties_of(image).keys() >= FIGURES


def test_a_dedicated_account_scores_a_pathologists_outlines(any_lab):
    lab = any_lab
    image, _ = lab.add_outlined(user=lab.add_user("Pathologist"))
    lab.score(image).failed("no outline", "--region-term", "--all-tissue")
    lab.score(image, "--layer", "pathologist").succeeded()
    assert lab.graded_dots(image, lab.manager) == lab.tumor_nuclei(image)


@pytest.mark.parametrize(
    ("words", "environment", "said"),
    [
        ((), {}, "--project"),
        (("--image", 1), {}, "no image 1"),
        (("--project", 1), {}, "no project 1"),
        (("--project", 100, "--layer", "nobody"), {}, "not a member"),
        (("--project", 100, "--model", "nothing"), {}, "neither a folder nor"),
        (("--project", 100, "--mpp", "nan"), {}, "--mpp"),
        (("--project", 100), {"CYTOMINE_HOST": ""}, "--host"),
        (("--project", 100), {"CYTOMINE_PRIVATE_KEY": ""}, "CYTOMINE_PRIVATE_KEY"),
        (("--project", 100), {"ALLRED_TIMEOUT_S": "soon"}, "ALLRED_TIMEOUT_S"),
        (("--project", 100, "--host", "http://[1"), {}, "not a web address"),
    ],
)
def test_bad_input_is_named(lab, words, environment, said):
    lab.add_outlined()
    lab.command("score", *words, **environment).failed(said)
    assert not lab.writes()
