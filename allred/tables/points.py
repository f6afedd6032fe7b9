"""Read points from a table or from GeoJSON, plain or gzipped."""

import re
from collections.abc import Callable
from pathlib import Path

from allred.errors import AllredError
from allred.tables.labels import UNKNOWN, Label, parse_label
from allred.tables.point_geojson import parse_point_geojson
from allred.tables.point_set import Frame, Points
from allred.tables.point_table import parse_point_table
from allred.tables.source import read_text, source_name

__all__ = ["UNKNOWN", "Frame", "Label", "Points", "parse_label", "read_points", "read_points_by_image"]

_STARTS_AS_JSON = re.compile(r"\s*(\{|\[\s*[{\]])")


def read_points(source: Path | bytes, name: str | None = None, frame: Frame | None = None) -> Points:
    """The points of one image. `name` is what messages call the source."""
    name = name or source_name(source)
    by_image = read_points_by_image(source, name, lambda _: frame or Frame())
    if len(by_image) > 1:
        raise AllredError(f"{name} holds the points of {len(by_image)} images. Keep the rows of one.")
    return next(iter(by_image.values()))


def read_points_by_image(
    source: Path | bytes, name: str | None = None, frame_of: Callable[[str], Frame] = lambda _: Frame()
) -> dict[str, Points]:
    """The points under each name in the `image` column; without that column, under the empty name."""
    name = name or source_name(source)
    text = read_text(source, name)
    if _STARTS_AS_JSON.match(text):
        return {"": parse_point_geojson(text, name, frame_of(""))}
    return parse_point_table(text, name, frame_of)
