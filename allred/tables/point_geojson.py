"""Points in GeoJSON as QuPath exports it: point annotations, multipoints and detections."""

from functools import cache
from itertools import pairwise

import msgspec
import numpy as np
from numpy.typing import NDArray

from allred.errors import AllredError
from allred.regions.areas import is_own_output
from allred.tables.labels import ADVICE, Label, parse_label
from allred.tables.point_set import Frame, Points
from allred.tables.source import check_row_count

_DETECTIONS = ("detection", "cell", "PathDetectionObject", "PathCellObject")
_MIN_DOUBLE_AREA_PX = 1.0


class _Position(msgspec.Struct, array_like=True, gc=False):
    x: float
    y: float


class _Classification(msgspec.Struct, gc=False):
    name: str = ""
    names: list[str] = []


class _Properties(msgspec.Struct, gc=False, rename="camel"):
    object_type: str = ""
    old_object_type: str = msgspec.field(default="", name="object_type")
    classification: _Classification | str | list[str] | None = None


class _Node(msgspec.Struct, gc=False, rename="camel"):
    """A collection, a feature or a geometry."""

    type: str
    id: str | int | None = None
    features: list["_Node"] = []
    geometry: "_Node | None" = None
    nucleus_geometry: "_Node | None" = None
    properties: _Properties | None = None
    coordinates: msgspec.Raw = msgspec.Raw(b"[]")


_read_position = msgspec.json.Decoder(_Position).decode
_read_positions = msgspec.json.Decoder(list[_Position]).decode
_read_rings = msgspec.json.Decoder(list[list[_Position]]).decode
_read_polygons = msgspec.json.Decoder(list[list[list[_Position]]]).decode
_NO_PROPERTIES = _Properties()


def parse_point_geojson(text: str, name: str, frame: Frame) -> Points:
    """A detection counts as the centre of its nucleus. Drawn areas and lines are not nuclei."""
    positions: list[_Position] = []
    labels: list[Label] = []
    sizes: list[int] = []

    @cache
    def label_of(class_name: str) -> Label:
        if (label := parse_label(class_name)) is None:
            raise AllredError(f"{name} has points of the unknown class {class_name[:60]!r}. {ADVICE}")
        return label

    try:
        root = msgspec.json.decode(text, type=_Node | list[_Node])
        nodes = root if isinstance(root, list) else [root]
        features = [
            f for node in nodes for f in (node.features if node.type == "FeatureCollection" else [node])
        ]
        for feature in features:
            class_name = _class_name(feature.properties or _NO_PROPERTIES)
            if (centres := _centres(feature)) and not is_own_output(class_name):
                positions += centres
                labels.append(label_of(class_name))
                sizes.append(len(centres))
    except (msgspec.DecodeError, RecursionError) as error:
        raise AllredError(f"{name} is not valid GeoJSON ({error}). Export it again.") from error
    if features and not positions:
        raise AllredError(f"{name} holds no points or detections. Select them before exporting.")
    check_row_count(len(positions), name)
    x_px, y_px = (_array(positions) + frame.bounds_origin_px).T
    return Points.of(x_px, y_px, *np.repeat(np.array(labels, np.int8).reshape(-1, 3), sizes, axis=0).T)


def _centres(feature: _Node) -> list[_Position]:
    shape = feature.nucleus_geometry or feature.geometry or feature
    if shape.type == "Point":
        return [_read_position(shape.coordinates)]
    if shape.type == "MultiPoint":
        return _read_positions(shape.coordinates)
    properties = feature.properties or _NO_PROPERTIES
    is_detection = (properties.object_type or properties.old_object_type or feature.id) in _DETECTIONS
    if not is_detection or shape.type not in ("Polygon", "MultiPolygon"):
        return []
    parts = [_read_rings(shape.coordinates)] if shape.type == "Polygon" else _read_polygons(shape.coordinates)
    return _centroid([rings[0] for rings in parts if rings])


def _centroid(outlines: list[list[_Position]]) -> list[_Position]:
    """By the shoelace formula: building a shapely polygon for each nucleus takes several times as long."""
    area = x = y = 0.0
    for outline in outlines:
        own_area = own_x = own_y = 0.0
        for a, b in pairwise(outline + outline[:1]):
            cross = a.x * b.y - b.x * a.y
            own_area += cross
            own_x += (a.x + b.x) * cross
            own_y += (a.y + b.y) * cross
        sign = 1 if own_area > 0 else -1
        area, x, y = area + sign * own_area, x + sign * own_x, y + sign * own_y
    if area > _MIN_DOUBLE_AREA_PX:
        return [_Position(x / (3 * area), y / (3 * area))]
    return outlines[0][:1] if outlines else []


def _class_name(properties: _Properties) -> str:
    given = properties.classification or ""
    if isinstance(given, _Classification):
        given = given.name or given.names
    return given if isinstance(given, str) else ": ".join(given)


def _array(positions: list[_Position]) -> NDArray[np.float64]:
    return np.column_stack([[p.x for p in positions], [p.y for p in positions]])
