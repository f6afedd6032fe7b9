"""The report's pictures of nuclei: fields with their dots, the gallery, and the positives of a low result."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from allred.cells import Cells
from allred.regions.areas import Role
from allred.report import drawing, sampling
from allred.report.drawing import MARKS, Mark, ScaleBar
from allred.result import Result
from allred.scoring import Counts
from allred.slides.scaled import ScaledSlide
from allred.slides.slide import Box, PixelSize, Rgb, Slide

_PIXEL_UM = 0.5
_CROP_PX = 48
# Crops whose corners share a square of this side are fetched in one read.
_SHARED_READ_PX = 256


@dataclass(frozen=True)
class FieldPicture:
    url: str
    width_px: int
    height_px: int
    on_slide: tuple[float, float, float, float]
    """Left, top, width and height in full-resolution pixels."""
    dots: dict[Mark, str]
    """An SVG path for each class."""
    borders: list[tuple[Role, str]]
    """An SVG path for each outline that crosses the field, to explain nuclei that have no dot."""
    counts: Counts
    reason: str
    scale_bar: ScaleBar


@dataclass(frozen=True)
class Crop:
    url: str
    mark: Mark
    dab_od: str
    position: str


@dataclass(frozen=True)
class Strip:
    title: str
    total: int
    crops: list[Crop]


@dataclass(frozen=True)
class Closeups:
    fields: list[FieldPicture]
    gallery: list[Strip]
    positives: Strip | None
    crop_um: float


def take_closeups(
    result: Result, slide: Slide, pixel_size: PixelSize, map_reads: Callable[..., Iterable[Any]]
) -> Closeups:
    cells, view = result.cells, ScaledSlide(slide, pixel_size, _PIXEL_UM)
    pixel_um = view.step_x_px * pixel_size.x_um
    fields = sampling.choose_fields(result, view)
    gallery, positives = sampling.choose_gallery(result, fields), sampling.choose_positives(result)

    def crop_box(row: int) -> Box:
        x_px, y_px = round(cells.x_px[row] / view.step_x_px), round(cells.y_px[row] / view.step_y_px)
        return Box(x_px, y_px, x_px, y_px).grown(_CROP_PX // 2)

    crop_boxes = {row: crop_box(row) for chosen in (*gallery, positives) if chosen for row in chosen.rows}
    field_boxes = [field.box for field in fields]
    reads = _reads(field_boxes, crop_boxes.values())

    def fetch(boxes: list[Box]) -> dict[Box, str]:
        sides = np.array(boxes)
        whole = Box(*sides[:, :2].min(axis=0).tolist(), *sides[:, 2:].max(axis=0).tolist())
        pixels: Rgb = view.read(whole)
        return {box: drawing.jpeg_url(pixels[box.slices_in(whole)]) for box in boxes}

    urls = {box: url for fetched in map_reads(fetch, reads) for box, url in fetched.items()}

    def strip(chosen: sampling.Selection) -> Strip:
        shown = cells[chosen.rows]
        crops = [
            Crop(
                urls[crop_boxes[row]], MARKS[mark], "" if np.isnan(od) else _od_text(od), f"{x:.0f}, {y:.0f}"
            )
            for row, mark, od, x, y in zip(
                chosen.rows, drawing.mark_indices(shown), shown.dab_od, shown.x_px, shown.y_px, strict=True
            )
        ]
        return Strip(chosen.title, chosen.total, crops)

    drawn = [region for region in result.regions if region.outline_wkt and region.role is not Role.PIECE]
    borders = [(region.role, shapely.from_wkt(region.outline_wkt).boundary) for region in drawn]
    return Closeups(
        [_field_picture(f, urls[f.box], cells[f.rows], borders, view, pixel_um) for f in fields],
        [strip(chosen) for chosen in gallery],
        strip(positives) if positives else None,
        _CROP_PX * pixel_um,
    )


def _reads(fields: list[Box], crops: Iterable[Box]) -> list[list[Box]]:
    """Boxes grouped so that few reads fetch them all; each read may be a request to a server."""
    groups = defaultdict[object, list[Box]](list, {field: [field] for field in fields})
    for crop in crops:
        square = crop.left // _SHARED_READ_PX, crop.top // _SHARED_READ_PX
        groups[next((field for field in fields if _touch(field, crop)), square)].append(crop)
    return list(groups.values())


def _touch(a: Box, b: Box) -> bool:
    return a.left < b.right and b.left < a.right and a.top < b.bottom and b.top < a.bottom


def _field_picture(
    field: sampling.Field,
    url: str,
    cells: Cells,
    borders: list[tuple[Role, shapely.Geometry]],
    view: ScaledSlide,
    pixel_um: float,
) -> FieldPicture:
    box, step_x, step_y = field.box, view.step_x_px, view.step_y_px
    points = np.column_stack([cells.x_px / step_x - box.left, cells.y_px / step_y - box.top])
    marks = drawing.mark_indices(cells)
    left, top, right, bottom = box.left * step_x, box.top * step_y, box.right * step_x, box.bottom * step_y
    crossing = shapely.clip_by_rect(np.array([line for _, line in borders], object), left, top, right, bottom)
    lines = shapely.transform(crossing, lambda xy: (xy - (left, top)) / (step_x, step_y))
    return FieldPicture(
        url=url,
        width_px=box.width,
        height_px=box.height,
        on_slide=(left, top, right - left, bottom - top),
        dots={
            mark: "".join(f"M{x:.1f} {y:.1f}{mark.shape}" for x, y in points[marks == index].tolist())
            for index, mark in enumerate(MARKS)
        },
        borders=[
            (role, drawing.svg_path(line.simplify(0.5)))
            for (role, _), line in zip(borders, lines, strict=True)
            if not line.is_empty
        ],
        counts=cells.tumor_counts(),
        reason=field.reason,
        scale_bar=drawing.scale_bar(box.width, pixel_um),
    )


def _od_text(dab_od: np.float32) -> str:
    # Rounded down, so that a weak nucleus is never shown at the limit for moderate.
    return f"{np.floor(dab_od.clip(0) * 100) / 100:.2f}"
