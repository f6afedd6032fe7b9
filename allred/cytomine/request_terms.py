"""The terms by which people ask for work in the viewer, and those that answer them."""

from enum import StrEnum

from allred.settings import Marker


class Ask(StrEnum):
    SCORE_ER = "Score ER"
    SCORE_PR = "Score PR"
    RESCORE = "Rescore"
    EDIT_DOTS = "Edit dots"
    LIFT = "Lift refusal"
    OWN_SCORE = "Own score"
    UNDO = "Undo override"


MARKERS = {Ask.SCORE_ER: Marker.ER, Ask.SCORE_PR: Marker.PR}
SCORED = {Marker.ER: "Scored ER", Marker.PR: "Scored PR"}
# For an outline that would be left with no term, which the command line would take for tumour.
DONE, FAILED = "Request done", "Request failed"
# The viewer fills an outline with its term's colour, so none is a grade's, and those that stay are pale.
COLOURS: dict[str, str] = {
    **dict.fromkeys(Ask, "#FF8C00"),
    **dict.fromkeys([*SCORED.values(), DONE], "#E6DCF0"),
    FAILED: "#FF00FF",
}
