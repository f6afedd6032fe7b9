"""Reading and writing the annotations of an image. Cytomine's y-up frame ends in this module."""

from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from allred.cytomine.server.faults import Refused, Unsettled
from allred.cytomine.server.gateway import Gateway, Query
from allred.cytomine.server.records import Domain, Image, Listing
from allred.errors import AllredError

Bounds = tuple[float, float, float, float]
"""Left, top, right and bottom, to a hundredth of a pixel. A point's two corners are the same."""
Places = NDArray[np.complex128]
"""Positions as x + yj, to a hundredth of a pixel, so that they can be sorted and looked up."""

_COLUMNS = dict.fromkeys(("showBasic", "showMeta", "showWKT", "showTerm"), "true")


class _Listed(Domain, frozen=True, kw_only=True, gc=False):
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

    def reviewed(self) -> list[Annotation]:
        return self._list({"reviewed": "true"})

    def add(self, geometries: Sequence[BaseGeometry], terms: Sequence[int | None], user: int) -> None:
        """One attempt. Only a listing tells what was stored: the Java servers answer 200 regardless."""
        locations = shapely.to_wkt(self._flipped(geometries), rounding_precision=2)
        place = {"image": self.image.id, "project": self.image.project, "user": user}
        body = [
            {"location": location, "term": [term] if term else [], **place}
            for location, term in zip(locations, terms, strict=True)
        ]
        try:
            with self.gateway.drawing:
                self.gateway.send("POST", "annotation.json", object, body)
        except Refused as refusal:
            # A batch that lost to a deadlock gets the same status as a bad one.
            if refusal.status == HTTPStatus.BAD_REQUEST:
                raise Unsettled(str(refusal)) from None
            raise

    def delete(self, annotation: int) -> None:
        with self.gateway.drawing:
            self.gateway.delete(f"annotation/{annotation}.json")

    def _flipped(self, geometries: Any) -> Any:
        height_px = self.image.size_px[1]
        return shapely.transform(geometries, lambda xy: xy * (1, -1) + (0, height_px))

    def _list(self, filters: Query, within: Bounds | None = None) -> list[Annotation]:
        """Oldest first, and in one reply, since the server runs the whole query for every page."""
        query = {"image": self.image.id, **_COLUMNS, **filters}
        if within:
            box = self._flipped(shapely.box(*np.add(within, (-1, -1, 1, 1))))
            query["bbox"] = ",".join(f"{side:.2f}" for side in box.bounds)
        listing = self.gateway.get("annotation.json", Listing[_Listed], query)
        rows = sorted(listing.collection, key=lambda row: row.id)
        if len(rows) < listing.size:  # the missing ones would count as deleted
            raise AllredError("Cytomine listed only part of the annotations. Ask its administrator why.")
        geometries = self._flipped(shapely.from_wkt([row.location for row in rows], on_invalid="fix"))
        if shapely.is_missing(geometries).any():
            broken = rows[shapely.is_missing(geometries).argmax()].id
            raise AllredError(f"Annotation {broken} has no readable shape. Delete it, and draw it again.")
        bounds, dimensions = shapely.bounds(geometries).round(2), shapely.get_dimensions(geometries)
        return [
            Annotation(
                id=row.id,
                class_name=row.class_name,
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
            for row, geometry, corners, dimension in zip(
                rows, geometries, bounds.tolist(), dimensions.tolist(), strict=True
            )
            if not np.isnan(corners[0])
        ]
