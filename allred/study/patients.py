"""A result for each patient and marker, from their cores or slides."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from allred import scoring
from allred.result import Summary
from allred.scoring import Allred, Counts, Status
from allred.settings import Marker
from allred.study.arrays.names import natural_order
from allred.study.entry import Entry


@dataclass(frozen=True)
class PatientResult:
    entries: Sequence[Entry]
    flags: tuple[str, ...]
    """The codes of their flags, and its own."""
    status: Status = Status.INDETERMINATE
    percent_positive: float | None = None
    allred: Allred | None = None
    h_score: float | None = None
    nuclei: int | None = None

    @property
    def scored(self) -> str:
        return f"{sum(entry.score is not None for entry in self.entries)} of {len(self.entries)}"


def patient_results(entries: Iterable[Entry]) -> dict[str, dict[Marker, PatientResult]]:
    """Names that differ only in letter case are one patient."""
    spellings: dict[str, str] = {}
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        if entry.patient:
            groups.setdefault(spellings.setdefault(entry.patient.casefold(), entry.patient), []).append(entry)
    return {
        patient: {
            marker: _combined(own, marker)
            for marker in Marker
            if (own := [entry for entry in groups[patient] if entry.marker == marker])
        }
        for patient in sorted(groups, key=natural_order)
    }


def _combined(entries: Sequence[Entry], marker: Marker) -> PatientResult:
    scores = [entry.score for entry in entries if entry.score]
    statuses = {score.status for score in scores}
    own_flags = {
        "results_disagree": len(statuses) > 1,
        "some_not_scored": 0 < len(scores) < len(entries),
        "corrected": any(entry.summary and entry.summary.correction for entry in entries),
        "overridden": any(entry.summary and entry.summary.override for entry in entries),
    }
    codes = [code for code, applies in own_flags.items() if applies]
    flags = tuple(dict.fromkeys([*codes, *(flag.code for entry in entries for flag in entry.flags)]))
    result = partial(PatientResult, entries, flags)
    if not scores:
        return result()
    if len(scores) == 1 or any(map(_is_by_eye, scores)):
        # A score by eye has no nuclei to pool, and any positive part makes a tumour positive.
        best = max(scores, key=lambda score: (list(Status).index(score.status), score.percent_positive or 0))
        nuclei = None if _is_by_eye(best) else best.counts.total
        return result(best.status, best.percent_positive, best.allred, best.h_score, nuclei)

    counts = Counts(*np.sum([list(score.counts.by_grade.values()) for score in scores], axis=0).tolist())
    if counts.is_under_1_percent and any(score.counts.is_over_10_percent for score in scores):
        # A large negative part must not hide a clearly positive one, which may also be another patient's.
        return result(nuclei=counts.total)
    # A person may have lifted the refusal of a score from too few nuclei.
    status = statuses.pop() if len(statuses) == 1 else scoring.status(counts, marker)
    allred = scoring.allred_score(counts, scores[0].run.method)
    return result(status, counts.percent_positive, allred, counts.h_score, counts.total)


def _is_by_eye(summary: Summary) -> bool:
    return summary.override is not None and summary.override.kind == "own_score"
