"""One look at a slide before it is tiled: its tissue, its colours, and whether it can be scored at all."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np

from allred.result import Flag
from allred.slides.legibility import stain_flags
from allred.slides.scaled import ScaledSlide
from allred.slides.slide import Box, PixelSize, Rgb
from allred.slides.tiling import BLOCK_PX, Blocks
from allred.slides.tissue import Tissue
from allred.stains import HAEMATOXYLIN, SlideColour

MapReads = Callable[..., Iterable[Any]]
"""`map`, or an executor's."""

_SAMPLE_PX = 256
_SAMPLES = 16
# Blue density over red. Haematoxylin is at 0.45 or under; more means that DAB is mixed in.
_GREYEST_HAEMATOXYLIN = 0.55


@dataclass(frozen=True, eq=False)
class Survey:
    tissue: Tissue
    colour: SlideColour
    samples: list[Rgb]
    flags: list[Flag]

    @classmethod
    def of(cls, view: ScaledSlide, pixel_size: PixelSize, map_reads: MapReads = map) -> Self:
        """It looks at the whole slide, so that a nucleus gets the same grade whatever was outlined."""
        tissue = Tissue.of(view.slide, pixel_size)
        samples = sample(view, Blocks.of_tissue(view, tissue), tissue.white_rgb, map_reads)
        colour = SlideColour(tissue.white_rgb, _haematoxylin(samples, tissue.white_rgb))
        return cls(tissue, colour, samples, stain_flags(tissue.overview, samples, colour))


def sample(
    view: ScaledSlide, blocks: Blocks, white_rgb: tuple[int, int, int], map_reads: MapReads
) -> list[Rgb]:
    """A few squares, spread evenly over the chosen blocks."""
    side = _SAMPLE_PX // BLOCK_PX
    padded = np.pad(blocks.chosen, [(0, -length % side) for length in blocks.chosen.shape])
    cover = padded.reshape(-1, side, padded.shape[1] // side, side).sum(axis=(1, 3))
    squares = np.argwhere(cover >= cover.max() / 2)
    chosen = squares[np.unique(np.linspace(0, len(squares) - 1, _SAMPLES).round().astype(int))].tolist()
    boxes = [Box(x, y, x + 1, y + 1).scaled(_SAMPLE_PX).overlap(view.bounds) for y, x in chosen]
    return list(map_reads(lambda box: view.read(box, white_rgb), boxes))


def _haematoxylin(samples: list[Rgb], white_rgb: tuple[int, int, int]) -> tuple[float, float, float]:
    """The colour by which blue nuclei differ from their surroundings, which no cast can shift."""
    contrasts = []
    for rgb in samples:
        density = SlideColour(white_rgb).optical_density(cv2.blur(rgb, (3, 3))[::2, ::2])
        contrasts.append((density - cv2.blur(density, (13, 13))).reshape(-1, 3))
    contrast = np.concatenate(contrasts)
    blue = contrast[
        (contrast[:, 0] > 0.05) & (contrast[:, 2] < 0.75 * contrast[:, 0]) & (contrast.min(axis=1) > 0)
    ]
    if len(blue) < max(200, 0.005 * len(contrast)):
        return HAEMATOXYLIN
    direction = np.median(blue / blue[:, :1], axis=0)
    direction[2] = min(direction[2], _GREYEST_HAEMATOXYLIN)
    red, green, blue_share = (direction / np.linalg.norm(direction)).tolist()
    return red, green, blue_share
