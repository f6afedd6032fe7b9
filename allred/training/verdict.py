"""Whether a new model is better: in something, while its percentage and its tumour call are no worse."""

import math
from collections.abc import Callable
from typing import NamedTuple

from allred.training.held_out import Validation


class _Measure(NamedTuple):
    name: str
    of: Callable[[Validation], float | None]
    sign: int
    """1 if more is better."""
    least_gain: float
    allowed_loss: float


_MEASURES = (
    _Measure("percent positive", lambda side: side.percent_error, -1, 0.3, 0.05),
    _Measure("the tumour call", lambda side: side.tumor_error, -1, 0.01, 0.005),
    _Measure("grades", lambda side: side.grade_agreement, 1, 0.01, 0.02),
    _Measure("intensity", lambda side: side.intensity_agreement, 1, 0.01, 0.02),
    # A lower mean error can hide a negative slide made positive, or wrong calls that cancel.
    _Measure("the cut-off at 1%", lambda side: side.cut_off_agreement, 1, math.inf, 0),
    _Measure("positive or negative", lambda side: side.stain_agreement, 1, math.inf, 0.02),
)


def judge(before: Validation, after: Validation) -> tuple[bool, str]:
    gains, losses = [], []
    for measure in _MEASURES:
        old, new = measure.of(before), measure.of(after)
        if old is not None and new is not None:
            change = measure.sign * (new - old)
            # Keeping more of the tumour is no feat when no other nucleus is labelled.
            is_one_sided = measure is _MEASURES[1] and None in (after.tumor_kept, after.other_kept)
            gains += [measure.name] * (change >= measure.least_gain and not is_one_sided)
            losses += [measure.name] * (change < -measure.allowed_loss)
    if after.percent_error is None:
        return False, (
            "The new model is not shown to be an improvement: the held-out labels give no percent positive. "
            "Mark tumour as well, or give each slide's percentage."
        )
    if gains and not losses:
        return True, f"The new model is better than the starting one on held-out images, in {_listed(gains)}."
    gained = f"gains in {_listed(gains)}, but " if gains else ""
    worse = f": it {gained}is worse in {_listed(losses)}" if losses else ""
    return (
        False,
        f"The new model is no better than the starting one on held-out images{worse}. Keep the old one.",
    )


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
