"""A TIFF level put together from its stored tiles or strips."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import lru_cache, partial
from threading import Lock

import numpy as np

from allred.slides.readers.pixel_formats import PixelFormat, Samples
from allred.slides.readers.pyramid import averaged, shrunk
from allred.slides.readers.segments import Segments
from allred.slides.slide import UNSCANNED, Box, Rgb

# The engine's boxes overlap and go by in rows; this keeps what a box shares with the row above it.
_CACHE_BYTES = 64 * 2**20
# A strip serves every box in its row, so that whole row has to fit.
_CACHED_STRIP_ROWS = 2600
_LARGE_SEGMENT_PIXELS = 4_000_000
_SAMPLED_SEGMENTS = 32


class TiledLevel:
    def __init__(
        self, planes: Sequence[Segments], width_px: int, height_px: int, pixel_format: PixelFormat
    ) -> None:
        self.width_px, self.height_px, self.pixel_format = width_px, height_px, pixel_format
        self._grid = grid = planes[0]
        self._decode = partial(_decode, planes, pixel_format, Box(0, 0, width_px, height_px))
        self._caches: dict[int, Callable[[int], Rgb | None]] = {}
        # Threads would otherwise each decode their own copy of one huge strip.
        self._turn = Lock() if grid.width_px * grid.height_px > _LARGE_SEGMENT_PIXELS else nullcontext()

    def read(self, box: Box, reduction: int) -> Rgb:
        grid = self._grid
        # As much of the reduction as keeps the segments on whole pixels is done for each segment.
        early = math.gcd(reduction, grid.height_px, grid.width_px if grid.columns > 1 else 0)
        step_x, step_y = -(-grid.width_px // early), grid.height_px // early
        frame = shrunk(box, early)
        decode = self._cache(early)
        pixels = np.empty((frame.height, frame.width, 3), np.uint8)
        for row in range(frame.top // step_y, -(-frame.bottom // step_y)):
            for column in range(frame.left // step_x, -(-frame.right // step_x)):
                place = Box(column * step_x, row * step_y, (column + 1) * step_x, (row + 1) * step_y)
                part = place.overlap(frame)
                with self._turn:
                    segment = decode(row * grid.columns + column)
                pixels[part.slices_in(frame)] = (
                    UNSCANNED if segment is None else segment[part.slices_in(place)]
                )
        return averaged(pixels, reduction // early)

    def _cache(self, reduction: int) -> Callable[[int], Rgb | None]:
        if reduction not in self._caches:
            grid = self._grid
            count = _CACHE_BYTES * reduction**2 // (3 * grid.width_px * grid.height_px)
            if grid.columns == 1:
                count = _CACHED_STRIP_ROWS * reduction // grid.height_px
            self._caches[reduction] = lru_cache(min(count, 4096) + 2)(partial(self._decode, reduction))
        return self._caches[reduction]


def sampled_segments(planes: Sequence[Segments]) -> Iterator[Samples]:
    """Stored samples from all over the level."""
    stored = np.flatnonzero(planes[0].sizes)
    for index in np.unique(stored[np.linspace(0, len(stored) - 1, _SAMPLED_SEGMENTS).astype(int)]):
        yield _stacked(planes, index, 1)


def _stacked(planes: Sequence[Segments], index: int, reduction: int) -> Samples:
    samples = [plane.decode(index, reduction) for plane in planes]
    return samples[0] if len(samples) == 1 else np.concatenate(samples, axis=2)


def _decode(
    planes: Sequence[Segments], pixel_format: PixelFormat, level: Box, reduction: int, index: int
) -> Rgb | None:
    grid = planes[0]
    if not grid.sizes[index]:
        return None
    row, column = divmod(index, grid.columns)
    left, top = column * grid.width_px, row * grid.height_px
    used = Box(left, top, left + grid.width_px, top + grid.height_px).overlap(level)
    in_decoder = min(reduction, grid.largest_reduction)
    height, width = -(-used.height // in_decoder), -(-used.width // in_decoder)
    samples = _stacked(planes, index, in_decoder)[:height, :width]
    if samples.shape[:2] != (height, width):
        raise ValueError("a tile is smaller than its place")
    return averaged(pixel_format.to_rgb(samples), reduction // in_decoder)
