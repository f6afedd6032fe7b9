"""GeoJSON in the forms that QuPath exports, and the annotation lists of Cytomine's API."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import shapely
from msgspec import Raw
from shapely.geometry.base import BaseGeometry

from allred.regions.descriptions import Labels, labels_in
from allred.regions.frame_names import RegionFrame
from allred.regions.from_wkt import check_wkt_size, parse_wkt
from allred.regions.outlines import Drawing, GridCore, Outline, RegionFileError, check_one_image, check_size
from allred.tables.point_geojson import DETECTIONS, strict_json

_NOT_DRAWN = (*DETECTIONS, "tile", "pathtileobject")
_POINTS = (b'"Point"', b'"MultiPoint"')
_CORES = ("tmacore", "tma_core", "tmacoreobject")
_GRID_PLACE = re.compile(r"[A-Z]{1,2}-?\d+|\d+-?[A-Z]{1,2}|[A-Z]-[A-Z]")
_OF_A_PERSON = re.compile(r"terms?(_?[nN]ames?)?|properties|name|label|description|class|tags?|comment")
_STRUCTURE = ("type", "features", "collection", "geometry", "coordinates", "geometries", "nucleusGeometry")

Members = dict[str, Raw]
"""Any object of either format. Its members are decoded only where it is an outline."""

_members = msgspec.json.Decoder(Members).decode
_objects = msgspec.json.Decoder(Members | list[Members]).decode


def read(text: str, file_stem: str) -> Drawing:
    check_size(objects=text.count("{"))
    try:
        leaves = list(_leaves(strict_json(text), Labels(), file_stem))
        if any("location" in node and "geometry" not in node for node, _ in leaves):
            return _from_cytomine([node for node, _ in leaves])
        return _from_geojson(leaves)
    except (msgspec.DecodeError, RecursionError) as error:
        raise RegionFileError(f"is not valid GeoJSON ({error}). Export it again.") from error


def _leaves(stored: str | Raw, inherited: Labels, file_stem: str) -> Iterator[tuple[Members, Labels]]:
    """Each object, with what the collections around it say."""
    found = _objects(stored)
    for node in found if isinstance(found, list) else [found]:
        if "features" in node:
            # GDAL names a collection after its file.
            said = {key: value for key, value in _said(node).items() if value != file_stem}
            yield from _leaves(node["features"], inherited + labels_in(said), file_stem)
        elif "collection" in node:
            yield from _leaves(node["collection"], inherited, file_stem)
        elif b'"childObjects"' in bytes(node.get("properties", b"")):
            # QuPath's hierarchy. What lies inside an outline has labels of its own.
            properties = _members(node["properties"])
            children = properties.pop("childObjects", "[]")
            yield node | {"properties": Raw(msgspec.json.encode(properties))}, inherited
            yield from _leaves(children, inherited, file_stem)
        else:
            yield node, inherited


def _from_cytomine(nodes: list[Members]) -> Drawing:
    wkts = [str(_value(node, "location") or "") for node in nodes]
    check_wkt_size("\n".join(wkts))
    outlines, images = [], set()
    for node, wkt in zip(nodes, wkts, strict=True):
        number = _value(node, "id")
        if (shape := parse_wkt(wkt, f"annotation {number}")).length:
            said = _said(node)
            # The server's own records hold much else, and their `class` is Java's.
            if "image" in node:
                said = {
                    key: value
                    for key, value in said.items()
                    if _OF_A_PERSON.fullmatch(key) and not str(value).startswith("be.cytomine")
                }
            outlines.append(Outline(shape, f"Annotation {number}" if number else "", labels_in(said)))
            images.add(str(_value(node, "image")))
    check_one_image(images)
    return Drawing(outlines, (RegionFrame.CYTOMINE,))


def _from_geojson(leaves: list[tuple[Members, Labels]]) -> Drawing:
    drawn: list[tuple[int, bytes, str]] = []
    vertices, is_from_qupath, keys = 0, False, set[str]()
    for number, (node, _) in enumerate(leaves, 1):
        keys.update(properties := _properties(node))
        kind = str(
            properties.get("objecttype") or properties.get("object_type") or _value(node, "id")
        ).lower()
        is_from_qupath |= kind in ("annotation", "pathannotationobject", *_CORES)
        stored = _stored_geometry(node, number)
        is_points = b"Polygon" not in stored and any(point in stored for point in _POINTS)
        if kind not in _NOT_DRAWN and stored != b"null" and not is_points:
            vertices += stored.count(b"[")
            check_size(vertices=vertices, outlines=len(drawn) + 1)
            drawn.append((number, stored, kind))

    outlines = [_outline(*leaves[number - 1], stored, kind, number) for number, stored, kind in drawn]
    if is_from_qupath:
        return Drawing(outlines, (RegionFrame.QUPATH,))
    # Cytomine's own GeoJSON has y up, and no property but this for a term. A script may write the same.
    y_down = RegionFrame.QUPATH, RegionFrame.TOP_LEFT
    if keys == {"path_class_name"}:
        return Drawing(outlines, (RegionFrame.CYTOMINE, *y_down))
    is_bare = not keys and all(
        "geometry" in node and node.get("properties") != Raw(b"null") for node, _ in leaves
    )
    return Drawing(outlines, (*y_down, RegionFrame.CYTOMINE) if is_bare else y_down)


def _outline(node: Members, inherited: Labels, stored: bytes, kind: str, number: int) -> Outline:
    shape, properties = _shape(stored, number), _properties(node)
    name = str(properties.get("name") or "").strip()
    labels = labels_in(_said(node)) + labels_in(_said(_members(stored))) + inherited
    if any(labels_in(_said(part)) != Labels() for part in _parts(stored)):
        raise RegionFileError(f"has labels on the parts of object {number}. Make each part a feature.")
    if kind not in _CORES:
        return Outline(shape, name, labels)
    metadata = properties["metadata"] if isinstance(properties.get("metadata"), dict) else {}
    case_id = str(metadata.get("Case ID") or metadata.get("Unique ID") or "")
    remarks = tuple(text for text in labels.remarks if text != case_id and not _GRID_PLACE.fullmatch(text))
    core = GridCore(name, shape, "missing" in labels.classes, case_id)
    return Outline(shape, name, Labels(labels.classes, remarks), core)


def _parts(stored: bytes) -> list[Members]:
    return msgspec.json.decode(_members(stored).get("geometries", b"[]"), type=list[Members])


def _stored_geometry(node: Members, number: int) -> bytes:
    if "geometry" in node:
        return bytes(node["geometry"])
    for member in "coordinates", "geometries":
        if member in node:
            return msgspec.json.encode({"type": node.get("type"), member: node[member]})
    raise RegionFileError(f"has no geometry in object {number}. Export the annotations as GeoJSON.")


def _shape(stored: bytes, number: int) -> BaseGeometry:
    try:
        return shapely.geometry.shape(msgspec.json.decode(stored))
    except (AttributeError, LookupError, TypeError, ValueError, shapely.errors.ShapelyError) as error:
        raise RegionFileError(
            f"has a geometry that cannot be read in object {number} ({error}). Export it again."
        ) from error


def _value(node: Members, key: str) -> Any:
    return msgspec.json.decode(node.get(key, b"null"))


def _said(node: Members) -> dict[str, Any]:
    return {key: _value(node, key) for key in node if key not in _STRUCTURE and key != "location"}


def _properties(node: Members) -> dict[str, Any]:
    properties = msgspec.json.decode(node.get("properties", b"null"), type=dict[str, Any] | None)
    return {key.strip().lower(): value for key, value in (properties or {}).items()}
