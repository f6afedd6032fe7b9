"""GeoJSON in the forms that QuPath exports, and the annotation lists of Cytomine's API."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import shapely
from msgspec import Raw
from shapely.geometry.base import BaseGeometry

from allred.regions.frame_names import RegionFrame
from allred.regions.from_wkt import check_wkt_size, parse_wkt
from allred.regions.outlines import (
    Drawing,
    Outline,
    RegionFileError,
    check_one_image_and_term,
    check_size,
)

_CLASS_KEYS = ("classification", "class", "class_name", "classname", "role", "label")
_DETECTIONS = {"detection", "cell", "tile", "pathdetectionobject", "pathcellobject", "pathtileobject"}
# Not JSON, but Java and Python write them among the measurements.
_NO_NUMBER = re.compile(r": ?(NaN|-?Infinity)\b")
_POINTS = (b'"Point"', b'"MultiPoint"')


class _Node(msgspec.Struct, gc=False):
    """Any object of either format. `Raw` members are decoded only where the object is an outline."""

    type: str = ""
    id: Any = None
    features: "list[_Node] | None" = None
    properties: Raw = Raw()
    geometry: Raw = Raw()
    coordinates: Raw = Raw()
    geometries: Raw = Raw()
    # Cytomine's
    collection: "list[_Node] | None" = None
    location: str | None = None
    image: Any = None
    term: Any = None


def read(text: str) -> Drawing:
    check_size(objects=text.count("{"))
    text = _NO_NUMBER.sub(":null", text)
    try:
        nodes = list(_leaves(msgspec.json.decode(text, type=_Node | list[_Node])))
        return _from_cytomine(nodes) if any(node.location for node in nodes) else _from_geojson(nodes)
    except (msgspec.DecodeError, RecursionError) as error:
        raise RegionFileError(f"is not valid GeoJSON ({error}). Export it again.") from error


def _leaves(tree: _Node | list[_Node]) -> Iterator[_Node]:
    for node in tree if isinstance(tree, list) else [tree]:
        members = node.collection if node.features is None else node.features
        yield from [node] if members is None else _leaves(members)


def _from_cytomine(nodes: list[_Node]) -> Drawing:
    check_wkt_size("\n".join(node.location or "" for node in nodes))
    shapes = [(node, parse_wkt(node.location or "", f"annotation {node.id}")) for node in nodes]
    shapes = [(node, shape) for node, shape in shapes if shape.length]
    classes = [_class_name(_properties(node)) for node, _ in shapes]
    terms = set() if all(classes) else {str(node.term or []) for node, _ in shapes}
    check_one_image_and_term({str(node.image) for node, _ in shapes}, terms)
    outlines = [
        Outline(shape, f"Annotation {node.id}" if node.id else "", class_name)
        for (node, shape), class_name in zip(shapes, classes, strict=True)
    ]
    return Drawing(outlines, (RegionFrame.CYTOMINE,))


def _from_geojson(nodes: list[_Node]) -> Drawing:
    drawn: list[tuple[int, bytes, str, str]] = []
    vertices, is_from_qupath = 0, False
    for number, node in enumerate(nodes, 1):
        properties = _properties(node)
        kind = str(properties.get("objecttype") or properties.get("object_type") or node.id).lower()
        is_from_qupath |= kind in ("annotation", "pathannotationobject")
        stored = _stored_geometry(node, number)
        is_points = b"Polygon" not in stored and any(point in stored for point in _POINTS)
        if kind not in _DETECTIONS and stored != b"null" and not is_points:
            vertices += stored.count(b"[")
            check_size(vertices=vertices, outlines=len(drawn) + 1)
            drawn.append((number, stored, str(properties.get("name") or "").strip(), _class_name(properties)))

    outlines = [
        Outline(_shape(stored, number), name, class_name) for number, stored, name, class_name in drawn
    ]
    if is_from_qupath:
        return Drawing(outlines, (RegionFrame.QUPATH,))
    # Cytomine's own GeoJSON has no `properties` member, but a script may leave that out too.
    if all(node.geometry and not node.properties for node in nodes):
        return Drawing(outlines, (RegionFrame.QUPATH, RegionFrame.TOP_LEFT, RegionFrame.CYTOMINE))
    return Drawing(outlines, (RegionFrame.QUPATH, RegionFrame.TOP_LEFT))


def _stored_geometry(node: _Node, number: int) -> bytes:
    if node.geometry:
        return bytes(node.geometry)
    for member in "coordinates", "geometries":
        if stored := getattr(node, member):
            return msgspec.json.encode({"type": node.type, member: stored})
    raise RegionFileError(f"has no geometry in object {number}. Export the annotations as GeoJSON.")


def _shape(stored: bytes, number: int) -> BaseGeometry:
    try:
        return shapely.geometry.shape(msgspec.json.decode(stored))
    except (AttributeError, LookupError, TypeError, ValueError, shapely.errors.ShapelyError) as error:
        raise RegionFileError(
            f"has a geometry that cannot be read in object {number} ({error}). Export it again."
        ) from error


def _properties(node: _Node) -> dict[str, Any]:
    properties = msgspec.json.decode(node.properties or b"null", type=dict[str, Any] | None)
    return {key.strip().lower(): value for key, value in (properties or {}).items()}


def _class_name(properties: dict[str, Any]) -> str:
    value = next((properties[key] for key in _CLASS_KEYS if properties.get(key)), "")
    if isinstance(value, dict):
        value = value.get("name") or value.get("names") or value
    return ": ".join(map(str, value)) if isinstance(value, list) else str(value).strip()
