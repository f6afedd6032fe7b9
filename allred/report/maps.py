"""What is drawn over the slide: outlines, the map of positivity, and rings on positive nuclei."""

from dataclasses import dataclass

import numpy as np
import shapely

from allred.regions.tumor_area import tumor_area
from allred.report import drawing
from allred.report.scene import Scene
from allred.result import Result
from allred.slides.readers.pyramid import averaged

TUMOR_AREA = "tumor_area"
"""Beside the roles of regions, the kind of outline that surrounds what was counted as tumour."""

_MAP_SQUARES = 56
_SMALLEST_SQUARE_PX = 100
_MAX_VERTICES = 30_000
_RINGS_ACROSS = 80
_LOCATOR_PX = 400
# The steps are Allred's proportion scores.
POSITIVITY_COLOURS = {
    "under 1%": "#3B5BA9",
    "1–10%": "#8FD0D4",
    "to 1/3": "#FBE38A",
    "to 2/3": "#F08A3C",
    "over 2/3": "#A5162A",
}


@dataclass(frozen=True)
class Outline:
    kind: str
    path: str
    number: int | None = None
    """Its row in the table of regions."""
    label_at: tuple[float, float] = (0, 0)


@dataclass(frozen=True)
class Positivity:
    url: str
    width_px: int
    height_px: int
    square: str


def outlines(result: Result, scene: Scene, with_tumor_area: bool) -> list[Outline]:
    found = []
    if with_tumor_area:
        pixel_um = (scene.pixel_um or 0.5) / scene.step_px[0]
        [area] = scene.placed(np.array([tumor_area(result.cells, pixel_um)], object))
        found += [] if area.is_empty else [Outline(TUMOR_AREA, drawing.svg_path(area.boundary))]
    areas = scene.placed(shapely.from_wkt(np.array([r.outline_wkt for r in result.regions], object)))
    # Simplifying without regard to topology is far quicker, but drops what is smaller than the tolerance.
    tolerance_px = 1
    while (
        shapely.get_num_coordinates(
            simple := shapely.simplify(areas, tolerance_px, preserve_topology=False)
        ).sum()
        > _MAX_VERTICES
    ):
        tolerance_px *= 2
    for number, (region, area) in enumerate(zip(result.regions, simple, strict=True), 1):
        if area is not None and not area.is_empty:
            vertices = shapely.get_coordinates(area)
            x_px, y_px = vertices[vertices[:, 1].argmin()]
            found.append(Outline(region.role, drawing.svg_path(area.boundary), number, (x_px, y_px)))
    return found


def locator(result: Result, scene: Scene) -> str | None:
    """The whole slide, small, if the scene is only a part of it. Not for a microarray's core."""
    if result.overview is None or not scene.is_cropped or "core" in result.run.reader_notes:
        return None
    stride = max(1, max(result.overview.shape) // (2 * _LOCATOR_PX))
    return drawing.jpeg_url(
        averaged(np.ascontiguousarray(result.overview[::stride, ::stride]), 2), quality=75
    )


def positivity(scene: Scene) -> Positivity:
    side_px = max(max(scene.bounds) // _MAP_SQUARES, _SMALLEST_SQUARE_PX)
    rows, columns = -(-scene.box.height // side_px), -(-scene.box.width // side_px)
    square_of = scene.y_px // side_px * columns + scene.x_px // side_px
    total = np.bincount(square_of[scene.cells.tumor], minlength=rows * columns)
    positive = np.bincount(square_of[scene.is_positive], minlength=len(total))
    steps = [100 * positive >= total, 10 * positive > total, 3 * positive > total, 3 * positive > 2 * total]
    palette = np.array([list(bytes.fromhex(colour[1:])) for colour in POSITIVITY_COLOURS.values()])
    # A square with few nuclei says little, so it is faint.
    opacity = np.interp(total, [0, 1, 8], [0, 70, 225])
    rgba = np.column_stack([palette[np.sum(steps, axis=0)], opacity])
    return Positivity(
        drawing.png_url(rgba.astype(np.uint8).reshape(rows, columns, 4)),
        columns * side_px,
        rows * side_px,
        drawing.length_text(side_px * scene.pixel_um)
        if scene.pixel_um
        else f"{side_px * scene.step_px[0]:.0f} px",
    )


def rings(scene: Scene) -> str:
    """An SVG path with a ring on each positive nucleus. Those too close to tell apart share one."""
    radius = max(1, max(scene.bounds) // _RINGS_ACROSS)
    x_px, y_px = scene.x_px[scene.is_positive], scene.y_px[scene.is_positive]
    _, first = np.unique(y_px // radius * scene.box.width + x_px // radius, return_index=True)
    ring = f"a{radius} {radius} 0 1 0 0-.1z"
    return "".join(f"M{x - radius} {y}{ring}" for x, y in np.column_stack([x_px, y_px])[first].tolist())
