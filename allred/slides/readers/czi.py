"""Zeiss CZI, through Zeiss's own library. Its scenes are laid out as they lie on the glass."""

from contextlib import ExitStack
from functools import partial
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np

from allred.slides.readers.pixel_formats import PixelFormat, Samples, Space, bits_in_use
from allred.slides.readers.pyramid import PlainLevel, Pyramid
from allred.slides.readers.resolution import in_um, stated_size
from allred.slides.readers.scenes import middle_plane_note
from allred.slides.readers.unreadable import check_slide_size, needing_extra, not_brightfield, several_images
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
    plane = {"Z": ranges["Z"][0] + counts["Z"] // 2} if counts["Z"] > 1 else {}

    def samples_in(box: Box, zoom: float, ground: float = UNSCANNED / 255) -> Samples:
        rectangle = left + box.left, top + box.top, box.width, box.height
        bgr = file.read(rectangle, plane, zoom=zoom, background_pixel=(ground,) * 3)
        return np.ascontiguousarray(bgr[..., 2::-1])

    def pixels_in(step: int, box: Box) -> Rgb:
        pixels = pixel_format.to_rgb(samples_in(box.scaled(step), 1 / step))
        return np.asarray(cv2.resize(pixels, (box.width, box.height)), np.uint8)

    bits = 8
    if file.get_channel_pixel_type(0) != "Bgr24":
        zoom = min(1, _SMALLEST_LEVEL_PX / max(width_px, height_px))
        bits = bits_in_use([samples_in(Box(0, 0, width_px, height_px), zoom, ground=0)])
    pixel_format = PixelFormat(Space.RGB, bits)
    steps = [1] + [2**n for n in range(1, 12) if max(width_px, height_px) >> n >= _SMALLEST_LEVEL_PX]
    levels = [PlainLevel(max(1, width_px // s), max(1, height_px // s), partial(pixels_in, s)) for s in steps]

    metadata = ElementTree.fromstring(file.raw_metadata or "<none/>")
    x_um, y_um = (in_um(metadata.findtext(f".//Scaling/Items/Distance[@Id='{a}']/Value"), "m") for a in "XY")
    notes = {"reader": "CZI", **pixel_format.notes, **middle_plane_note(counts["Z"])}
    if len(scenes) > 1:
        notes[SCENES] = f"all {len(scenes)}, as they lie on the glass"
    return Pyramid(name, levels, stated_size(x_um, y_um, "CZI metadata"), notes)


def _hides(first: Box, second: Box) -> bool:
    """Neighbouring scenes overlap at their edges, where they show the same tissue."""
    shared, least = first.overlap(second), min(box.width * box.height for box in (first, second))
    return not shared.is_empty and 2 * shared.width * shared.height > least
