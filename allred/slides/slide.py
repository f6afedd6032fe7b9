"""The little that the engine needs from a slide, wherever its pixels are."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Rgb = NDArray[np.uint8]
"""Rows x columns x 3."""

UNSCANNED = 255
"""Every channel of a pixel that the scanner skipped."""

BLACK = 12
"""No channel is brighter where a scanner or a converter has filled what was skipped with black instead."""
BLACK_AREA_UM = 80.0
"""Black that is narrower than this may be stain."""

EXACT_UP_TO_PX = 2**25
"""An image this small is read from its full-resolution pixels alone, so that every source gives the same."""

TURNED = "orientation"
"""The key in the notes of a picture that was turned upright, and so has another frame than its file."""

SCENES = "scenes"
"""The key in the notes of a slide that joins several scenes, which a viewer may show one by one."""

CENTRE_NM = "centre from that of the glass, nm"
"""The key in the notes of a Hamamatsu scan, whose viewer counts from there: x and y, with a comma between."""


class Box(NamedTuple):
    """Pixels from the top left; `right` and `bottom` are one past the end."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def is_empty(self) -> bool:
        return self.width <= 0 or self.height <= 0

    def grown(self, margin: int) -> "Box":
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def scaled(self, factor: int) -> "Box":
        return Box(*(factor * side for side in self))

    def overlap(self, other: "Box") -> "Box":
        left, top = max(self.left, other.left), max(self.top, other.top)
        return Box(left, top, min(self.right, other.right), min(self.bottom, other.bottom))

    def slices_in(self, outer: "Box") -> tuple[slice, slice]:
        """Where this box lies in an array that holds `outer`."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )


class PixelSize(NamedTuple):
    x_um: float
    y_um: float
    source: str
    """Where the size came from, as a reader of the result would say it."""


class Slide(Protocol):
    """Safe to read from several threads. Pixels that cannot be read raise `AllredError`."""

    name: str
    width_px: int
    height_px: int
    pixel_size: PixelSize | None
    """As the source states it, plausible or not."""
    bounds_origin_px: tuple[int, int]
    """Where the scanned area starts, mostly (0, 0). QuPath counts from there: our x and y less these."""
    notes: Mapping[str, str]
    """What the reader does to the pixels; it goes into the record of the run."""
    waiting_readers: int
    """Threads worth adding because a read waits on a network instead of using a core; 0 for a file."""

    def read(self, box: Box, reduction: int) -> Rgb:
        """A full-resolution box inside the slide, averaged over squares of `reduction` pixels.

        `reduction` is a power of two that divides all four sides of the box.
        """
        ...

    def overview(self, max_side_px: int) -> Rgb:
        """The whole slide, edge to edge; its longer side is `max_side_px`, or a little less."""
        ...
