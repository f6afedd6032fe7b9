"""What a person asks for: in the launch form, on the command line, or by a term in the viewer."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from allred.settings import DEFAULT_MAX_POINTS, SAME_NUCLEUS_UM, Marker, Settings
from allred.study.arrays.core_map import Orientation

TermChoice = int | str | None
"""A term's id or name."""


@dataclass(frozen=True, kw_only=True)
class Wording:
    """How the shell in use names its inputs, for the remedy in an error."""

    pixel_size: str | None = "--mpp"
    region_term: str = "--region-term"
    all_tissue: str = "--all-tissue"
    grade_terms: str = "--grade-terms"
    model: str = "--model"
    layer: str = "--layer"
    meanings: str = "--meaning"
    array: str = "--tma"


IN_THE_VIEWER = Wording(pixel_size=None, array="Score ER array or Score PR array")


@dataclass(frozen=True, kw_only=True)
class Request:
    project: int | None = None
    """None takes the project of the first image."""
    images: tuple[int, ...] = ()
    """Empty means every image of the project."""
    settings: Settings = field(default_factory=Settings)
    stored_model: int | str | None = None
    """The id or name of a model attached to the project."""
    region_term: TermChoice = None
    exclude_term: TermChoice = None
    control_term: TermChoice = None
    grade_terms: tuple[TermChoice, ...] = ()
    """Existing terms for N, W, M and S: all four, or none."""
    all_tissue: bool = False
    """Score all tissue of an image that has no region."""
    max_points: int = DEFAULT_MAX_POINTS
    """For each image; 0 lifts the limit."""
    single_points: bool = False
    """Group no dots."""
    layer: int | str | None = None
    """The id or user name of the person whose outlines and points are read; None is whoever runs this."""
    reads_all_layers: bool = False
    """Every member's points are corrections."""
    outlines: frozenset[int] = frozenset()
    """The annotations to score, whatever their terms. Others then mean what their terms' names say."""
    radius_um: float = SAME_NUCLEUS_UM
    is_array: bool = False
    """Score each core alone."""
    core_map: Path | None = None
    orientation: Orientation | None = None
    core: str | None = None
    """The one that an override concerns."""
    upload_disagreements: bool = False
    dry_run: bool = False
    out: Path | None = None
    scheduler: str | None = None
    wording: Wording = Wording()


class Ask(StrEnum):
    """The terms by which people ask for work in the viewer. Those below answer them."""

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
