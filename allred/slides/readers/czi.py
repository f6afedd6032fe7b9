"""Zeiss CZI, through Zeiss's own library. Its scenes are laid out as they lie on the glass."""

from contextlib import ExitStack
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import cv2
import numpy as np

from allred.slides.readers.pixel_formats import PixelFormat, Samples, Space, bits_in_use
from allred.slides.readers.pyramid import Pyramid, averaged
from allred.slides.readers.resolution import in_um, stated_size
from allred.slides.readers.scenes import several_images
from allred.slides.readers.series import middle_plane_note, not_brightfield
from allred.slides.readers.unreadable import check_slide_size, needing_extra
from allred.slides.slide import SCENES, UNSCANNED, Box, Rgb

_CACHE_BYTES = 256 * 2**20
_SMALLEST_LEVEL_PX = 1024


def open_czi(path: Path, handles: ExitStack) -> Pyramid:
    with needing_extra(path.name, "Zeiss CZI", "czi"):
        from pylibCZIrw import czi

    name, cache = path.name, czi.CacheOptions(czi.CacheType.Standard, _CACHE_BYTES)
    file = handles.enter_context(czi.open_czi(str(path), cache_options=cache))
    ranges = file.total_bounding_box_no_pyramid
    counts = {axis: high - low for axis, (low, high) in ranges.items() if axis not in "XY"}
    if counts["C"] > 1 or not file.get_channel_pixel_type(0).startswith("Bgr"):
        raise not_brightfield(name, f"{counts['C']} channels of {file.get_channel_pixel_type(0)}")
    if (images := max(count for axis, count in counts.items() if axis != "Z")) > 1:
        raise several_images(name, images)
    scenes = [Box(x, y, x + w, y + h) for x, y, w, h in file.scenes_bounding_rectangle_no_pyramid.values()]
    if any(_hides(*pair) for pair in combinations(scenes, 2)):
        raise several_images(name, len(scenes))

    left, top, width_px, height_px = file.total_bounding_rectangle_no_pyramid
    check_slide_size(name, width_px, height_px)
    source = _Source(file, left, top, {"Z": ranges["Z"][0] + counts["Z"] // 2} if counts["Z"] > 1 else {})
    bits = 8
    if file.get_channel_pixel_type(0) != "Bgr24":
        zoom = min(1, _SMALLEST_LEVEL_PX / max(width_px, height_px))
        bits = bits_in_use([source.read(Box(0, 0, width_px, height_px), zoom, ground=0)])
    pixel_format = PixelFormat(Space.RGB, bits)
    steps = [1] + [2**n for n in range(1, 12) if max(width_px, height_px) >> n >= _SMALLEST_LEVEL_PX]
    levels = [_Level(source, pixel_format, s, max(1, width_px // s), max(1, height_px // s)) for s in steps]

    metadata = ElementTree.fromstring(file.raw_metadata or "<none/>")
    size_um = (in_um(metadata.findtext(f".//Scaling/Items/Distance[@Id='{a}']/Value"), "m") for a in "XY")
    notes = {"reader": "CZI", **pixel_format.notes, **middle_plane_note(counts["Z"])}
    if len(scenes) > 1:
        notes[SCENES] = f"all {len(scenes)}, as they lie on the glass"
    return Pyramid(name, levels, stated_size(next(size_um), next(size_um), "CZI metadata"), notes)


def _hides(first: Box, second: Box) -> bool:
    """Neighbouring scenes overlap at their edges, where they show the same tissue."""
    shared, least = first.overlap(second), min(box.width * box.height for box in (first, second))
    return not shared.is_empty and 2 * shared.width * shared.height > least


@dataclass(frozen=True)
class _Source:
    file: Any
    left_px: int
    top_px: int
    plane: dict[str, int]

    def read(self, box: Box, zoom: float, ground: float = UNSCANNED / 255) -> Samples:
        rectangle = self.left_px + box.left, self.top_px + box.top, box.width, box.height
        return self.file.read(rectangle, self.plane, zoom=zoom, background_pixel=(ground,) * 3)[..., 2::-1]


@dataclass
class _Level:
    source: _Source
    pixel_format: PixelFormat
    step_px: int
    width_px: int
    height_px: int

    def read(self, box: Box, reduction: int) -> Rgb:
        samples = np.ascontiguousarray(self.source.read(box.scaled(self.step_px), 1 / self.step_px))
        pixels = cv2.resize(self.pixel_format.to_rgb(samples), (box.width, box.height))
        return averaged(np.asarray(pixels, np.uint8), reduction)
