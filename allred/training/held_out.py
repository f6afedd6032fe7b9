"""How well a model agrees with what people said of images that it was not fitted on."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from allred.scoring import Grade, allred_score
from allred.settings import MethodName
from allred.training.examples import UNGRADED
from allred.training.pairing import Pairing

# With dots on this share of the tumour nuclei, their percentage stands for the whole field.
_FULLY_MARKED_SHARE = 0.5
# A percentage of fewer nuclei weighs less in the mean.
_TELLING_NUCLEI = 50


class Validation(Struct, frozen=True, kw_only=True):
    """Counts and shares are pooled over images. A figure is None when the labels say nothing about it."""

    model_hash: str
    grade_limits_od: tuple[float, float, float] | None
    percent_error: float | None = None
    """The mean over images, in points."""
    cut_off_agreement: float | None = None
    """The share of images on the right side of 1%, which decides on therapy."""
    tumor_kept: float | None = None
    other_kept: float | None = None
    intensity_agreement: float | None = None
    images_in_doubt: int = 0
    dots: int
    found: int
    paired: int
    detection_f1: float | None
    grade_agreement: float | None
    stain_agreement: float | None
    """On positive or negative."""
    confusion: list[list[int]]
    """Paired nuclei: a row for each grade of the dots, a column for each of the model, N to S."""

    @classmethod
    def of(
        cls,
        pairings: Sequence[Pairing],
        first: Sequence[Pairing],
        method: MethodName,
        model_hash: str,
        grade_limits_od: tuple[float, float, float] | None,
    ) -> Self:
        """`first` are the starting model's pairings, so that both models are asked the same question."""
        dots = sum(len(pairing.labelled.dots) for pairing in pairings)
        found = sum(int(pairing.members.scored.sum()) for pairing in pairings if len(pairing.labelled.dots))
        marked = np.concatenate([pairing.paired_dots.grade for pairing in pairings])
        positive = np.concatenate([pairing.paired_dots.positive for pairing in pairings])
        called = np.concatenate([pairing.paired_cells.grade for pairing in pairings])
        # Ungraded positives leave only the negatives with a grade, and those would just repeat the stain.
        is_graded = (marked != UNGRADED) & (marked > Grade.N).any()
        confusion = np.zeros((len(Grade), len(Grade)), int)
        np.add.at(confusion, (marked[is_graded], called[is_graded]), 1)
        their_tumor = np.concatenate([pairing.their_tumor for pairing in pairings])
        is_kept = np.concatenate([pairing.cells.tumor for pairing in pairings])
        intensities = [
            allred_score(pairing.counts, method).intensity == pairing.labelled.intensity
            for pairing in pairings
            if pairing.labelled.intensity is not None
        ]
        compared = list(filter(None, map(_percentages, pairings, first)))
        return cls(
            model_hash=model_hash,
            grade_limits_od=grade_limits_od,
            percent_error=_percent_error(compared),
            cut_off_agreement=_share([(c.theirs < 1) == (c.ours < 1) for c in compared if c.weight == 1]),
            tumor_kept=_share(is_kept[their_tumor == 1]),
            other_kept=_share(is_kept[their_tumor == 0]),
            intensity_agreement=_share(intensities),
            images_in_doubt=sum(pairing.is_in_doubt for pairing in pairings),
            dots=dots,
            found=found,
            paired=len(marked),
            detection_f1=2 * len(marked) / (dots + found) if dots else None,
            grade_agreement=_share((marked == called)[is_graded]),
            stain_agreement=_share(((called > Grade.N) == positive)[positive >= 0]),
            confusion=confusion.tolist(),
        )

    @property
    def tumor_error(self) -> float | None:
        """The mean of the shares of tumour lost and of other nuclei kept, as far as they are known."""
        lost = None if self.tumor_kept is None else 1 - self.tumor_kept
        return _share([share for share in (lost, self.other_kept) if share is not None])


class _Percentages(NamedTuple):
    theirs: float
    ours: float
    weight: float = 1.0


def _percent_error(compared: Sequence[_Percentages]) -> float | None:
    if not compared:
        return None
    theirs, ours, weights = np.transpose(compared)
    return float(np.average(abs(theirs - ours), weights=weights))


def _percentages(pairing: Pairing, first: Pairing) -> _Percentages | None:
    labelled, cells, counts = pairing.labelled, pairing.cells, pairing.counts
    counted = counts.percent_positive if counts.total else 0.0
    if labelled.percent_positive is not None:
        return None if pairing.refusal else _Percentages(labelled.percent_positive, counted)
    dots = labelled.dots
    theirs = dots.positive[(dots.tumor != 0) & (dots.positive >= 0)] == 1
    if not len(theirs):
        # Only types are known, so this is what the tumour call alone does to the percentage.
        theirs = cells.grade[pairing.their_tumor == 1] > Grade.N
        counted = _percent(cells.grade[(pairing.their_tumor >= 0) & cells.tumor] > Grade.N)
    elif (dots.positive >= 0).sum() < _FULLY_MARKED_SHARE * first.counts.total and not labelled.is_reviewed:
        is_stated = (pairing.paired_dots.positive >= 0) & (pairing.paired_dots.tumor != 0)
        counted = _percent(pairing.paired_cells.grade[is_stated] > Grade.N)
    weight = min(1, len(theirs) / _TELLING_NUCLEI)
    return _Percentages(_percent(theirs), counted, weight) if weight else None


def _percent(is_positive: ArrayLike) -> float:
    return 100 * (_share(is_positive) or 0)


def _share(values: ArrayLike) -> float | None:
    return float(np.mean(np.asarray(values, float))) if np.size(values) else None
