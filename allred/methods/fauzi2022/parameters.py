"""The paper's sizes and thresholds."""

from typing import Annotated

from msgspec import Meta, Struct

PIXEL_SIZE_UM = 0.243
PATCH_PX = 64
"""What the regression network sees of the image for one score."""
STRIDE_PX = 4
"""From one score of the map to the next."""
SCORE_RADIUS_PX = 32
BLOCK_PX = 32
"""What the colour rule and the grading network see of a nucleus."""

REGRESSOR = "regressor"
GRADER = "grader"


class Parameters(Struct, frozen=True, forbid_unknown_fields=True):
    """The settings in a model folder's model.json; the defaults are the paper's."""

    score_threshold: Annotated[float, Meta(gt=0, lt=1)] = 0.2
    min_area_px: Annotated[int, Meta(ge=0)] = 240
    """A region must be larger than this."""
    hue_limit: Annotated[float, Meta(ge=0)] = 40.0
    value_limit: Annotated[float, Meta(ge=0)] = 50.0
    """A nucleus is positive below either limit. Both are on the weighted sums' scale, 0 to 111."""
