"""The terms by which people ask for work in the viewer, and those that answer them."""

from enum import StrEnum

from allred.settings import Marker


class Ask(StrEnum):
    SCORE_ER = "Score ER"
    SCORE_PR = "Score PR"
    SCORE_ER_ARRAY = "Score ER array"
    SCORE_PR_ARRAY = "Score PR array"
    RESCORE = "Rescore"
    EDIT_DOTS = "Edit dots"
    LIFT = "Lift refusal"
    OWN_SCORE = "Own score"
    UNDO = "Undo override"


ARRAYS = {Ask.SCORE_ER_ARRAY: Marker.ER, Ask.SCORE_PR_ARRAY: Marker.PR}
MARKERS = {Ask.SCORE_ER: Marker.ER, Ask.SCORE_PR: Marker.PR} | ARRAYS
SCORED = {ask: ask.replace("Score", "Scored") for ask in MARKERS}
CORE = "Scored core"
# For an outline that would be left with no term, which the command line would take for tumour.
DONE, FAILED = "Request done", "Request failed"
# The viewer fills an outline with its term's colour, so none is a grade's, and those that stay are pale.
COLOURS: dict[str, str] = {
    **dict.fromkeys(Ask, "#FF8C00"),
    **dict.fromkeys([*SCORED.values(), DONE, CORE], "#E6DCF0"),
    FAILED: "#FF00FF",
}
