"""The report's pictures of tissue: the viewer's tiles, fields with their dots, and single nuclei."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from allred.report import drawing, sampling, tile_budget
from allred.report.drawing import MARKS, Mark
from allred.report.evidence import Evidence
from allred.report.pictures import Backdrop, Layer, Reader
from allred.report.scene import Mask, Scene
from allred.result import Result
from allred.slides.slide import EXACT_UP_TO_PX, UNSCANNED, Box, Slide

CROP_PX = 48
# A scene of so few tiles is read whole, glass and all.
_FEW_TILES = 36
# Beyond this from any nucleus, tissue was not in an outline.
_SURROUNDING_TILES = 2
_OVERVIEW_PX = 2048
# About what the backdrop, the fields and the single nuclei take.
_FIGURE_BYTES = 1_000_000


@dataclass(frozen=True)
class FieldPicture:
    field: sampling.Field
    url: str
    dots: dict[Mark, str]
    """An SVG path for each class."""
    doubtful: int


@dataclass(frozen=True)
class Crop:
    url: str
    mark: Mark
    dab_od: str
    centre_px: tuple[int, int]
    position: str
    """In the slide's own pixels."""


@dataclass(frozen=True)
class Strip:
    title: str
    total: int
    crops: list[Crop]


@dataclass(frozen=True)
class Closeups:
    backdrop: tuple[str, Box]
    """Its picture and where that lies."""
    layers: list[Layer]
    """The coarsest first; the last has full detail."""
    is_complete: bool
    """All the tissue is there at full detail."""
    fields: list[FieldPicture]
    gallery: list[Strip]
    positives: Strip | None


def take_closeups(
    result: Result,
    slide: Slide,
    scene: Scene,
    evidence: Evidence,
    room_bytes: int,
    map_reads: Callable[..., Iterable[Any]],
) -> Closeups:
    is_doubtful = sampling.doubtful_nuclei(scene, result.run.grade_limits_od) & evidence.has_dots
    fields = sampling.choose_fields(scene, evidence, is_doubtful)
    positives = sampling.choose_positives(scene) if evidence.is_low and scene.is_positive.any() else None
    listed = positives.rows if positives else np.empty(0, int)

    size_px, overview = (slide.width_px, slide.height_px), result.overview
    if overview is None and not _is_small(scene):
        overview = slide.overview(min(_OVERVIEW_PX, max(size_px)))
    backdrop = Backdrop(scene, overview, size_px)
    tissue = _tissue(scene, backdrop, result.run.white_point_rgb)
    wishes = tile_budget.Wishes.of(scene, tissue, [field.box for field in fields], listed, is_doubtful)

    # A server has already sent the whole of a small image.
    is_remote = bool(slide.waiting_readers) and slide.width_px * slide.height_px > EXACT_UP_TO_PX
    tile_bytes = room_bytes - _FIGURE_BYTES
    ground = None if is_remote else wishes.ground(tile_bytes)
    if not ground and len(wishes.detail(tile_bytes, is_remote)) < np.count_nonzero(wishes.tissue) / 2:
        backdrop = Backdrop(scene, overview, size_px, is_large=True)
    reader = Reader(slide, scene, backdrop, map_reads)
    layers = [reader.layer(*ground).within(wishes.ground_room(tile_bytes))] if ground else []
    ground_bytes = sum(layer.size_bytes for layer in layers)

    tiles = wishes.detail(tile_bytes - ground_bytes, is_remote)
    is_pictured = tile_budget.are_within(scene, tiles, CROP_PX // 2)
    gallery = sampling.choose_gallery(scene, is_pictured) if evidence.is_scored else []
    boxes = [field.box for field in fields]
    boxes += [_crop_box(scene, row) for row in np.concatenate([listed, *(each.rows for each in gallery)])]
    cuts = {box: np.full((box.height, box.width, 3), UNSCANNED, np.uint8) for box in boxes}
    detail = reader.layer(1, tiles, cuts)

    urls, backdrop_url = {box: drawing.jpeg_url(pixels) for box, pixels in cuts.items()}, backdrop.url()
    detail = detail.within(room_bytes - ground_bytes - len(backdrop_url) - sum(len(urls[b]) for b in boxes))
    return Closeups(
        (backdrop_url, backdrop.extent_px),
        [*layers, detail],
        len(detail.tiles) >= int(np.count_nonzero(wishes.tissue | wishes.by_positives)),
        [
            FieldPicture(
                field,
                urls[field.box],
                _dots(scene, field) if evidence.is_scored else {},
                int(np.count_nonzero(is_doubtful[field.rows])),
            )
            for field in fields
        ],
        [_strip(scene, chosen, urls) for chosen in gallery],
        _strip(scene, positives, urls) if positives else None,
    )


def _is_small(scene: Scene) -> bool:
    return math.prod(scene.tile_shape) <= _FEW_TILES


def _tissue(scene: Scene, backdrop: Backdrop, white_rgb: tuple[int, int, int] | None) -> Mask:
    if _is_small(scene):
        return np.ones(scene.tile_shape, bool)
    tissue = backdrop.tissue(white_rgb)
    return (
        tissue & tile_budget.near_nuclei(scene, _SURROUNDING_TILES)
        if scene.is_cropped and len(scene.cells)
        else tissue
    )


def _crop_box(scene: Scene, row: int) -> Box:
    x_px, y_px = int(scene.x_px[row]), int(scene.y_px[row])
    return Box(x_px, y_px, x_px, y_px).grown(CROP_PX // 2)


def _strip(scene: Scene, chosen: sampling.Selection, urls: dict[Box, str]) -> Strip:
    cells = scene.cells
    crops = [
        Crop(
            urls[_crop_box(scene, row)],
            MARKS[scene.marks[row]],
            _od_text(float(cells.dab_od[row])),
            (int(scene.x_px[row]), int(scene.y_px[row])),
            f"{cells.x_px[row]:.0f}, {cells.y_px[row]:.0f}",
        )
        for row in chosen.rows.tolist()
    ]
    return Strip(chosen.title, chosen.total, crops)


def _dots(scene: Scene, field: sampling.Field) -> dict[Mark, str]:
    points, marks = np.column_stack([scene.x_px[field.rows], scene.y_px[field.rows]]), scene.marks[field.rows]
    return {
        mark: "".join(f"M{x}.5 {y}.5{mark.shape}" for x, y in points[marks == index].tolist())
        for index, mark in enumerate(MARKS)
    }


def _od_text(dab_od: float) -> str:
    # Rounded down, so that a weak nucleus is never shown at the limit for moderate.
    return "" if np.isnan(dab_od) else f"{np.floor(np.float32(max(dab_od, 0)) * 100) / 100:.2f}"
