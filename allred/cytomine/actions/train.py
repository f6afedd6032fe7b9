"""Training on a person's dots in Cytomine, and storing the model with the project."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from allred.cytomine.actions.batch import Batch, Outcome
from allred.cytomine.actions.edits import Edits
from allred.cytomine.actions.models import packed
from allred.cytomine.actions.outlines import RegionTerms, annotated, clipped
from allred.cytomine.actions.points import Labeller
from allred.cytomine.keeping import rescue_files
from allred.cytomine.ontology import Ontology
from allred.cytomine.publish.board import Board
from allred.cytomine.server.metadata import Metadata
from allred.errors import AllredError
from allred.evaluation.comparison import inside
from allred.methods.model_folder import ModelFolder
from allred.regions.areas import Region, Role
from allred.settings import MethodName
from allred.slides.pixel_size import checked_pixel_size
from allred.tables.points import Points
from allred.training import trainer
from allred.training.labelled import LabelledSlide
from allred.training.options import TrainingOptions
from allred.training.record import RECORD, TrainingRecord


def train(
    batch: Batch, options: TrainingOptions, progress: Callable[[str], None]
) -> tuple[TrainingRecord, str]:
    """Returns what the training did, and the name of the model's file in the project."""
    workspace, request = batch.workspace, batch.workspace.request
    if not request.dry_run and workspace.is_manager is False:
        raise AllredError(
            "Only a project manager may store a model with the project. Ask one to run this, or keep the "
            "model on this machine with --dry-run --out DIR."
        )
    slides = _labelled_slides(batch)
    with tempfile.TemporaryDirectory(prefix="allred-training-") as scratch:
        folder = request.out or Path(scratch, "model")
        record = trainer.train(slides, folder, options, progress)
        model = ModelFolder.open(folder)
        content = packed(model, {name: (folder / name).read_bytes() for name in (RECORD, *record.reports)})
    name = f"allred-model-{options.method}-{model.hash}.zip"
    if not request.dry_run:
        try:
            Metadata(workspace.gateway, workspace.project).attach({name: content})
        except AllredError as error:
            raise AllredError(f"{error} {rescue_files(workspace.project.id, {name: content})}") from None
    return record, name


def _labelled_slides(batch: Batch) -> list[LabelledSlide]:
    workspace = batch.workspace
    ontology = Ontology(workspace)
    region_terms = RegionTerms.of(workspace, ontology)
    slides = []
    for image in batch.images("Reading the dots of"):
        with batch.failing_alone(workspace.name_of(image)):
            if labelled := _labelled(batch, Board(workspace, image), ontology, region_terms):
                slides.append(labelled)
    if any(outcome.has_failed for outcome in batch.outcomes):
        raise AllredError(
            "Nothing was trained. Mend the images above, or leave them out by naming the others."
        )
    if not slides:
        raise AllredError(
            "No image has manual or corrected dots in that layer. Choose whose they are with --layer."
        )
    return slides


def _labelled(
    batch: Batch, board: Board, ontology: Ontology, region_terms: RegionTerms
) -> LabelledSlide | None:
    workspace, settings = board.workspace, board.workspace.request.settings
    method = next((m for m in (settings.method, MethodName.DEFAULT) if m in board.ledger.runs), None)
    edits = Edits(board, ontology, method) if method else None
    grade_terms = edits.published.grade_terms if edits else ontology.existing_grade_terms()
    manual = Labeller(ontology.names, grade_terms).points(board.manual_points([workspace.person]))
    worked_on = np.concatenate([manual.xy_px, np.reshape(edits.places if edits else [], (-1, 2))])
    if not len(worked_on):
        return None
    slide, drawn = workspace.slide(board.image), region_terms.regions(board.drawn).values()
    checked_pixel_size(slide, settings.pixel_size_um)
    regions = annotated(drawn, worked_on)
    if not regions:
        raise AllredError(
            f"It has {region_terms.wanted()} around its dots. Outline each field in which every nucleus is "
            "marked, or check --region-term."
        )

    by_hand, reviewed = regions, list[Region]()
    points = manual
    if edits and len(edits.changed_groups):
        raise AllredError(
            f"{len(edits.changed_groups)} of its dots were relabelled or deleted as whole groups, which "
            "would teach the wrong thing. Give each group its term back, or restore it with Edit dots."
        )
    if edits:
        corrected = Points.from_cells(edits.result.cells[edits.result.cells.tumor])
        # A few points among our dots are corrections; as many as ours are a layer of their own.
        by_hand = [r for r in regions if 2 * len(inside(manual, [r])) > len(inside(corrected, [r]))]
        reviewed = annotated([r for r in regions if r not in by_hand], np.reshape(edits.places, (-1, 2)))
        if (fields := edits.dotted_area) is not None:
            reviewed = clipped(reviewed, fields)
        apart = [Region(region.geometry, role=Role.EXCLUDE) for region in by_hand]
        points = Points.concatenate(
            inside(manual, by_hand) if by_hand else manual[:0],
            inside(corrected, [*reviewed, *apart]) if reviewed else corrected[:0],
        )
    if not len(points):
        raise AllredError("Its outlines hold far fewer points than nuclei. Outline only fully marked fields.")
    sources = f"{len(by_hand)} outlines of manual points and {len(reviewed)} of corrected dots"
    batch.add(Outcome(slide.name, f"{len(points)} dots, in {sources}.", notes=edits.notes if edits else ()))
    left_out = [region for region in drawn if region.role is not Role.INCLUDE]
    return LabelledSlide(slide.name, slide, points, [*by_hand, *reviewed, *left_out], settings.pixel_size_um)
