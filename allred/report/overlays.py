"""What is drawn over the slide: outlines, the map of positivity, and rings on positive nuclei."""

from dataclasses import dataclass

import numpy as np
import shapely

from allred.regions.areas import Role, polygons_of
from allred.regions.tumor_area import tumor_area
from allred.report import drawing
from allred.report.scene import Scene
from allred.result import Result
from allred.slides.readers.pyramid import averaged

TUMOR_AREA = "tumor_area"
"""Beside the roles of regions, the kind of outline that surrounds what was counted as tumour."""

_MAP_SQUARES = 56
_SMALLEST_SQUARE_PX = 100
_MAX_VERTICES = 40_000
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
    number: int
    """Its row in the table of regions; 0 for the tumour's area."""
    label_at: tuple[float, float]


@dataclass(frozen=True)
class Positivity:
    url: str
    width_px: int
    height_px: int
    square: str


def scored_tumor_area(result: Result, pixel_size_um: float) -> shapely.MultiPolygon:
    """The tumour's area, cut back to what was scored, since its outline reaches a little past the nuclei."""
    regions, area = result.outlines(), tumor_area(result.cells, pixel_size_um)
    if included := [region.geometry for region in regions if region.role is Role.INCLUDE]:
        area = polygons_of(area & shapely.union_all(included))
    if unscored := [region.geometry for region in regions if region.role in (Role.EXCLUDE, Role.CONTROL)]:
        area -= shapely.union_all(unscored)
    return shapely.MultiPolygon([part for part in shapely.get_parts(area) if part.area])


def outlines(result: Result, scene: Scene, with_tumor_area: bool) -> list[Outline]:
    """The tumour's area first, so that the regions are drawn over it."""
    pixel_size_um = result.run.pixel_size_um or (scene.pixel_um or 0.5) / scene.step_px[0]
    tumor = scored_tumor_area(result, pixel_size_um) if with_tumor_area else None
    drawn = shapely.from_wkt(np.array([region.outline_wkt for region in result.regions], object))
    areas = scene.placed(np.array([tumor, *drawn], object))
    # Simplifying without regard to topology is far quicker, but drops what is smaller than the tolerance.
    simple, tolerance_px = shapely.simplify(areas, 1, preserve_topology=False), 1
    while shapely.get_num_coordinates(simple).sum() > _MAX_VERTICES:
        tolerance_px *= 2
        simple = shapely.simplify(areas, tolerance_px, preserve_topology=False)
    found, kinds = [], [TUMOR_AREA, *(region.role for region in result.regions)]
    for number, (kind, area) in enumerate(zip(kinds, simple, strict=True)):
        if area is not None and not area.is_empty:
            vertices = shapely.get_coordinates(area)
            x_px, y_px = vertices[vertices[:, 1].argmin()]
            found.append(Outline(kind, drawing.svg_path(area.boundary), number, (x_px, y_px)))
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
