"""Which nuclei get a dot when there are too many: those of whole fields, spread over the regions."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from allred.cells import Cells
from allred.scoring import Grade

# About one high-power field.
_FIELD_UM = 500.0
_FEWEST_FIELDS = 8
_SMALLEST_FIELD_PX = 8
# Nuclei lie on a grid of 0.1 px, so none lies on an edge that is moved by this.
_EDGE_SHIFT_PX = 0.05


class Shown(NamedTuple):
    cells: Cells
    fields: list[tuple[float, float, float, float]]
    """Empty when every nucleus is shown."""


def choose_shown(tumor: Cells, max_points: int, pixel_size_um: float, size_px: tuple[int, int]) -> Shown:
    if not max_points or len(tumor) <= max_points:
        return Shown(tumor, [])
    side_px = round(_FIELD_UM / pixel_size_um)
    while True:
        columns = size_px[0] // side_px + 1
        square = (tumor.y_px // side_px * columns + tumor.x_px // side_px).astype(np.int64)
        squares, field_of, sizes = np.unique(square, return_inverse=True, return_counts=True)
        if sizes.max() <= max(1, max_points / _FEWEST_FIELDS) or side_px < 2 * _SMALLEST_FIELD_PX:
            break
        side_px = side_px * 2 // 3
    corners = np.column_stack([squares % columns, squares // columns]) * side_px

    first = _densest_of_each_region(tumor, field_of, sizes)
    if not tumor.tumor_counts().is_over_10_percent:
        # A low result is confirmed or rejected by looking at its positive nuclei.
        positives = np.bincount(field_of[tumor.grade != Grade.N], minlength=len(sizes))
        first = [*np.argsort(-positives, kind="stable")[: np.count_nonzero(positives)].tolist(), *first]
    chosen = _spread(corners, sizes, first, max_points)

    boxes = np.hstack([corners[chosen], corners[chosen] + side_px]) - _EDGE_SHIFT_PX
    fields = boxes.clip(0, np.tile(size_px, 2)).round(2).tolist()
    return Shown(tumor[chosen[field_of]], [tuple(field) for field in fields])


def _densest_of_each_region(tumor: Cells, field_of: NDArray[np.intp], sizes: NDArray[np.intp]) -> list[int]:
    by_density = np.argsort(-sizes[field_of], kind="stable")
    _, first_of_region = np.unique(tumor.region[by_density], return_index=True)
    return field_of[by_density[first_of_region]].tolist()


def _spread(
    corners: NDArray[np.int64], sizes: NDArray[np.intp], first: list[int], room: int
) -> NDArray[np.bool_]:
    """Take the first fields that fit, and then always the one farthest from those taken."""
    chosen = np.zeros(len(sizes), bool)
    distance = np.full(len(sizes), np.inf)

    def take(field: int) -> int:
        chosen[field] = True
        np.minimum(distance, np.hypot(*(corners - corners[field]).T), out=distance)
        return int(sizes[field])

    for field in first:
        if not chosen[field] and sizes[field] <= room:
            room -= take(field)
    # Slivers at the edge of a region are always the farthest, and show little.
    is_substantial = 4 * sizes >= np.median(sizes)
    while (fitting := ~chosen & is_substantial & (sizes <= room)).any():
        room -= take(int(np.where(fitting, distance, -1).argmax()))
    return chosen
