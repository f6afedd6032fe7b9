"""How well raters' Allred scores agree over a cohort."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import combinations
from operator import attrgetter

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from allred.errors import AllredError
from allred.evaluation.statistics import Crossings, crossings, weighted_kappa
from allred.scoring import TREATMENT_ALLRED
from allred.tables.reads import Read, Statuses

Scores = Mapping[str, Sequence[int | None]]
"""Each rater's score for every case, in one order; None where it is missing or indeterminate."""

POSSIBLE_SCORES = (0, 2, 3, 4, 5, 6, 7, 8)
MAX_RATERS = 30
MAX_EXACT_WILCOXON = 300

# The bands of Sarıkoç et al. 2013, Table 8.
_BANDS = {0.2: "poor", 0.4: "fair", 0.6: "moderate", 0.8: "good", 1.0: "very good"}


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
    """Both scores are 3 or more, or both are less. The statuses may differ all the same."""
    at_1_percent: Crossings
    at_10_percent: Crossings
    kappa: float | None
    """Quadratic weights, with the eight possible scores as adjacent categories."""
    kappa_interval: tuple[float, float] | None
    """95%, from a seeded bootstrap over cases."""
    kappa_band: str | None
    spearman: float | None
    spearman_p: float | None
    wilcoxon_p: float | None
    wilcoxon_is_exact: bool


def agreement(scores: Scores, reads: Mapping[str, Sequence[Read]] | None = None) -> list[PairAgreement]:
    """One entry for each pair of raters, in the order given. `reads` say more than the totals do."""
    if not 2 <= len(scores) <= MAX_RATERS:
        raise AllredError(f"Agreement takes 2 to {MAX_RATERS} raters, not {len(scores)}. Choose the raters.")
    for rater, own in scores.items():
        if impossible := set(own) - {*POSSIBLE_SCORES, None}:
            raise AllredError(f"{rater} gives {impossible.pop()!r}. An Allred score is 0, or 2 to 8.")
    reads = reads or {rater: [Read(allred=score) for score in own] for rater, own in scores.items()}
    statuses = {rater: list(map(cache(attrgetter("statuses")), own)) for rater, own in reads.items()}
    pairs = [_pair(scores, statuses, first, second) for first, second in combinations(scores, 2)]
    if not any(pair.cases for pair in pairs):
        raise AllredError(f"No case has scores from two of {', '.join(scores)}. Fill in the missing scores.")
    return pairs


def scored_by_both(scores: Scores, first: str, second: str) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    """The cases that both raters scored, and those scores in two rows."""
    both = np.array([scores[first], scores[second]], float)
    cases = np.flatnonzero(~np.isnan(both).any(axis=0))
    return cases, both[:, cases].astype(np.int64)


def _pair(
    scores: Scores, statuses: Mapping[str, Sequence[Statuses]], first: str, second: str
) -> PairAgreement:
    from scipy import stats  # slower to import than a comparison is to run

    cases, (a, b) = scored_by_both(scores, first, second)
    exact, one, two, further = np.bincount(np.minimum(abs(a - b), 3), minlength=4).tolist()
    kappa, interval = weighted_kappa(a, b, POSSIBLE_SCORES)
    spearman = stats.spearmanr(a, b) if len(cases) > 2 and np.ptp(a) and np.ptp(b) else None
    differences = (a - b)[a != b]
    is_exact = len(differences) <= MAX_EXACT_WILCOXON
    signed_ranks = np.sign(differences) * stats.rankdata(abs(differences))
    wilcoxon_p = _exact_wilcoxon_p(signed_ranks) if is_exact else stats.wilcoxon(differences).pvalue
    at_1, at_10 = crossings((statuses[first][case], statuses[second][case]) for case in cases.tolist())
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
        at_1_percent=at_1,
        at_10_percent=at_10,
        kappa=kappa,
        kappa_interval=interval,
        kappa_band=None if kappa is None else next(_BANDS[top] for top in _BANDS if round(kappa, 2) <= top),
        spearman=None if spearman is None else float(spearman.statistic),
        spearman_p=None if spearman is None else float(spearman.pvalue),
        wilcoxon_p=float(wilcoxon_p) if len(cases) else None,
        wilcoxon_is_exact=is_exact,
    )


def _exact_wilcoxon_p(signed_ranks: NDArray[np.float64]) -> float:
    """Two-sided, over all assignments of signs to the averaged ranks. SciPy's exact test allows no ties."""
    doubled_ranks = (2 * abs(signed_ranks)).astype(int)
    observed = min(doubled_ranks[signed_ranks > 0].sum(), doubled_ranks[signed_ranks < 0].sum())
    chance_of_sum = np.zeros(observed + 1)
    chance_of_sum[0] = 1
    for rank in doubled_ranks:
        chance_of_sum[rank:] += chance_of_sum[:-rank].copy()
        chance_of_sum /= 2
    return min(1.0, 2 * chance_of_sum.sum())
