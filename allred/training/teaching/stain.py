"""Learns which nuclei people call positive: the weak limit, and how far the network's doubt counts."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from allred.errors import AllredError
from allred.methods.default.parameters import Parameters
from allred.scoring import Grade
from allred.training.options import LEAST_LIMIT_OD, MOST_LIMIT_OD
from allred.training.pairing import Pairing
from allred.training.teaching.measured import Measured

MIN_DOTS_ON_A_SIDE = 5

# Values of `stained_limits`, from the strictest to the loosest.
_RULES = [
    *((never, 1.0) for never in (0.7, 0.5, 0.3, 0.1, 0.0)),
    *((0.0, always) for always in (0.5, 0.25, 0.12, 0.06, 0.03, 0.015, 0.007, 0.003)),
]
# Costs are counted in wrong dots. A move from the starting model must save more than it costs.
_COST_OF_A_RULE = 0.4
_COST_OF_A_DOUBLING = 1.0
_COST_OF_A_LOST_POSITIVE = 2
"""Weak positives are also the nuclei that are most often not found at all."""
_COST_OF_A_POINT = 0.3
_FREE_POINTS = 2
"""A pathologist's percentage is an estimate."""


def dots_teach_stain(slides: Sequence[Measured]) -> bool:
    """Dots of one kind alone would move the limit as far as it goes."""
    marked = np.concatenate([slide.labelled.dots.positive for slide in slides])
    return bool(min((marked == 0).sum(), (marked == 1).sum()) >= MIN_DOTS_ON_A_SIDE)


def with_stain_rule(slides: Sequence[Measured], start: Parameters, keeps_limits: bool) -> Parameters:
    dots_teach = dots_teach_stain(slides)
    rules = sorted({*_RULES, start.stained_limits}, key=sum, reverse=True)
    limits = _weak_limits(start)
    costs = np.zeros((len(rules), len(limits)))
    for slide in slides:
        if slide.labelled.percent_positive is not None or (dots_teach and len(slide.labelled.dots)):
            by_rule = [slide.remembered(_costs, replace(start, stained_limits=rule)) for rule in rules]
            costs += np.array([dots_teach * at_dots + in_percent for at_dots, in_percent in by_rule])

    weak_od, moderate_od, strong_od = start.grade_limits_od
    if costs[rules.index(start.stained_limits), limits == weak_od] <= costs.min():
        return start
    costs = gaussian_filter1d(costs, 1, axis=1, mode="nearest")  # so that the limit keeps off a gap's edge
    costs += _COST_OF_A_RULE * abs(np.arange(len(rules)) - rules.index(start.stained_limits))[:, None]
    costs += _COST_OF_A_DOUBLING * abs(np.log2(limits / weak_od))
    if keeps_limits:
        costs[:, limits != weak_od] = np.inf
    rule, limit = np.unravel_index(costs.argmin(), costs.shape)
    weak_od = float(limits[limit])
    grade_limits_od = weak_od, max(weak_od, moderate_od), max(weak_od, strong_od)
    return replace(start, stained_limits=rules[rule], grade_limits_od=grade_limits_od)


def check_positives_are_browner(pairings: Sequence[Pairing]) -> None:
    marked = np.concatenate([pairing.paired_dots.positive for pairing in pairings])
    dab_od = np.concatenate([pairing.paired_cells.dab_od for pairing in pairings])
    negative, positive = dab_od[marked == 0], dab_od[marked == 1]
    if min(len(negative), len(positive)) >= MIN_DOTS_ON_A_SIDE and positive.mean() <= negative.mean():
        raise AllredError(
            f"The nuclei marked positive hold no more DAB than those marked negative ({positive.mean():.2f} "
            f"against {negative.mean():.2f}). Check that the labels are not swapped, and that the dots are "
            "in pixels from the top left."
        )


def _weak_limits(start: Parameters) -> NDArray[np.float64]:
    return np.union1d(np.geomspace(LEAST_LIMIT_OD, 0.8, 80).round(3), start.grade_limits_od[:1])


def _costs(slide: Measured, parameters: Parameters) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """For each weak limit: the wrong dots, and the distance from the pathologist's percentage."""
    limits = _weak_limits(parameters)
    pairing = slide.pairing(replace(parameters, grade_limits_od=(limits[0], MOST_LIMIT_OD, MOST_LIMIT_OD)))
    stain_od = pairing.cells.dab_od * (pairing.cells.grade > Grade.N)

    def negatives(values: NDArray[np.float32]) -> NDArray[np.intp]:
        return np.searchsorted(np.sort(values), limits.astype(np.float32))

    at_dots, marked = stain_od[pairing.cell_rows], pairing.paired_dots.positive
    false_positives = (marked == 0).sum() - negatives(at_dots[marked == 0])
    wrong_dots = false_positives + _COST_OF_A_LOST_POSITIVE * negatives(at_dots[marked == 1])
    counted, theirs = stain_od[pairing.cells.tumor & pairing.members.scored], slide.labelled.percent_positive
    if theirs is None or slide.refusal or not len(counted):
        return wrong_dots, np.zeros(len(limits))
    # On this scale a point is 1 near 50%, and more near the cut-offs, where it decides the status.
    ours = 1 - negatives(counted) / len(counted)
    distance = 100 * abs(np.arcsin(np.sqrt(ours)) - np.arcsin(np.sqrt(theirs / 100)))
    return wrong_dots, _COST_OF_A_POINT * (distance - _FREE_POINTS).clip(0)
