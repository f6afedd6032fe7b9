"""The figures of Fauzi et al. 2022, Tables 3 to 7, from a tally of paired and unpaired points."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from allred import scoring
from allred.scoring import GRADE_NAMES, Allred, Counts, Grade, Status
from allred.settings import Marker, MethodName

Tally = NDArray[np.int64]

# A point's state is its grade or one of these. A tally counts true states by predicted states.
POSITIVE, UNLABELLED, ABSENT = 4, 5, 6
STATE_NAMES = (*GRADE_NAMES.values(), "positive", "unlabelled", "")
GRADED_POSITIVE = [Grade.W, Grade.M, Grade.S]
FALSE_DETECTION = "false detection"

_STAINS: dict[str, list[int]] = {"positive": [*GRADED_POSITIVE, POSITIVE], "negative": [Grade.N]}
_INTENSITIES = {GRADE_NAMES[grade]: [grade] for grade in reversed(GRADED_POSITIVE)}


class Detection(Struct, frozen=True):
    true_positives: int
    false_positives: int
    false_negatives: int
    precision: float | None
    recall: float | None
    f1: float | None


class Rates(Struct, frozen=True):
    """A rate with nothing to count is None."""

    accuracy: float | None
    ppv: dict[str, float | None]
    tpr: dict[str, float | None]


class Classification(Struct, frozen=True):
    confusion: dict[str, dict[str, int]]
    """By true class, then by predicted class."""
    with_false_detections: Rates
    without_false_detections: Rates


class Score(Struct, frozen=True):
    """Of the tumour nuclei that have a stain label."""

    nuclei: int
    positive: int
    percent_positive: float
    status: Status
    allred: Allred | None
    """None when the status is indeterminate, or a positive nucleus has no grade."""


class Figures(Struct, frozen=True, kw_only=True):
    """A part is None when either side lacks the labels for it."""

    detection: Detection
    stain: Classification | None
    intensity: Classification | None
    predicted_score: Score | None
    truth_score: Score | None
    percent_error: float | None = None
    """The predicted percentage less the true one, in points."""


def detection(tally: Tally) -> Detection:
    paired, false, missed = (
        int(part.sum()) for part in (tally[:ABSENT, :ABSENT], tally[ABSENT], tally[:, ABSENT])
    )
    precision, recall = _ratio(paired, paired + false), _ratio(paired, paired + missed)
    return Detection(
        paired, false, missed, precision, recall, _ratio(2 * paired, 2 * paired + false + missed)
    )


def stain(tally: Tally) -> Classification:
    # The paper's Table 5 adds a false detection to the true members of the class it was given.
    return _classification(tally, _STAINS, {FALSE_DETECTION: [ABSENT]}, false_lower_tpr=True)


def intensity(tally: Tally) -> Classification:
    # Its Table 7 does not, and also takes a negative nucleus that was called positive as false.
    false: dict[str, list[int]] = {"negative": [Grade.N], FALSE_DETECTION: [ABSENT]}
    return _classification(tally, _INTENSITIES, false, false_lower_tpr=False)


def score(by_state: NDArray[np.int64], marker: Marker, method: MethodName) -> Score | None:
    negative, weak, moderate, strong, ungraded = by_state[:UNLABELLED].tolist()
    counts = Counts(negative, weak + ungraded, moderate, strong)
    if not counts.total:
        return None
    status = scoring.status(counts, marker)
    allred = None if ungraded or status is Status.INDETERMINATE else scoring.allred_score(counts, method)
    return Score(counts.total, counts.positive, counts.percent_positive, status, allred)


def _classification(
    tally: Tally,
    classes: Mapping[str, Sequence[int]],
    false: Mapping[str, Sequence[int]],
    false_lower_tpr: bool,
) -> Classification:
    confusion = {
        true: {called: int(tally[np.ix_(rows, columns)].sum()) for called, columns in classes.items()}
        for true, rows in {**classes, **false}.items()
    }
    matrix = np.array([list(row.values()) for row in confusion.values()])
    among_true, correct = matrix[: len(classes)], matrix.diagonal()

    def rates(false_calls: NDArray[np.int64]) -> Rates:
        called = among_true.sum(axis=0) + false_calls
        members = among_true.sum(axis=1) + false_lower_tpr * false_calls
        ppv, tpr = (dict(zip(classes, map(_ratio, correct, n), strict=True)) for n in (called, members))
        return Rates(_ratio(correct.sum(), called.sum()), ppv, tpr)

    return Classification(confusion, rates(matrix[len(classes) :].sum(axis=0)), rates(0 * correct))


def _ratio(part: int, whole: int) -> float | None:
    return float(part / whole) if whole else None
