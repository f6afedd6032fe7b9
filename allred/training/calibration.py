"""Fits the default method's three grade limits to people's dots. It needs no torch."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from allred.errors import AllredError
from allred.methods.model_folder import ModelFolder
from allred.scoring import GRADE_NAMES, Grade
from allred.training.examples import UNGRADED, Fitted
from allred.training.pairing import Pairing
from allred.training.split import require_each_grade

_DECIMALS = 4


def calibrate(model: ModelFolder, pairings: Sequence[Pairing]) -> Fitted:
    """The model with new limits. The pairings must come from that model, whose DAB the limits will cut."""
    grade = np.concatenate([pairing.paired_dots.grade for pairing in pairings])
    dab_od = np.concatenate([pairing.paired_cells.dab_od for pairing in pairings])
    is_usable = (grade != UNGRADED) & np.isfinite(dab_od)
    require_each_grade(
        grade[is_usable],
        "lie on nuclei that were found in the training images",
        "Check that the dots are in pixels from the top left of these images, or mark more.",
    )
    limits = fit_limits(dab_od[is_usable], grade[is_usable])
    return Fitted(model.manifest.parameters | {"grade_limits_od": limits}, model.files())


def fit_limits(dab_od: NDArray[np.floating], grade: NDArray[np.integer]) -> tuple[float, float, float]:
    """Each limit leaves the fewest dots on its wrong side; together they minimise the summed grade error."""
    levels, level_of = np.unique(dab_od.astype(float).round(_DECIMALS), return_inverse=True)
    cuts = (levels[:-1] + levels[1:]) / 2
    limits: list[float] = []
    for upper in Grade.W, Grade.M, Grade.S:
        lower = Grade(upper - 1)
        # A cut above a dot costs an error if the dot belongs above it, and saves one if not.
        errors = np.bincount(level_of, np.where(grade >= upper, 1, -1)).cumsum()[:-1]
        best = np.flatnonzero(errors == errors.min(initial=len(grade)))
        is_ordered = np.median(dab_od[grade == lower]) < np.median(dab_od[grade == upper])
        limit = round(float(cuts[best[len(best) // 2]]), _DECIMALS + 1) if is_ordered and len(best) else 0.0
        if limit <= max(limits, default=0.0):
            raise _inseparable(dab_od, grade, upper)
        limits.append(limit)
    return limits[0], limits[1], limits[2]


def _inseparable(dab_od: NDArray[np.floating], grade: NDArray[np.integer], upper: Grade) -> AllredError:
    medians = ", ".join(f"{each.name} {np.median(dab_od[grade == each]):.2f}" for each in Grade)
    return AllredError(
        f"The DAB measured at the dots gives no limit between {GRADE_NAMES[Grade(upper - 1)]} and "
        f"{GRADE_NAMES[upper]} (median optical density: {medians}). Check that the labels are not swapped, "
        "and mark more clear examples of the rarer grades."
    )
