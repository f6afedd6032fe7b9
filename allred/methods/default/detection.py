"""The nuclei of one tile: where they are, what the network thinks of them, and how brown they are."""

from typing import TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from allred.methods.default import maps
from allred.methods.default.tumor import tumor_columns
from allred.methods.interface import Columns
from allred.methods.runtime import Network
from allred.slides.slide import Rgb
from allred.slides.stains import SlideColour

Map = NDArray[np.float32]
Pixel = TypeVar("Pixel", np.uint8, np.uint16)

MARGIN_PX = 128
_NUCLEUS_MARGIN_PX = 64
_PEAK_NEIGHBOURHOOD = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
# Nine points within 2 um of the centre: inside even a lymphocyte.
_INSIDE_UM = np.array([(0, 0), (-1, -1), (-1, 1), (1, -1), (1, 1), (-2, 0), (2, 0), (0, -2), (0, 2)])
_SURROUNDINGS_SIGMA_UM = 5.0
_EDGE_UM = 3


class TileDetector:
    """It works on maps with a pixel for each micron, half as fine as the tile."""

    def __init__(self, nuclei: Network, tissue: Network, colour: SlideColour, min_peak: float) -> None:
        self._nuclei, self._tissue, self._colour = nuclei, tissue, colour
        self._min_logit = np.log(min_peak / (1 - min_peak))
        density = colour.optical_density(np.arange(256).repeat(3).reshape(1, 256, 3))
        self._codes = maps.encode(density).astype(np.uint8)
        self._dab_shares = density.clip(max=2.4) * colour.unmix(np.eye(3, dtype=np.float32))[1]

    def __call__(self, tile: Rgb) -> Columns:
        # Only the tissue network needs the whole margin.
        spare_px = MARGIN_PX - _NUCLEUS_MARGIN_PX
        found = self.nuclei(tile[spare_px:-spare_px, spare_px:-spare_px])
        x_px, y_px = found["x_px"] + spare_px, found["y_px"] + spare_px
        codes = np.asarray(cv2.LUT(_halved(tile), self._codes), np.uint8)
        return found | {"x_px": x_px, "y_px": y_px} | tumor_columns(self._tissue, codes, x_px, y_px)

    def nuclei(self, tile: Rgb) -> Columns:
        output = self._nuclei(cv2.LUT(tile, self._codes)[None])[0]
        centre = np.asarray(cv2.GaussianBlur(_fine(output[maps.CENTRE]), (3, 3), 0), np.float32)
        rows, columns = _peaks(centre, self._min_logit)
        coarse = rows // 2, columns // 2

        half = _halved(tile)
        points = rows * half.shape[1] + columns + (_INSIDE_UM @ (half.shape[1], 1))[:, None]
        inside = half.reshape(-1, 3).take(points, axis=0)
        points_od = self._dab(inside) if len(rows) else np.zeros(points.shape, np.float32)
        # The extremes are clipped, so that one speck makes no positive.
        low_od, high_od = np.sort(points_od, axis=0)[[1, -2]]
        in_nucleus = maps.sigmoid(_fine(output[maps.NUCLEUS]).take(points))
        return {
            "x_px": 2 * (columns + 0.5 + _vertex(*(centre[rows, columns + step] for step in (-1, 0, 1)))),
            "y_px": 2 * (rows + 0.5 + _vertex(*(centre[rows + step, columns] for step in (-1, 0, 1)))),
            "centre": maps.sigmoid(centre[rows, columns]),
            "stained": maps.sigmoid(output[maps.STAINED][0][coarse]),
            "inside_od": np.average(points_od.clip(low_od, high_od), axis=0, weights=in_nucleus),
            "around_od": _around(self._dab(_halved(half)), output[maps.NUCLEUS])[coarse],
            "density": self._colour.optical_density(inside.mean(axis=0, dtype=np.float32)).clip(max=2.4),
        }

    def _dab(self, rgb: Rgb) -> Map:
        return np.asarray(cv2.transform(cv2.LUT(rgb, self._dab_shares), np.ones((1, 3))), np.float32)


def _halved(image: NDArray[Pixel]) -> NDArray[Pixel]:
    return np.asarray(cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), image.dtype)


def _fine(quarters: Map) -> Map:
    _, rows, columns = quarters.shape
    interleaved = [cv2.merge(list(pair)).reshape(rows, 2 * columns) for pair in (quarters[:2], quarters[2:])]
    return np.hstack(interleaved, dtype=np.float32).reshape(2 * rows, 2 * columns)


def _peaks(centre: Map, min_logit: float) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    is_peak = (centre >= cv2.dilate(centre, _PEAK_NEIGHBOURHOOD)) & (centre >= min_logit)
    inner = is_peak[_EDGE_UM:-_EDGE_UM, _EDGE_UM:-_EDGE_UM]
    rows, columns = np.divmod(np.flatnonzero(inner), inner.shape[1])
    return rows + _EDGE_UM, columns + _EDGE_UM


def _vertex(before: Map, peak: Map, after: Map) -> Map:
    """Where a parabola through three samples peaks, relative to the middle one."""
    return (after - before) / (2 * (2 * peak - before - after).clip(1e-6)).astype(np.float32)


def _around(dab: Map, nucleus_quarters: Map) -> Map:
    """Mean DAB near each 2 um cell, leaving out nuclei, since a positive neighbour is no background."""
    is_image = dab != 0  # past its edge a tile is filled with the white point
    weight = maps.sigmoid(-2 * nucleus_quarters.max(axis=0) - 2) * is_image + 1e-4
    total, share = (cv2.GaussianBlur(m, (13, 13), _SURROUNDINGS_SIGMA_UM / 2) for m in (dab * weight, weight))
    return np.asarray(total / share, np.float32)
