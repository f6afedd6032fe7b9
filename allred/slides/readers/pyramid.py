"""The `Slide` that every reader builds: stored levels behind exact reads and a cheap overview."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Protocol

import cv2
import numpy as np

from allred.cores import granted_cores
from allred.slides.readers.unreadable import check_slide_size, reading
from allred.slides.slide import EXACT_UP_TO_PX, Box, PixelSize, Rgb

# An overview may have this share of the side asked for, which often saves reading a level four times finer.
_SMALLEST_OVERVIEW = 0.75
_BLOCK_PX = 2048
_BLOCKS_WORTH_THREADS = 16


class Level(Protocol):
    """The image at one stored resolution."""

    width_px: int
    height_px: int

    def read(self, box: Box, reduction: int) -> Rgb:
        """As `Slide.read`, in the level's own pixels; at the level's edge the last square may be partial."""
        ...


@dataclass(eq=False)
class Pyramid:
    name: str
    levels: Sequence[Level]
    """Finest first."""
    pixel_size: PixelSize | None
    notes: Mapping[str, str]
    binned: Mapping[int, Level] = field(default_factory=dict)
    """Coarser levels known to lie exactly on the grid of a reduction. The others serve overviews only."""
    bounds_origin_px: tuple[int, int] = (0, 0)
    waiting_readers: int = 0

    def __post_init__(self) -> None:
        self.width_px, self.height_px = self.levels[0].width_px, self.levels[0].height_px
        check_slide_size(self.name, self.width_px, self.height_px)

    def read(self, box: Box, reduction: int) -> Rgb:
        step = max((step for step in self.binned if reduction % step == 0), default=1)
        level = self.binned.get(step, self.levels[0])
        return self._read_level(level, shrunk(box, step), reduction // step)

    def overview(self, max_side_px: int) -> Rgb:
        def side_px(level: Level) -> int:
            return max(level.width_px, level.height_px)

        least_px = _SMALLEST_OVERVIEW * min(max_side_px, side_px(self.levels[0]))
        levels = self.levels[:1] if self.width_px * self.height_px <= EXACT_UP_TO_PX else self.levels
        level = min((level for level in levels if side_px(level) >= least_px), key=side_px)
        reduction = 2 ** math.floor(math.log2(side_px(level) / least_px))
        pixels = self._read_level(level, Box(0, 0, level.width_px, level.height_px), reduction)

        covered = np.array([level.width_px, level.height_px]) / reduction
        size = np.maximum(1, np.round(covered * min(1, max_side_px / covered.max())))
        if (size == covered).all():
            return pixels
        # Not a plain resize, since the last row and column may be partial squares.
        step_x, step_y = covered / size
        to_source = np.array([[step_x, 0, (step_x - 1) / 2], [0, step_y, (step_y - 1) / 2]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        fitted = cv2.warpAffine(
            pixels, to_source, size.astype(int).tolist(), flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        return np.asarray(fitted, np.uint8)

    def _read_level(self, level: Level, box: Box, reduction: int) -> Rgb:
        """Block by block, so that memory follows the size of the answer and not that of the box."""

        def read(block: Box) -> Rgb:
            with reading(self.name):
                return level.read(block, reduction)

        if 0 < box.width * box.height <= 2 * _BLOCK_PX**2:
            return read(box)
        frame = shrunk(box, reduction)
        pixels = np.empty((frame.height, frame.width, 3), np.uint8)

        def fill(block: Box) -> None:
            pixels[shrunk(block, reduction).slices_in(frame)] = read(block)

        blocks = list(_blocks(box, max(_BLOCK_PX, reduction)))
        if len(blocks) < _BLOCKS_WORTH_THREADS:
            list(map(fill, blocks))
        else:
            with ThreadPoolExecutor(granted_cores()) as pool:
                list(pool.map(fill, blocks))
        return pixels


@dataclass
class PlainLevel:
    """One whose library gives the pixels of any box, but cannot reduce them."""

    width_px: int
    height_px: int
    pixels_in: Callable[[Box], Rgb]

    def read(self, box: Box, reduction: int) -> Rgb:
        return averaged(self.pixels_in(box), reduction)


class ArrayLevel:
    """An image held whole in memory."""

    def __init__(self, pixels: Rgb) -> None:
        self._pixels = pixels
        self.height_px, self.width_px = pixels.shape[:2]

    def read(self, box: Box, reduction: int) -> Rgb:
        pixels = self._pixels[box.top : box.bottom, box.left : box.right]
        return averaged(pixels, reduction) if reduction > 1 else pixels.copy()


def shrunk(box: Box, reduction: int) -> Box:
    """The squares of `reduction` pixels that a box touches."""
    return Box(
        box.left // reduction, box.top // reduction, -(-box.right // reduction), -(-box.bottom // reduction)
    )


def averaged(pixels: Rgb, reduction: int) -> Rgb:
    if reduction == 1:
        return pixels
    height, width = pixels.shape[:2]
    if height % reduction or width % reduction:
        extra = 0, -height % reduction, 0, -width % reduction
        pixels = np.asarray(cv2.copyMakeBorder(pixels, *extra, cv2.BORDER_REPLICATE), np.uint8)
    size = pixels.shape[1] // reduction, pixels.shape[0] // reduction
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8)


def _blocks(box: Box, side_px: int) -> Iterator[Box]:
    for top in range(box.top, box.bottom, side_px):
        for left in range(box.left, box.right, side_px):
            yield Box(left, top, left + side_px, top + side_px).overlap(box)
