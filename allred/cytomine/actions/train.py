"""Training on people's dots, examples and scores in Cytomine, and storing the model with the project."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from allred.cytomine.actions.batch import Batch, Outcome
from allred.cytomine.actions.drawn_regions import RegionTerms, annotated, clipped
from allred.cytomine.actions.edits import Edits
from allred.cytomine.actions.models import packed, stored_name
from allred.cytomine.actions.point_terms import Labeller
from allred.cytomine.actions.typed import property_sheet, typed_properties
from allred.cytomine.ontology import Ontology
from allred.cytomine.publish.attachments import published_run, rescue_files
from allred.cytomine.publish.board import Board
from allred.cytomine.publish.dots import same_nucleus_px
from allred.cytomine.server.metadata import Metadata
from allred.cytomine.server.records import Image
from allred.errors import AllredError
from allred.evaluation.comparison import inside
from allred.methods.model_folder import ModelFolder
from allred.regions.areas import Region, Role
from allred.settings import MethodName
from allred.slides.pixel_size import checked_pixel_size
from allred.tables.points import Points
from allred.training import trainer
from allred.training.labelled import LabelledSlide, as_reviewed
from allred.training.manual_reads import slide_reads
from allred.training.options import TrainingOptions
from allred.training.record import RECORD, TrainingRecord


def train(
    batch: Batch, options: TrainingOptions, progress: Callable[[str], None], reader: str | None = None
) -> tuple[TrainingRecord, str]:
    """Returns what the training did, and the name of the model's file in the project."""
    workspace, request = batch.workspace, batch.workspace.request
    if not request.dry_run and not workspace.is_manager:
        raise AllredError(
            "Only a project manager may store a model with the project. Ask one to run this, or keep the "
            "model on this machine with --dry-run --out DIR."
        )
    slides = _labelled_slides(batch, options, reader)
    with tempfile.TemporaryDirectory(prefix="allred-training-") as scratch:
        folder = request.out or Path(scratch, "model")
        record = trainer.train(slides, folder, options, progress)
        model = ModelFolder.open(folder)
        content = packed(model, {name: (folder / name).read_bytes() for name in (RECORD, *record.reports)})
    name = stored_name(options.method, model.hash)
    if not request.dry_run:
        try:
            Metadata(workspace.gateway, workspace.project).attach({name: content})
        except AllredError as error:
            raise AllredError(f"{error} {rescue_files(workspace.project.id, {name: content})}") from None
    return record, name


def _labelled_slides(batch: Batch, options: TrainingOptions, reader: str | None) -> list[LabelledSlide]:
    workspace = batch.workspace
    ontology = Ontology(workspace)
    region_terms = RegionTerms.of(workspace, ontology)
    slides, typed = list[LabelledSlide](), dict[Image, list[tuple[str, str]]]()

    def read_labels(board: Board) -> None:
        slides.extend(filter(None, [_marked(batch, board, ontology, region_terms, options)]))
        if options.method is MethodName.DEFAULT:
            typed[board.image] = typed_properties(board)

    batch.each("Reading the dots of", read_labels)
    names = list(map(workspace.name_of, typed))
    sheet = property_sheet(names, list(typed.values()), "the images' properties")
    for image, name, read in zip(typed, names, slide_reads(sheet, reader), strict=True):
        if read.percent or read.intensity is not None:
            with batch.failing_alone(name):
                slides.append(_scored(Board(workspace, image), region_terms).with_read(read))
                batch.add(Outcome(name, "A manual score."))
    batch.require_all("trained")
    if not slides and not options.grade_limits_od:
        raise AllredError(
            "No image has manual or corrected dots in that layer, example outlines, or a property such as "
            "Manual percent. Add some, or choose whose dots they are with --layer."
        )
    return slides


def _scored(board: Board, region_terms: RegionTerms) -> LabelledSlide:
    """What a manual score is taken to be of: the area of our last score, or else what would be scored now."""
    if MethodName.DEFAULT in board.ledger.runs:
        published, result = published_run(board, MethodName.DEFAULT)
        if published.is_array:
            raise AllredError("It is an array, so one manual score cannot describe it. Delete that property.")
        regions = result.outlines()
    else:
        regions = list(region_terms.to_score(board.drawn, board.reviewed).values())
    return _slide(board, [region for region in regions if not region.role.is_example])


