"""Learns the moderate and the strong limit, from graded dots or else from each slide's intensity."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from allred.errors import AllredError
from allred.methods.default.parameters import Parameters
from allred.scoring import GRADE_NAMES, MIN_CONTROL_POSITIVES, Grade
from allred.training.pairing import Pairing
from allred.training.split import MIN_DOTS_OF_A_GRADE, grade_counts
from allred.training.teaching.measured import Measured

# The mean grade gives the intensity. It is aimed this close to it, which is well inside its range.
_MEAN_GRADE_RANGES = {Grade.W: (1, 1.5), Grade.M: (1.83, 2.17), Grade.S: (2.5, 3)}
_COST_OF_A_DOUBLING = 0.1
_FACTORS = 2 ** np.linspace(-2, 2, 41)


def with_upper_limits(slides: Sequence[Measured], start: Parameters) -> Parameters:
    pairings = [slide.pairing(start) for slide in slides]
    dab_od, grade = _graded(pairings)
    weak_od = start.grade_limits_od[0]
    limits = _from_intensities(pairings, start.grade_limits_od)
    moderate_od = max(weak_od, cut(dab_od, grade, Grade.M) or limits[0])
    strong_od = max(moderate_od, cut(dab_od, grade, Grade.S) or limits[1])
    return replace(start, grade_limits_od=(weak_od, moderate_od, strong_od))


def cut(dab_od: NDArray[np.floating], grade: NDArray[np.integer], upper: Grade) -> float | None:
    """The limit under `upper` that leaves the fewest dots on its wrong side, if the dots show one."""
    if not _are_enough(grade, upper) or not _rises(dab_od, grade, upper):
        return None
    levels, level_of = np.unique(dab_od.astype(float).round(4), return_inverse=True)
    # A cut above a dot costs an error if the dot belongs above it, and saves one if not.
    errors = np.bincount(level_of, np.where(grade >= upper, 1, -1)).cumsum()[:-1]
    best = np.flatnonzero(errors == errors.min())
    middle = best[len(best) // 2]
    return round(float(levels[middle : middle + 2].mean()), 4)


def check_grades_rise(pairings: Sequence[Pairing]) -> None:
    dab_od, grade = _graded(pairings)
    for upper in Grade.M, Grade.S:
        if _are_enough(grade, upper) and not _rises(dab_od, grade, upper):
            lower = Grade(upper - 1)
            medians = " and ".join(f"{np.median(dab_od[grade == each]):.2f}" for each in (lower, upper))
            raise AllredError(
                f"The DAB measured at the dots gives no limit between {GRADE_NAMES[lower]} and "
                f"{GRADE_NAMES[upper]} (median optical density: {medians}). Check that the labels are not "
                "swapped, and mark more clear examples of both."
            )


def _graded(pairings: Sequence[Pairing]) -> tuple[NDArray[np.float32], NDArray[np.int8]]:
    grade = np.concatenate([pairing.paired_dots.grade for pairing in pairings])
    dab_od = np.concatenate([pairing.paired_cells.dab_od for pairing in pairings])
    return dab_od[grade > Grade.N], grade[grade > Grade.N]


def _are_enough(grade: NDArray[np.integer], upper: Grade) -> bool:
    return bool(grade_counts(grade)[upper - 1 : upper + 1].min() >= MIN_DOTS_OF_A_GRADE)


def _rises(dab_od: NDArray[np.floating], grade: NDArray[np.integer], upper: Grade) -> bool:
    return bool(np.median(dab_od[grade == upper - 1]) < np.median(dab_od[grade == upper]))


def _from_intensities(pairings: Sequence[Pairing], start: tuple[float, float, float]) -> tuple[float, float]:
    """One factor moves both limits, since a few slides cannot tell the two apart."""
    limits = np.outer(_FACTORS, start[1:])
    costs = _COST_OF_A_DOUBLING * abs(np.log2(_FACTORS))
    for pairing in pairings:
        cells, intensity = pairing.cells, pairing.labelled.intensity
        dab_od = np.sort(cells.dab_od[cells.tumor & pairing.members.scored & (cells.grade > Grade.N)])
        if intensity and len(dab_od) >= MIN_CONTROL_POSITIVES and not pairing.refusal:
            mean_grade = Grade.S - np.searchsorted(dab_od, limits).sum(axis=1) / len(dab_od)
            costs += abs(mean_grade - mean_grade.clip(*_MEAN_GRADE_RANGES[Grade(intensity)]))
    moderate_od, strong_od = limits[costs.argmin()].round(4).tolist()
    return moderate_od, strong_od
