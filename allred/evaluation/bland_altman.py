"""Where the marks of a Bland-Altman plot go. The page's template draws them."""

import math
from typing import NamedTuple

from allred.evaluation.rows import Row
from allred.evaluation.validation import Group

WIDTH, HEIGHT = 360, 215
"""Of the plotting area, in the drawing's units."""


class Plot(NamedTuple):
    reach: int
    """The differences shown, in points either way."""
    dots: list[tuple[float, float, Row]]

    def x(self, percent: float) -> float:
        return round(WIDTH * (percent + 2) / 104, 1)

    def y(self, difference: float) -> float:
        return round(HEIGHT * (1 - difference / self.reach) / 2, 1)

    @property
    def ticks(self) -> range:
        return range(-self.reach, self.reach + 1, self.reach // 2)


def bland_altman(group: Group) -> Plot:
    """Discordant cases come last, so that they are drawn on top."""
    dots = [
        ((row.app_percent + row.manual_percent) / 2, row.app_percent - row.manual_percent, row)
        for row in sorted(group.cases, key=lambda row: row.is_discordant)
        if row.app_percent is not None and row.manual_percent is not None
    ]
    limits = (group.percent and group.percent.limits) or ()
    furthest = max(map(abs, [*limits, *(difference for _, difference, _ in dots)]), default=0)
    return Plot(10 * math.ceil(furthest * 1.05 / 10 + 0.01), dots)
