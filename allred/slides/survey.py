"""One look at a slide before it is tiled: its tissue, its colours, and whether it can be scored at all."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from allred.flags import Flag
from allred.slides.colour import haematoxylin, white_point
from allred.slides.legibility import stain_flags
from allred.slides.scaled import ScaledSlide
from allred.slides.slide import Box, PixelSize, Rgb
from allred.slides.stains import SlideColour
from allred.slides.tiling import BLOCK_PX, Blocks
from allred.slides.tissue import Tissue

MapReads = Callable[..., Iterable[Any]]
"""`map`, or an executor's."""

_SAMPLE_PX = 256
_TISSUE_SAMPLES = 16
_GLASS_SAMPLES = 4
# The R2 sequence (Roberts, 2018): the squares that it ranks first lie evenly over a grid.
_EVEN_STEPS = np.array([0.7548776662, 0.5698402910])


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
        samples = glass = tissue_samples(view, tissue, map_reads)
        if not _is_small(view):
            glass = _glass_beside(
                view, Blocks.of_tissue(view, tissue), Blocks.of_glass(view, tissue), map_reads
            )
        white_rgb = white_point(glass)
        colour = SlideColour(white_rgb, haematoxylin(samples, white_rgb))
        return cls(
            tissue, colour, samples, stain_flags(tissue.overview, samples, colour, view.pixel_area_um2**0.5)
        )


def tissue_samples(view: ScaledSlide, tissue: Tissue, map_reads: MapReads) -> list[Rgb]:
    """Overviews differ between a file and a server, so they only say where to look."""
    if _is_small(view):
        return [view.read(view.bounds)]
    return sample(view, Blocks.of_tissue(view, tissue), map_reads)


def sample(view: ScaledSlide, blocks: Blocks, map_reads: MapReads) -> list[Rgb]:
    """A few squares, spread over the chosen blocks."""
    return _read_best(view, _cover(blocks), _TISSUE_SAMPLES, map_reads)


def _glass_beside(view: ScaledSlide, tissue: Blocks, glass: Blocks, map_reads: MapReads) -> list[Rgb]:
    """Squares that hold both, since glass far from the tissue may lie outside the coverslip."""
    return _read_best(view, np.minimum(_cover(tissue), _cover(glass) + 1), _GLASS_SAMPLES, map_reads)


def _cover(blocks: Blocks) -> NDArray[np.intp]:
    """The number of chosen blocks in each square."""
    side = _SAMPLE_PX // BLOCK_PX
    padded = np.pad(blocks.chosen, [(0, -length % side) for length in blocks.chosen.shape])
    return padded.reshape(-1, side, padded.shape[1] // side, side).sum(axis=(1, 3))


def _read_best(view: ScaledSlide, cover: NDArray[np.intp], count: int, map_reads: MapReads) -> list[Rgb]:
    """The squares have a fixed rank, so that a small change in the cover seldom changes the choice."""
    squares = np.argwhere(cover >= cover.max() / 2)
    chosen = squares[np.argsort(squares @ _EVEN_STEPS % 1)[:count]].tolist()
    boxes = [Box(x, y, x + 1, y + 1).scaled(_SAMPLE_PX).overlap(view.bounds) for y, x in chosen]
    return list(map_reads(view.read, boxes))


def _is_small(view: ScaledSlide) -> bool:
    """Reading all of it costs no more than reading the samples."""
    return view.bounds.width * view.bounds.height <= (_TISSUE_SAMPLES + _GLASS_SAMPLES) * _SAMPLE_PX**2
