"""How well a model agrees with dots that it was not fitted on."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from allred.scoring import Grade
from allred.training.examples import UNGRADED
from allred.training.pairing import Pairing


class Validation(Struct, frozen=True, kw_only=True):
    """Counts are pooled over images. An agreement is None when no graded dot lies on a found nucleus."""

    model_hash: str
    grade_limits_od: tuple[float, float, float] | None
    dots: int
    found: int
    paired: int
    detection_f1: float
    grade_agreement: float | None
    stain_agreement: float | None
    """On positive or negative."""
    confusion: list[list[int]]
    """Paired nuclei: a row for each grade of the dots, a column for each of the model, N to S."""

    @classmethod
    def of(
        cls, pairings: Sequence[Pairing], model_hash: str, grade_limits_od: tuple[float, float, float] | None
    ) -> Self:
        dots = sum(len(pairing.labelled.dots) for pairing in pairings)
        found = sum(len(pairing.cells) for pairing in pairings)
        marked = np.concatenate([pairing.paired_dots.grade for pairing in pairings])
        called = np.concatenate([pairing.paired_cells.grade for pairing in pairings])
        paired = len(marked)
        marked, called = marked[marked != UNGRADED], called[marked != UNGRADED]
        confusion = np.zeros((len(Grade), len(Grade)), int)
        np.add.at(confusion, (marked, called), 1)
        return cls(
            model_hash=model_hash,
            grade_limits_od=grade_limits_od,
            dots=dots,
            found=found,
            paired=paired,
            detection_f1=2 * paired / (dots + found),
            grade_agreement=_share(marked == called),
            stain_agreement=_share((marked == Grade.N) == (called == Grade.N)),
            confusion=confusion.tolist(),
        )

    @property
    def overall(self) -> float:
        """The F1 of finding a nucleus and also giving it the dot's grade."""
        return self.detection_f1 * (1.0 if self.grade_agreement is None else self.grade_agreement)


def _share(is_right: NDArray[np.bool_]) -> float | None:
    return float(is_right.mean()) if len(is_right) else None
