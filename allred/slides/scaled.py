"""A slide seen at a method's pixel size."""

import math

import cv2
import numpy as np

from allred.slides.slide import BLACK, BLACK_AREA_UM, UNSCANNED, Box, PixelSize, Rgb, Slide

# Nuclei vary far more than this, and skipping the interpolation is faster and sharper.
_SCALE_TOLERANCE = 0.03
# Decoding at half scale and enlarging a little is quicker than decoding all. It also leaves at most 1.7
# to shrink by, for which linear interpolation filters as widely as averaging would.
_MOST_ENLARGEMENT = 1.18
_BLURRED_EDGE_PX = 2


class ScaledSlide:
    """One pixel grid over the whole slide, so that a pixel is the same in whichever box it is read."""

    def __init__(self, slide: Slide, pixel_size: PixelSize, target_um: float) -> None:
        self.slide = slide
        wanted = target_um / pixel_size.x_um, target_um / pixel_size.y_um
        reduction = 2 ** max(0, math.floor(math.log2(min(wanted) * _MOST_ENLARGEMENT)))
        self._reduction = reduction if reduction <= min(slide.width_px, slide.height_px) else 1
        self._is_exact = all(abs(step / self._reduction - 1) <= _SCALE_TOLERANCE for step in wanted)
        steps: tuple[float, float] = (self._reduction, self._reduction) if self._is_exact else wanted
        self.step_x_px, self.step_y_px = steps
        """Full-resolution pixels in one of ours."""
        self.pixel_area_um2 = self.step_x_px * pixel_size.x_um * self.step_y_px * pixel_size.y_um
        self.bounds = Box(
            0, 0, math.ceil(slide.width_px / self.step_x_px), math.ceil(slide.height_px / self.step_y_px)
        )

    def read(self, box: Box, outside_rgb: tuple[int, int, int] | None = None) -> Rgb:
        """A box of our grid, which may reach past the slide. `outside_rgb` also replaces a black ground."""
        pixels = self._read_scaled(box, outside_rgb or (UNSCANNED,) * 3)
        side_px = round(BLACK_AREA_UM / self.pixel_area_um2**0.5) | 1
        # Beside a nucleus, it would be measured as the deepest stain.
        if outside_rgb and np.count_nonzero(pixels[::8, ::8, 0] <= BLACK) > (side_px // 16) ** 2:
            is_black = cv2.inRange(pixels, np.zeros(3), np.full(3, float(BLACK)))
            inner = cv2.erode(is_black, np.ones((side_px,) * 2))
            is_ground = cv2.dilate(inner, np.ones((side_px + 2 * _BLURRED_EDGE_PX,) * 2)) > 0
            return np.where(is_ground[..., None], np.array(outside_rgb, np.uint8), pixels)
        return pixels

    def _read_scaled(self, box: Box, outside_rgb: tuple[int, int, int]) -> Rgb:
        if self._is_exact:
            return self._read_reduced(box, outside_rgb)
        step_x, step_y = self.step_x_px / self._reduction, self.step_y_px / self._reduction
        source = Box(
            math.floor(box.left * step_x),
            math.floor(box.top * step_y),
            math.ceil(box.right * step_x),
            math.ceil(box.bottom * step_y),
        ).grown(1)
        to_source = np.array(
            [
                [step_x, 0, (box.left + 0.5) * step_x - 0.5 - source.left],
                [0, step_y, (box.top + 0.5) * step_y - 0.5 - source.top],
            ]
        )
        pixels = self._read_reduced(source, outside_rgb)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(pixels, to_source, (box.width, box.height), flags=flags), np.uint8)

    def _read_reduced(self, box: Box, outside_rgb: tuple[int, int, int]) -> Rgb:
        slide, reduction = self.slide, self._reduction
        inside = box.overlap(Box(0, 0, slide.width_px // reduction, slide.height_px // reduction))
        if inside == box:
            return slide.read(box.scaled(reduction), reduction)
        pixels = np.tile(np.array(outside_rgb, np.uint8), (1, box.width, 1)).repeat(box.height, axis=0)
        if not inside.is_empty:
            pixels[inside.slices_in(box)] = slide.read(inside.scaled(reduction), reduction)
        return pixels
