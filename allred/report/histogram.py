"""DAB in the tumour nuclei, by grade."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from allred.report.drawing import MARKS, Mark
from allred.result import Result
from allred.scoring import Grade

_BINS = 60
_LEAST_RANGE_OD = 1.2


class Bar(NamedTuple):
    """Sizes are shares of the plot."""

    left: float
    height: float
    mark: Mark


@dataclass(frozen=True)
class Histogram:
    bars: list[Bar]
    bar_width: float
    range_od: float
    count_ticks: dict[int, float]
    """The height of each. A square-root scale lets a few positives show beside many negatives."""


def dab_histogram(result: Result) -> Histogram | None:
    """None if no tumour nucleus was measured."""
    cells = result.cells
    measured = cells.tumor & np.isfinite(cells.dab_od)
    if not measured.any():
        return None
    limits_od = result.run.grade_limits_od
    range_od = _LEAST_RANGE_OD * (2 if limits_od and limits_od[-1] > 1 else 1)
    bin_of = (cells.dab_od[measured] * (_BINS / range_od)).clip(0, _BINS - 1).astype(int)
    counts = np.bincount(bin_of * len(Grade) + cells.grade[measured])
    tallest = int(counts.max())
    # Grades overlap where a person or the surroundings overruled the density; short bars go in front.
    bars = [
        Bar(index // len(Grade) / _BINS, (counts[index] / tallest) ** 0.5, MARKS[index % len(Grade)])
        for index in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
    ]
    ticks = {_one_digit(share**2 * tallest) for share in (0.15, 0.4, 0.7, 1)}
    return Histogram(bars, 1 / _BINS, range_od, {tick: (tick / tallest) ** 0.5 for tick in sorted(ticks)})


def _one_digit(count: float) -> int:
    digits = str(int(count))
    return int(digits[0]) * 10 ** (len(digits) - 1)
