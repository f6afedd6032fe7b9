"""Which images are fitted on and which judge the result, and whether the dots suffice."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from allred.errors import AllredError
from allred.scoring import GRADE_NAMES, Grade
from allred.training.examples import UNGRADED
from allred.training.labelled import LabelledSlide

MIN_DOTS_OF_A_GRADE = 10
_VALIDATION_SHARE = 0.25
_MOST_FOLDS = 5

Mask = NDArray[np.bool_]


def held_for_test(slides: Sequence[LabelledSlide]) -> Mask:
    """The test slides, with all others of their patients."""
    groups = _groups(slides)
    is_held = np.isin(groups, groups[[labelled.is_test for labelled in slides]])
    if is_held.all():
        raise AllredError(
            "Every image, or its patient, is in the test split, which is never fitted on. "
            "Mark some as train, or remove the column split."
        )
    return is_held


def can_fold(slides: Sequence[LabelledSlide]) -> bool:
    return bool(_groups(slides).any())


def folds(slides: Sequence[LabelledSlide], seed: int) -> list[Mask]:
    """Each slide is held out in one of them."""
    groups = _groups(slides)
    if not can_fold(slides):
        raise AllredError(
            "The new model must be checked on an image that it was not fitted on. "
            "Annotate another image, of another patient."
        )
    fold_of = np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % _MOST_FOLDS
    return [fold_of == fold for fold in range(fold_of.max() + 1)]


def spared(slides: Sequence[LabelledSlide], seed: int, dots_of_each_grade: int) -> Mask:
    """A seeded quarter that training can do without, because the rest hold enough of every grade."""
    groups, is_spared = _groups(slides), np.zeros(len(slides), bool)
    counts = np.array([grade_counts(labelled.dots.grade) for labelled in slides])
    for group in np.random.default_rng(seed).permutation(groups.max() + 1):
        trial = is_spared | (groups == group)
        is_enough = not trial.all() and counts[~trial].sum(axis=0).min() >= dots_of_each_grade
        if is_enough and is_spared.mean() < _VALIDATION_SHARE:
            is_spared = trial
    if not is_spared.any():
        raise AllredError(
            "The new model must be checked on an image that it was not fitted on, and none can be spared "
            "from training. Annotate another image, with nuclei of every grade."
        )
    return is_spared


def grade_counts(grade: NDArray[np.integer]) -> NDArray[np.intp]:
    return np.bincount(grade[grade != UNGRADED], minlength=len(Grade))


def require_each_grade(grade: NDArray[np.integer], where: str, remedy: str) -> None:
    counts = grade_counts(grade)
    if scarce := [each for each in Grade if counts[each] < MIN_DOTS_OF_A_GRADE]:
        listed = " and ".join(f"{counts[each]} {GRADE_NAMES[each]} ({each.name})" for each in scarce)
        raise AllredError(
            f"Too few examples: {listed} dots {where}, and training needs {MIN_DOTS_OF_A_GRADE} "
            f"of each grade. {remedy}"
        )


def _groups(slides: Sequence[LabelledSlide]) -> NDArray[np.intp]:
    """Slides that share a name or a patient share a number, counted from 0."""
    names, patients = np.array([(labelled.name, labelled.patient.casefold()) for labelled in slides]).T
    is_linked = (names == names[:, None]) | ((patients == patients[:, None]) & (patients != ""))
    return connected_components(is_linked, directed=False)[1]
