"""Which nuclei get a single point, which are grouped, and which keep the dot that a person has edited.

A single point can be relabelled in place, but costs a server about as much as a group of a thousand.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from msgspec.structs import replace
from numpy.typing import NDArray

from allred.cells import Cells
from allred.cytomine.publish.marks import Mark, WithRemarks, all_places, reconciled
from allred.cytomine.server.annotations import Annotation, Bounds, Places, places_at, xy_of
from allred.report.sample_fields import choose_shown
from allred.result import Run
from allred.settings import SAME_NUCLEUS_UM

SINGLE_POINTS = 1000
# Of those, for review fields: a minute of a busy server, which also has the groups to store.
_REVIEW_SHARE = 0.75
# What a core's outline and its score cost a server, so that an array takes no longer to store than a section.
_POINTS_FOR_A_CORE = 2
_DOTS_IN_A_GROUP = 1000
# Groups are about two thirds full, and the viewer drops the colours of a layer of 2,000 annotations.
_MOST_FULL_GROUPS = 400
# Larger than any slide. Tiles are its halves, and theirs, so that a rerun finds most groups unchanged.
_ROOT_TILE_PX = 2**20


def same_nucleus_px(run: Run) -> float:
    return SAME_NUCLEUS_UM / (run.pixel_size_um or 1)


def within(areas: Sequence[shapely.Geometry], cells: Cells) -> NDArray[np.bool_]:
    area = shapely.union_all(areas)
    shapely.prepare(area)
    return np.asarray(shapely.intersects_xy(area, cells.x_px, cells.y_px))


def are_alike(first: Cells, second: Cells) -> bool:
    """Whether they give the same dots."""
    columns = "x_px", "y_px", "grade", "tumor"
    return all(np.array_equal(getattr(first, column), getattr(second, column)) for column in columns)


def boxes(fields: Sequence[Bounds]) -> list[shapely.Geometry]:
    return [shapely.box(*field) for field in fields]


def nearest_places(places: Places, targets: Places, radius_px: float) -> Places:
    """Each place moved onto a target of its own within the radius, where there is one."""
    loose, free = np.flatnonzero(~np.isin(places, targets)), targets[~np.isin(targets, places)]
    if not len(loose) or not len(free):
        return places
    from allred.evaluation.matching import match_points  # a first run has no use for SciPy

    rows, of_free = match_points(xy_of(places[loose]), xy_of(free), radius_px)
    moved = places.copy()
    moved[loose[rows]] = free[of_free]
    return moved


@dataclass
class Dots:
    """The dots that one layer should hold for the tumour nuclei of one run."""

    kind: str
    user: int
    nuclei: Cells
    run: Run
    grade_terms: Sequence[int]
    is_shown: NDArray[np.bool_]
    is_single: NDArray[np.bool_]

    def __post_init__(self) -> None:
        self._places = places_at(self.nuclei.x_px, self.nuclei.y_px)
        self._terms = np.array(self.grade_terms)[self.nuclei.grade]

    def keep_single(self, old: Sequence[Mark]) -> None:
        """A single point that is still right is not worth regrouping."""
        singles = [mark for mark in old if mark.is_point]
        self.is_single |= self._are_dots_of(singles) & self.is_shown

    def fill_review_fields(self, earlier: Sequence[Bounds], core_count: int = 0) -> list[Bounds]:
        """Make whole fields single. Those of an earlier run stay, since someone may be working in them."""
        if self.is_shown.sum() <= SINGLE_POINTS or self.is_single[self.is_shown].all():
            self.is_single |= self.is_shown
            return []
        shown = self.nuclei[self.is_shown]
        fields = [field for field in earlier if within(boxes([field]), shown).any()]
        self.is_single |= within(boxes(fields), self.nuclei) & self.is_shown
        most = max(0, round(_REVIEW_SHARE * SINGLE_POINTS) - _POINTS_FOR_A_CORE * core_count)
        if 2 * (room := most - int(self.is_single.sum())) > most:
            size_px = self.run.width_px or 0, self.run.height_px or 0
            grouped = self.nuclei[self.is_shown & ~self.is_single]
            fields += choose_shown(grouped, room, self.run.pixel_size_um or 1, size_px).fields
            self.is_single |= within(boxes(fields), self.nuclei) & self.is_shown
        return fields

    def marks(
        self, old: Sequence[Mark], present: Mapping[int, Annotation], with_remarks: WithRemarks
    ) -> list[Mark]:
        """What a person edited or deleted takes the place of the new dots that are due near it."""
        # Whoever deletes every dot wants a fresh start, not a slide without nuclei.
        if not any(mark.id in present for mark in old):
            old = []
        while True:
            ours, theirs = list[Mark](), list[Mark]()
            for mark in old:
                (ours if mark.is_untouched(present.get(mark.id or 0)) else theirs).append(mark)
            theirs = self._standing_in(theirs)
            is_due = self.is_shown & ~np.isin(self._places, all_places(theirs))
            marks = reconciled(ours, list(self._due(is_due)), present, with_remarks)
            remarked = {mark.id: mark for mark in marks if mark.is_edited}
            if not remarked:
                return [*theirs, *marks]
            old = [remarked.get(mark.id, mark) for mark in old]

    def _are_dots_of(self, marks: Sequence[Mark]) -> NDArray[np.bool_]:
        """The nuclei whose place and grade these marks give."""
        found = np.zeros(len(self.nuclei), bool)
        for term in self.grade_terms:
            found |= (self._terms == term) & np.isin(
                self._places, all_places([mark for mark in marks if mark.term == term])
            )
        return found

    def _standing_in(self, marks: Sequence[Mark]) -> list[Mark]:
        if not marks:
            return []
        still_right = set(self._places[self._are_dots_of(marks)].tolist())
        moved = nearest_places(all_places(marks), self._places, same_nucleus_px(self.run))
        ends = np.cumsum([len(mark.places) for mark in marks])
        return [
            mark
            if still_right.issuperset(mark.places.tolist())
            else replace(Mark.of_dots(mark.kind, mark.user, places, mark.term), id=mark.id, is_edited=True)
            for mark, places in zip(marks, np.split(moved, ends[:-1]), strict=True)
        ]

    def _due(self, is_due: NDArray[np.bool_]) -> Iterator[Mark]:
        is_grouped = is_due & ~self.is_single
        most = max(_DOTS_IN_A_GROUP, int(is_grouped.sum()) // _MOST_FULL_GROUPS)
        for term in self.grade_terms:
            for places in _by_tile(self._places[is_grouped & (self._terms == term)], most):
                # Cytomine refuses a shape that is less than a pixel wide or high.
                is_flat = np.ptp(xy_of(places), axis=0).min() < 2
                for part in places[:, None] if is_flat else [places]:
                    yield Mark.of_dots(self.kind, self.user, part, term)
        is_single = is_due & self.is_single
        for place, term in zip(
            self._places[is_single].tolist(), self._terms[is_single].tolist(), strict=True
        ):
            yield Mark(self.kind, self.user, (place.real, place.imag) * 2, term)


def _by_tile(places: Places, most: int, depth: int = 0) -> Iterator[Places]:
    if len(places) <= most:
        yield from [places] * bool(len(places))
        return
    half_px = _ROOT_TILE_PX / 2 ** (depth // 2 + 1)
    is_second = (places.imag if depth % 2 else places.real) // half_px % 2 == 1
    yield from _by_tile(places[~is_second], most, depth + 1)
    yield from _by_tile(places[is_second], most, depth + 1)
