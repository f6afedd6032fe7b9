"""What goes into the networks and what comes out, shared by training and scoring."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

PIXEL_SIZE_UM = 0.5

# The nucleus network's output has a cell for each 2 um. Two maps hold its 1 um quarters as channels.
CENTRE = slice(0, 4)
NUCLEUS = slice(4, 8)
STAINED = slice(-1, None)
CHANNELS = 9

Array = TypeVar("Array", bound=Any)


def encode(density: Array) -> Array:
    """Optical density as a code from 0 to 255, finest where pale nuclei differ from their background."""
    shifted = density.clip(-0.03, 2.4) + 0.03
    return (255 * 1.2 * shifted / (shifted + 0.486)).round()


def sigmoid(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    return 1 / (1 + np.exp(-logits.clip(-30, 30)))


def logit(probability: NDArray[np.float32]) -> NDArray[np.float32]:
    probability = probability.clip(1e-4, 1 - 1e-4)
    return np.log(probability / (1 - probability))
