"""The pixels of a report: a small picture of everything, tiles for the viewer, and pieces cut from them."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, compress
from typing import Any

import cv2
import numpy as np

from allred.report import drawing
from allred.report.scene import TILE_PX, Mask, Rows, Scene
from allred.report.tile_budget import WINDOW_TILES
from allred.slides.readers.pyramid import averaged, shrunk
from allred.slides.scaled import ScaledSlide
from allred.slides.slide import UNSCANNED, Box, PixelSize, Rgb, Slide
from allred.slides.stains import lowest

_BACKDROP_PX = 1280
# Where it is all that the viewer has of most of the slide.
_LARGE_BACKDROP_PX = 3300
_DETAIL_QUALITY, _GROUND_QUALITY = 80, 72
_KEY_BYTES = 16
# Lost from the darkest channel, of 255, over a tile.
_TISSUE_DARKNESS = 10
_SAMPLES_ACROSS = 16


@dataclass(frozen=True)
class Layer:
    reduction: int
    tiles: dict[tuple[int, int], str]
    """A picture for each row and column, the most wanted first."""

    @property
    def size_bytes(self) -> int:
        return sum(len(url) + _KEY_BYTES for url in self.tiles.values())

    def within(self, room_bytes: int) -> "Layer":
        """The first tiles, as many as fit."""
        sizes = accumulate(len(url) + _KEY_BYTES for url in self.tiles.values())
        return Layer(self.reduction, dict(compress(self.tiles.items(), (s <= room_bytes for s in sizes))))


class Backdrop:
    """The whole scene in one picture: from the slide's overview, and then from any tiles that are read."""

    def __init__(self, scene: Scene, overview: Rgb | None, size_px: tuple[int, int], is_large: bool = False):
        longest_px = _LARGE_BACKDROP_PX if is_large else _BACKDROP_PX
        self.reduction = 2 ** max(0, math.ceil(math.log2(max(scene.bounds) / longest_px)))
        self.bounds = shrunk(scene.bounds, self.reduction)
        self.extent_px = self.bounds.scaled(self.reduction)
        self._scene = scene
        if overview is None:
            self.pixels = np.full((self.bounds.height, self.bounds.width, 3), UNSCANNED, np.uint8)
            return
        # Overview pixels in one of the scene.
        scale = np.array(scene.step_px) * overview.shape[1::-1] / size_px
        left, top = (np.array(scene.box[:2]) * scale).astype(int)
        right, bottom = np.ceil(np.array(scene.box[2:]) * scale).astype(int)
        factor = max(1, int(scale[0] * self.reduction))
        source = averaged(overview[top:bottom, left:right], factor)
        step = scale * self.reduction / factor
        shift = (np.array(scene.box[:2]) * scale - (left, top)) / factor + (step - 1) / 2
        to_source = np.array([[step[0], 0, shift[0]], [0, step[1], shift[1]]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        warped = cv2.warpAffine(
            source, to_source, self.bounds[2:], flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        self.pixels = np.asarray(warped, np.uint8)

    def url(self) -> str:
        return drawing.jpeg_url(self.pixels, _GROUND_QUALITY)

    def tissue(self, white_rgb: Sequence[int] | None) -> Mask:
        """The tiles that are not bare glass."""
        stride = max(1, TILE_PX // self.reduction // _SAMPLES_ACROSS)
        darkest = lowest(self.pixels[::stride, ::stride])
        by_tile = cv2.resize(darkest, self._scene.tile_shape[::-1], interpolation=cv2.INTER_AREA)
        return np.asarray(by_tile < min(white_rgb or (UNSCANNED,)) - _TISSUE_DARKNESS)

    def sharpen(self, box: Box, pixels: Rgb, reduction: int) -> None:
        if reduction <= self.reduction <= TILE_PX:
            factor = self.reduction // reduction
            self.pixels[shrunk(box, factor).slices_in(self.bounds)] = averaged(pixels, factor)


class Reader:
    """Reads tiles a window at a time, since each read may be a request to a server."""

    def __init__(
        self, slide: Slide, scene: Scene, backdrop: Backdrop, map_reads: Callable[..., Iterable[Any]]
    ) -> None:
        self._slide, self._scene, self._backdrop, self._map_reads = slide, scene, backdrop, map_reads

    def layer(self, reduction: int, tiles: Rows, cuts: dict[Box, Rgb] | None = None) -> Layer:
        """Each of `cuts` is filled from what is read."""
        scene = self._scene
        step_x, step_y = scene.step_px
        view = ScaledSlide(self._slide, PixelSize(1 / step_x, 1 / step_y, "the scene"), reduction)
        bounds, (left, top, *_) = shrunk(scene.bounds, reduction), shrunk(scene.box, reduction)
        quality = _DETAIL_QUALITY if reduction == 1 else _GROUND_QUALITY
        wanted = [(row, column) for row, column in tiles.tolist()]
        windows = defaultdict(list)
        for row, column in wanted:
            windows[row // WINDOW_TILES, column // WINDOW_TILES].append((row, column))

        def box_of(group: list[tuple[int, int]]) -> Box:
            rows, columns = zip(*group, strict=True)
            return (
                Box(min(columns), min(rows), max(columns) + 1, max(rows) + 1).scaled(TILE_PX).overlap(bounds)
            )

        def read(group: list[tuple[int, int]]) -> dict[tuple[int, int], str]:
            box = box_of(group)
            pixels = view.read(Box(box.left + left, box.top + top, box.right + left, box.bottom + top))
            self._backdrop.sharpen(box, pixels, reduction)
            for cut, canvas in (cuts or {}).items():
                if not (shared := cut.overlap(box)).is_empty:
                    canvas[shared.slices_in(cut)] = pixels[shared.slices_in(box)]
            return {tile: drawing.jpeg_url(pixels[box_of([tile]).slices_in(box)], quality) for tile in group}

        groups = [part for group in windows.values() for part in self._reads(group, reduction)]
        urls = {tile: url for found in self._map_reads(read, groups) for tile, url in found.items()}
        return Layer(reduction, {tile: urls[tile] for tile in wanted})

    def _reads(self, group: list[tuple[int, int]], reduction: int) -> list[list[tuple[int, int]]]:
        """A file costs by the pixel and not by the request, so scattered tiles are read one by one."""
        spanned = np.prod(np.ptp(group, axis=0) + 1)
        is_scattered = 4 * len(group) < 3 * spanned or reduction > 2
        return [[tile] for tile in group] if is_scattered and not self._slide.waiting_readers else [group]
