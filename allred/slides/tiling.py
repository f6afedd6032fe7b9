"""Which parts of a slide to read, and in which tiles."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from allred.regions.areas import polygons_of
from allred.slides.scaled import ScaledSlide
from allred.slides.slide import Box
from allred.slides.tissue import Tissue

BLOCK_PX = 32
_SMALLEST_SPLIT_BLOCKS = 4
_GLASS_LEVELS = 4


@dataclass(frozen=True, eq=False)
class Blocks:
    """A yes or no for each square of `BLOCK_PX` in a scaled slide. No tile size enters that choice."""

    chosen: NDArray[np.bool_]

    @classmethod
    def everything(cls, view: ScaledSlide) -> Self:
        return cls(np.ones(_shape(view), bool))

    @classmethod
    def of_tissue(cls, view: ScaledSlide, tissue: Tissue) -> Self:
        return cls(cv2.resize(tissue.mask, _shape(view)[::-1], interpolation=cv2.INTER_AREA) > 0)

    @classmethod
    def of_glass(cls, view: ScaledSlide, tissue: Tissue) -> Self:
        """Where the overview has the most pixels of its own white, be that glass or gaps in the tissue."""
        white = np.array(tissue.white_rgb, float)
        is_white = cv2.inRange(tissue.overview, white - _GLASS_LEVELS, white + _GLASS_LEVELS)
        share = cv2.resize(is_white, _shape(view)[::-1], interpolation=cv2.INTER_AREA)
        return cls(share >= share.max() / 2)

    @classmethod
    def touching(cls, view: ScaledSlide, area: BaseGeometry) -> Self:
        """Every block that an area in full-resolution pixels touches, and a few beside them."""
        on_slide = polygons_of(area & shapely.box(0, 0, view.slide.width_px, view.slide.height_px))
        block_px = BLOCK_PX * np.array([view.step_x_px, view.step_y_px])
        chosen = np.zeros(_shape(view), np.uint8)
        for polygon in shapely.get_parts(on_slide):
            rings = [
                (shapely.get_coordinates(r) / block_px).astype(np.int32) for r in shapely.get_rings(polygon)
            ]
            if rings:
                cv2.fillPoly(chosen, rings, 1)
        return cls(cv2.dilate(chosen, np.ones((3, 3), np.uint8)) > 0)

    def __and__(self, other: Self) -> Self:
        return type(self)(self.chosen & other.chosen)

    @property
    def area_px(self) -> int:
        return np.count_nonzero(self.chosen).item() * BLOCK_PX**2

    def hold(self, x_px: NDArray[np.floating], y_px: NDArray[np.floating]) -> NDArray[np.bool_]:
        return self.chosen[(y_px // BLOCK_PX).astype(int), (x_px // BLOCK_PX).astype(int)]

    def tiles(self, tile_px: int, margin_px: int) -> Iterator[Box]:
        """Boxes that do not overlap and that cover the chosen blocks, with little else to read."""
        side = tile_px // BLOCK_PX
        rows, columns = self.chosen.shape
        for top in range(0, rows, side):
            for left in range(0, columns, side):
                square = Box(left, top, left + side, top + side)
                yield from (box.scaled(BLOCK_PX) for box in self._cover(square, margin_px / BLOCK_PX))

    def _cover(self, box: Box, margin: float) -> list[Box]:
        chosen = self.chosen[box.top : box.bottom, box.left : box.right]
        if not chosen.any():
            return []
        x, y, width, height = cv2.boundingRect(chosen.astype(np.uint8))
        box = Box(box.left + x, box.top + y, box.left + x + width, box.top + y + height)
        if chosen.sum() >= 0.85 * width * height or max(width, height) < _SMALLEST_SPLIT_BLOCKS:
            return [box]
        if width >= height:
            halves = box._replace(right=box.left + width // 2), box._replace(left=box.left + width // 2)
        else:
            halves = box._replace(bottom=box.top + height // 2), box._replace(top=box.top + height // 2)
        parts = [part for half in halves for part in self._cover(half, margin)]
        return min(
            [box],
            parts,
            key=lambda boxes: sum((b.width + 2 * margin) * (b.height + 2 * margin) for b in boxes),
        )


def _shape(view: ScaledSlide) -> tuple[int, int]:
    return -(-view.bounds.height // BLOCK_PX), -(-view.bounds.width // BLOCK_PX)
