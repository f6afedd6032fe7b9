"""Well-known text: bare geometries, or a table with a column of them as Cytomine's client writes it."""

import re
from collections.abc import Iterator

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from allred.regions.descriptions import Labels, labels_in
from allred.regions.frame_names import RegionFrame
from allred.regions.outlines import Drawing, Outline, RegionFileError, check_one_image, check_size
from allred.tables.table import naming, parse_table

_GEOMETRY_COLUMNS = ("wkt", "location", "geometry")
_HEADER = re.compile(rf"^(?!#).*\b({'|'.join(_GEOMETRY_COLUMNS)})\b", re.IGNORECASE | re.MULTILINE)
_HEADER_CHARACTERS = 10_000
_UNMARKED = (RegionFrame.CYTOMINE, RegionFrame.TOP_LEFT, RegionFrame.QUPATH)


def read(text: str, file_name: str) -> Drawing:
    check_wkt_size(text)
    if _HEADER.search(text, endpos=_HEADER_CHARACTERS):
        return _from_table(text, file_name)
    outlines = (
        Outline(parse_wkt(wkt, f"line {number}"), labels=labels_in({"comment": comment}))
        for number, wkt, comment in _geometries(text.splitlines())
    )
    return Drawing([outline for outline in outlines if outline.geometry.length], _UNMARKED)


def check_wkt_size(text: str) -> None:
    words = text.upper()
    outlines = words.count("POLYGON") + words.count("LINESTRING")
    check_size(objects=text.count("\n"), vertices=text.count(","), outlines=outlines)


def parse_wkt(wkt: str, place: str) -> BaseGeometry:
    wkt = re.sub(r"^SRID=\d+;", "", " ".join(wkt.split()).strip('";'))
    if not wkt:
        raise RegionFileError(f"has no geometry at {place}. Delete that entry, or export the file again.")
    try:
        with np.errstate(invalid="ignore"):
            return shapely.from_wkt(wkt)
    except (shapely.errors.ShapelyError, NotImplementedError, UnicodeError) as error:
        raise RegionFileError(
            f"is neither GeoJSON nor WKT at {place} ({str(error)[:100].strip()!r}). "
            "Export the annotations in one of those formats."
        ) from error


def _geometries(lines: list[str]) -> Iterator[tuple[int, str, str]]:
    """Each geometry, which may run over several lines: the line where it ends, it, and the last comment."""
    pending, depth, comment = [], 0, ""
    for number, line in enumerate(lines, 1):
        if line.startswith("#"):
            comment = line.strip("# ")
        elif line.strip():
            pending.append(line)
            depth += line.count("(") - line.count(")")
        if pending and (depth <= 0 or number == len(lines)):
            yield number, " ".join(pending), comment
            pending, depth = [], 0


def _listed(cell: str) -> list[str]:
    """Cytomine's client writes an outline's terms as Python does a list."""
    return [part.strip(" '\"") for part in cell[1:-1].split(",")] if re.fullmatch(r"\[.*]", cell) else [cell]


def _from_table(text: str, file_name: str) -> Drawing:
    table = parse_table(text, file_name, naming(_GEOMETRY_COLUMNS), "a column named WKT")
    geometry_column = table.find(*_GEOMETRY_COLUMNS)
    others = [(key, table.cells[:, i]) for i, key in enumerate(table.header) if i != geometry_column]
    columns = [table.optional_text(*keys) for keys in (_GEOMETRY_COLUMNS, ["id"], ["name"], ["image"])]
    outlines, images = [], set()
    for index, (row, wkt, number, name, image) in enumerate(zip(table.row_numbers, *columns, strict=True)):
        if (shape := parse_wkt(wkt, f"row {row}")).length:
            labels = sum((labels_in({key: _listed(cells[index])}) for key, cells in others), Labels())
            outlines.append(Outline(shape, name or (number and f"Annotation {number}"), labels))
            images.add(image)
    check_one_image(images)
    is_from_cytomine = table.find("image") is not None and table.find("project") is not None
    return Drawing(outlines, (RegionFrame.CYTOMINE,) if is_from_cytomine else _UNMARKED)
