"""One look at a slide before it is tiled: its tissue, its colours, and whether it can be scored at all."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from allred.result import Flag
from allred.slides.scaled import ScaledSlide
from allred.slides.slide import Box, PixelSize, Rgb
from allred.slides.tissue import Tissue
from allred.stains import SlideColour

_SAMPLE_PX = 256
_SAMPLES = 16


@dataclass(frozen=True, eq=False)
class Survey:
    tissue: Tissue
    colour: SlideColour
    samples: list[Rgb]
    flags: list[Flag]

    @classmethod
    def of(
        cls, view: ScaledSlide, pixel_size: PixelSize, map_reads: Callable[..., Iterable[Any]] = map
    ) -> Self:
        """It looks at the whole slide, so that a nucleus gets the same grade whatever was outlined."""
        tissue = Tissue.of(view.slide, pixel_size)
        samples = list(map_reads(lambda box: view.read(box, tissue.white_rgb), _sample_boxes(view, tissue)))
        return cls(tissue, SlideColour(tissue.white_rgb), samples, [])


def _sample_boxes(view: ScaledSlide, tissue: Tissue) -> list[Box]:
    """Squares spread evenly over the tissue."""
    columns, rows = (-(-side // _SAMPLE_PX) for side in (view.bounds.width, view.bounds.height))
    return [
        Box(c, r, c + 1, r + 1).scaled(_SAMPLE_PX).overlap(view.bounds)
        for r, c in _spread(tissue, columns, rows)
    ]


def _spread(tissue: Tissue, columns: int, rows: int) -> list[list[int]]:
    import cv2

    cover = cv2.resize(tissue.mask, (columns, rows), interpolation=cv2.INTER_AREA)
    squares = np.argwhere(cover >= cover.max() / 2)
    return squares[np.unique(np.linspace(0, len(squares) - 1, _SAMPLES).round().astype(int))].tolist()
