"""What a region file holds, before roles and frames are worked out, and how much it may hold."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from allred.regions.areas import polygons_of
from allred.regions.descriptions import Labels
from allred.regions.frame_names import RegionFrame

MAX_FILE_BYTES = 100_000_000
MAX_OBJECTS = 1_500_000
"""JSON objects, of which QuPath writes about five for a cell, or lines of text."""
MAX_VERTICES = 1_000_000
MAX_REGIONS = 10_000
MAX_CROSSINGS = 5_000
"""Of one outline with itself; repairing it takes time in their square."""

_FARTHEST_PX = 1e8
_SAMPLED_EDGES = 500
# Past this, even asking whether a tangle is valid is slow.
_QUICKLY_VALIDATED_VERTICES = 20_000
# A line whose ends are this near, as a share of its length, was drawn around something.
_CLOSING_GAP = 0.1


class RegionFileError(Exception):
    """The end of a sentence that starts with the file's name, and the remedy."""


@dataclass(frozen=True)
class GridCore:
    """A place in QuPath's microarray grid."""

    name: str
    geometry: BaseGeometry
    is_missing: bool
    case_id: str


@dataclass(frozen=True)
class Outline:
    geometry: BaseGeometry
    name: str = ""
    labels: Labels = field(default_factory=Labels)
    core: GridCore | None = None

    @property
    def title(self) -> str:
        return self.name or next(iter(self.labels.classes), "Region")


@dataclass(frozen=True)
class Drawing:
    outlines: list[Outline]
    frames: tuple[RegionFrame, ...]
    """Those that such a file may be in, the usual one first."""


def check_size(objects: int = 0, vertices: int = 0, outlines: int = 0) -> None:
    if objects > MAX_OBJECTS:
        raise RegionFileError(
            f"holds more than the limit of {MAX_OBJECTS:,} objects. Export the annotations alone."
        )
    if vertices > MAX_VERTICES:
        raise RegionFileError(
            f"holds more than the limit of {MAX_VERTICES:,} vertices. Simplify the outlines, "
            "or export fewer of them."
        )
    if outlines > MAX_REGIONS:
        raise RegionFileError(f"holds more than the limit of {MAX_REGIONS:,} outlines. Merge them.")


def check_one_image(images: Collection[str]) -> None:
    """Cytomine exports a whole project at once."""
    if len(images) > 1:
        raise RegionFileError(f"holds annotations of {len(images)} images. Export those of one image.")


def area_of(outline: Outline) -> BaseGeometry:
    """The valid area that an outline encloses, which may be empty."""
    geometry = shapely.force_2d(outline.geometry)
    if not (np.abs(shapely.get_coordinates(geometry)) < _FARTHEST_PX).all():
        raise RegionFileError(
            f"has a vertex in {outline.title!r} that is no position in pixels. Draw it again."
        )
    if isinstance(geometry, shapely.LineString) and len(geometry.coords) > 3:
        first, last = shapely.get_point(geometry, [0, -1])
        if first.distance(last) <= _CLOSING_GAP * geometry.length:
            geometry = shapely.Polygon(geometry.coords)
    if shapely.get_dimensions(geometry) < 2:
        return shapely.Polygon()
    is_suspect = shapely.get_num_coordinates(geometry) > _QUICKLY_VALIDATED_VERTICES or not geometry.is_valid
    if is_suspect and _is_tangled(geometry):
        raise RegionFileError(
            f"has an outline, {outline.title!r}, that crosses itself more than {MAX_CROSSINGS:,} times. "
            "Check the order of its vertices, or draw it again."
        )
    return polygons_of(geometry)


def _is_tangled(geometry: BaseGeometry) -> bool:
    """Estimated from a sample of edges, since counting every crossing is as slow as the repair."""
    rings = shapely.get_rings(shapely.get_parts(shapely.get_parts(geometry)))
    vertices, ring = shapely.get_coordinates(rings, return_index=True)
    edges = shapely.linestrings(np.stack([vertices[:-1], vertices[1:]], axis=1)[ring[:-1] == ring[1:]])
    every = len(edges) // _SAMPLED_EDGES + 1
    tree, crossings = shapely.STRtree(edges), 0.0
    for edge in edges[::every]:
        crossings += len(tree.query(edge, "crosses")) * every / 2
        if crossings > MAX_CROSSINGS:
            return True
    return False
