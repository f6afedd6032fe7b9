"""The area that was counted as tumour, drawn as lines.

The viewer fills a polygon, which would pale the tissue and take the clicks meant for the dots.
"""

from collections.abc import Iterator

import numpy as np
import shapely

from allred.cytomine.publish.board import Board
from allred.cytomine.publish.marks import Mark
from allred.cytomine.publish.properties import Edition
from allred.report.files import counted_area
from allred.result import Result

TUMOR_OUTLINE = "tumor outline"
# Servers simplify a line of 100 vertices, which could then not be known for ours.
_MOST_VERTICES = 99
# Each costs the newest servers as much as a single point.
MOST_LINES = 100
_FIRST_SMOOTHING_UM = 5.0


def plan_tumor_outline(board: Board, result: Result, term: int | None) -> str:
    """Without a term, an earlier outline is only removed. Returns the kind of the marks."""
    kind = Edition(result.run.method).kind(TUMOR_OUTLINE)
    lines = few_lines(counted_area(result), result.run.pixel_size_um or 1) if term else []
    board.plan(kind, [Mark.of_line(kind, board.user, line, term) for line in lines])
    return kind


def few_lines(area: shapely.Geometry, pixel_size_um: float) -> list[np.ndarray]:
    """Near nests are joined, and small ones dropped, until few enough lines are left."""
    smooth, radius_px = area, _FIRST_SMOOTHING_UM / pixel_size_um
    while len(lines := list(_lines(smooth))) > MOST_LINES:
        for distance_px in radius_px, -2 * radius_px, radius_px:
            smooth = smooth.buffer(distance_px, quad_segs=2)
        smooth = shapely.set_precision(smooth.simplify(radius_px / 3) & area.envelope, 1)
        radius_px *= 1.3
    return lines


def _lines(area: shapely.Geometry) -> Iterator[np.ndarray]:
    for ring in shapely.get_rings(shapely.get_parts(area)):
        xy = shapely.get_coordinates(ring)
        for start in range(0, len(xy) - 1, _MOST_VERTICES - 1):
            yield xy[start : start + _MOST_VERTICES]
