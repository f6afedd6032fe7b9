"""What regions mean for the nuclei that were found: which stay, which belong together, which are decided."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely
from numpy.typing import NDArray

from allred.cells import Cells, reading_order
from allred.flags import Code, Flag
from allred.methods.interface import NO_EXAMPLE, Columns
from allred.regions.areas import Membership, Region, Role
from allred.slides.slide import PixelSize
from allred.slides.tissue import Tissue

_MIN_PIECE_NUCLEI = 50
# Outlines drawn edge to edge by hand leave gaps of a few cells.
_TOUCHING_UM = 40


def rows_in_regions(by_tile: Sequence[Columns], regions: Sequence[Region], pixel_size: PixelSize) -> Columns:
    """The rows inside the regions, in reading order whatever the tiles were."""
    found = {name: np.concatenate([tile[name] for tile in by_tile]) for name in by_tile[0]}
    members = Membership(regions, found["x_px"], found["y_px"])
    is_example = members.in_tumor_example | members.in_stroma_example
    is_judged = members.scored | members.in_control
    found["example"] = np.where(is_example, members.in_tumor_example, NO_EXAMPLE).astype(np.int8)
    found["group"] = np.where(
        is_judged, _groups(regions, _TOUCHING_UM / pixel_size.x_um)[members.first], len(regions) + 1
    )
    order = reading_order(found["x_px"], found["y_px"])
    rows = order[(is_judged | is_example)[order]]
    return {name: column[rows] for name, column in found.items()}


def _groups(regions: Sequence[Region], touching_px: float) -> NDArray[np.intp]:
    """For each region, and last for none. An area scores the same however it is cut into outlines."""
    groups = np.arange(len(regions) + 1)
    included = np.flatnonzero([region.role is Role.INCLUDE for region in regions])
    areas = shapely.STRtree([regions[index].geometry for index in included.tolist()])
    for first, second in included[areas.query(areas.geometries, "dwithin", touching_px)].T:
        groups[groups == groups[second]] = groups[first]
    return groups


def decided_by_examples(cells: Cells, regions: Sequence[Region]) -> tuple[Cells, list[Flag]]:
    if not (examples := [region for region in regions if region.role.is_example]):
        return cells, []
    members = Membership(examples, cells.x_px, cells.y_px)
    tumor, stroma = members.in_tumor_example, members.in_stroma_example
    message = (
        f"Examples were used: {tumor.sum():,} nuclei were shown as tumour, and {stroma.sum():,} as stroma."
    )
    decided = replace(cells, tumor=(cells.tumor | tumor) & ~stroma)
    return decided, [Flag(Code.EXAMPLES_USED, message, from_image=True)]


def pieces_of(tissue: Tissue, cells: Cells) -> list[Region]:
    """The separate pieces of tissue, largest first, if there are several."""
    outlines = sorted(tissue.pieces(), key=lambda outline: -outline.area)
    pieces = [Region(outline, "Piece", Role.PIECE) for outline in outlines if not outline.is_empty]
    members = Membership(pieces, cells.x_px, cells.y_px)
    pieces = [
        piece for piece, rows in zip(pieces, members.rows, strict=True) if len(rows) >= _MIN_PIECE_NUCLEI
    ]
    return pieces if len(pieces) > 1 else []
