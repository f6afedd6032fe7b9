"""Which images are fitted on and which judge the result, and whether the dots suffice."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from allred.errors import AllredError
from allred.scoring import GRADE_NAMES, Grade
from allred.training.examples import UNGRADED
from allred.training.labelled import LabelledSlide

MIN_DOTS_OF_A_GRADE = 10
_VALIDATION_SHARE = 0.25


def split_by_image(
    slides: Sequence[LabelledSlide], seed: int
) -> tuple[list[LabelledSlide], list[LabelledSlide]]:
    """Training and validation slides. The test slides validate; with none, a seeded quarter does."""
    held_out = {labelled.name for labelled in slides if labelled.is_test}
    fitted = [labelled for labelled in slides if labelled.name not in held_out]
    if not fitted:
        raise AllredError("Every image is in the test split, which is never fitted on. Add training images.")
    require_each_grade(
        np.concatenate([labelled.dots.grade for labelled in fitted]),
        "are in the annotated regions of the training images",
        "Mark more nuclei of each.",
    )
    held_out = held_out or _spared(slides, seed)
    return (
        [labelled for labelled in slides if labelled.name not in held_out],
        [labelled for labelled in slides if labelled.name in held_out],
    )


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


def _spared(slides: Sequence[LabelledSlide], seed: int) -> set[str]:
    """Images that training can do without, because the others hold enough of every grade."""
    counts: dict[str, NDArray[np.intp]] = defaultdict(lambda: np.zeros(len(Grade), np.intp))
    for labelled in slides:
        counts[labelled.name] += grade_counts(labelled.dots.grade)
    names = sorted(name for name in counts if counts[name].any())
    left, spared = np.sum(list(counts.values()), axis=0), set[str]()
    for index in np.random.default_rng(seed).permutation(len(names)):
        rest = left - counts[names[index]]
        if len(spared) < _VALIDATION_SHARE * len(names) and rest.min() >= MIN_DOTS_OF_A_GRADE:
            spared.add(names[index])
            left = rest
    if not spared:
        raise AllredError(
            "The new model must be checked on an image that it was not fitted on, and none can be spared: "
            f"the rest must hold {MIN_DOTS_OF_A_GRADE} dots of each grade. Annotate another image."
        )
    return spared
