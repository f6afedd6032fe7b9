"""Section 3.1: a grey threshold, an opening and a size filter."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from allred.methods.interface import ALIGNMENT_PX
from allred.slides.slide import Rgb
from allred.slides.stains import SlideColour

_GLASS_BRIGHTNESS = 0.945
_TISSUE_RIM_PX = 8
"""Kept around everything darker than glass, so that nuclei in clear cytoplasm still have a background."""
_CENTRE_STEPS = 16


class Parameters(Struct, frozen=True, forbid_unknown_fields=True):
    pixel_size_um: Annotated[float, Meta(ge=0.05, le=2)] = 0.25
    disc_diameter_px: Annotated[int, Meta(ge=1, le=64)] = 4
    """A disc 4 pixels across is made of 12 pixels."""
    min_area_px: Annotated[int, Meta(ge=0)] = 300
    max_area_px: Annotated[int, Meta(ge=1)] = 3000
    max_side_px: Annotated[int, Meta(ge=1, le=512)] = 100
    """Not in the paper. Without it, a thin strand could outreach any margin around a tile."""

    @property
    def margin_px(self) -> int:
        """An object that a window cuts short is then too long to pass, if its centre is in the tile."""
        return -(-(self.max_side_px + self.disc_diameter_px) // ALIGNMENT_PX) * ALIGNMENT_PX


@dataclass(frozen=True, eq=False)
class Nuclei:
    labels: NDArray[np.int32]
    """0 on background; the nucleus in row `i` has the label `i + 1`."""
    x_px: NDArray[np.float64]
    y_px: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.x_px)


def to_grey(rgb: Rgb) -> NDArray[np.uint8]:
    return np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.uint8)


def otsu_threshold(fields: Iterable[Rgb], colour: SlideColour) -> int:
    """One threshold for all the fields together. Greys up to and including it are dark."""
    glass = _GLASS_BRIGHTNESS * to_grey(np.array([[colour.white_rgb]], np.uint8)).item()
    window = np.ones((2 * _TISSUE_RIM_PX + 1,) * 2, np.uint8)
    # With much glass among the pixels, the threshold would part tissue from glass, not nuclei from tissue.
    tissue = np.concatenate(
        [grey[cv2.erode(cv2.blur(grey, (5, 5)), window) < glass] for grey in map(to_grey, fields)]
    )
    return int(cv2.threshold(tissue, 0, 1, cv2.THRESH_OTSU)[0]) if tissue.size else 0


def disc(diameter_px: int) -> NDArray[np.uint8]:
    offsets = np.arange(diameter_px) - (diameter_px - 1) / 2
    return (np.hypot(*np.meshgrid(offsets, offsets)) <= diameter_px / 2).astype(np.uint8)


def segment(rgb: Rgb, threshold: int, parameters: Parameters) -> Nuclei:
    dark = _opened((to_grey(rgb) <= threshold).view(np.uint8), parameters.disc_diameter_px)
    _, components, stats, centres = cv2.connectedComponentsWithStats(dark, connectivity=8)
    corner, sides, area_px = stats[:, :2], stats[:, 2:4], stats[:, 4]
    kept = (area_px > parameters.min_area_px) & (area_px < parameters.max_area_px)
    kept &= sides.max(axis=1) <= parameters.max_side_px
    kept[0] = False

    # Whole-number sums from each object's own corner give the same centre in whichever tile it is met.
    corner, area_px = corner[kept], area_px[kept, None]
    sums = np.rint((centres[kept] - corner) * area_px)
    x_px, y_px = (corner + 0.5 + np.rint(_CENTRE_STEPS * sums / area_px) / _CENTRE_STEPS).T
    new_label = (np.cumsum(kept) * kept).astype(np.int32)
    return Nuclei(new_label.take(np.asarray(components, np.int32)), x_px, y_px)


def _opened(mask: NDArray[np.uint8], diameter_px: int) -> cv2.typing.MatLike:
    # An even disc has no middle pixel. OpenCV's own opening would shift the mask; mirrored anchors do not.
    element, first = disc(diameter_px), diameter_px // 2
    second = diameter_px - 1 - first
    eroded = cv2.erode(mask, element, anchor=(first, first), borderType=cv2.BORDER_CONSTANT, borderValue=0)
    return cv2.dilate(eroded, element, anchor=(second, second))
