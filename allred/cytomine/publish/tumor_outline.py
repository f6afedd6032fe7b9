"""The area that was counted as tumour, drawn as lines.

The viewer fills a polygon, which would pale the tissue and take the clicks meant for the dots.
"""

import numpy as np
import shapely

from allred.cytomine.publish.board import Board
from allred.cytomine.publish.marks import MOST_VERTICES, Mark
from allred.cytomine.publish.properties import Edition
from allred.report.files import counted_area
from allred.result import Result

TUMOR_OUTLINE = "tumor outline"
# Each costs the newest servers as much as a single point.
MOST_LINES = 150
_MATERIAL_SHARE = 0.05


def plan_tumor_outline(board: Board, result: Result, term: int | None) -> list[str]:
    """Without a term, an earlier outline is only removed. Returns what the reader must be told."""
    kind = Edition(result.run.method).kind(TUMOR_OUTLINE)
    lines, is_whole = few_lines(counted_area(result)) if term else ([], True)
    board.plan(kind, [Mark.of_line(kind, board.user, line, term) for line in lines])
    return [] if is_whole else ["Only the larger nests of tumour are outlined. The smaller ones count too."]


def few_lines(area: shapely.Geometry) -> tuple[list[np.ndarray], bool]:
    """The largest rings, in pieces, and whether what they omit is slight. Holes come after their holders."""
    rings = shapely.get_rings(shapely.get_parts(area))
    sizes = shapely.area(shapely.polygons(rings))
    lines, omitted = list[np.ndarray](), 0.0
    for index in np.argsort(-sizes, kind="stable"):
        xy = shapely.get_coordinates(rings[index])
        pieces = [xy[start : start + MOST_VERTICES] for start in range(0, len(xy) - 1, MOST_VERTICES - 1)]
        if omitted or len(lines) + len(pieces) > MOST_LINES:
            omitted += sizes[index]
        else:
            lines += pieces
    return lines, bool(omitted <= _MATERIAL_SHARE * area.area)
