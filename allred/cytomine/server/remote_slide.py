"""A Cytomine image as a `Slide`, read window by window."""

import io
import math
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import product

import cv2
import numpy as np
from PIL import Image as Picture

from allred.cytomine.server.faults import Broken, Refused, Unsettled
from allred.cytomine.server.gateway import Gateway
from allred.cytomine.server.records import Image
from allred.errors import AllredError
from allred.slides.readers.pyramid import ArrayLevel, Pyramid
from allred.slides.slide import EXACT_UP_TO_PX, Box, Rgb

# One tile of a 40x slide with its margins, and far below the size that servers shrink or refuse.
_WINDOW_PX = 2560
# For a site that has set a lower limit.
_SMALL_WINDOW_PX = 1024
# The older servers pass a window on as fractions of the slide, which can round to the next pixel.
_ROUNDING_PX = 1
_SUFFICIENT_OVERVIEW_PX = 1024
# A server that is too sick to make a preview is not asked for all of a large slide instead.
_MOST_PIXELS_AFTER_A_FAULT = 10**9


class RemoteSlide:
    waiting_readers = 6
    bounds_origin_px = (0, 0)

    def __init__(self, gateway: Gateway, image: Image, name: str) -> None:
        self._gateway, self._image = gateway, image
        self._window_px = _WINDOW_PX
        self.name = name
        self.width_px, self.height_px = image.size_px
        self.pixel_size = image.pixel_size
        self.notes: Mapping[str, str] = {"source": f"PNG windows of Cytomine image {image.id}"}
        self._in_memory: Pyramid | None = None

    def read(self, box: Box, reduction: int) -> Rgb:
        return self._in_memory.read(box, reduction) if self._in_memory else self._fetched(box, reduction)

    def overview(self, max_side_px: int) -> Rgb:
        if self.width_px * self.height_px <= EXACT_UP_TO_PX:
            # A thumbnail is blurred and compressed, which shifts the white point of a field without glass.
            return self._loaded().overview(max_side_px)
        paths = [
            # The same picture as the thumbnail, which the Java servers give only to a browser.
            f"imageinstance/{self._image.id}/preview.png",
            f"imageinstance/{self._image.id}/thumb.png",
            # The oldest servers have a thumbnail only of the image behind the project's copy.
            f"abstractimage/{self._image.base_image}/thumb.png",
        ]
        is_huge = self.width_px * self.height_px > _MOST_PIXELS_AFTER_A_FAULT
        with suppress(Refused) if is_huge else suppress(Broken, Refused):
            check = partial(self._checked_overview, max_side_px)
            return self._gateway.download(paths, check, {"maxSize": max_side_px})
        # A site's limit on pictures may be below that size. This is slow, since it fetches the glass too.
        return self._whole(math.ceil(max(self.width_px, self.height_px) / max_side_px))

    def _loaded(self) -> Pyramid:
        if not self._in_memory:
            self._in_memory = Pyramid(self.name, [ArrayLevel(self._whole(1))], self.pixel_size, self.notes)
        return self._in_memory

    def _whole(self, reduction: int) -> Rgb:
        with ThreadPoolExecutor(self.waiting_readers) as pool:
            return self._pieced(Box(0, 0, *self._image.size_px), reduction, _SMALL_WINDOW_PX, pool.map)

    def _fetched(self, box: Box, reduction: int) -> Rgb:
        window_px = self._window_px
        try:
            return self._pieced(box, reduction, window_px)
        except AllredError:
            if min(window_px, max(box.width, box.height)) <= _SMALL_WINDOW_PX:
                raise
        self._window_px = _SMALL_WINDOW_PX
        return self._pieced(box, reduction, _SMALL_WINDOW_PX)

    def _pieced(
        self, box: Box, reduction: int, window_px: int, each: Callable[..., Iterable[None]] = map
    ) -> Rgb:
        # The Java servers cannot scale a window, so all are fetched at full resolution.
        reduced = Box(*(side // reduction for side in box))
        pixels = np.empty((reduced.height, reduced.width, 3), np.uint8)
        side = max(1, window_px // reduction)

        def fill(corner: tuple[int, int]) -> None:
            part = Box(*corner, corner[0] + side, corner[1] + side).overlap(reduced)
            window = self._window(part.scaled(reduction))
            pixels[part.slices_in(reduced)] = _resized(window, part.width, part.height)

        lefts, tops = range(reduced.left, reduced.right, side), range(reduced.top, reduced.bottom, side)
        list(each(fill, product(lefts, tops)))
        return pixels

    def _window(self, box: Box) -> Rgb:
        path = f"imageinstance/{self._image.id}/window-{box.left}-{box.top}-{box.width}-{box.height}.png"
        try:
            return self._gateway.download([path], partial(_checked_window, box))
        except AllredError as error:
            raise AllredError(f"The pixels at {box.left}, {box.top} could not be read. {error}") from None

    def _checked_overview(self, max_side_px: int, content: bytes) -> Rgb:
        pixels = _decoded(content)
        height, width = pixels.shape[:2]
        scale = max(width, height) / max(self.width_px, self.height_px)
        is_whole = max(abs(width - scale * self.width_px), abs(height - scale * self.height_px)) <= 2
        # Servers may cap a large overview, or take it from the nearest level below.
        if not is_whole or max(width, height) + 2 < min(max_side_px, _SUFFICIENT_OVERVIEW_PX):
            raise Unsettled(f"Cytomine sent an overview of {width} x {height} px instead of {max_side_px}.")
        excess = max(1, max(width, height) / max_side_px)
        return _resized(pixels, max(1, round(width / excess)), max(1, round(height / excess)))


def _checked_window(box: Box, content: bytes) -> Rgb:
    pixels = _decoded(content)
    height, width = pixels.shape[:2]
    if max(abs(width - box.width), abs(height - box.height)) > _ROUNDING_PX:
        raise Unsettled(f"Cytomine sent {width} x {height} px instead of {box.width} x {box.height}.")
    return _resized(pixels, box.width, box.height)


def _decoded(content: bytes) -> Rgb:
    try:
        picture = Picture.open(io.BytesIO(content))
        return np.asarray(picture if picture.mode == "RGB" else picture.convert("RGB"))
    except (OSError, SyntaxError, ValueError, Picture.DecompressionBombError):
        raise Unsettled("Cytomine sent a damaged picture.") from None


def _resized(pixels: Rgb, width: int, height: int) -> Rgb:
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA), np.uint8)
