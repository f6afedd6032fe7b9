"""Scoring the dots as people have corrected them. The automatic score stays below the corrected one."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from allred.cytomine.actions.batch import Batch, Outcome
from allred.cytomine.actions.edits import Edits
from allred.cytomine.actions.outlines import RegionTerms
from allred.cytomine.keeping import save_files
from allred.cytomine.ontology import Ontology
from allred.cytomine.publish.board import Board
from allred.cytomine.publish.dots import within
from allred.cytomine.publish.files import CELLS_FILE, result_files
from allred.cytomine.publish.posting import Posting
from allred.cytomine.publish.properties import CORRECTIONS, Edition, dots_shown
from allred.cytomine.server.records import Image
from allred.display import names_text, percent_text
from allred.regions.areas import Role
from allred.report.files import REPORT_HTML, RESULT_JSON
from allred.report.wording import sentence


def rescore(batch: Batch) -> None:
    workspace = batch.workspace
    workspace.require_writable()
    ontology = Ontology(workspace)
    for image in batch.images("Rescoring"):
        with batch.failing_alone(workspace.name_of(image)):
            workspace.as_permitted(partial(_rescore, batch, image, ontology))


def _rescore(batch: Batch, image: Image, ontology: Ontology) -> None:
    workspace, request = batch.workspace, batch.workspace.request
    board, edition = Board(workspace, image), Edition(request.settings.method, is_corrected=True)
    if batch.skips_unscored(board):
        return
    edits, name = Edits(board, ontology, edition.method), workspace.name_of(image)
    # The project may have been blinded since the run.
    result = replace(edits.result, run=replace(edits.result.run, image=name))
    label = f"corrects [{edits.published.label}]; {batch.occasion()}"
    dots = {} if edits.dotted_area is None else dots_shown(edits.shown_count, edits.automatic.counts.total)
    automatic = edits.automatic, edits.published.label, dots
    posting = Posting(board, edition, result, label, edits.published.region_annotations, automatic)
    score = sentence(result, result.run)
    if changes := result.correction:
        count = sum(filter(None, (changes.relabelled, changes.added, changes.deleted)))
        posting.extras[CORRECTIONS] = str(count)
        posting.notes.insert(
            0,
            f"Corrections: {changes.relabelled} relabelled, {changes.added} added, "
            f"{changes.deleted} deleted; {percent_text(changes.shown_percent)}% of the nuclei had dots.",
        )
        score = f"{score} {posting.notes[0]}"
    posting.notes += [*edits.notes, *_unused_outlines(board, ontology, edits)]

    files = result_files(result, workspace.slide(image))
    if request.out:
        save_files(request.out / str(image.id), {edition.file(name): file for name, file in files.items()})
    if not request.dry_run:
        posting.prepare()
        posting.post()
        with board.doing_without("The files"):
            # One report is on show, and it gives the automatic score too. The dots are the corrected table.
            report = Edition(edition.method).file(REPORT_HTML)
            stored = board.attach({edition.file(RESULT_JSON): files[RESULT_JSON], report: files[REPORT_HTML]})
            board.detach([edition.file(CELLS_FILE), edition.file(REPORT_HTML)])
            posting.notes += board.namesake_notes(stored)
            board.settle([posting.kind])
        posting.describe()
    details = posting.preview() if request.dry_run else []
    batch.add(Outcome.of_posting(name, score, posting, details))


def _unused_outlines(board: Board, ontology: Ontology, edits: Edits) -> Iterator[str]:
    used = edits.published.region_annotations
    cells = edits.automatic.cells
    tumors = [region.name for region in edits.automatic.regions if region.role is Role.INCLUDE]
    terms = RegionTerms.by_name(ontology, frozenset(used[name] for name in tumors if name in used))
    if board.workspace.request.reads_all_layers:
        yield from terms.contradictions(board.drawn)
    meant = terms.regions(board.drawn, board.reviewed)
    unused = [
        region.name
        for annotation, region in meant.items()
        if annotation not in used.values() and region.role is not Role.INCLUDE
        if region.role is Role.CONTROL or within([region.geometry], cells[cells.tumor]).any()
    ]
    if unused:
        yield f"These outlines were no part of the analysis: {names_text(unused)}. To use them, score again."
