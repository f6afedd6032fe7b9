"""The index's pictures, as JPEG: a result's tissue with its dots, and an array with its names."""

import math

import cv2
import numpy as np
import shapely

from allred.cells import Cells
from allred.regions.areas import Role
from allred.result import Summary
from allred.scoring import GRADE_COLOURS, Grade
from allred.slides.slide import Box, Rgb, Slide
from allred.slides.tissue import Tissue
from allred.study.arrays.layout import Layout

THUMBNAIL_JPG, ARRAY_JPG = "thumbnail.jpg", "array.jpg"

_THUMBNAIL_PX = 320
_ARRAY_PX = 2000
_COLOURS = np.array([list(bytes.fromhex(GRADE_COLOURS[grade][1:])) for grade in Grade], np.uint8)
_INK = (20, 30, 45)


def shrunk_to(pixels: Rgb, side_px: int) -> Rgb:
    scale = min(1, side_px / max(pixels.shape[:2]))
    size = [max(1, round(side * scale)) for side in pixels.shape[1::-1]]
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8)


def thumbnail(summary: Summary, cells: Cells, slide: Slide, overview: Rgb | None = None) -> bytes:
    """Shows the scored outlines, or else the whole slide. An overview that is at hand may save reading it."""
    outline = shapely.GeometryCollection([r.geometry for r in summary.outlines() if r.role is Role.INCLUDE])
    whole = Box(0, 0, slide.width_px, slide.height_px)
    box = whole if outline.is_empty else Box(*map(round, outline.bounds)).overlap(whole)
    box = whole if min(box.width, box.height) < 32 else box
    reduction = 2 ** max(
        0, math.floor(math.log2(min(max(box.width, box.height) / _THUMBNAIL_PX, box.width, box.height)))
    )
    needed_px = _THUMBNAIL_PX * max(whole) / max(box.width, box.height)
    if overview is None and box == whole:
        overview = slide.overview(min(_THUMBNAIL_PX, max(whole)))
    if overview is not None and (box == whole or max(overview.shape) >= needed_px):
        step = slide.width_px / overview.shape[1]
        left, top, right, bottom = (int(side / step) for side in box)
        pixels = overview[top : bottom + 1, left : right + 1]
    else:
        box = Box(*(side // reduction for side in box)).scaled(reduction)
        pixels = slide.read(box, reduction)
    pixels = shrunk_to(pixels, _THUMBNAIL_PX)

    # In a fixed shuffle, so that where dots crowd, each grade shows in its true share.
    height, width = pixels.shape[:2]
    rows = np.random.default_rng(0).permutation(np.flatnonzero(cells.tumor))
    side = 3 if len(rows) < 1500 else 2 if len(rows) < 12_000 else 1
    x = ((cells.x_px[rows] - box.left) * width / box.width - side / 2 + 0.5).astype(int)
    y = ((cells.y_px[rows] - box.top) * height / box.height - side / 2 + 0.5).astype(int)
    down, across = np.divmod(np.arange(side**2), side)
    at = (y[:, None] + down).clip(0, height - 1), (x[:, None] + across).clip(0, width - 1)
    pixels[at] = _COLOURS[cells.grade[rows], None]
    return _jpeg(pixels)


def array_picture(tissue: Tissue, layout: Layout) -> bytes:
    pixels = shrunk_to(tissue.overview, _ARRAY_PX)
    scale = pixels.shape[1] / tissue.overview.shape[1] / np.array(tissue.step_px)
    outlines = {
        c.name: shapely.transform(c.outline, lambda xy: xy * scale) for c in layout.cores if c.outline
    }
    size = np.clip(
        np.median(shapely.area(list(outlines.values()) or [shapely.Point()])) ** 0.5 / 110, 0.4, 1.2
    )
    for name, outline in outlines.items():
        rings = [
            shapely.get_coordinates(ring).astype(np.int32)
            for ring in shapely.get_rings(shapely.get_parts(outline))
        ]
        cv2.polylines(pixels, rings, True, (0, 128, 90), 2, cv2.LINE_AA)
        (width, height), _ = cv2.getTextSize(name, cv2.FONT_HERSHEY_SIMPLEX, size, 1)
        x, y = int(outline.centroid.x - width / 2), int(outline.centroid.y + height / 2)
        cv2.rectangle(pixels, (x - 3, y - height - 3), (x + width + 3, y + 4), (255, 255, 255), -1)
        cv2.putText(pixels, name, (x, y), cv2.FONT_HERSHEY_SIMPLEX, size, _INK, 1, cv2.LINE_AA)
    return _jpeg(pixels)


def _jpeg(pixels: Rgb) -> bytes:
    # The dots are read by their colour, so colour is stored at full resolution.
    options = (
        cv2.IMWRITE_JPEG_QUALITY,
        80,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
    )
    return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), options)[1].tobytes()
