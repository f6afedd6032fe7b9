"""Context wider than the network sees, taken from the cell table so that no tile edge limits it."""

import cv2
import numpy as np
from numpy.typing import NDArray

_SIGMA_UM = 25.0
_GRID_UM = 12.5
_OWN_SHARE = 0.3


def shared_with_neighbours(
    probability: NDArray[np.float32], x_um: NDArray[np.float64], y_um: NDArray[np.float64]
) -> NDArray[np.float32]:
    """Tumour cells come in groups, so a nucleus leans towards the mean of those around it."""
    if not len(probability):
        return probability
    rows, columns = (np.floor(um / _GRID_UM).astype(np.int32) for um in (y_um, x_um))
    rows, columns = rows - rows.min(), columns - columns.min()

    def nearby_sum(values: NDArray[np.float32]) -> NDArray[np.float32]:
        grid = np.zeros((rows.max() + 1, columns.max() + 1), np.float32)
        np.add.at(grid.reshape(-1), rows * grid.shape[1] + columns, values)
        cv2.GaussianBlur(grid, (11, 11), _SIGMA_UM / _GRID_UM, grid, borderType=cv2.BORDER_CONSTANT)
        return grid[rows, columns]

    mean = nearby_sum(probability) / nearby_sum(np.ones_like(probability))
    return probability**_OWN_SHARE * mean ** (1 - _OWN_SHARE)
