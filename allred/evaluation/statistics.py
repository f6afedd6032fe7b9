"""Measures of agreement, each with its 95% interval. One that the cases leave undefined is None.

A read may leave its status open, and so lie on both sides of one of ASCO/CAP's cut-offs.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

from allred.scoring import Counts, Status, percent_interval
from allred.settings import Marker
from allred.tables.reads import ANY_POSITIVE, Statuses

Interval = tuple[float, float]

ABOVE = {1: ANY_POSITIVE, 10: frozenset([Status.POSITIVE])}
"""The statuses above each cut-off, in percent."""
POSITIVE_OF_ANY_RANGE, OPEN = "low_positive_or_positive", "open"

_RESAMPLES = 10_000
_LIMITS_IN_SD = 1.96


class Share(Struct, frozen=True):
    count: int
    of: int
    percent: float | None
    interval: Interval | None
    """Wilson's, in percent."""


class Differences(Struct, frozen=True):
    """After Bland and Altman."""

    cases: int
    bias: float
    bias_interval: Interval | None
    """From Student's t."""
    limits: Interval | None
    """Of agreement: the bias and 1.96 standard deviations either way."""
    mean_absolute: float


def share(agrees: Iterable[bool]) -> Share:
    cases = list(agrees)
    count = sum(cases)
    if not cases:
        return Share(0, 0, None, None)
    low, high = percent_interval(Counts(len(cases) - count, count, 0, 0))
    return Share(count, len(cases), 100 * count / len(cases), (round(low, 9), round(high, 9)))


def differences(values: Sequence[float]) -> Differences | None:
    if not (cases := len(values)):
        return None
    bias, mean_absolute = float(np.mean(values)), float(np.abs(values).mean())
    if cases == 1:
        return Differences(cases, bias, None, None, mean_absolute)
    deviation = float(np.std(values, ddof=1))
    error, spread = float(stdtrit(cases - 1, 0.975)) * deviation / cases**0.5, _LIMITS_IN_SD * deviation
    return Differences(
        cases, bias, (bias - error, bias + error), (bias - spread, bias + spread), mean_absolute
    )


def weighted_kappa(
    first: ArrayLike, second: ArrayLike, scale: Sequence[int]
) -> tuple[float | None, Interval | None]:
    """Quadratic weights, with the values of `scale` as adjacent categories, and a seeded bootstrap."""
    a, b = np.searchsorted(scale, np.asarray(first)), np.searchsorted(scale, np.asarray(second))
    if len(a) < 2 or not np.ptp([a, b]):
        return None, None
    table = np.zeros((len(scale),) * 2)
    np.add.at(table, (a, b), 1)
    resampled = np.random.default_rng(0).multinomial(len(a), table.ravel() / len(a), _RESAMPLES)
    low, high = np.nanpercentile(_kappa(resampled.reshape(-1, *table.shape)), [2.5, 97.5]).tolist()
    # As with perfect agreement, every resample may be alike, and an interval of no width would mislead.
    return float(_kappa(table[None])[0]), (low, high) if high - low > 1e-9 else None


def _kappa(tables: NDArray) -> NDArray[np.float64]:
    """For a stack of contingency tables; NaN where both raters give one and the same score throughout."""
    weights = np.subtract.outer(*[np.arange(tables.shape[1])] * 2) ** 2
    by_chance = ((tables.sum(axis=2) @ weights) * tables.sum(axis=1)).sum(axis=1) / tables.sum(axis=(1, 2))
    with np.errstate(invalid="ignore"):
        return 1 - (tables * weights).sum(axis=(1, 2)) / by_chance


class Crossings(Struct, frozen=True):
    """Counts of cases, at one cut-off."""

    same_side: int
    across: int
    untold: int
    """One of the reads allows both sides."""


def is_above(statuses: Statuses, cut_off: int) -> bool | None:
    return True if statuses <= ABOVE[cut_off] else None if statuses & ABOVE[cut_off] else False


def crosses(first: Statuses, second: Statuses, cut_off: int) -> bool | None:
    sides = {is_above(first, cut_off), is_above(second, cut_off)}
    return None if None in sides else len(sides) > 1


def crossings(pairs: Iterable[tuple[Statuses, Statuses]]) -> Iterator[Crossings]:
    """At 1% and at 10%."""
    kinds = Counter(pairs)
    for cut_off in ABOVE:
        tally = Counter[bool | None]()
        for pair, cases in kinds.items():
            tally[crosses(*pair, cut_off)] += cases
        yield Crossings(tally[False], tally[True], tally[None])


def category(statuses: Statuses, marker: Marker) -> str:
    """A status or, where the read allows several, one of the two names above."""
    if marker is Marker.PR and statuses <= ANY_POSITIVE:
        return Status.POSITIVE
    if len(statuses) == 1:
        return next(iter(statuses))
    return POSITIVE_OF_ANY_RANGE if statuses == ANY_POSITIVE else OPEN
