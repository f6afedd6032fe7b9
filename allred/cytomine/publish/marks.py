"""The annotations that this program draws, and what becomes of those of an earlier run."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Self

import numpy as np
import shapely
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from allred.cytomine.server.annotations import Annotation, Bounds, Places, places_at, rectangle, xy_of

# Servers simplify a line of 100 vertices, which could then not be known for ours.
MOST_VERTICES = 99

WithRemarks = Callable[[Sequence[Annotation]], Collection[int]]
"""Gives the ids of the annotations that carry a person's work which no listing shows."""


class Mark(Struct, array_like=True, gc=False):
    """A single point, a group of dots as one MultiPoint, a line, a rectangle or a core's outline."""

    kind: str
    user: int
    bounds: Bounds
    term: int | None = None
    """As it was sent."""
    id: int | None = None
    """None until it is known to be stored."""
    is_edited: bool = False
    """A person changed it, and a later run has kept it. Dots have taken the places of that run's nuclei."""
    is_retired: bool = False
    """We are about to delete it, so its absence is not a person's doing."""
    grouped_xy: tuple[float, ...] = ()
    """Of a group: x and y of each dot in turn."""
    line_xy: tuple[float, ...] = ()
    """Of a line: x and y of each vertex in turn."""
    is_area: bool = False
    """The line is stored as the polygon that it encloses."""

    @classmethod
    def of_line(cls, kind: str, user: int, xy: NDArray[np.float64], term: int | None) -> Self:
        bounds = (*xy.min(axis=0).tolist(), *xy.max(axis=0).tolist())
        return cls(kind, user, bounds, term, line_xy=tuple(xy.ravel().tolist()))

    @classmethod
    def of_dots(cls, kind: str, user: int, places: Places, term: int | None) -> Self:
        xy = xy_of(np.sort(places))
        bounds = (*xy.min(axis=0).tolist(), *xy.max(axis=0).tolist())
        return cls(kind, user, bounds, term, grouped_xy=tuple(xy.ravel().tolist()) if len(xy) > 1 else ())

    @property
    def places(self) -> Places:
        return places_at(*np.reshape(self.grouped_xy or self.bounds[:2], (-1, 2)).T)

    @property
    def is_point(self) -> bool:
        return self.bounds[:2] == self.bounds[2:]

    @property
    def geometry(self) -> shapely.Geometry:
        if self.line_xy:
            return (shapely.Polygon if self.is_area else shapely.LineString)(
                np.reshape(self.line_xy, (-1, 2))
            )
        if self.grouped_xy:
            return shapely.multipoints(xy_of(self.places))
        return shapely.Point(self.bounds[:2]) if self.is_point else rectangle(self.bounds)

    @property
    def looks(self) -> Hashable:
        return self.bounds, self.term, self.grouped_xy, self.line_xy

    def is_untouched(self, annotation: Annotation | None) -> bool:
        if annotation is None or self.is_edited or annotation.is_discussed:
            return False
        if annotation.bounds != self.bounds or annotation.terms != {self.term} - {None}:
            return False
        return not self.grouped_xy or np.array_equal(np.sort(annotation.places), self.places)


def all_places(marks: Sequence[Mark]) -> Places:
    xy = [number for mark in marks for number in mark.grouped_xy or mark.bounds[:2]]
    return places_at(*np.reshape(xy, (-1, 2)).T)


def reconciled(
    old: Sequence[Mark], due: Sequence[Mark], present: Mapping[int, Annotation], with_remarks: WithRemarks
) -> list[Mark]:
    """The marks as they should be: kept, pending and retired. Only untouched ones are ever retired."""
    old = [mark for mark in old if mark.id in present]
    stored = {mark.looks: mark for mark in old}
    wanted = [stored.pop(mark.looks, mark) for mark in due]
    kept_ids = {mark.id for mark in wanted}
    obsolete = [(mark, present[mark.id or 0]) for mark in old if mark.id not in kept_ids]
    as_sent = [annotation for mark, annotation in obsolete if mark.is_untouched(annotation)]
    untouched = {each.id for each in as_sent}.difference(with_remarks(as_sent))
    return [
        *(
            replace(m, is_retired=True) if m.id in untouched else replace(m, is_edited=True)
            for m, _ in obsolete
        ),
        *wanted,
    ]
