"""The slide with its regions, and the map of positivity. Both are drawn in full-resolution pixels."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from allred.cells import Cells
from allred.regions.areas import Role
from allred.report import drawing
from allred.report.drawing import ScaleBar
from allred.result import Result
from allred.slides.slide import Rgb

OVERVIEW_PX = 1200
_MAP_SQUARES = 56
_SMALLEST_SQUARE_UM = 50.0
_MAX_VERTICES = 50_000
# The steps are Allred's proportion scores.
POSITIVITY_COLOURS = {
    "under 1%": "#3B5BA9",
    "1–10%": "#8FD0D4",
    "to 1/3": "#FBE38A",
    "to 2/3": "#F08A3C",
    "over 2/3": "#A5162A",
}

Rectangle = tuple[float, float, float, float]
"""Left, top, width and height."""


@dataclass(frozen=True)
class Outline:
    number: int
    role: Role
    path: str
    label_at: tuple[float, float]


@dataclass(frozen=True)
class Frame:
    rectangle: Rectangle
    scale_bar: ScaleBar | None


@dataclass(frozen=True)
class Maps:
    overview_url: str | None
    outlines: list[Outline]
    whole: Frame
    scored: Frame
    """Around the nuclei."""
    positivity_url: str
    positivity_at: Rectangle
    square: str


def draw_maps(result: Result, overview: Rgb | None, size_px: tuple[int, int] | None) -> Maps | None:
    cells, pixel_um = result.cells, result.run.pixel_size_um
    whole: Rectangle | None = (0, 0, *size_px) if size_px else None
    around = _around(cells, size_px) if len(cells) else whole
    if around is None:
        return None
    left, top, width, height = around
    side_px = max(max(width, height) / _MAP_SQUARES, _SMALLEST_SQUARE_UM / pixel_um if pixel_um else 0)
    if not pixel_um:  # then about twenty nuclei to a square
        side_px = max(side_px, (20 * width * height / max(len(cells), 1)) ** 0.5)
    shape = int(height / side_px) + 1, int(width / side_px) + 1

    def frame(rectangle: Rectangle) -> Frame:
        return Frame(rectangle, drawing.scale_bar(rectangle[2], pixel_um) if pixel_um else None)

    return Maps(
        overview_url=None if overview is None else drawing.jpeg_url(_shrunk(overview), quality=80),
        outlines=_outlines(result, max(width, height) / 1000),
        whole=frame(whole or around),
        scored=frame(around),
        positivity_url=_positivity(cells, (left, top), side_px, shape),
        positivity_at=(left, top, shape[1] * side_px, shape[0] * side_px),
        square=drawing.length_text(side_px * pixel_um) if pixel_um else f"{side_px:.0f} px",
    )


def _around(cells: Cells, size_px: tuple[int, int] | None) -> Rectangle:
    low, high = np.array([cells.x_px.min(), cells.y_px.min()]), np.array([cells.x_px.max(), cells.y_px.max()])
    margin = 0.04 * (high - low).max() + 16
    low, high = low - margin, high + margin
    if size_px and (low + margin >= 0).all() and (high - margin <= size_px).all():
        low, high = low.clip(0), np.minimum(high, size_px)
    return low[0], low[1], high[0] - low[0], high[1] - low[1]


def _positivity(cells: Cells, corner_px: tuple[float, float], side_px: float, shape: tuple[int, int]) -> str:
    rows = ((cells.y_px[cells.tumor] - corner_px[1]) / side_px).astype(int)
    square_of = rows * shape[1] + ((cells.x_px[cells.tumor] - corner_px[0]) / side_px).astype(int)
    total = np.bincount(square_of, minlength=shape[0] * shape[1])
    positive = np.bincount(square_of[cells.grade[cells.tumor] > 0], minlength=len(total))
    steps = [100 * positive >= total, 10 * positive > total, 3 * positive > total, 3 * positive > 2 * total]
    palette = np.array([list(bytes.fromhex(colour[1:])) for colour in POSITIVITY_COLOURS.values()])
    # A square with few nuclei says little, so it is faint.
    opacity = np.interp(total, [0, 1, 8], [0, 70, 225])
    rgba = np.column_stack([palette[np.sum(steps, axis=0)], opacity])
    return drawing.png_url(rgba.astype(np.uint8).reshape(*shape, 4))


def _outlines(result: Result, tolerance_px: float) -> list[Outline]:
    areas = shapely.from_wkt(np.array([region.outline_wkt for region in result.regions], object))
    # Simplifying without regard to topology is far quicker, but drops what is smaller than the tolerance.
    simple = shapely.simplify(areas, tolerance_px, preserve_topology=False)
    while shapely.get_num_coordinates(simple).sum() > _MAX_VERTICES:
        tolerance_px *= 2
        simple = shapely.simplify(areas, tolerance_px, preserve_topology=False)
    outlines = []
    for number, (region, area) in enumerate(zip(result.regions, simple, strict=True), 1):
        if area is not None and not area.is_empty:
            vertices = shapely.get_coordinates(area)
            x_px, y_px = vertices[vertices[:, 1].argmin()]
            outlines.append(Outline(number, region.role, drawing.svg_path(area.boundary), (x_px, y_px)))
    return outlines


def _shrunk(overview: Rgb) -> Rgb:
    # Whole factors take OpenCV's fast path.
    factor = -(-max(overview.shape) // OVERVIEW_PX)
    height, width = (max(1, side // factor) for side in overview.shape[:2])
    cut = overview[: height * factor, : width * factor]
    return np.asarray(cv2.resize(cut, (width, height), interpolation=cv2.INTER_AREA), np.uint8)
