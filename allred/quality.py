"""Flags that follow from the counts, and the reasons for declining to score."""

from collections.abc import Iterator, Sequence

import numpy as np

from allred import scoring
from allred.display import names_text, percent_text, status_text
from allred.flags import Code, Flag
from allred.result import RegionReading, Run
from allred.scoring import Control, Counts, Status
from allred.settings import Marker

# Misgraded nuclei move a whole-slide percentage further than sampling does, so each cut-off has a band.
_REVIEW_BANDS_PERCENT = {1: (0.5, 1.5), 10: (8.0, 12.0)}
# The second finds a low-expressing control; the first, a strong one beside a low-positive specimen.
_CLEARLY_POSITIVE_PERCENT = (10, 5)

_DOUBTS_OF_RELEASE_0_2 = (
    "may_be_diluted",
    "faint_stain",
    "nonspecific_stain",
    "brown_patches",
    "odd_colour",
    "blurred_patches",
)


def is_doubt(flag: Flag) -> bool:
    return flag.code in (Code.UNCERTAIN_NUCLEI, *_DOUBTS_OF_RELEASE_0_2)


def is_clearly_another_status(other: Counts, counted: Counts, marker: Marker) -> bool:
    """A count that only just crosses a cut-off shows a borderline case, not an unknown one."""
    if counted.is_under_1_percent and not other.is_under_1_percent:
        # A false negative costs a patient the therapy, so just under 1% any higher count is taken seriously.
        is_borderline = _is_near(counted, 1) and other.positive >= scoring.MIN_CONTROL_POSITIVES
        # It is the same nuclei counted again, so a small sample is no excuse.
        return is_borderline or other.percent_positive > _REVIEW_BANDS_PERCENT[1][1]
    if not counted.is_under_1_percent and other.percent_positive < _REVIEW_BANDS_PERCENT[1][0]:
        return True
    crossed = {
        1: other.is_under_1_percent != counted.is_under_1_percent,
        10: other.is_over_10_percent != counted.is_over_10_percent and marker is Marker.ER,
    }
    return any(is_crossed and not _is_near(other, cut_off) for cut_off, is_crossed in crossed.items())


def refusals(counts: Counts, control: Control) -> Iterator[Flag]:
    if counts.total < scoring.MIN_NUCLEI:
        yield Flag(
            Code.TOO_FEW_CELLS,
            f"Only {counts.total} tumour nuclei were found, and a score needs {scoring.MIN_NUCLEI}. "
            "Check that the regions lie on tumour, or outline more of it.",
            declines=True,
        )
    elif control is Control.UNSTAINED and not counts.is_over_10_percent:
        yield Flag(
            Code.CONTROL_UNSTAINED,
            "A control region is unstained, so a result of 10% or less may be a failed stain. "
            "Check the control, or repeat the stain.",
            declines=True,
        )


def cautions(counts: Counts, all_nuclei: Counts, control: Control, run: Run) -> Iterator[Flag]:
    """What the reader of a score should know about it."""
    status = scoring.status(counts, run.marker)
    if counts.total < scoring.FEW_NUCLEI:
        yield Flag(Code.FEW_CELLS, f"The score rests on only {counts.total} tumour nuclei.")
    if control is Control.NOT_MARKED and not counts.is_over_10_percent:
        yield Flag(
            Code.NO_CONTROL, "No control was marked. At 10% or less, confirm that the controls stained."
        )
    if control is Control.UNSTAINED:
        yield Flag(Code.CONTROL_UNSTAINED, "A control region is unstained, although the tumour is stained.")
    if scoring.is_below_noise_floor(counts, run.method):
        yield Flag(
            Code.NOISE_FLOOR,
            f"{counts.positive} of {counts.total} nuclei were called positive. That is under 0.1%, "
            "the method's rate of false positives, so the Allred score is 0.",
        )
    total = scoring.allred_score(counts, run.method).total
    if total >= scoring.TREATMENT_ALLRED and status is Status.NEGATIVE:
        yield Flag(
            Code.RULES_DISAGREE,
            f"Allred {total} meets the treatment rule of 3 or more, but under 1% is negative by ASCO/CAP.",
        )
    yield from _near_cut_offs(counts, run.marker)
    # Stroma lowers the percentage over all nuclei on any slide. Only stain that was left out is news.
    unfiltered = scoring.status(all_nuclei, run.marker)
    if unfiltered is not status and all_nuclei.percent_positive > counts.percent_positive:
        yield Flag(
            Code.TUMOR_FILTER_DECIDES,
            f"Over all nuclei the result would be {percent_text(all_nuclei.percent_positive)}%, "
            f"{status_text(unfiltered).lower()}. Check which nuclei were taken as tumour.",
        )


def pieces_flags(pieces: Sequence[RegionReading], pooled: Counts, all_nuclei: Counts) -> Iterator[Flag]:
    """A stained piece beside unstained tissue may be the laboratory's on-slide control."""
    for least_percent in _CLEARLY_POSITIVE_PERCENT:
        stained = [piece for piece in pieces if _is_surely_over(least_percent, piece)]
        if stained and (flag := _possible_control(stained, pooled, all_nuclei)):
            yield flag
            return


def _possible_control(stained: Sequence[RegionReading], pooled: Counts, all_nuclei: Counts) -> Flag | None:
    whole, rest = pooled, _without(pooled, [piece.counts for piece in stained])
    if rest.total < scoring.MIN_NUCLEI:
        # A specimen in which no tumour was found must not be given its control's score.
        whole, rest = all_nuclei, _without(all_nuclei, [piece.counts_all_nuclei for piece in stained])
    if rest.total < scoring.MIN_NUCLEI or rest.is_over_10_percent:
        return None
    # A control may outnumber a small biopsy, so "the bulk" is read generously.
    is_bulk = 4 * rest.total >= whole.total
    return Flag(
        Code.POSSIBLE_CONTROL,
        f"A separate piece of tissue ({names_text([piece.name for piece in stained])}) is clearly positive, "
        f"while the rest is {percent_text(rest.percent_positive)}% positive. It may be an on-slide control. "
        "Outline the tumour and run again.",
        declines=is_bulk and (rest.is_under_1_percent or pooled.is_over_10_percent),
    )


def _without(whole: Counts, parts: Sequence[Counts]) -> Counts:
    in_parts = np.sum([list(part.by_grade.values()) for part in parts], axis=0)
    return Counts(*(list(whole.by_grade.values()) - in_parts).tolist())


def _is_surely_over(percent: float, piece: RegionReading) -> bool:
    return any(
        counts.positive >= scoring.MIN_CONTROL_POSITIVES and scoring.percent_interval(counts)[0] > percent
        for counts in (piece.counts, piece.counts_all_nuclei)
    )


def _is_near(counts: Counts, cut_off: int) -> bool:
    low, high = scoring.percent_interval(counts)
    band_low, band_high = _REVIEW_BANDS_PERCENT[cut_off]
    return low <= cut_off <= high or band_low <= counts.percent_positive <= band_high


def _near_cut_offs(counts: Counts, marker: Marker) -> Iterator[Flag]:
    low, high = scoring.percent_interval(counts)
    for cut_off in _REVIEW_BANDS_PERCENT:
        if marker is Marker.PR and cut_off == 10:
            continue
        if _is_near(counts, cut_off):
            yield Flag(
                Code(f"near_{cut_off}_percent"),
                f"{percent_text(counts.percent_positive)}% is close to the {cut_off}% cut-off (95% interval "
                f"{percent_text(low)}% to {percent_text(high)}%). Review the positive nuclei.",
            )
