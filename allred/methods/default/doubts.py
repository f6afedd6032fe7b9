"""Other ways to count the same nuclei. Where one gives another status, there is no confident score."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from allred import scoring
from allred.cells import count_grades
from allred.display import percent_text, status_text
from allred.quality import Doubt
from allred.result import Flag
from allred.scoring import Counts, Grade
from allred.settings import Marker

Mask = NDArray[np.bool_]

_NOTABLE_RATIO = 1.25
_GROSS_RATIO = 2.0
_MIN_POSITIVES = 5
_REVIEW = "Check the dots; if you correct them, a rescore gives the score."


@dataclass(frozen=True, eq=False, kw_only=True)
class Evidence:
    """A value for each nucleus of the cell table."""

    marker: Marker
    grade: NDArray[np.uint8]
    tumor: Mask
    surely_tumor: Mask
    blurred_tumor: Mask
    """Left out for being out of focus."""
    faint: Mask
    """Half of the weak limit or more, on a clean background."""
    taken_for_cast: Mask
    taken_for_ink: Mask
    among_ink: Mask
    on_clean: Mask
    hardly_above_brown: Mask
    """In a heavy background, and not much browner than it."""

    def doubts(self, rows: NDArray[np.intp]) -> list[Flag]:
        tumor = rows[self.tumor[rows]]
        counted, negative = count_grades(self.grade[tumor]), tumor[self.grade[tumor] == Grade.N]
        with_blurred = count_grades(self.grade[rows[self.tumor[rows] | self.blurred_tumor[rows]]])
        flags = list(self._blur(counted, with_blurred))
        if counted.total >= scoring.MIN_NUCLEI:
            flags += self._ink(counted, int(self.taken_for_ink[negative].sum()), self.among_ink[tumor].mean())
            flags += self._cast(counted, int(self.taken_for_cast[negative].sum()))
            if self.on_clean[tumor].mean() >= 0.5:
                flags += self._patch(
                    counted, count_grades(self.grade[tumor[~self.hardly_above_brown[tumor]]])
                )
            flags += self._faint(counted, int(self.faint[negative].sum()))
            flags += self._dilution(counted, count_grades(self.grade[tumor[self.surely_tumor[tumor]]]))
        return flags

    def _blur(self, counted: Counts, with_blurred: Counts) -> Iterator[Flag]:
        """Blurred lymphocytes only add negatives, so only a higher result with the patches is a doubt."""
        share = (with_blurred.total - counted.total) / max(1, with_blurred.total)
        if share < 0.05:
            return
        message = f"{share:.0%} of the likely tumour nuclei lie in patches out of focus, and were left out."
        is_higher = (
            counted.total and with_blurred.percent_positive > _NOTABLE_RATIO * counted.percent_positive
        )
        choice = self._choice(counted, with_blurred) if is_higher else None
        if choice:
            message += f" They decide {choice}. Scan the slide again."
        yield _flag(Doubt.BLURRED_PATCHES, message, declines=bool(choice))

    def _ink(self, counted: Counts, rejected: int, inked_share: float) -> Iterator[Flag]:
        """Ink lies in places. A colour that is odd nearly everywhere is more likely the scanner's."""
        if choice := self._choice(counted, _with_more_weak(counted, rejected)):
            message = (
                f"{rejected} objects were too red, orange or green for DAB, and count as negative. "
                f"They decide {choice}, and are either ink or stain in an over-vivid scan. {_REVIEW}"
            )
            yield _flag(Doubt.ODD_COLOUR, message, declines=inked_share >= 0.5)

    def _cast(self, counted: Counts, rejected: int) -> Iterator[Flag]:
        if rejected >= max(0.1 * counted.total, counted.positive):
            message = (
                f"{rejected / counted.total:.0%} of the tumour nuclei are faintly brown in a brown "
                "background, so weak staining cannot be told from a cast. Read the slide by eye."
            )
            yield _flag(Doubt.NONSPECIFIC_STAIN, message, declines=True)

    def _patch(self, counted: Counts, elsewhere: Counts) -> Iterator[Flag]:
        is_mostly_there = counted.positive > 2 * elsewhere.positive
        if is_mostly_there and elsewhere.is_under_1_percent and not counted.is_under_1_percent:
            message = (
                "The result is over 1% only through nuclei in patches of heavy brown background, as at a "
                "dried edge. Leave those patches out of the regions."
            )
            yield _flag(Doubt.BROWN_PATCHES, message, declines=True)

    def _faint(self, counted: Counts, faint: int) -> Iterator[Flag]:
        if choice := self._choice(counted, _with_more_weak(counted, faint)):
            message = (
                f"{percent_text(100 * faint / counted.total)}% of the tumour nuclei are brown, but too faint "
                f"to count as weak. They decide {choice}, and the scan may be too pale. {_REVIEW}"
            )
            yield _flag(Doubt.FAINT_STAIN, message, declines=faint >= 0.25 * counted.total)

    def _dilution(self, counted: Counts, surest: Counts) -> Iterator[Flag]:
        """The tumour call keeps a nucleus when in doubt, and must not follow the stain.

        If the surest nuclei are stained more often than the whole count, the others are probably not tumour.
        """
        if surest.total < scoring.MIN_NUCLEI or surest.positive < _MIN_POSITIVES:
            return
        if surest.percent_positive <= counted.percent_positive:
            return
        is_beyond_chance = scoring.percent_interval(surest)[0] > counted.percent_positive
        is_clear = is_beyond_chance and surest.percent_positive >= _NOTABLE_RATIO * counted.percent_positive
        # Therapy turns on 1%. At 10% less is at stake, and ordinary tumours show mild dilution.
        is_grave = (
            counted.is_under_1_percent or surest.percent_positive >= _GROSS_RATIO * counted.percent_positive
        )
        choice = self._choice(counted, surest)
        if choice or is_clear:
            message = (
                f"Of the nuclei taken as tumour, {percent_text(counted.percent_positive)}% are positive, but "
                f"of the {surest.total} surest, {percent_text(surest.percent_positive)}%. Stroma or "
                f"lymphocytes in the count may {f'decide {choice}' if choice else 'be lowering the score'}. "
                "Outline the tumour more closely, or correct the dots and rescore."
            )
            yield _flag(Doubt.DILUTION, message, declines=bool(choice) and is_clear and is_grave)

    def _choice(self, counted: Counts, other: Counts) -> str | None:
        first, second = (status_text(scoring.status(c, self.marker)).lower() for c in (counted, other))
        return None if first == second else f"between {first} and {second}"


def _flag(doubt: Doubt, message: str, declines: bool) -> Flag:
    return Flag(doubt.value, message, declines=bool(declines), from_image=True)


def _with_more_weak(counts: Counts, more: int) -> Counts:
    negative, weak, moderate, strong = counts.by_grade.values()
    return Counts(negative - more, weak + more, moderate, strong)
