"""Well-known text: bare geometries, or a table with a column of them as Cytomine's client writes it."""

import csv
import re
from collections.abc import Iterator

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from allred.region_files.outlines import (
    MAX_FILE_BYTES,
    Drawing,
    Origin,
    Outline,
    RegionFileError,
    check_one_image_and_term,
    check_size,
)

_GEOMETRY_COLUMNS = ("wkt", "location", "geometry")
_CYTOMINE_COLUMNS = {"image", "project"}
_SEPARATORS = ";\t,"
_HEADER_LINES = 20


def read(text: str) -> Drawing:
    check_size(objects=text.count("\n") // 5, vertices=text.count(","))
    lines = text.splitlines()
    for number, line in enumerate(lines[:_HEADER_LINES]):
        separator = max(_SEPARATORS, key=line.count)
        header = [name.strip(' "').lower() for name in line.split(separator)]
        if set(header) & set(_GEOMETRY_COLUMNS):
            return _from_table(lines[number + 1 :], number + 1, header, separator)
    outlines = [Outline(parse_wkt(wkt, f"line {number}")) for number, wkt in _geometries(lines)]
    return Drawing(outlines, Origin.UNKNOWN)


def parse_wkt(wkt: str, place: str) -> BaseGeometry:
    try:
        with np.errstate(invalid="ignore"):
            return shapely.from_wkt(re.sub(r"^SRID=\d+;", "", wkt.strip(' ";\t')))
    except (shapely.errors.ShapelyError, NotImplementedError, UnicodeError) as error:
        raise RegionFileError(
            f"is neither GeoJSON nor WKT at {place} ({str(error)[:100].strip()!r}). "
            "Export the annotations in one of those formats."
        ) from error


def _geometries(lines: list[str]) -> Iterator[tuple[int, str]]:
    """Each geometry, which may run over several lines, and the line on which it ends."""
    pending, depth = [], 0
    for number, line in enumerate(lines, 1):
        if line.strip() and not line.startswith("#"):
            pending.append(line)
            depth += line.count("(") - line.count(")")
        if pending and (depth <= 0 or number == len(lines)):
            yield number, " ".join(pending)
            pending, depth = [], 0


def _from_table(lines: list[str], skipped: int, header: list[str], separator: str) -> Drawing:
    csv.field_size_limit(MAX_FILE_BYTES)  # one outline is one field
    column = next(name for name in _GEOMETRY_COLUMNS if name in header)
    outlines, images, terms = [], set(), set()
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        row = dict(zip(header, map(str.strip, cells), strict=False))
        if not any(row.values()) or row.get(column, "").lower() == column:
            continue
        shape = parse_wkt(row.get(column, ""), f"line {skipped + reader.line_num}")
        if not shape.length:
            continue
        term = row.get("term", "").strip("[]'")
        is_named = any(map(str.isalpha, term)) and term != "None"
        class_name = row.get("class") or row.get("classification") or (term if is_named else "")
        name = row.get("name") or (f"Annotation {row['id']}" if row.get("id") else "")
        outlines.append(Outline(shape, name, class_name))
        images.add(row.get("image", ""))
        if not class_name:
            terms.add(term)
    check_one_image_and_term(images, terms)
    return Drawing(outlines, Origin.CYTOMINE if _CYTOMINE_COLUMNS.issubset(header) else Origin.UNKNOWN)
