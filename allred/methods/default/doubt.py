"""The one doubt: the same nuclei, counted with every uncertain call made low, and with each made high."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from allred import quality, scoring
from allred.cells import count_grades
from allred.display import percent_text, status_text
from allred.flags import Code, Flag
from allred.scoring import Counts, Grade
from allred.settings import Marker, MethodName

Mask = NDArray[np.bool_]


class Call(NamedTuple):
    """A yes or no for each nucleus, with a stricter and a looser one."""

    sure: Mask
    made: Mask
    possible: Mask


@dataclass(frozen=True, eq=False)
class Calls:
    marker: Marker
    tumor: Call
    positive: Call
    grade: NDArray[np.uint8]

    def doubts(self, rows: NDArray[np.intp]) -> list[Flag]:
        counted = count_grades(self.grade[rows[self.tumor.made[rows]]])
        if counted.total < scoring.MIN_NUCLEI:
            return []
        # The strictest tumour call can only show dilution: stained nuclei are seldom stroma in the breast.
        low = min(self._counts(rows, self.positive.sure, self.tumor[1:]), key=_percent)
        high = max(self._counts(rows, self.positive.possible, self.tumor), key=_percent)
        counts = low, counted, high
        span = (
            "Some nuclei may or may not be tumour, or stained. According to how they are counted, "
            f"{percent_text(low.percent_positive)}% to {percent_text(high.percent_positive)}% "
            "are positive"
        )
        if any(quality.is_clearly_another_status(other, counted, self.marker) for other in counts):
            first, last = (status_text(scoring.status(c, self.marker)).lower() for c in (low, high))
            message = (
                f"{span}, which is anything from {first} to {last}. Outline clear tumour more closely, "
                "or draw examples. If you have checked the dots, lift the refusal or enter your own score."
            )
            return [Flag(Code.UNCERTAIN_NUCLEI, message, declines=True, from_image=True)]
        totals = [scoring.allred_score(each, MethodName.DEFAULT).total for each in counts]
        if min(totals) == max(totals):
            return []
        message = f"{span}, and Allred is {min(totals)} to {max(totals)}. Check the dots if that matters."
        return [Flag(Code.UNCERTAIN_NUCLEI, message, from_image=True)]

    def _counts(self, rows: NDArray[np.intp], positive: Mask, tumor: Sequence[Mask]) -> list[Counts]:
        """One for each tumour call that leaves enough nuclei."""
        grade = self.grade[rows].clip(min=Grade.W.value) * positive[rows]
        counts = [count_grades(grade[is_tumor[rows]]) for is_tumor in tumor]
        return [each for each in counts if each.total >= scoring.MIN_NUCLEI]


def _percent(counts: Counts) -> float:
    return counts.percent_positive
