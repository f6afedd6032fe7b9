"""Points in GeoJSON as QuPath exports it: point annotations, multipoints and detections."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

import msgspec
import numpy as np

from allred.errors import AllredError
from allred.regions.areas import is_own_output
from allred.tables.labels import ADVICE, Label, parse_label
from allred.tables.point_set import Frame, Points
from allred.tables.source import check_row_count

DETECTIONS = ("detection", "cell", "pathdetectionobject", "pathcellobject")
"""QuPath's kinds of object that are nuclei, in lower case."""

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
    child_objects: list["_Node"] = []
    cytomine_term: str | None = msgspec.field(default=None, name="path_class_name")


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


def strict_json(text: str) -> str:
    """Java and Python write NaN and Infinity among the measurements, though JSON has neither."""
    return re.sub(r": ?(NaN|-?Infinity)\b", ":null", text) if "NaN" in text or "Infinity" in text else text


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
        root = msgspec.json.decode(strict_json(text), type=_Node | list[_Node])
        features = list(_features(root if isinstance(root, list) else [root]))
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
    if any(p.cytomine_term and not p.classification for f in features if (p := f.properties)):
        raise AllredError(
            f"{name} is Cytomine's export of a whole project, and does not say which image a point is on. "
            "Download the annotations as CSV instead, or use `allred cytomine rescore` or `compare`."
        )
    x_px, y_px = np.array([[p.x for p in positions], [p.y for p in positions]])
    x_px, y_px = x_px + frame.bounds_origin_px[0], y_px + frame.bounds_origin_px[1]
    return Points.of(x_px, y_px, *np.repeat(np.array(labels, np.int8).reshape(-1, 3), sizes, axis=0).T)


def _features(nodes: list[_Node]) -> Iterator[_Node]:
    for node in nodes:
        if node.type == "FeatureCollection":
            yield from _features(node.features)
            continue
        yield node
        # In QuPath's hierarchy, cells lie inside their annotation. What lies inside a cell is no nucleus.
        if node.properties and node.properties.child_objects and not _is_detection(node):
            yield from _features(node.properties.child_objects)


def _is_detection(feature: _Node) -> bool:
    properties = feature.properties or _NO_PROPERTIES
    return str(properties.object_type or properties.old_object_type or feature.id).lower() in DETECTIONS


def _centres(feature: _Node) -> list[_Position]:
    shape = feature.nucleus_geometry or feature.geometry or feature
    if shape.type == "Point":
        return [_read_position(shape.coordinates)]
    if shape.type == "MultiPoint":
        return _read_positions(shape.coordinates)
    if not _is_detection(feature) or shape.type not in ("Polygon", "MultiPolygon"):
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
