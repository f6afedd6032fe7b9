"""Context wider than the network sees, taken from the cell table so that no tile edge limits it."""

from typing import Self

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from allred.methods.default.tuning import TUNING
from allred.methods.interface import Columns
from allred.slides.slide import PixelSize

_KERNEL = np.exp(-0.5 * (np.arange(-5, 6) / 2) ** 2)


class Neighbours:
    """Sums over the nuclei around each one. The nucleus itself weighs 1, and others less with distance."""

    def __init__(self, x_um: NDArray[np.float64], y_um: NDArray[np.float64], width_um: float) -> None:
        rows, columns = ((2 * um / width_um).astype(np.intp) for um in (y_um, x_um))
        if len(rows):
            rows, columns = rows - rows.min(), columns - columns.min()
        self._shape = rows.max(initial=0) + 1, columns.max(initial=0) + 1
        self._squares = rows * self._shape[1] + columns
        self._count = self.sum(np.ones(len(rows)))

    @classmethod
    def of(cls, found: Columns, pixel_size: PixelSize, width_um: float = TUNING.neighbourhood_um) -> Self:
        return cls(found["x_px"] * pixel_size.x_um, found["y_px"] * pixel_size.y_um, width_um)

    def sum(self, values: ArrayLike) -> NDArray[np.float32]:
        grid = np.zeros(self._shape, np.float32)
        np.add.at(grid.reshape(-1), self._squares, np.asarray(values, np.float32))
        cv2.sepFilter2D(grid, -1, _KERNEL, _KERNEL, grid, borderType=cv2.BORDER_CONSTANT)
        return grid.take(self._squares)

    def mean(self, values: ArrayLike) -> NDArray[np.float32]:
        return self.sum(values) / self._count
