"""What a result can warn of, or be declined for. docs/flags.md explains each."""

from enum import StrEnum, auto

from msgspec import Struct


class Code(StrEnum):
    # Refusals
    TOO_FEW_CELLS = auto()
    UNCERTAIN_NUCLEI = auto()
    CONTROL_UNSTAINED = auto()
    POSSIBLE_CONTROL = auto()
    LOOKS_LIKE_ARRAY = auto()
    WRONG_STAIN = auto()
    IMPOSSIBLE_COLOUR = auto()
    NOT_BRIGHTFIELD = auto()
    NO_COLOUR = auto()
    TOO_BLURRED = auto()
    PIXEL_SIZE_DOUBTFUL = auto()
    FRAME_DOUBTFUL = auto()
    IS_ARRAY = auto()
    CONTROL_REGION = auto()

    # Cautions about the count
    NEAR_1_PERCENT = auto()
    NEAR_10_PERCENT = auto()
    FEW_CELLS = auto()
    NO_CONTROL = auto()
    NOISE_FLOOR = auto()
    RULES_DISAGREE = auto()
    TUMOR_FILTER_DECIDES = auto()
    ALL_NUCLEI_COUNTED = auto()
    EXAMPLES_USED = auto()
    EXAMPLES_MOVED = auto()

    # Cautions about the image and the outlines
    NO_TUMOR_OUTLINED = auto()
    EMPTY_REGION = auto()
    AREA_SKIPPED = auto()
    FRAME_ASSUMED = auto()
    BLUR = auto()
    TINTED_BACKGROUND = auto()
    CONTRAST_CORRECTED = auto()
    PIXEL_SIZE_UNUSUAL = auto()
    PIXEL_SIZE_REPLACED = auto()
    MARKER_FROM_NAME = auto()
    MARKER_MISMATCH = auto()
    EARLIER_MODEL = auto()
    COLOUR_RULE = auto()
    ONE_THRESHOLD = auto()
    SYNTHETIC = auto()

    # After corrections
    OVERRIDE = auto()
    OVERRIDE_WITHDRAWN = auto()
    OUTLINES_REVISED = auto()
    NOT_ANALYSED_AGAIN = auto()
    OUTLINES_NOT_USED = auto()
    OUTLINE_CHANGED = auto()
    DOTS_OUTDATED = auto()
    EDITS_NOT_USED = auto()
    DOTS_OUTSIDE = auto()
    PARTLY_REVIEWED = auto()
    MOST_DELETED = auto()
    GROUP_CHANGED = auto()
    NO_RECORD = auto()
    ALL_TAKEN_AS_TUMOR = auto()

    # Microarrays
    ORIENTATION_ASSUMED = auto()
    MAP_CONFLICT = auto()
    NOT_IN_MAP = auto()
    GRID_EMPTY_LINE = auto()
    GRID_LONE_EDGE = auto()
    GRID_IRREGULAR = auto()
    CORE_OFF_GRID = auto()
    GRID_STRAY_TISSUE = auto()
    CORE_TOUCHING = auto()


class Flag(Struct, frozen=True):
    code: str
    """A `Code`, unless an earlier release stored it."""
    message: str
    """A plain sentence for the reader of the result."""
    declines: bool = False
    """The reason for an indeterminate result."""
    from_image: bool = False
    """Seen in the pixels, so a rescore keeps it; the others follow from the counts."""


NAME_DOUBTS = "grid_", Code.MAP_CONFLICT, Code.NOT_IN_MAP, Code.ORIENTATION_ASSUMED
"""How the codes of doubts about a core's name begin."""
