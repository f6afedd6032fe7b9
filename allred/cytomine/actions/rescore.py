"""Scoring the dots as people have corrected them. The automatic score stays beside the corrected one."""

from functools import partial

from msgspec.structs import replace

from allred.cytomine.actions.batch import Batch, Outcome
from allred.cytomine.actions.edits import Edits
from allred.cytomine.actions.task import result_files
from allred.cytomine.keeping import save_files
from allred.cytomine.publish.board import Board
from allred.cytomine.publish.posting import Posting
from allred.cytomine.publish.properties import CORRECTIONS, Edition, corrections_text
from allred.cytomine.server.records import Image
from allred.cytomine.terms import Ontology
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
    edits = Edits(board, ontology, edition.method)
    # The project may have been blinded since the run.
    result = replace(edits.result, run=replace(edits.result.run, image=workspace.name_of(image)))
    changes = corrections_text(result.correction) if result.correction else ""
    files = {edition.file(name): file for name, file in result_files(result, workspace.slide(image)).items()}
    if request.out:
        save_files(request.out / str(image.id), files)

    label = f"corrects [{edits.published.label}]; {batch.occasion()}"
    posting = Posting(board, edition, result, label, edits.published.region_annotations)
    posting.extras[CORRECTIONS] = changes
    if not request.dry_run:
        board.announce()
        board.draw(lambda share: None)
        board.attach(files)
        posting.record()
        board.settle([posting.group])
        posting.post(files)
    notes = [*edits.notes, *posting.notes]
    details = posting.preview() if request.dry_run else []
    batch.add(
        Outcome(workspace.name_of(image), f"{sentence(result, result.run)} {changes}.", False, notes, details)
    )
