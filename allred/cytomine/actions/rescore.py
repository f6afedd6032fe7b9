"""Scoring an image as people have corrected it: its dots, its outlines and their last word.

The automatic score stays below the corrected one.
"""

import dataclasses
from functools import partial

from msgspec.structs import replace

from allred import overrides
from allred.corrections import carry_over
from allred.cytomine.actions.array_rescore import ArrayRescoring, concerns_cores
from allred.cytomine.actions.batch import Batch, Outcome
from allred.cytomine.actions.edits import Edits
from allred.cytomine.actions.revising import Revision
from allred.cytomine.keeping import save_files
from allred.cytomine.ontology import Ontology
from allred.cytomine.publish.attachments import CELLS_FILE, linked_report, result_files
from allred.cytomine.publish.board import Board
from allred.cytomine.publish.ledger import EVERYONE
from allred.cytomine.publish.posting import Posting
from allred.cytomine.publish.properties import CORRECTIONS, Edition, dots_shown
from allred.cytomine.publish.tumor_outline import plan_tumor_outline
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
    for image in batch.images("Rescoring"):
        with batch.failing_alone(workspace.name_of(image)):
            board = Board(workspace, image)
            if decision:
                board.workspace = _reading_as_before(board)
            if not batch.skips_unscored(board):
                rescoring = ArrayRescoring if concerns_cores(board) else _Rescoring
                rescoring(batch, board, ontology, decision).run()


class _Rescoring:
    def __init__(self, batch: Batch, board: Board, ontology: Ontology, decision: Decision | None) -> None:
        self._batch, self._ontology, self._decision = batch, ontology, decision
        self._edition = Edition(board.workspace.request.settings.method, is_corrected=True)
        self._workspace, self._image = board.workspace, board.image
        self._board: Board | None = board
        self._edits = Edits(board, ontology, self._edition.method)
        self._revision = Revision(board, ontology, self._edits)

    def run(self) -> None:
        revision, workspace = self._revision, self._workspace
        automatic, result, notes = self._edits.automatic, self._edits.result, revision.notes
        if revision.changes:
            notes.append(f"Before these outlines: {sentence(automatic, automatic.run)}")
            seen, before, automatic = result, automatic, revision.analysed(self._batch)
            if workspace.request.dry_run:
                result = carry_over(result, before.cells, automatic)
            else:
                workspace.as_permitted(partial(revision.publish, self._batch, automatic))
                self._board = Board(workspace, self._image)
                self._edits = Edits(self._board, self._ontology, self._edition.method)
                result = self._edits.result
            result = replace(result, flags=(*result.flags, *revision_flags(seen, result)))
        # The project may have been blinded since the run.
        result = replace(result, run=replace(result.run, image=workspace.name_of(self._image)))
        assert self._board
        result = overrides.carried(self._board.ledger.last_words.get(self._edition.method), result)
        try:
            result = self._decision.applied_to(result) if self._decision else result
        except AllredError as error:
            if not revision.changes:
                raise
            notes.append(f"With these outlines, the override was not made. {error}")
        workspace.as_permitted(partial(self._post, automatic, result))

    def _post(self, automatic: Result, result: Result) -> None:
        workspace, edits, edition = self._workspace, self._edits, self._edition
        board, self._board = self._board or Board(workspace, self._image), None  # a second try starts afresh
        request, published = workspace.request, edits.published
        label = f"corrects [{published.label}]; {self._batch.occasion()}"
        dots = {} if edits.dotted_area is None else dots_shown(edits.shown_count, automatic.counts.total)
        below = automatic, published.label, dots
        posting = Posting(board, edition, result, label, self._revision.annotations, below)
        score = sentence(result, result.run)
        if changes := result.correction:
            count = sum(filter(None, (changes.relabelled, changes.added, changes.deleted)))
            posting.extras[CORRECTIONS] = str(count)
            if count or not self._decision:
                posting.notes.insert(
                    0,
                    f"Corrections: {changes.relabelled} relabelled, {changes.added} added, "
                    f"{changes.deleted} deleted; {percent_text(changes.shown_percent)}% of the nuclei "
                    "had dots.",
                )
                score = f"{score} {posting.notes[0]}"
        codes = Code.OVERRIDE, Code.OVERRIDE_WITHDRAWN, Code.OUTLINES_REVISED
        posting.notes += [*(f.message for f in result.flags if f.code in codes), *edits.notes]
        posting.notes += self._revision.notes

        files = result_files(result, workspace.slide(self._image))
        if request.out:
            kept = files | {REPORT_HTML: linked_report(board, files[REPORT_HTML], published.user)}
            save_files(request.out / str(self._image.id), {edition.file(n): f for n, f in kept.items()})
        if not request.dry_run:
            board.ledger.keep_last_word(edition.method, result)
            board.ledger.readers[edition.method] = EVERYONE if request.reads_all_layers else workspace.person
            posting.prepare()
            posting.post()
            # Another account's outline cannot be replaced, and a second one beside it would confuse.
            if published.user == board.user or workspace.user.job:
                with board.doing_without("The tumour's outline"):
                    posting.notes += plan_tumor_outline(board, result, self._ontology.tumor_outline_term())
                    board.draw()
            with board.doing_without("The files"):
                # The one report gives the automatic score too. The dots are the corrected table.
                report = Edition(edition.method).file(REPORT_HTML)
                linked = linked_report(board, files[REPORT_HTML], published.user)
                due = {edition.file(RESULT_JSON): files[RESULT_JSON], report: linked}
                stored = board.attach(due)
                board.detach([edition.file(CELLS_FILE), edition.file(REPORT_HTML)])
                posting.notes += board.namesake_notes(stored)
                board.settle([posting.kind])
            posting.describe()
        details = posting.preview() if request.dry_run else []
        self._batch.add(Outcome.of_posting(workspace.name_of(self._image), score, posting, details))


def _reading_as_before(board: Board) -> Workspace:
    """An override is about the corrected score on show, so it counts the same people's points."""
    workspace, request = board.workspace, board.workspace.request
    reader = board.ledger.readers.get(request.settings.method)
    if reader is None or request.layer is not None or request.reads_all_layers or reader == workspace.person:
        return workspace
    request = dataclasses.replace(request, layer=reader or None, reads_all_layers=reader == EVERYONE)
    return dataclasses.replace(workspace, request=request)
