"""Glass and tissue, told apart on an overview."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from allred.regions.areas import polygons_of
from allred.slides.colour import white_point
from allred.slides.slide import BLACK, BLACK_AREA_UM, PixelSize, Rgb, Slide

_OVERVIEW_UM = 8.0
_OVERVIEW_SIDE_PX = (1024, 8192)
# Low, because a mask that kept the brown nuclei and lost the pale ones would inflate the percentage.
_TISSUE_DARKNESS = 0.06
_SMOOTHING_UM = 20.0
_SPECK_UM = 32.0


@dataclass(frozen=True, eq=False)
class Tissue:
    overview: Rgb
    white_rgb: tuple[int, int, int]
    """As the overview shows it: good enough to find the tissue, but not to measure stain."""
    mask: NDArray[np.uint8]
    """255 on tissue, in the overview's pixels."""
    step_px: tuple[float, float]
    """Full-resolution pixels in one of the overview, across and down."""

    @classmethod
    def of(cls, slide: Slide, pixel_size: PixelSize) -> Self:
        side_px = max(slide.width_px, slide.height_px)
        wanted_px = int(np.clip(np.ceil(side_px * pixel_size.x_um / _OVERVIEW_UM), *_OVERVIEW_SIDE_PX))
        overview = slide.overview(min(wanted_px, side_px))
        step_px = slide.width_px / overview.shape[1], slide.height_px / overview.shape[0]
        white_rgb = white_point([overview])
        return cls(overview, white_rgb, _mask(overview, white_rgb, step_px[0] * pixel_size.x_um), step_px)

    def pieces(self) -> list[shapely.Geometry]:
        """The outline of each separate piece, in full-resolution pixels."""
        contours, _ = cv2.findContours(self.mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        rings = [(contour[:, 0] + 0.5) * self.step_px for contour in contours if len(contour) >= 4]
        return [polygons_of(shapely.Polygon(ring).simplify(self.step_px[0] / 2)) for ring in rings]


def _mask(overview: Rgb, white_rgb: tuple[int, int, int], pixel_um: float) -> NDArray[np.uint8]:
    def disc(diameter_um: float) -> cv2.typing.MatLike:
        return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(diameter_um / pixel_um / 2) + 1,) * 2)

    size = overview.shape[1::-1]
    if pixel_um < _OVERVIEW_UM / 1.5:
        small = [max(1, round(side * pixel_um / _OVERVIEW_UM)) for side in size]
        overview, pixel_um = (
            np.asarray(cv2.resize(overview, small, interpolation=cv2.INTER_AREA)),
            _OVERVIEW_UM,
        )

    # The share of light lost in the most absorbed channel, in 255ths.
    lost = np.clip(255 * (1 - np.arange(256)[:, None] / np.array(white_rgb)), 0, 255).round().astype(np.uint8)
    red, green, blue = cv2.split(cv2.LUT(overview, lost[None]))
    # Blueness counts extra, so that the palest counterstain is tissue while grey fat is not.
    darkness = cv2.addWeighted(cv2.max(cv2.max(red, green), blue), 1, cv2.subtract(red, blue), 2, 0)
    is_black = cv2.inRange(overview, np.zeros(3), np.full(3, float(BLACK)))
    darkness[cv2.dilate(cv2.erode(is_black, disc(BLACK_AREA_UM)), disc(BLACK_AREA_UM + 3 * pixel_um)) > 0] = 0

    smooth = cv2.GaussianBlur(darkness, (0, 0), _SMOOTHING_UM / pixel_um)
    mask = cv2.threshold(smooth, 255 * _TISSUE_DARKNESS, 255, cv2.THRESH_BINARY)[1]
    mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, disc(_SPECK_UM))
    return np.asarray(cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT), np.uint8)
