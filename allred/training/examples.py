"""What every trainer learns from, and what it hands back."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from allred.slides.slide import Rgb
from allred.slides.stains import SlideColour
from allred.tables.points import UNKNOWN

UNGRADED = UNKNOWN_TYPE = UNKNOWN


@dataclass(frozen=True, eq=False)
class Example:
    """One annotated field, already at the pixel size of the method that learns from it."""

    image: str
    """Fields of one image stay on one side of a validation split."""
    rgb: Rgb
    colour: SlideColour
    annotated: NDArray[np.bool_]
    """Pixels where every nucleus is marked, so that the rest of them is known background."""
    x_px: NDArray[np.float64]
    y_px: NDArray[np.float64]
    grade: NDArray[np.int8]
    """Values of `Grade`, or `UNGRADED`."""
    tumor: NDArray[np.int8]
    """1, 0 or `UNKNOWN_TYPE`."""


@dataclass(frozen=True)
class Fitted:
    """The content of a model folder."""

    parameters: object
    files: Mapping[str, bytes]
    reports: Mapping[str, bytes] = field(default_factory=dict)
    """Files for people, such as a study's tables. They are no part of the model's hash."""
