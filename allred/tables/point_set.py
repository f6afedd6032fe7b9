"""Points as a person or a program marked them: unlike `Cells`, any label may be missing."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from allred.cells import Cells
from allred.errors import AllredError
from allred.result import Run
from allred.scoring import Grade
from allred.tables.labels import UNKNOWN, Label


class UnknownHeightError(AllredError):
    """Points count up from the bottom of an image whose height is not known."""


@dataclass(frozen=True)
class Frame:
    """What it takes to bring QuPath's and Cytomine's positions into the slide's pixels."""

    pixel_size_um: float | None = None
    pixel_height_um: float | None = None
    bounds_origin_px: tuple[int, int] = (0, 0)
    height_px: int | None = None

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls(run.pixel_size_um, run.pixel_height_um, run.bounds_origin_px, run.height_px)

    @property
    def xy_um(self) -> tuple[float, float] | None:
        if self.pixel_size_um is None:
            return None
        return self.pixel_size_um, self.pixel_height_um or self.pixel_size_um

    def y_from_top(self, y_up_px: NDArray[np.float64], name: str) -> NDArray[np.float64]:
        if self.height_px is None:
            raise UnknownHeightError(
                f"{name} is from Cytomine, which counts y up from the bottom, and the image's height is "
                "not known. Keep result.json beside the cell table, or give y from the top."
            )
        return self.height_px - y_up_px


@dataclass(frozen=True, eq=False)
class Points:
    """Full-resolution pixels from the top left corner. A label that was not given is `UNKNOWN`."""

    x_px: NDArray[np.float64]
    y_px: NDArray[np.float64]
    grade: NDArray[np.int8]
    """Values of `Grade`; unknown for a nucleus that is only called positive."""
    positive: NDArray[np.int8]
    tumor: NDArray[np.int8]
    dab_od: NDArray[np.float32]
    region: NDArray[np.object_]
    """A name, or the empty string."""

    @classmethod
    def of(
        cls,
        x_px: ArrayLike,
        y_px: ArrayLike,
        grade: ArrayLike = UNKNOWN,
        positive: ArrayLike = UNKNOWN,
        tumor: ArrayLike = UNKNOWN,
        dab_od: ArrayLike = np.nan,
        region: ArrayLike = "",
    ) -> Self:
        """A single value fills its column. A grade implies `positive`, and negative implies the grade."""
        x_px = np.asarray(x_px, np.float64)

        def column(values: ArrayLike, dtype: type) -> NDArray:
            return np.broadcast_to(np.asarray(values, dtype), x_px.shape).copy()

        grades, positives = column(grade, np.int8), column(positive, np.int8)
        np.copyto(positives, grades > Grade.N, where=grades != UNKNOWN)
        grades[positives == 0] = Grade.N
        return cls(
            x_px.copy(),
            column(y_px, np.float64),
            grades,
            positives,
            column(tumor, np.int8),
            column(dab_od, np.float32),
            column(region, object),
        )

    @classmethod
    def labelled(cls, x_px: ArrayLike, y_px: ArrayLike, labels: Iterable[Label]) -> Self:
        return cls.of(x_px, y_px, *np.array(list(labels), np.int8).reshape(-1, 3).T)

    @classmethod
    def from_cells(cls, cells: Cells) -> Self:
        return cls.of(cells.x_px, cells.y_px, cells.grade, tumor=cells.tumor, dab_od=cells.dab_od)

    @classmethod
    def concatenate(cls, *sets: Self) -> Self:
        return cls(*(np.concatenate([getattr(points, f.name) for points in sets]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.x_px)

    def __getitem__(self, rows: NDArray[np.bool_] | NDArray[np.integer] | slice) -> Self:
        return type(self)(*(getattr(self, f.name)[rows] for f in fields(self)))

    @property
    def xy_px(self) -> NDArray[np.float64]:
        return np.column_stack([self.x_px, self.y_px])
