"""Turning the dots in an outline into single points, which can be relabelled in place."""

import numpy as np
import shapely
from msgspec.structs import replace

from allred.cytomine.actions.batch import Batch, Outcome
from allred.cytomine.publish.attachments import published_run
from allred.cytomine.publish.board import Board
from allred.cytomine.publish.dots import within
from allred.cytomine.publish.marks import all_places
from allred.cytomine.publish.properties import Edition
from allred.cytomine.publish.redrawing import DOT_MARKS, Drawing, sample_fields_of
from allred.cytomine.server.annotations import Places, places_at
from allred.errors import AllredError
from allred.regions.areas import polygons_of

MOST_NEW_POINTS = 5000
"""For one request: about four minutes of the newest servers, during which others wait to draw."""
_MOST_COLOURED_ANNOTATIONS = 2000


def edit_dots(batch: Batch) -> None:
    batch.workspace.require_writable()
    batch.each("Ungrouping the dots of", lambda board: batch.add(_ungrouped(batch, board)))


def _ungrouped(batch: Batch, board: Board) -> Outcome:
    request, method = board.workspace.request, board.workspace.request.settings.method
    published, result = published_run(board, method)
    if published.user != board.user:
        raise AllredError("The dots are in another account's layer. Score the image again from the viewer.")
    area = shapely.union_all([polygons_of(a.geometry) for a in board.drawn if a.id in request.outlines])
    nuclei = result.cells[result.cells.tumor]
    nuclei = nuclei[within([area], nuclei)]
    if not len(nuclei):
        raise AllredError("There is no dot in this outline. Draw it inside a scored outline.")

    board.ledger.editable_wkt.setdefault(method, []).append(area.wkt)
    asked = places_at(nuclei.x_px, nuclei.y_px)
    notes = _restore_groups(board, Edition(method).kind(DOT_MARKS), asked)
    drawing = Drawing(board, result, published.grade_terms, sample_fields_of(board, method, board.user))

    def count_among(are_single: bool) -> int:
        marks = board.ledger.of(drawing.kinds[0], board.user)
        marks = [mark for mark in marks if mark.is_point is are_single and mark.id in board.present]
        return int(np.isin(asked, all_places(marks)).sum())

    if (new := len(nuclei) - count_among(are_single=True)) > MOST_NEW_POINTS:
        raise AllredError(
            f"This outline holds {new} grouped dots, past the limit of {MOST_NEW_POINTS}. Draw a smaller "
            "one, or relabel a dot by drawing a graded point on it."
        )
    board.set_run(method, replace(published, has_all_dots=False))
    drawing.draw_the_rest(lambda share: batch.shell.progress(share, "Storing the single points"))
    board.set_run(method, replace(published, has_all_dots=True))
    board.settle(drawing.kinds)

    if grouped := count_among(are_single=False):
        notes.append(
            f"{grouped} stay grouped, since someone has changed their group: draw a graded point on one to "
            "relabel it."
        )
    if sum(each.user == board.user for each in board.present.values()) >= _MOST_COLOURED_ANNOTATIONS:
        notes.append("With so many points, the viewer shows their colours only when zoomed in.")
    message = f"{count_among(are_single=True)} dots in this outline are single points."
    return Outcome(board.name, message, notes=notes)


def _restore_groups(board: Board, kind: str, asked: Places) -> list[str]:
    """One click deletes a whole group, so there must be a way back."""
    marks = board.ledger.of(kind, board.user)
    deleted = [
        m for m in marks if m.grouped_xy and m.id not in board.present and np.isin(m.places, asked).any()
    ]
    board.set_marks(kind, [mark for mark in marks if mark not in deleted])
    return [f"{len(all_places(deleted))} dots of deleted groups are back."] if deleted else []
