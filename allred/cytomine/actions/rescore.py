"""Scoring an image as people have corrected it: its dots, its outlines and their last word.

The automatic score stays below the corrected one.
"""

import dataclasses

from msgspec.structs import replace

from allred import overrides
from allred.corrections import carry_over
from allred.cytomine.actions.array_rescore import concerns_cores, rescored_array
from allred.cytomine.actions.batch import Batch, Outcome
from allred.cytomine.actions.edits import Edits
from allred.cytomine.actions.revising import Revision
from allred.cytomine.ontology import Ontology
from allred.cytomine.publish.attachments import CELLS_FILE, linked_report, result_files, save_run
from allred.cytomine.publish.board import FILES, MARKS, Board
from allred.cytomine.publish.ledger import EVERYONE, Published
from allred.cytomine.publish.posting import FILES_DUE, Posting
from allred.cytomine.publish.properties import CORRECTIONS, Edition, corrections_text
from allred.cytomine.publish.redrawing import plan_tumor_outline
from allred.cytomine.workspace import Workspace
from allred.display import percent_text
from allred.errors import AllredError
from allred.flags import Code
from allred.overrides import Decision
from allred.report.files import REPORT_HTML, RESULT_JSON
from allred.report.wording import sentence
from allred.result import Result
from allred.review.reanalysis import revision_flags


def rescore(batch: Batch, decision: Decision | None = None) -> None:
    """An override is a rescore with a decision, so that it never passes over a corrected dot."""
    workspace = batch.workspace
    workspace.require_writable()
    ontology = Ontology(workspace)

    def rescore_image(board: Board) -> None:
        if batch.skips_unscored(board):
            return
        if decision:
            board.workspace = _reading_as_before(board)
        rescored = rescored_array if concerns_cores(board) else _rescored
        batch.add(rescored(batch, board, ontology, decision))

    batch.each("Rescoring", rescore_image)


def _rescored(batch: Batch, board: Board, ontology: Ontology, decision: Decision | None) -> Outcome:
    workspace, method = board.workspace, board.workspace.request.settings.method
    edits = Edits(board, ontology, method)
    revision = Revision(board, ontology, edits)
    automatic, result, notes = edits.automatic, edits.result, revision.notes
    if revision.changes:
        notes.append(f"Before these outlines: {sentence(automatic, automatic.run)}")
        seen, before, automatic = result, automatic, revision.analysed(batch)
        if workspace.request.dry_run:
            result = carry_over(result, before.cells, automatic)
        else:
            revision.publish(batch, automatic)
            edits = Edits(board := Board(workspace, board.image), ontology, method)
            result = edits.result
        result = replace(result, flags=(*result.flags, *revision_flags(seen, result)))
    result = replace(result, run=replace(result.run, image=board.name))  # it may have been blinded since
    result = overrides.carried(board.ledger.last_words.get(method), result)
    try:
        result = decision.applied_to(result) if decision else result
    except AllredError as error:
        if not revision.changes:
            raise
        notes.append(f"With these outlines, the override was not made. {error}")

    label = f"corrects [{edits.published.label}]; {batch.occasion()}"
    below = automatic, edits.published.label, edits.shown
    posting = Posting(board, Edition(method, is_corrected=True), result, label, revision.annotations, below)
    score = sentence(result, result.run)
    if changes := result.correction:
        count = sum(filter(None, (changes.relabelled, changes.added, changes.deleted)))
        posting.extras[CORRECTIONS] = str(count)
        if count or not decision:
            told = (
                f"{corrections_text(changes)}; {percent_text(changes.shown_percent)}% of the nuclei had dots."
            )
            posting.notes.insert(0, told)
            score = f"{score} {told}"
    codes = Code.OVERRIDE, Code.OVERRIDE_WITHDRAWN, Code.OUTLINES_REVISED
    posting.notes += [*(flag.message for flag in result.flags if flag.code in codes), *edits.notes, *notes]
    _store(posting, result, edits.published, ontology)
    return Outcome.of_posting(score, posting, posting.preview() if workspace.request.dry_run else [])


def _store(posting: Posting, result: Result, published: Published, ontology: Ontology) -> None:
    board, workspace, method = posting.board, posting.board.workspace, result.run.method
    request, edition = workspace.request, Edition(method, is_corrected=True)
    files = result_files(result, workspace.slide(board.image))
    if request.out:
        report = linked_report(board, files[REPORT_HTML], published.user)
        save_run(request.out, board.image.id, edition, files | {REPORT_HTML: report})
    if request.dry_run:
        return
    board.ledger.keep_last_word(method, result)
    board.note_reader(method)
    posting.prepare()
    posting.post(FILES_DUE)
    # Another account's outline cannot be replaced, and a second one beside it would confuse.
    if published.user == board.user or workspace.user.job:
        with board.doing_without(MARKS):
            posting.notes += plan_tumor_outline(board, result, ontology.tumor_outline_term())
            board.draw()
    # The one report gives the automatic score too. The dots are the corrected table.
    report = linked_report(board, files[REPORT_HTML], published.user)
    due = {edition.file(RESULT_JSON): files[RESULT_JSON], Edition(method).file(REPORT_HTML): report}
    with board.doing_without(FILES):
        posting.notes += board.namesake_notes(board.attach(due))
        board.detach([edition.file(CELLS_FILE), edition.file(REPORT_HTML)])
        board.settle([posting.kind])
    posting.describe()


def _reading_as_before(board: Board) -> Workspace:
    """An override is about the corrected score on show, so it counts the same people's points."""
    workspace, request = board.workspace, board.workspace.request
    reader = board.ledger.readers.get(request.settings.method)
    if reader is None or request.layer is not None or request.reads_all_layers or reader == workspace.person:
        return workspace
    request = dataclasses.replace(request, layer=reader or None, reads_all_layers=reader == EVERYONE)
    return dataclasses.replace(workspace, request=request)
