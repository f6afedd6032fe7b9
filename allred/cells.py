"""The cell table: one array for each column."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from allred.scoring import Counts, Grade

NO_REGION = -1


@dataclass(frozen=True, eq=False)
class Cells:
    """Nuclei in full-resolution pixels from the top left corner; the first pixel's centre is (0.5, 0.5)."""

    x_px: NDArray[np.float64]
    y_px: NDArray[np.float64]
    tumor: NDArray[np.bool_]
    grade: NDArray[np.uint8]
    """Values of `Grade`."""
    dab_od: NDArray[np.float32]
    """NaN where it was not measured."""
    region: NDArray[np.int32]
    """Index into the result's regions of the first that holds the nucleus, or `NO_REGION`."""

    @classmethod
    def of(
        cls,
        x_px: ArrayLike,
        y_px: ArrayLike,
        grade: ArrayLike,
        tumor: ArrayLike = True,
        dab_od: ArrayLike = np.nan,
        region: ArrayLike = NO_REGION,
    ) -> Self:
        """Build a table from sequences; a single value fills its column."""
        x_px = np.asarray(x_px, np.float64)

        def column(values: ArrayLike, dtype: type) -> NDArray[Any]:
            return np.broadcast_to(values, x_px.shape).astype(dtype)

        return cls(
            x_px,
            column(y_px, np.float64),
            column(tumor, np.bool_),
            column(grade, np.uint8),
            column(dab_od, np.float32),
            column(region, np.int32),
        )

    @classmethod
    def concatenate(cls, *tables: Self) -> Self:
        return cls(*(np.concatenate([getattr(table, f.name) for table in tables]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.x_px)

    def __getitem__(self, rows: NDArray[np.bool_] | NDArray[np.integer] | slice) -> Self:
        return type(self)(*(getattr(self, f.name)[rows] for f in fields(self)))

    def tumor_counts(self) -> Counts:
        return count_grades(self.grade[self.tumor])


def count_grades(grade: NDArray[np.uint8]) -> Counts:
    return Counts(*np.bincount(grade, minlength=len(Grade)).tolist())


def reading_order(x_px: NDArray[np.floating], y_px: NDArray[np.floating]) -> NDArray[np.intp]:
    """By row, and then from the left. Complex numbers sort so, and more quickly than `lexsort` does."""
    return np.argsort(y_px + 1j * x_px, kind="stable")
