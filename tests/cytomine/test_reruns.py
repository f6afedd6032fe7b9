"""What other runs, failed ones too, do to a person's work and to the score that is on show."""

import pytest
import shapely

from allred.cytomine.publish import board
from allred.cytomine.publish.ledger import LEDGER_FILE
from allred.settings import MethodName
from tests.cytomine.lab import KEYS
from tests.standin.messages import Refusal

UPPER_PART = shapely.box(0, 0, 448, 200)


def refusing(method, path, status=403):
    def intercept(request, serve):
        return Refusal(status, "No").reply if request.method == method and path in request.path else serve()

    return intercept


def scored_and_narrowed(lab):
    """An image whose next run has no use for the dots that are returned."""
    image, outline = lab.add_outlined()
    lab.score(image).succeeded()
    outline.location = image.flipped(UPPER_PART)
    return image, [dot for dot in lab.dots(image) if dot.xy[1] > 220]


def test_an_obsolete_dot_with_a_tag_a_property_a_description_or_a_file_is_kept(any_lab):
    lab = any_lab
    image, (tagged, measured, described, pictured, *_) = scored_and_narrowed(lab)
    if lab.profile.is_monorepo:  # its tags do not work
        lab.accept(tagged)
    else:
        lab.tag(tagged)
    lab.add_property(measured, "Diameter", "9")
    lab.descriptions[described.id] = "<p>Show at the meeting.</p>"
    lab.attach(pictured, "close-up.png", b"picture")

    for _ in range(2):
        assert "as people left them: 4" in lab.score(image).succeeded().stdout
        assert {dot for dot in lab.dots(image) if dot.xy[1] > 200} == {tagged, measured, described, pictured}


@pytest.mark.parametrize("next_run", ["score", pytest.param("compare", marks=pytest.mark.full)])
def test_a_dot_that_a_failed_run_meant_to_delete_is_kept_once_it_is_edited(lab, next_run):
    image, (edited, *_) = scored_and_narrowed(lab)
    lab.intercept = refusing("DELETE", "annotation/")
    lab.score(image).failed("denied permission")
    lab.intercept = None
    edited.terms = [lab.add_term("Stroma")]

    if next_run == "compare":  # of another method, whose upload must not finish the deleting
        lab.launch(image, method_sarikoc2013=True).succeeded()
        lab.draw(image, shapely.Point(100, 100))
        words = "--image", image, "--method", "sarikoc2013", "--upload-disagreements"
        lab.command("compare", *words).succeeded()
    lab.score(image).succeeded()

    assert [dot for dot in lab.dots(image, lab.manager) if dot.xy[1] > 200] == [edited]


@pytest.mark.full
def test_old_dots_do_not_pass_for_manual_points_when_the_ledger_was_deleted(lab):
    image, (edited, *_) = scored_and_narrowed(lab)
    edited.terms = [lab.add_term("Stroma")]
    [ledger] = [key for key, row in lab.files.items() if row["filename"] == LEDGER_FILE]
    del lab.files[ledger]
    lab.score(image).succeeded()
    assert [dot for dot in lab.dots(image) if dot.xy[1] > 200] == [edited]
    lab.command("compare", "--image", image).failed("no manual points")


def test_a_persons_report_survives_whenever_it_was_attached(any_lab):
    lab = any_lab
    image, _ = lab.add_outlined()
    lab.attach(image, "cells.csv.gz", b"Not a table")
    lab.intercept = refusing("POST", "annotation.json")
    lab.score(image).failed("denied permission")
    theirs = [lab.attach(image, "report.html", b"Signed after a failed run")]

    def attach_meanwhile(request, serve):
        if (request.method, request.path, len(theirs)) == ("POST", "annotation.json", 1):
            theirs.append(lab.attach(image, "report.html", b"Signed during the upload"))
        return serve()

    lab.intercept = attach_meanwhile
    for _ in range(2):
        lab.score(image).succeeded()
        assert [file["id"] in lab.files for file in theirs] == [True, True]


@pytest.mark.full
def test_files_that_a_failed_run_attached_are_replaced(lab):
    image, _ = lab.add_outlined()
    lab.intercept = lambda request, serve: (
        Refusal(403, "No").reply if request.query.get("filename") == "report.html" else serve()
    )
    lab.score(image).failed("denied permission")
    lab.intercept = None
    lab.score(image).succeeded()
    assert len(lab.files_of(image)) == 4


def test_a_failure_while_posting_leaves_no_old_paragraph_beside_new_values(lab):
    image, outline = lab.add_outlined()
    lab.launch(image).succeeded()
    outline.location = image.flipped(shapely.box(0, 0, 100, 100))
    lab.intercept = lambda request, serve: (
        Refusal(403, "No").reply if b"indeterminate." in request.body and "descr" in request.path else serve()
    )
    lab.launch(image).failed("denied permission")
    assert not lab.properties_of(image)


def test_a_rescore_after_the_outline_was_redrawn_says_so_and_does_not_label_it(any_lab):
    lab = any_lab
    image, outline = lab.add_outlined()
    lab.score(image).succeeded()
    lab.command("rescore", "--image", image).succeeded()
    assert "Redrawn" not in lab.descriptions[image.id]
    outline.location = image.flipped(UPPER_PART)

    said = lab.command("rescore", "--image", image).succeeded().stdout

    for text in said, lab.descriptions[image.id]:
        assert f"Redrawn or deleted since the analysis: Region {outline.id}" in text
    assert not [key for key in lab.properties_of(outline) if "corrected" in key]
    assert "corrected score belongs to an earlier run" in lab.score(image).succeeded().stdout
    assert set(lab.properties_of(image)) == KEYS
    assert "</p><p><strong>Allred (corrected):</strong> Withdrawn" in lab.descriptions[image.id]
    assert len(lab.files_of(image)) == 4


@pytest.mark.full
def test_a_score_that_a_contributor_cannot_replace_is_pointed_out_and_a_manager_clears_theirs(lab):
    contributor = lab.add_user("contributor")
    image, _ = lab.add_outlined(user=contributor)
    lab.project.is_restricted = True
    lab.launch(image, annotator=contributor).succeeded()
    assert "image itself is an earlier one" in lab.score(image, user=contributor).succeeded().stdout

    lab.launch(image, annotator=contributor).succeeded()

    [frame] = lab.rectangles(image, contributor)
    assert not lab.properties_of(frame)
    assert "positive" not in lab.descriptions[frame.id]


@pytest.mark.full
def test_two_methods_launched_together_both_stay_on_record(lab, monkeypatch):
    image, _ = lab.add_outlined()
    draw = board.Board.draw

    def overtaken(self, *progress):
        monkeypatch.setattr(board.Board, "draw", draw)
        lab.launch(image, method_sarikoc2013=True).succeeded()
        draw(self, *progress)

    monkeypatch.setattr(board.Board, "draw", overtaken)
    lab.launch(image).succeeded()

    for method in MethodName.DEFAULT, MethodName.SARIKOC2013:
        said = lab.command("rescore", "--image", image, "--method", method).succeeded().stdout
        assert "0 relabelled, 0 added, 0 deleted" in said
    lab.score(image).succeeded()
    assert "also holds dots" in lab.score(image, "--method", "sarikoc2013").succeeded().stdout
    assert not [key for key in lab.properties_of(image) if "manual" in key]
