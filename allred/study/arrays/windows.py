"""One core as a slide of its own, so that no work on a core grows with the size of the array."""

from collections.abc import Mapping
from threading import Lock

import numpy as np

from allred.slides.readers.pyramid import averaged, shrunk
from allred.slides.slide import Box, Rgb, Slide

_MOST_HELD_PX = 40_000_000


class _Over:
    def __init__(self, slide: Slide, box: Box) -> None:
        self._slide, self._box = slide, box
        self.name, self.pixel_size = slide.name, slide.pixel_size
        self.bounds_origin_px = slide.bounds_origin_px
        self.notes: Mapping[str, str] = slide.notes
        self.width_px, self.height_px, self.waiting_readers = slide.width_px, slide.height_px, 0

    def overview(self, max_side_px: int) -> Rgb:
        return self._slide.overview(max_side_px)


class HeldSlide(_Over):
    """A slide that reads one box once: for a core's checks, its nuclei and the pictures of its report."""

    def __init__(self, slide: Slide, box: Box) -> None:
        super().__init__(slide, box)
        self._lock = Lock()
        self._held: tuple[Rgb, Box, int] | None = None

    def read(self, box: Box, reduction: int) -> Rgb:
        with self._lock:
            whole = Box(*(side // reduction for side in self._box))
            if self._held is None and whole.width * whole.height <= _MOST_HELD_PX:
                self._held = self._slide.read(whole.scaled(reduction), reduction), whole, reduction
        if self._held:
            pixels, whole, step = self._held
            part = shrunk(box, step)
            if reduction >= step and part.overlap(whole) == part:
                return np.ascontiguousarray(averaged(pixels[part.slices_in(whole)], reduction // step))
        return self._slide.read(box, reduction)


class Window(_Over):
    """A box of a slide, with its own origin. It is never surveyed, so its overview is the whole slide's."""

    def __init__(self, slide: Slide, box: Box) -> None:
        super().__init__(slide, box)
        self.width_px, self.height_px = box.width, box.height

    def read(self, box: Box, reduction: int) -> Rgb:
        left, top = self._box[:2]
        return self._slide.read(
            Box(box.left + left, box.top + top, box.right + left, box.bottom + top), reduction
        )
