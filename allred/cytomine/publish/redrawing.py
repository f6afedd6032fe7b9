"""Bringing a layer up to date with a result: its dots, its outlined fields and the tumour's outline."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import shapely

from allred.cytomine.publish.board import Board
from allred.cytomine.publish.dots import Dots, boxes, within
from allred.cytomine.publish.marks import MOST_VERTICES, Mark, all_places
from allred.cytomine.publish.posting import CORE_MARKS
from allred.cytomine.publish.properties import Edition
from allred.cytomine.server.annotations import Annotation, Bounds
from allred.report.files import counted_area
from allred.result import Result
from allred.settings import MethodName

DOT_MARKS, SAMPLE_FIELDS, REVIEW_FIELDS = "dots", "fields", "review fields"
TUMOR_OUTLINE = "tumor outline"
# Each line of that outline costs the newest servers as much as a single point.
MOST_LINES = 150
_MATERIAL_SHARE = 0.05


class Drawing:
    """Making one only plans. `sample_fields` is empty when every nucleus gets a dot."""

    def __init__(
        self,
        board: Board,
        result: Result,
        grade_terms: Sequence[int],
        sample_fields: Sequence[Bounds],
        all_single: bool = False,
    ) -> None:
        self._board, self._method = board, result.run.method
        self.kinds = [Edition(self._method).kind(kind) for kind in (DOT_MARKS, SAMPLE_FIELDS, REVIEW_FIELDS)]
        nuclei = result.cells[result.cells.tumor]
        is_asked = within(board.ledger.editable_areas(self._method), nuclei)
        is_shown = within(boxes(sample_fields), nuclei) if sample_fields else np.ones(len(nuclei), bool)
        is_shown |= is_asked
        is_single = is_shown.copy() if all_single else is_asked
        self.dots = Dots(self.kinds[0], board.user, nuclei, result.run, grade_terms, is_shown, is_single)
        self.dots.keep_single(self._old_dots())
        earlier = [m.bounds for m in board.ledger.of(self.kinds[2], board.user) if not m.is_edited]
        cores = [
            m for m in board.ledger.of(Edition(self._method).kind(CORE_MARKS), board.user) if not m.is_retired
        ]
        self.sample_fields = sample_fields
        self.review_fields = self.dots.fill_review_fields(earlier, len(cores))

    def changes(self) -> tuple[int, int]:
        """How many dots would be added, and how many removed."""
        marks = self.dots.marks(self._old_dots(), self._board.present, self._board.with_remarks)
        added = all_places([mark for mark in marks if mark.id is None])
        return len(added), len(all_places([mark for mark in marks if mark.is_retired]))

    def draw_groups(self, progress: Callable[[float], None]) -> None:
        """The quick part. Single points are left as they are, unread and unwritten."""
        board, old = self._board, self._old_dots()

        def groups_with_remarks(annotations: Sequence[Annotation]) -> set[int]:
            return board.with_remarks([each for each in annotations if len(each.places) > 1])

        marks = self.dots.marks(old, board.present, groups_with_remarks)
        # An empty plan of single points after a fresh start must not bring the deleted ones back.
        singles = [m for m in old if m.is_point] if any(m.id in board.present for m in old) else []
        board.set_marks(self.kinds[0], [*singles, *(mark for mark in marks if not mark.is_point)])
        board.draw(progress)

    def draw_the_rest(self, progress: Callable[[float], None]) -> None:
        board = self._board
        for kind, fields in zip(self.kinds[1:], (self.sample_fields, self.review_fields), strict=True):
            board.plan(kind, [Mark(kind, board.user, bounds) for bounds in fields])
        board.set_marks(self.kinds[0], self.dots.marks(self._old_dots(), board.present, board.with_remarks))
        board.draw(progress)

    def created_ms(self) -> list[float]:
        present = self._board.present
        return [present[mark.id].created_ms for mark in self._old_dots() if mark.id in present]

    def what_else_is_there(self) -> Iterator[str]:
        """What a reader could mistake for a part of this run."""
        board, present = self._board, self._board.present
        marks = self._old_dots()
        edited = [m for m in marks if m.id and not m.is_untouched(present.get(m.id))]
        if edited and any(mark.id in present for mark in marks):
            count = len(all_places(edited))
            yield f"Dots kept as people left them: {count}. Only a rescore counts their edits."
        for other in MethodName:
            dots = board.ledger.of(Edition(other).kind(DOT_MARKS), board.user)
            if other is not self._method and any(mark.id in present for mark in dots):
                yield f"This layer also holds dots of the method {other}. Give each method its own account."

    def _old_dots(self) -> list[Mark]:
        return self._board.ledger.of(self.kinds[0], self._board.user)


def sample_fields_of(board: Board, method: MethodName, user: int) -> list[Bounds]:
    marks = board.ledger.of(Edition(method).kind(SAMPLE_FIELDS), user)
    return [mark.bounds for mark in marks if not mark.is_edited]


def dotted_area(board: Board, method: MethodName, user: int) -> shapely.Geometry | None:
    """None if every nucleus has a dot."""
    fields = sample_fields_of(board, method, user)
    return shapely.union_all([*boxes(fields), *board.ledger.editable_areas(method)]) if fields else None


def plan_tumor_outline(board: Board, result: Result, term: int | None) -> list[str]:
    """Without a term, an earlier outline is only removed. Returns what the reader must be told.

    It is drawn as lines: the viewer fills a polygon, which would pale the tissue and take the dots' clicks.
    """
    kind = Edition(result.run.method).kind(TUMOR_OUTLINE)
    lines, is_whole = few_lines(counted_area(result)) if term else ([], True)
    board.plan(kind, [Mark.of_line(kind, board.user, line, term) for line in lines])
    return [] if is_whole else ["Only the larger nests of tumour are outlined. The smaller ones count too."]


def few_lines(area: shapely.Geometry) -> tuple[list[np.ndarray], bool]:
    """The largest rings, in pieces, and whether what they omit is slight. Holes come after their holders."""
    rings = shapely.get_rings(shapely.get_parts(area))
    sizes = shapely.area(shapely.polygons(rings))
    lines, omitted = list[np.ndarray](), 0.0
    for index in np.argsort(-sizes, kind="stable"):
        xy = shapely.get_coordinates(rings[index])
        pieces = [xy[start : start + MOST_VERTICES] for start in range(0, len(xy) - 1, MOST_VERTICES - 1)]
        if omitted or len(lines) + len(pieces) > MOST_LINES:
            omitted += sizes[index]
        else:
            lines += pieces
    return lines, bool(omitted <= _MATERIAL_SHARE * area.area)
