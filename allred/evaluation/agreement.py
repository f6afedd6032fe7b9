"""How well raters' Allred scores agree over a cohort."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from scipy import stats

from allred.errors import AllredError
from allred.scoring import TREATMENT_ALLRED

Scores = Mapping[str, Sequence[int | None]]
"""Each rater's score for every case, in one order; None where it is missing or indeterminate."""

POSSIBLE_SCORES = (0, 2, 3, 4, 5, 6, 7, 8)
MAX_RATERS = 30
MAX_EXACT_WILCOXON = 300

# The bands of Sarıkoç et al. 2013, Table 8.
_BANDS = {0.2: "poor", 0.4: "fair", 0.6: "moderate", 0.8: "good", 1.0: "very good"}
_RESAMPLES = 10_000


class PairAgreement(Struct, frozen=True, kw_only=True):
    """Counts are of cases. A statistic that the scores leave undefined is None."""

    first: str
    second: str
    cases: int
    left_out: int
    """Cases that either rater did not score."""
    exact: int
    off_by_one: int
    off_by_two: int
    further: int
    within_one: int
    same_treatment: int
    """Both scores are 3 or more, or both are less."""
    kappa: float | None
    """Quadratic weights, with the eight possible scores as adjacent categories."""
    kappa_interval: tuple[float, float] | None
    """95%, from a seeded bootstrap over cases."""
    kappa_band: str | None
    spearman: float | None
    spearman_p: float | None
    wilcoxon_p: float | None
    wilcoxon_is_exact: bool


def agreement(scores: Scores) -> list[PairAgreement]:
    """One entry for each pair of raters, in the order given."""
    if not 2 <= len(scores) <= MAX_RATERS:
        raise AllredError(f"Agreement takes 2 to {MAX_RATERS} raters, not {len(scores)}. Choose the raters.")
    for rater, own in scores.items():
        if impossible := set(own) - {*POSSIBLE_SCORES, None}:
            raise AllredError(f"{rater} gives {impossible.pop()!r}. An Allred score is 0, or 2 to 8.")
    pairs = [_pair(scores, first, second) for first, second in combinations(scores, 2)]
    if not any(pair.cases for pair in pairs):
        raise AllredError(f"No case has scores from two of {', '.join(scores)}. Fill in the missing scores.")
    return pairs


def scored_by_both(scores: Scores, first: str, second: str) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    """The cases that both raters scored, and those scores in two rows."""
    both = np.array([scores[first], scores[second]], float)
    cases = np.flatnonzero(~np.isnan(both).any(axis=0))
    return cases, both[:, cases].astype(np.int64)


def _pair(scores: Scores, first: str, second: str) -> PairAgreement:
    cases, (a, b) = scored_by_both(scores, first, second)
    exact, one, two, further = np.bincount(np.minimum(abs(a - b), 3), minlength=4).tolist()
    kappa, interval = _kappa_with_interval(a, b)
    spearman = stats.spearmanr(a, b) if len(cases) > 2 and np.ptp(a) and np.ptp(b) else None
    differences = (a - b)[a != b]
    is_exact = len(differences) <= MAX_EXACT_WILCOXON
    wilcoxon_p = _exact_wilcoxon_p(differences) if is_exact else stats.wilcoxon(differences).pvalue
    return PairAgreement(
        first=first,
        second=second,
        cases=len(cases),
        left_out=len(scores[first]) - len(cases),
        exact=exact,
        off_by_one=one,
        off_by_two=two,
        further=further,
        within_one=exact + one,
        same_treatment=int(((a >= TREATMENT_ALLRED) == (b >= TREATMENT_ALLRED)).sum()),
        kappa=kappa,
        kappa_interval=interval,
        kappa_band=None if kappa is None else next(_BANDS[top] for top in _BANDS if round(kappa, 2) <= top),
        spearman=None if spearman is None else float(spearman.statistic),
        spearman_p=None if spearman is None else float(spearman.pvalue),
        wilcoxon_p=float(wilcoxon_p) if len(cases) else None,
        wilcoxon_is_exact=is_exact,
    )


def _kappa_with_interval(
    a: NDArray[np.int64], b: NDArray[np.int64]
) -> tuple[float | None, tuple[float, float] | None]:
    if len(a) < 2 or not np.ptp([a, b]):
        return None, None
    table = np.zeros((len(POSSIBLE_SCORES),) * 2)
    np.add.at(table, (np.searchsorted(POSSIBLE_SCORES, a), np.searchsorted(POSSIBLE_SCORES, b)), 1)
    if (a == b).all():
        return 1.0, None  # every resample is perfect too, and an interval of no width would mislead
    resampled = np.random.default_rng(0).multinomial(len(a), table.ravel() / len(a), _RESAMPLES)
    low, high = np.nanpercentile(_kappa(resampled.reshape(-1, *table.shape)), [2.5, 97.5]).tolist()
    return float(_kappa(table[None])[0]), (low, high)


def _kappa(tables: NDArray) -> NDArray[np.float64]:
    """For a stack of contingency tables; NaN where both raters give one and the same score throughout."""
    weights = np.subtract.outer(*[np.arange(tables.shape[1])] * 2) ** 2
    by_chance = ((tables.sum(axis=2) @ weights) * tables.sum(axis=1)).sum(axis=1) / tables.sum(axis=(1, 2))
    with np.errstate(invalid="ignore"):
        return 1 - (tables * weights).sum(axis=(1, 2)) / by_chance


def _exact_wilcoxon_p(differences: NDArray[np.int64]) -> float:
    """Two-sided, over all assignments of signs to the averaged ranks. SciPy's exact test allows no ties."""
    doubled_ranks = (2 * stats.rankdata(abs(differences))).astype(int)
    observed = min(doubled_ranks[differences > 0].sum(), doubled_ranks[differences < 0].sum())
    chance_of_sum = np.zeros(observed + 1)
    chance_of_sum[0] = 1
    for rank in doubled_ranks:
        chance_of_sum[rank:] += chance_of_sum[:-rank].copy()
        chance_of_sum /= 2
    return min(1.0, 2 * chance_of_sum.sum())