def _slide(board: Board, regions: list[Region]) -> LabelledSlide:
    slide, size_um = board.workspace.slide(board.image), board.workspace.request.settings.pixel_size_um
    checked_pixel_size(slide, size_um)
    return LabelledSlide(slide.name, slide, regions=regions, pixel_size_um=size_um)


def _marked(
    batch: Batch, board: Board, ontology: Ontology, region_terms: RegionTerms, options: TrainingOptions
) -> LabelledSlide | None:
    """The image with its dots and examples, if it has any."""
    method = next((m for m in (options.method, MethodName.DEFAULT) if m in board.ledger.runs), None)
    edits = Edits(board, ontology, method) if method else None
    if edits and len(edits.changed_groups):
        raise AllredError(
            f"{len(edits.changed_groups)} of its dots were relabelled or deleted as whole groups, which "
            "would teach the wrong thing. Give each group its term back, or restore it with Edit dots."
        )
    labeller = Labeller(
        ontology.names, edits.published.grade_terms if edits else ontology.existing_grade_terms()
    )
    own = board.manual_points([board.workspace.person])
    manual = labeller.points([point for point in own if not labeller.is_only_a_request(point)])
    worked_on = np.concatenate([manual.xy_px, np.reshape(edits.places if edits else [], (-1, 2))])
    drawn, is_default = region_terms.regions(board.drawn).values(), options.method is MethodName.DEFAULT
    examples = sum(region.role.is_example for region in drawn) * is_default
    if not (len(worked_on) or examples):
        return None

    dots, fields, is_reviewed = _field_dots(manual, edits, annotated(drawn, worked_on))
    if not fields and len(worked_on) and (options.fine_tune or not is_default):
        raise AllredError(
            f"It has {region_terms.wanted()} that its dots fill. Outline each field in which every "
            "nucleus is marked, or check --region-term."
        )
    if not fields:
        dots, is_reviewed = _loose_dots(manual, edits, worked_on), False
    labelled = _slide(board, [*fields, *(region for region in drawn if region.role is not Role.INCLUDE)])
    counts = {"Dots": len(dots), "Outlined fields": len(fields), "Example outlines": examples}
    taken = " ".join(f"{name}: {count}." for name, count in counts.items() if count)
    batch.add(Outcome(labelled.name, taken, notes=edits.notes if edits else ()))
    return replace(labelled, dots=dots, is_reviewed=is_reviewed)


def _loose_dots(manual: Points, edits: Edits | None, worked_on: NDArray[np.float64]) -> Points:
    """With no field outlined, only the nuclei that the person touched are known to have been checked."""
    if not edits:
        return manual
    reach_px = same_nucleus_px(edits.automatic.run)

    def is_near(points: Points, places: NDArray[np.float64]) -> NDArray[np.bool_]:
        return KDTree(places).query(points.xy_px)[0] <= reach_px

    cells = as_reviewed(Points.from_cells(edits.result.cells))
    kept = Points.concatenate(manual, cells[is_near(cells, worked_on) & ~is_near(cells, manual.xy_px)])
    touched = Points.of(worked_on[:, 0], worked_on[:, 1], tumor=0)
    return Points.concatenate(kept, touched[~is_near(touched, kept.xy_px)])  # the rest were deleted


def _field_dots(
    manual: Points, edits: Edits | None, fields: list[Region]
) -> tuple[Points, list[Region], bool]:
    """The dots, the fields that they fill, and whether all of those hold our dots, corrected."""
    if not edits:
        return manual, fields, False
    corrected = as_reviewed(Points.from_cells(edits.result.cells))
    shown = corrected[corrected.tumor == 1]
    # A few points among our dots are corrections; as many as ours are a layer of their own.
    by_hand = [each for each in fields if 2 * len(inside(manual, [each])) > len(inside(shown, [each]))]
    reviewed = annotated([each for each in fields if each not in by_hand], np.reshape(edits.places, (-1, 2)))
    if edits.dotted_area is not None:
        reviewed = clipped(reviewed, edits.dotted_area)
    apart = [Region(region.geometry, role=Role.EXCLUDE) for region in by_hand]
    dots = Points.concatenate(
        inside(manual, by_hand) if by_hand else manual[:0],
        inside(corrected, [*reviewed, *apart]) if reviewed else corrected[:0],
    )
    return dots, [*by_hand, *reviewed], not by_hand
