"""A published result against a person's points, inside the outlines that the person annotated."""

import shapely

from allred.cytomine.actions.batch import Batch, Outcome
from allred.cytomine.actions.drawn_regions import RegionTerms, annotated, clipped
from allred.cytomine.actions.point_terms import Labeller
from allred.cytomine.ontology import Ontology
from allred.cytomine.publish.attachments import published_run
from allred.cytomine.publish.board import Board
from allred.cytomine.publish.marks import Mark
from allred.cytomine.publish.properties import Edition
from allred.errors import AllredError
from allred.evaluation import comparison
from allred.evaluation.comparison import Comparison, ImagePoints, Kind, Matched
from allred.regions.areas import Role
from allred.result import Run
from allred.tables.points import Points

_COLOURS = {
    Kind.MISSED: "#FF00FF",
    Kind.FALSE_DETECTION: "#000000",
    Kind.WRONG_STAIN: "#FF8C00",
    Kind.WRONG_INTENSITY: "#00E5E5",
}


def compare(batch: Batch) -> Comparison | None:
    """The figures by image and pooled; None if no image could be compared."""
    workspace, request = batch.workspace, batch.workspace.request
    ontology = Ontology(workspace)
    region_terms = RegionTerms.of(workspace, ontology)
    terms: dict[Kind, int] = {}
    if request.upload_disagreements:
        workspace.require_writable()
        colours = {f"Disagreement: {kind}": colour for kind, colour in _COLOURS.items()}
        terms = dict(zip(_COLOURS, ontology.ensured(colours, "do not upload the disagreements"), strict=True))

    method = request.settings.method

    def compare_image(board: Board) -> tuple[ImagePoints, Run] | None:
        if batch.skips_unscored(board):
            return None
        if not request.images and not board.manual_points([workspace.person]):
            batch.add(Outcome(board.name, "Skipped: it has no manual points."))
            return None
        points, run = _both_sides(board, ontology, region_terms)
        figures, [matched] = comparison.compare([points], request.radius_um, None, run.marker, method)
        notes = [_upload(board, matched, terms)] if terms else []
        batch.add(Outcome(board.name, _headline(figures), notes=notes))
        return points, run

    if not (compared := list(filter(None, batch.each("Comparing", compare_image)))):
        return None
    images, runs = zip(*compared, strict=True)
    return comparison.compare(images, request.radius_um, None, runs[0].marker, method)[0]


def _both_sides(board: Board, ontology: Ontology, region_terms: RegionTerms) -> tuple[ImagePoints, Run]:
    workspace, wording = board.workspace, board.workspace.request.wording
    published, result = published_run(board, workspace.request.settings.method)
    truth = Labeller(ontology.names, published.grade_terms).points(board.manual_points([workspace.person]))
    if not len(truth):
        raise AllredError(
            f"It has no manual points in that layer. Choose whose they are with {wording.layer}."
        )
    drawn = region_terms.regions(board.drawn).values()
    regions = annotated(drawn, truth.xy_px)
    if not regions:
        raise AllredError(
            f"It has {region_terms.wanted()} around the manual points. Outline each field in which every "
            f"nucleus is marked, or check {wording.region_term}."
        )
    scored = result.outlines()
    if included := [region.geometry for region in scored if region.role is Role.INCLUDE]:
        regions = clipped(regions, shapely.union_all(included))
    if not regions:
        raise AllredError(
            "The manual points lie outside the regions that were scored. Score that area first."
        )
    regions += [region for region in (*scored, *drawn) if region.role in (Role.EXCLUDE, Role.CONTROL)]
    predicted = comparison.inside(Points.from_cells(result.cells), regions)
    run, name = result.run, board.name
    size_um, is_declined = run.pixel_size_um or 0, result.allred is None
    return ImagePoints(name, predicted, truth, size_um, regions, run.pixel_height_um, is_declined), run


def _upload(board: Board, matched: Matched, terms: dict[Kind, int]) -> str:
    request = board.workspace.request
    kind, found = Edition(request.settings.method).kind("disagreements"), matched.disagreements()
    shown = found[: request.max_points or None]
    places = [(round(each.x_px, 2), round(each.y_px, 2)) for each in shown]
    marks = [
        Mark(kind, board.user, (*xy, *xy), terms[each.kind]) for xy, each in zip(places, shown, strict=True)
    ]
    board.plan(kind, marks)
    if not request.dry_run:
        board.draw()
        board.settle([kind])
    return f"{len(shown)} of {len(found)} disagreements {'would be' if request.dry_run else 'are'} marked."


def _headline(figures: Comparison) -> str:
    detection, stain = figures.pooled.detection, figures.pooled.stain
    text = (
        f"F1 {detection.f1 or 0:.3f} ({detection.true_positives} matched, {detection.false_positives} false, "
        f"{detection.false_negatives} missed)"
    )
    accuracy = stain and stain.without_false_detections.accuracy
    return f"{text}." if accuracy is None else f"{text}; stain accuracy {accuracy:.3f}."
