"""What goes into the network and what comes out, shared by training and scoring."""

from typing import Any, TypeVar

PIXEL_SIZE_UM = 0.5

# The output has a cell for each 2 um. The first two maps hold its four 1 um quarters as channels.
CENTRE = slice(0, 4)
NUCLEUS = slice(4, 8)
TUMOR = slice(8, 9)
STAINED = slice(9, 10)
CHANNELS = 10

Array = TypeVar("Array", bound=Any)


def encode(density: Array) -> Array:
    """Optical density as a code from 0 to 255, finest where pale nuclei differ from their background."""
    shifted = density.clip(-0.03, 2.4) + 0.03
    return (255 * 1.2 * shifted / (shifted + 0.486)).round()
