"""A published run, and what people have since done to its dots.

A dot is edited in place, or accepted into the review layer and edited there, or has a graded point drawn
on it. Whatever cannot be honoured is named in the notes.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from scipy.spatial import KDTree

from allred.cells import Cells
from allred.corrections import correct
from allred.cytomine.actions.point_terms import Labeller, is_silent
from allred.cytomine.ontology import Ontology
from allred.cytomine.publish.attachments import published_run
from allred.cytomine.publish.board import Board
from allred.cytomine.publish.dots import nearest_places, same_nucleus_px
from allred.cytomine.publish.ledger import Dot
from allred.cytomine.publish.marks import Mark, all_places
from allred.cytomine.publish.properties import Edition, dots_shown
from allred.cytomine.publish.redrawing import DOT_MARKS, dotted_area
from allred.cytomine.server.annotations import Annotation, Places, places_at, xy_of
from allred.display import names_text
from allred.errors import AllredError
from allred.flags import Code, Flag
from allred.regions.areas import Membership
from allred.result import Result
from allred.settings import MethodName
from allred.tables.labels import UNKNOWN
from allred.tables.points import Points

_NO_TUMOR = -2


class Edits:
    def __init__(self, board: Board, ontology: Ontology, method: MethodName) -> None:
        self._board, self._method = board, method
        self.published, self.automatic = published_run(board, method)
        if not self.published.has_all_dots:
            raise AllredError("The dots of the last run were not all stored. Score the image again.")
        self._labeller = Labeller(ontology.names, self.published.grade_terms)
        self._nucleus_px = same_nucleus_px(self.automatic.run)
        self._outlines = self.automatic.outlines()
        self.dotted_area = dotted_area(board, method, self.published.user)
        self.notes: list[str] = []
        self.places: list[Sequence[float]] = []
        """Where a person changed, accepted, deleted or added a dot."""
        if self.published.is_job:
            board.load_layer(self.published.user)
        self._marks = board.ledger.of(Edition(method).kind(DOT_MARKS), self.published.user)
        self._accepted = {a.parent or a.id: a for a in board.reviewed if a.dimensions == 0}
        self._outside = 0
        self.result = self._corrected()

    def in_layer(self) -> list[Dot]:
        """The edits to our own dots, for another layer to take over. A deleted dot is no tumour nucleus."""
        inherited, standing, deleted = self._edited
        points = Points.concatenate(inherited, standing, Points.of(deleted.real, deleted.imag, tumor=0))
        columns = points.x_px, points.y_px, points.grade, points.tumor
        return list(zip(*(column.tolist() for column in columns), strict=True))

    def _inherited(self, edited_since: Places) -> Points:
        layer, dots = self._board.ledger.inherited.get(self._method, (None, []))
        x_px, y_px, grade, tumor = np.reshape(dots if layer == self.published.user else [], (-1, 4)).T
        places = places_at(x_px, y_px)
        return Points.of(x_px, y_px, grade, tumor=tumor)[
            self._is_inside(places) & ~np.isin(places, edited_since)
        ]

    def _corrected(self) -> Result:
        rejected = self._rejected()
        present = {key: each for key, each in self._board.present.items() if key not in rejected}
        dots = [(mark, self._accepted.get(mark.id or 0) or present.get(mark.id or 0)) for mark in self._marks]
        if dots and not any(dot for _, dot in dots):
            raise AllredError("All of its dots have been deleted. Score it again.")
        touched = [(mark, dot) for mark, dot in dots if not mark.is_untouched(dot)]
        standing = Points.concatenate(Points.of([], []), *self._standing(touched))

        cells = self.automatic.cells
        nuclei = places_at(cells.x_px, cells.y_px)
        shown = np.isin(nuclei, all_places(self._marks)) & cells.tumor
        self.shown = {} if self.dotted_area is None else dots_shown(int(shown.sum()), int(cells.tumor.sum()))
        """The image's property on how many nuclei have dots."""
        is_touched = shown & np.isin(nuclei, all_places([mark for mark, _ in touched]))
        # The others were moved away, or are edited dots of an earlier run on nuclei that this one missed.
        is_in_place = np.isin(places_at(standing.x_px, standing.y_px), nuclei[is_touched])
        edited = Points.concatenate(Points.from_cells(cells[shown & ~is_touched]), standing[is_in_place])
        drawn = self._drawn()
        self.places += drawn.xy_px.tolist()
        inherited = self._inherited(nuclei[is_touched])
        self.places += inherited.xy_px.tolist()
        self._edited = (
            inherited,
            standing,
            np.setdiff1d(nuclei[is_touched], places_at(standing.x_px, standing.y_px)),
        )
        over = self._latest(Points.concatenate(inherited, standing[~is_in_place], drawn))
        self.notes += self._unhonoured(touched)
        singles = all_places([mark for mark, _ in touched if mark.is_point])
        self.notes += self._drawn_over_edits(cells[is_touched & np.isin(nuclei, singles)], edited, drawn)
        result = correct(self.automatic, edited, shown, over)

        whole = [m for m, dot in touched if m.grouped_xy and (dot is None or dot.terms != {m.term})]
        self.changed_groups = self._inside_only(all_places(whole))
        if not len(self.changed_groups):
            return result
        message = (
            f"{len(self.changed_groups)} grouped dots were relabelled or deleted together, and count so. "
            "If one dot was meant, give the group its term back, or restore a deleted one with Edit dots."
        )
        return replace(result, flags=(Flag(Code.GROUP_CHANGED, message), *result.flags))

    def _drawn_over_edits(self, touched: Cells, edited: Points, drawn: Points) -> Iterator[str]:
        """Cytomine does not say when a dot was edited, so the point drawn on it always wins."""
        now = dict(zip(places_at(edited.x_px, edited.y_px).tolist(), _meanings(edited), strict=True))
        places = places_at(touched.x_px, touched.y_px)
        _, nearest = KDTree(drawn.xy_px).query(xy_of(places), distance_upper_bound=self._nucleus_px)
        over = _meanings(drawn)
        if count := sum(
            row < len(over) and now.get(place, _NO_TUMOR) not in (grade, over[row])
            for place, grade, row in zip(places.tolist(), touched.grade, nearest, strict=True)
        ):
            yield (
                f"{count} edited or deleted dots have a point drawn on them, which was counted instead. "
                "Delete that point to count the edit."
            )

    def _standing(self, touched: Sequence[tuple[Mark, Annotation | None]]) -> Iterator[Points]:
        for mark, dot in touched:
            places = nearest_places(dot.places, mark.places, self._nucleus_px) if dot else mark.places[:0]
            is_whole = not mark.grouped_xy or dot is None or dot.is_accepted or dot.terms != {mark.term}
            self.places += xy_of(mark.places if is_whole else np.setxor1d(places, mark.places)).tolist()
            if dot and len(places := self._inside(places)):
                label = self._labeller.label(dot, mark.term)
                # Without a grade or a type, as under a term such as Artefact, it is no tumour nucleus.
                tumor = 0 if is_silent(label) or label.tumor == 0 else 1
                yield Points.of(places.real, places.imag, *label._replace(tumor=tumor))

    def _is_inside(self, places: Places) -> NDArray[np.bool_]:
        members = Membership(self._outlines, places.real, places.imag)
        return members.scored | members.in_control

    def _inside_only(self, places: Places) -> Places:
        return places[self._is_inside(places)]

    def _inside(self, places: Places) -> Places:
        is_inside = self._is_inside(places)
        self._outside += int((~is_inside).sum())
        return places[is_inside]

    def _rejected(self) -> set[int | None]:
        """Cytomine does not record a rejection, so only a finished review of most single points implies any.

        A group holds too many dots to be taken for rejected.
        """
        waiting = [m for m in self._marks if m.id not in self._accepted and m.id in self._board.present]
        singles = {mark.id for mark in waiting if mark.is_point}
        accepted = [mark for mark in self._marks if mark.id in self._accepted]
        if sum(mark.is_point for mark in accepted) > len(singles) and self._board.image.review_is_validated:
            return singles
        if accepted and waiting:
            self.notes.append(
                f"{len(all_places(waiting))} dots are not accepted in the review and still count. Single "
                "points count as deleted once most of them are accepted and the review is validated."
            )
        return set()

    def _drawn(self) -> Points:
        """People's own points since the first run, oldest first."""
        board, request = self._board, self._board.workspace.request
        since_ms = board.ledger.first_dot_ms.get(self._method, math.inf)
        manual = {a.id: a for a in board.manual_points({each.user for each in board.drawn})}
        ours = {mark.id for mark in board.ledger.marks}
        copies = [a for parent, a in self._accepted.items() if parent not in ours]
        annotations = [*copies, *(a for a in manual.values() if a.id not in self._accepted)]
        annotations = [a for a in annotations if not self._labeller.is_only_a_request(a)]

        new = [a for a in annotations if manual.get(a.parent or 0, a).created_ms >= since_ms]
        new_ids = {a.id for a in new}
        if older := sum(a.id not in new_ids and self._is_inside(a.places).any() for a in annotations):
            self.notes.append(f"{older} points are older than the image's first score, and were not used.")
        people = {board.workspace.person, self.published.user}
        read = [a for a in new if request.reads_all_layers or a.id not in manual or a.user in people]
        if others := len(new) - len(read):
            self.notes.append(
                f"{others} new points in other people's layers were not used. To use one person's, choose "
                f"them with {request.wording.layer}."
            )
        read = [a for a in sorted(read, key=lambda a: (a.created_ms, a.id)) if len(self._inside(a.places))]
        if request.reads_all_layers and read:
            authors = {a.user for a in read}
            names = [member.username for member in board.workspace.members if member.id in authors]
            self.notes.append(f"Points drawn by {names_text(names) or 'members'} count as corrections.")
        points = self._labeller.points(read)
        points = points[self._is_inside(places_at(points.x_px, points.y_px))]
        is_unused = (points.grade == UNKNOWN) & (points.tumor != 0)
        if is_unused.any():
            self.notes.append(f"{is_unused.sum()} new points have no grade and were not used.")
        return points[~is_unused]

    def _latest(self, points: Points) -> Points:
        """Two points on one nucleus must not make two nuclei."""
        earlier, later = KDTree(points.xy_px).query_pairs(self._nucleus_px, output_type="ndarray").T
        differ = _meanings(points)[earlier] != _meanings(points)[later]
        if differ.any():
            self.notes.append(
                f"{len(set(earlier[differ]))} points have a newer one with another label on the same "
                "nucleus, and were not used."
            )
        return points[np.setdiff1d(np.arange(len(points)), earlier)]

    def _unhonoured(self, touched: Sequence[tuple[Mark, Annotation | None]]) -> Iterator[str]:
        if self._outside:
            yield f"{self._outside} edited or new dots lie outside the scored outlines, and were not used."
        sent = {mark.id: mark for mark in self._marks}
        overruled = 0
        for parent, copy in self._accepted.items():
            if original := self._board.present.get(parent):
                mark, looks = sent.get(parent), (original.bounds, original.terms)
                is_as_sent = mark and looks == (mark.bounds, {mark.term})
                overruled += not is_as_sent and looks != (copy.bounds, copy.terms)
        if overruled:
            yield (
                f"{overruled} dots differ from their accepted copies, which were counted instead. "
                "Reject the copy in review mode, or draw a graded point on the dot."
            )
        kept = [dot for mark, dot in touched if dot and mark.term in dot.terms]
        if unknown := self._labeller.unknown_terms(kept):
            yield (
                f"The terms {names_text(unknown)} give no grade or cell type, so their dots keep their "
                "grade. Remove the grade to leave such a dot out."
            )


def _meanings(points: Points) -> NDArray[np.int8]:
    return np.where(points.tumor == 0, _NO_TUMOR, points.grade).astype(np.int8)
