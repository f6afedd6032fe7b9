"""The parts of a reading in words, the same in the report and in the terminal."""

from allred import scoring
from allred.display import percent_text
from allred.result import Reading
from allred.scoring import GRADE_NAMES, Control, Counts, Grade

MISSING = "–"

CONTROL_TEXTS = {
    Control.STAINED: "Present and stained",
    Control.UNSTAINED: "Present, not stained",
    Control.NOT_MARKED: "Not marked",
}


def percent(value: float | None) -> str:
    return MISSING if value is None else f"{percent_text(value)}%"


def interval(counts: Counts) -> str:
    low, high = scoring.percent_interval(counts)
    # The formula leaves a trace of rounding error at either end of the scale.
    return f"{percent(round(low, 9))} to {percent(round(high, 9))}"


def cap_bin(counts: Counts) -> str:
    """The range of the CAP template, closed at its top: 10.4% is in 11–20%."""
    if counts.is_under_1_percent:
        return "under 1%"
    top = 10 * -(-10 * counts.positive // counts.total)
    return f"{top - 9}–{top}%"


def intensity(reading: Reading) -> str:
    if reading.allred is None:
        return MISSING
    return GRADE_NAMES[Grade(reading.allred.intensity)].capitalize() if reading.allred.intensity else "None"


def allred(reading: Reading) -> str:
    score = reading.allred
    return MISSING if score is None else f"{score.total} ({score.proportion} + {score.intensity})"


def h_score(reading: Reading) -> str:
    return MISSING if reading.h_score is None else f"{reading.h_score:.1f}"


def treatment_rule(reading: Reading) -> str:
    if reading.allred is None:
        return MISSING
    return "Met" if reading.allred.total >= scoring.TREATMENT_ALLRED else "Not met"
