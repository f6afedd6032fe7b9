"""A published run, and what people have since done to its dots.

Dots in a person's layer are edited in place. A job's dots cannot be edited by anyone: they are accepted
into the review layer and edited there, or a person draws over them in their own layer.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import shapely
from msgspec.structs import asdict
from scipy.spatial import KDTree

from allred.corrections import correct
from allred.cytomine.actions.points import Labeller, is_silent
from allred.cytomine.actions.task import read_cells
from allred.cytomine.publish.board import Board
from allred.cytomine.publish.ledger import Mark, Published
from allred.cytomine.publish.properties import Edition
from allred.cytomine.publish.publishing import same_nucleus_px
from allred.cytomine.server.annotations import Annotation
from allred.cytomine.server.gateway import Refused
from allred.cytomine.server.metadata import download
from allred.cytomine.terms import Ontology
from allred.errors import AllredError
from allred.report.files import read_summary
from allred.result import Result
from allred.settings import MethodName
from allred.tables.labels import UNKNOWN, Label
from allred.tables.points import Points


def published_run(board: Board, method: MethodName) -> tuple[Published, Result]:
    if not (published := board.ledger.runs.get(method)):
        raise AllredError(f"It has no finished score by the method {method}. Score it first.")
    try:
        summary = read_summary(download(board.gateway, published.result_file))
        cells = read_cells(download(board.gateway, published.cells_file))
    except Refused:
        raise AllredError("The files of its score are no longer attached. Score it again.") from None
    return published, Result(**asdict(summary), cells=cells)


class Edits:
    def __init__(self, board: Board, ontology: Ontology, method: MethodName) -> None:
        self._board, self._method = board, method
        self.published, self.automatic = published_run(board, method)
        self._labeller = Labeller(ontology.names, self.published.grade_terms)
        self._nucleus_px = same_nucleus_px(self.automatic.run)
        self.notes: list[str] = []
        self.places: list[Sequence[float]] = []
        """Where a person changed, accepted, deleted or added a dot."""
        if self.published.is_job:
            board.load_layer(self.published.user)
        self._marks = board.ledger.of(Edition(method).group("dots"), self.published.user)
        self._accepted = {a.parent or a.id: a for a in board.reviewed if a.dimensions == 0}
        self.result = self._corrected()

    def fields(self) -> shapely.Geometry | None:
        """The area that has dots, if they are a sample."""
        marks = self._board.ledger.of(Edition(self._method).group("fields"), self.published.user)
        boxes = [shapely.box(*mark.bounds) for mark in marks if not mark.is_edited]
        return shapely.union_all(boxes) if boxes else None

    def _corrected(self) -> Result:
        standing = list(self._standing())
        if self._marks and not standing:
            raise AllredError("All of its dots have been deleted. Score it again.")
        edited = _points([(xy, label) for mark, xy, label in standing if mark.term])
        # Edited dots of an earlier run, on nuclei that this run did not find.
        survivors = _points([(xy, label) for mark, xy, label in standing if not mark.term])
        added = self._added(Points.concatenate(edited, survivors))
        self.places += added.xy_px.tolist()

        cells = self.automatic.cells
        dotted = [complex(*mark.bounds[:2]) for mark in self._marks if mark.term]
        shown = np.isin(cells.x_px.round(2) + 1j * cells.y_px.round(2), dotted) & cells.tumor
        return correct(self.automatic, edited, shown, Points.concatenate(survivors, added))

    def _standing(self) -> Iterator[tuple[Mark, Sequence[float], Label]]:
        rejects_the_rest = self._review_is_complete()
        for mark in self._marks:
            dot = self._accepted.get(mark.id or 0)
            if dot is None and not rejects_the_rest:
                dot = self._board.present.get(mark.id or 0)
            if dot is None or not mark.is_untouched(dot):
                self.places.append(mark.bounds[:2])
            if dot is None:
                continue
            label = self._labeller.label(dot, mark.term)
            # Without a grade or a type, as under a term such as Artefact, it is no tumour nucleus.
            tumor = 0 if is_silent(label) or label.tumor == 0 else 1
            is_in_place = math.dist(dot.bounds[:2], mark.bounds[:2]) <= self._nucleus_px
            yield mark, (mark if is_in_place else dot).bounds[:2], label._replace(tumor=tumor)

    def _review_is_complete(self) -> bool:
        """Cytomine does not record a rejection, so only a finished review of most dots implies any."""
        accepted = sum(mark.id in self._accepted for mark in self._marks)
        rest = sum(m.id not in self._accepted and m.id in self._board.present for m in self._marks)
        if accepted > rest and self._board.image.review_is_validated:
            return True
        if accepted and rest:
            self.notes.append(
                f"{rest} dots are not accepted in the review and still count. They count as deleted once "
                "most dots are accepted and the review is validated."
            )
        return False

    def _added(self, standing: Points) -> Points:
        board, since_ms = self._board, self._board.ledger.first_dot_ms.get(self._method, math.inf)
        people = {board.workspace.person, self.published.user}
        manual = {a.id: a for a in board.manual_points({each.user for each in board.drawn})}
        ours = {mark.id for mark in board.ledger.marks}

        def is_new(annotation: Annotation) -> bool:
            return manual.get(annotation.parent or 0, annotation).created_ms >= since_ms

        accepted = [a for parent, a in self._accepted.items() if parent not in ours and is_new(a)]
        drawn = [a for a in manual.values() if a.id not in self._accepted and is_new(a)]
        if others := sum(a.user not in people for a in drawn):
            self.notes.append(
                f"{others} new points in other people's layers were not used. To use one person's, choose "
                f"them with {board.workspace.request.wording.layer}."
            )
        points = self._labeller.points([*accepted, *(a for a in drawn if a.user in people)])

        is_unused = (points.grade == UNKNOWN) & (points.tumor != 0)
        if is_unused.any():
            self.notes.append(f"{is_unused.sum()} new points have no grade and were not used.")
        if not self.published.is_job and len(standing) and len(points):
            # Our dot could have been edited, so a point beside it is the person's own truth, not an edit.
            is_beside = KDTree(standing.xy_px).query(points.xy_px)[0] <= self._nucleus_px
            if count := (is_beside & ~is_unused).sum():
                self.notes.append(f"{count} manual points lie on nuclei that have a dot, and were not used.")
            is_unused |= is_beside
        return points[~is_unused]


def _points(dots: Sequence[tuple[Sequence[float], Label]]) -> Points:
    x_px, y_px = np.array([xy for xy, _ in dots]).reshape(-1, 2).T
    return Points.labelled(x_px, y_px, [label for _, label in dots])
