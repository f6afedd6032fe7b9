"""The XML that slide viewers save: Aperio ImageScope, Hamamatsu NDP.view and ASAP."""

from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from allred.regions.descriptions import Labels, labels_in
from allred.regions.frame_names import RegionFrame
from allred.regions.frames import Placement
from allred.regions.outlines import Drawing, Outline, RegionFileError, check_size

Vertices = NDArray[np.float64]

_CURVE = np.linspace(0, 2 * np.pi, 128, endpoint=False)
_SPLINE_STEPS = 8


def read(text: str, placement: Placement | None) -> Drawing:
    check_size(objects=text.count("</") // 3 + text.count("/>"))
    if "<!ENTITY" in text:
        raise RegionFileError("defines XML entities, which no viewer writes. Save the annotations again.")
    try:
        root = fromstring(text.strip())
        if root.tag == "ASAP_Annotations":
            outlines = list(_from_asap(root))
        elif root.tag == "Annotations" and root.find(".//V") is None:  # HALO's vertices
            outlines = list(_from_imagescope(root))
        elif root.tag == "annotations" and root.find("version") is None:  # CVAT's
            outlines = list(_from_ndpa(root, placement))
        else:
            raise RegionFileError(
                "is XML, but not that of ImageScope, NDP.view or ASAP. Export the annotations as GeoJSON."
            )
    except (ParseError, ValueError, KeyError) as error:
        raise RegionFileError(f"is not valid XML of its kind ({error}). Save it again.") from error
    vertices = shapely.get_num_coordinates([outline.geometry for outline in outlines]).sum()
    check_size(vertices=vertices, outlines=len(outlines))
    return Drawing(outlines, (RegionFrame.TOP_LEFT,))


def _from_imagescope(root: Element) -> Iterator[Outline]:
    def attributes(element: Element) -> Labels:
        found = element.iterfind("Attributes/Attribute")
        # The value of a tag is often left empty, and its name is then the label.
        return Labels(
            remarks=_texts(a.get("Value") or a.get("Name", "").replace("Description", "") for a in found)
        )

    for layer in root.iterfind("Annotation"):
        shared = Labels(_texts([layer.get("Name")]), marks=(f"Layer {layer.get('Id')}",)) + attributes(layer)
        for region in layer.iterfind("Regions/Region"):
            kind, text = region.get("Type", "0"), region.get("Text", "").strip()
            # Arrows, rulers and counters; and an algorithm's copy of the region that it ran on.
            if kind in ("3", "4", "5") or region.get("InputRegionId", "0") != "0":
                continue
            vertices = _vertices((v.attrib["X"], v.attrib["Y"]) for v in region.iterfind("Vertices/Vertex"))
            shape = _shape(vertices, {"0": "polygon", "1": "rectangle", "2": "ellipse"}.get(kind, kind))
            own = Labels(() if text.isdigit() else _texts([text])) + attributes(region)
            is_negative = region.get("NegativeROA", "0") != "0"
            yield Outline(shape, text, Labels(("Exclude",)) if is_negative else own + shared)


def _from_asap(root: Element) -> Iterator[Outline]:
    parents = {
        group.get("Name"): group.get("PartOfGroup") for group in root.iterfind("AnnotationGroups/Group")
    }
    for annotation in root.iterfind("Annotations/Annotation"):
        kind, name = annotation.get("Type", "Polygon").lower(), annotation.get("Name", "")
        if kind in ("dot", "pointset", "measurement"):
            continue
        groups = [annotation.get("PartOfGroup")]
        while (parent := parents.get(groups[-1])) not in (None, *groups):
            groups.append(parent)
        points = sorted(annotation.iterfind("Coordinates/Coordinate"), key=lambda p: int(p.get("Order", 0)))
        shape = _shape(_vertices((point.attrib["X"], point.attrib["Y"]) for point in points), kind)
        own = labels_in({"name": name, "color": annotation.get("Color")})
        yield Outline(shape, name, own + Labels(_texts(groups), marks=_texts(groups[:1])))


def _from_ndpa(root: Element, placement: Placement | None) -> Iterator[Outline]:
    """Positions are nanometres from the centre of the glass slide, of which the scan is a part."""
    if placement is None or placement.centre_nm is None or placement.pixel_size_um is None:
        raise RegionFileError(
            "counts from the centre of the glass slide, and only the NDPI file that it was drawn on says "
            "where that is. Score that file, or export the outlines as GeoJSON in pixels."
        )
    centre_px = np.array([placement.width_px, placement.height_px]) / 2
    for view in root.iterfind("ndpviewstate"):
        if (unit := view.findtext("coordformat", "nanometers").strip()) != "nanometers":
            raise ValueError(f"its unit is {unit!r}")
        for annotation in view.iterfind("annotation"):
            kind, title = annotation.get("type", ""), view.findtext("title", "").strip()
            if kind in ("pin", "pointer", "linear", "linearmeasure"):
                continue
            points = [annotation] if kind == "circle" else annotation.iterfind("pointlist/point")
            nm = _vertices((point.findtext("x", ""), point.findtext("y", "")) for point in points)
            if kind == "circle":
                nm = nm + np.array([[-1], [1]]) * float(annotation.findtext("radius", ""))
            vertices = (nm - placement.centre_nm) / 1000 / np.array(placement.pixel_size_um) + centre_px
            drawn = "line" if annotation.findtext("closed", "1").strip() == "0" else "polygon"
            shape = _shape(vertices, {"circle": "ellipse", "freehand": drawn}.get(kind, kind))
            said = labels_in({"details": view.findtext("details"), "color": annotation.get("color")})
            yield Outline(shape, title, Labels(() if title.isdigit() else _texts([title])) + said)


def _texts(found: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(text.strip() for text in found if text and text.strip())


def _vertices(pairs: Iterable[tuple[str, str]]) -> Vertices:
    """ASAP and ImageScope write the decimal mark of the computer's language."""
    return np.array([[float(number.replace(",", ".")) for number in pair] for pair in pairs]).reshape(-1, 2)


def _shape(vertices: Vertices, kind: str) -> BaseGeometry:
    if kind not in ("polygon", "rectangle", "ellipse", "spline", "line"):
        raise RegionFileError(f"has an outline of the unknown type {kind!r}. Draw it again as a polygon.")
    if not np.isfinite(vertices).all():
        raise ValueError("a vertex is not a number")
    if kind == "ellipse" and len(vertices) in (2, 4):
        low, high = vertices.min(axis=0), vertices.max(axis=0)
        return shapely.Polygon(
            (low + high + (high - low) * np.column_stack([np.cos(_CURVE), np.sin(_CURVE)])) / 2
        )
    if kind == "rectangle":
        # Its corners come in any order.
        return shapely.box(*vertices.flat) if len(vertices) == 2 else shapely.MultiPoint(vertices).convex_hull
    if len(vertices) < 3:
        return shapely.Polygon()
    if kind == "spline":
        vertices = _catmull_rom(vertices)
    return shapely.LineString(vertices) if kind == "line" else shapely.Polygon(vertices)


def _catmull_rom(vertices: Vertices) -> Vertices:
    """The closed curve that ASAP draws through the points of a spline."""
    from scipy.interpolate import CubicHermiteSpline  # slow to import

    slopes = (np.roll(vertices, -1, axis=0) - np.roll(vertices, 1, axis=0)) / 2
    knots = np.arange(len(vertices) + 1)
    curve = CubicHermiteSpline(knots, vertices[knots % len(vertices)], slopes[knots % len(vertices)])
    return curve(np.arange(0, len(vertices), 1 / _SPLINE_STEPS))
