"""Reading and writing the annotations of an image. Cytomine's y-up frame ends in this module."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from itertools import pairwise
from typing import Any

import numpy as np
import shapely
from msgspec import field
from msgspec.structs import replace
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from allred.cytomine.server.faults import Broken, Refused, Unsettled
from allred.cytomine.server.gateway import Gateway, Query
from allred.cytomine.server.records import Domain, Image, Listing
from allred.errors import AllredError
from allred.regions.areas import polygons_of

Bounds = tuple[float, float, float, float]
"""Left, top, right and bottom, to a hundredth of a pixel. A point's two corners are the same."""
Places = NDArray[np.complex128]
"""Positions as x + yj, to a hundredth of a pixel, so that they can be sorted and looked up."""

_PAGE = 60_000
_COLUMNS = dict.fromkeys(("showBasic", "showMeta", "showWKT", "showTerm"), "true")


class _Listed(Domain, frozen=True, kw_only=True, gc=False):
    class_name: str = field(name="class", default="")
    user: int
    location: str
    created: float
    term: list[int] | None = None
    parent_ident: int | None = None
    nb_comments: int | None = None
    reviewed: bool | None = None


class Annotation(Domain, frozen=True, kw_only=True, gc=False):
    user: int
    created_ms: float
    geometry: BaseGeometry
    """In the engine's frame, y down."""
    bounds: Bounds
    dimensions: int
    """0 for points, 1 for lines, 2 for areas."""
    terms: frozenset[int]
    parent: int | None
    """For an annotation of the review layer, the one that was accepted."""
    is_accepted: bool
    """In a review."""
    is_discussed: bool
    """Someone has commented on it, or accepted it."""

    @property
    def places(self) -> Places:
        """Of a point, or of each in a MultiPoint."""
        return places_at(*shapely.get_coordinates(self.geometry).T)


def places_at(x_px: NDArray[np.float64], y_px: NDArray[np.float64]) -> Places:
    return np.round(x_px, 2) + 1j * np.round(y_px, 2)


def xy_of(places: Places) -> NDArray[np.float64]:
    return np.column_stack([places.real, places.imag])


def rectangle(bounds: Bounds) -> BaseGeometry:
    """Drawn as a line: it hides no dot, and is never read back as a region."""
    return shapely.LineString(shapely.box(*bounds).exterior)


