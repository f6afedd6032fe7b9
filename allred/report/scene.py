"""The part of a slide that a report shows, and its nuclei, on the one pixel grid of all its figures."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import shapely
from numpy.typing import NDArray

from allred.cells import Cells
from allred.regions.areas import Role
from allred.result import Result
from allred.scoring import Grade
from allred.slides.scaled import ScaledSlide
from allred.slides.slide import Box, PixelSize, Slide

TILE_PX = 256
# The grid is the coarsest power of two within this, so that no picture is interpolated.
_COARSEST_UM = 0.64
_UNKNOWN_SIZE = PixelSize(0.5, 0.5, "assumed")
_MARGIN_SHARE, _MARGIN_PX = 0.04, 64
# The corner lies on the grid of each reduced picture.
_CORNER_STEP_PX = 8
_LONGEST_SIDE_PX = 2**19

Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Scene:
    box: Box
    """In the slide's grid of `step_px`. All other positions count from its corner."""
    step_px: tuple[float, float]
    """Full-resolution pixels in one of ours, across and down."""
    pixel_um: float | None
    whole: Box
    """The slide, in the same grid; empty if its size is not known."""
    cells: Cells
    in_control: Mask
    x_px: Rows
    y_px: Rows

    @classmethod
    def of(cls, result: Result, slide: Slide | None) -> Self | None:
        """None if nothing has a position."""
        run, cells = result.run, result.cells
        size_px = (slide.width_px, slide.height_px) if slide else (run.width_px or 0, run.height_px or 0)
        extent = _outlined_bounds(result)
        if not all(size_px) and len(cells):
            extent = np.array([cells.x_px.min(), cells.y_px.min(), cells.x_px.max(), cells.y_px.max()])
        elif not all(size_px):
            return None

        stated = slide.pixel_size if slide else None
        if run.pixel_size_um:
            stated = PixelSize(run.pixel_size_um, run.pixel_height_um or run.pixel_size_um, "the run")
        pixel_size = stated or _UNKNOWN_SIZE
        reduction = 2 ** max(0, math.floor(math.log2(_COARSEST_UM / pixel_size.x_um)))
        step: tuple[float, float] = reduction, reduction
        if slide:
            view = ScaledSlide(slide, pixel_size, reduction * pixel_size.x_um)
            step = view.step_x_px, view.step_y_px
        elif extent is not None:  # a table may hold any numbers
            step = (max(reduction, float((extent[2:] - extent[:2]).max()) / _LONGEST_SIDE_PX),) * 2

        whole = Box(0, 0, math.ceil(size_px[0] / step[0]), math.ceil(size_px[1] / step[1]))
        box = whole if extent is None else _with_margin(extent / np.tile(step, 2))
        if all(size_px):
            box = box.overlap(whole)
            if box.is_empty or 2 * box.width * box.height > whole.width * whole.height:
                box = whole

        x_px, y_px = cells.x_px / step[0] - box.left, cells.y_px / step[1] - box.top
        inside = (x_px >= 0) & (x_px < box.width) & (y_px >= 0) & (y_px < box.height)
        if not inside.all():
            cells, x_px, y_px = cells[inside], x_px[inside], y_px[inside]
        # NO_REGION is -1, so it picks the last of these.
        in_control = np.array([*(r.role is Role.CONTROL for r in result.regions), False])[cells.region]
        pixel_um = step[0] * stated.x_um if stated else None
        return cls(box, step, pixel_um, whole, cells, in_control, x_px.astype(int), y_px.astype(int))

    @property
    def is_cropped(self) -> bool:
        return not self.whole.is_empty and self.box != self.whole

    @property
    def bounds(self) -> Box:
        return Box(0, 0, self.box.width, self.box.height)

    @property
    def tile_shape(self) -> tuple[int, int]:
        return -(-self.box.height // TILE_PX), -(-self.box.width // TILE_PX)

    @cached_property
    def tile_of(self) -> Rows:
        """For each nucleus, its tile, counted in reading order."""
        return self.y_px // TILE_PX * self.tile_shape[1] + self.x_px // TILE_PX

    @cached_property
    def is_positive(self) -> Mask:
        return self.cells.tumor & (self.cells.grade > 0)

    @cached_property
    def marks(self) -> NDArray[np.uint8]:
        """For each nucleus, an index into `drawing.MARKS`."""
        return np.where(self.cells.tumor, self.cells.grade, self.in_control + np.uint8(len(Grade)))

    def by_tile(self, weights: Mask | None = None) -> Rows:
        """How many nuclei, or how many of the chosen, each tile holds."""
        tiles = self.tile_of if weights is None else self.tile_of[weights]
        return np.bincount(tiles, minlength=math.prod(self.tile_shape)).reshape(self.tile_shape)

    def placed(self, geometries: NDArray[np.object_]) -> NDArray[np.object_]:
        """From full-resolution pixels to ours."""
        return shapely.transform(geometries, lambda xy: xy / self.step_px - self.box[:2])


def _outlined_bounds(result: Result) -> NDArray[np.float64] | None:
    """None if all the tissue was scored."""
    drawn = [region for region in result.regions if region.outline_wkt]
    if not any(region.role is Role.INCLUDE for region in drawn):
        return None
    counted = [region.outline_wkt for region in drawn if region.role in (Role.INCLUDE, Role.CONTROL)]
    return np.asarray(shapely.total_bounds(shapely.from_wkt(counted)))


def _with_margin(extent: NDArray[np.float64]) -> Box:
    margin = _MARGIN_SHARE * (extent[2:] - extent[:2]).max() + _MARGIN_PX
    left, top = (int(side) * _CORNER_STEP_PX for side in (extent[:2] - margin) // _CORNER_STEP_PX)
    return Box(left, top, *(math.ceil(side) for side in extent[2:] + margin))