@dataclass(frozen=True)
class Annotations:
    gateway: Gateway
    image: Image

    def of_people(self) -> list[Annotation]:
        return self._list({})

    def of_user(self, user: int, within: Bounds | None = None) -> list[Annotation]:
        """The layer of one person or one job."""
        return self._list({"user": user}, within)

    def of_anyone(self, within: Bounds) -> list[Annotation]:
        return self._list({"includeAlgo": "true"}, within)

    def reviewed(self, originals: Collection[Annotation]) -> list[Annotation]:
        """The review layer. Where the server does not say what a copy was made from, its shape does."""
        try:
            copies = self._list({"reviewed": "true"})
        except Broken:
            if any(each.is_accepted for each in originals):
                raise
            return []
        if all(copy.parent for copy in copies):
            return copies
        in_place = {(each.dimensions, each.bounds): each.id for each in originals}
        outlines = [each for each in originals if each.dimensions == 2]

        def parent(copy: Annotation) -> int | None:
            if same := copy.parent or in_place.get((copy.dimensions, copy.bounds)):
                return same
            alike = [
                a for a in outlines if copy.dimensions == 2 and (a.user, a.terms) == (copy.user, copy.terms)
            ]
            shared = {
                each.id: (polygons_of(each.geometry) & polygons_of(copy.geometry)).area for each in alike
            }
            return max(filter(shared.get, shared), key=shared.__getitem__, default=None)

        linked = (replace(copy, parent=parent(copy)) for copy in copies)
        return [copy for copy in linked if copy.parent != copy.id]

    def add(self, geometries: Sequence[BaseGeometry], terms: Sequence[int | None], user: int) -> None:
        """One attempt. It raises `Unsettled` unless the reply names an id for every one."""
        locations = shapely.to_wkt(self._flipped(geometries), rounding_precision=2)
        place = {"image": self.image.id, "project": self.image.project, "user": user}
        body = [
            {"location": location, "term": [term] if term else [], **place}
            for location, term in zip(locations, terms, strict=True)
        ]
        try:
            with self.gateway.drawing:
                reply = self.gateway.send("POST", "annotation.json", dict[str, Any], body)
        except Refused as refusal:
            # A batch that lost to a deadlock gets the same status as a bad one.
            if refusal.status == HTTPStatus.BAD_REQUEST:
                raise Unsettled(str(refusal)) from None
            raise
        # The Java servers answer 200 whatever happened, and nest the real reply.
        outcome = reply.get("data") or reply
        ids = re.search(r"annotations ([\d,]+)", str(outcome.get("message")))
        stored = len(re.findall(r"\d+", ids[1])) if ids else 0
        if stored != len(body):
            errors = outcome.get("errors") or outcome.get("error") or []
            reasons = "; ".join({str(error.get("message")) for error in errors if isinstance(error, dict)})
            raise Unsettled(
                f"Cytomine stored {stored} of {len(body)} annotations{self.gateway.quoted(reasons)}. "
                "Check that this account may draw in the project."
            )

    def delete(self, annotation: int) -> None:
        with self.gateway.drawing:
            self.gateway.delete(f"annotation/{annotation}.json")

    def _flipped(self, geometries: Any) -> Any:
        height_px = self.image.size_px[1]
        return shapely.transform(geometries, lambda xy: xy * (1, -1) + (0, height_px))

    def _list(self, filters: Query, within: Bounds | None = None) -> list[Annotation]:
        rows = list(self._rows(filters, within).values())
        geometries = self._flipped(shapely.from_wkt([row.location for row in rows], on_invalid="fix"))
        if shapely.is_missing(geometries).any():
            broken = rows[shapely.is_missing(geometries).argmax()].id
            raise AllredError(f"Annotation {broken} has no readable shape. Delete it, and draw it again.")
        bounds, dimensions = shapely.bounds(geometries).round(2), shapely.get_dimensions(geometries)
        # A listing need not name the class, which is the same throughout a layer.
        unnamed = {row.user: row.id for row in rows if not row.class_name}
        classes = {user: self.gateway.get(f"annotation/{one}.json", Domain) for user, one in unnamed.items()}
        return [
            Annotation(
                id=row.id,
                class_name=row.class_name or classes[row.user].class_name,
                user=row.user,
                created_ms=row.created,
                geometry=geometry,
                bounds=tuple(corners),
                dimensions=dimension,
                terms=frozenset(row.term or ()),
                parent=row.parent_ident,
                is_accepted=bool(row.reviewed),
                is_discussed=bool(row.nb_comments or row.reviewed),
            )
            for row, geometry, corners, dimension in sorted(
                zip(rows, geometries, bounds.tolist(), dimensions.tolist(), strict=True),
                key=lambda entry: entry[0].id,
            )
            if not np.isnan(corners[0])
        ]

    def _rows(self, filters: Query, within: Bounds | None) -> dict[int, _Listed]:
        """The server runs the whole query for every page, so a large layer is read in strips instead."""
        width_px, height_px = self.image.size_px
        left, top, right, bottom = within or (0, 0, width_px, height_px)
        query = {"image": self.image.id, **_COLUMNS, **filters, "max": _PAGE if bottom - top > 2 else 0}
        if within:
            box = self._flipped(shapely.box(left - 1, top - 0.1, right + 1, bottom + 0.1))
            query["bbox"] = ",".join(f"{side:.2f}" for side in box.bounds)
        page = self.gateway.get("annotation.json", Listing[_Listed], query)
        if page.size <= len(page.collection):
            return {row.id: row for row in page.collection}
        if not query["max"]:
            raise AllredError(
                "Cytomine listed only part of the annotations. Run again when the server is well."
            )
        rows: dict[int, _Listed] = {}
        for start, end in pairwise(np.linspace(top, bottom, 2 * page.size // _PAGE + 3)):
            rows |= self._rows(filters, (left, start, right, end))
        return rows
