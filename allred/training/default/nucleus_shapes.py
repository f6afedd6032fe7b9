"""Outlines for nuclei that were marked with a point, so that stain can be painted into them."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

_REACH_PX = 22
_FAR_PX = -12.0
_ROWS, _COLUMNS = np.mgrid[-_REACH_PX : _REACH_PX + 1, -_REACH_PX : _REACH_PX + 1].astype(np.float32)


@dataclass(frozen=True, eq=False)
class Outlines:
    depth_px: NDArray[np.float32]
    """Distance inside the nearest nucleus's edge; negative outside."""
    nucleus: NDArray[np.int32]
    """Index of that nucleus, or -1 far from any."""
    centre: NDArray[np.float32]
    """A Gaussian at each point, wider for a larger nucleus."""


def fit_outlines(
    stain: NDArray[np.float32], x_px: NDArray[np.float64], y_px: NDArray[np.float64]
) -> Outlines:
    """Give each point the ellipse with the sharpest fall in stain at its edge, then bend it to the stain."""
    side = 2 * _REACH_PX + 1
    smooth = cv2.GaussianBlur(np.pad(stain, _REACH_PX, mode="edge"), (0, 0), 0.9)
    columns, rows = (
        np.clip(p, 0, n - 1).astype(int) for p, n in zip((x_px, y_px), stain.shape[::-1], strict=True)
    )
    patches = np.lib.stride_tricks.sliding_window_view(smooth, (side, side))[rows, columns]
    depths, filters, radii_px = _ellipses()
    scores = patches.reshape(len(rows), side**2) @ filters.T

    depth_px = np.full(smooth.shape, _FAR_PX, np.float32)
    nucleus = np.full(smooth.shape, -1, np.int32)
    centre = np.zeros(smooth.shape, np.float32)
    for index, (row, column, patch) in enumerate(zip(rows, columns, patches, strict=True)):
        near = np.flatnonzero(np.maximum(abs(rows - row), abs(columns - column)) <= _REACH_PX)
        near = near[near != index]
        # An ellipse that swallows a neighbour's point outlines a clump.
        swallows = (depths[:, rows[near] - row + _REACH_PX, columns[near] - column + _REACH_PX] > -1.5).any(
            axis=1
        )
        best = np.argmax(np.where(swallows, -np.inf, scores[index]))
        depth = _bent(depths[best], patch)

        window = np.s_[row : row + side, column : column + side]
        nucleus[window][depth > depth_px[window]] = index
        depth_px[window] = np.maximum(depth_px[window], depth)
        distance_squared = (_COLUMNS + column + 0.5 - x_px[index]) ** 2 + (
            _ROWS + row + 0.5 - y_px[index]
        ) ** 2
        sigma_px = np.clip(0.38 * radii_px[best], 2.3, 4.0)
        centre[window] = np.maximum(centre[window], np.exp(-distance_squared / (2 * sigma_px**2)))
    field = np.s_[_REACH_PX:-_REACH_PX, _REACH_PX:-_REACH_PX]
    return Outlines(depth_px[field], nucleus[field], centre[field])


def _bent(depth_px: NDArray[np.float32], stain: NDArray[np.float32]) -> NDArray[np.float32]:
    inside, outside = stain[depth_px > 0].mean(), stain[(depth_px < 0) & (depth_px > -3)].mean()
    contrast = max(inside - outside, 0.25 * inside, 1e-3)
    return depth_px + (2.5 * (stain - (inside + outside) / 2) / contrast).clip(-1.5, 1.5)


@cache
def _ellipses() -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.float32]]:
    """For each candidate: its depth map, its inside-minus-outside filter, and its mean radius."""
    shapes = [(1.0, 0.0), *product((1.35, 1.9, 2.8), np.arange(8) * np.pi / 8)]
    shifts_px = [(0, 0), (2, 0), (-2, 0), (0, 2), (0, -2)]
    depths, filters, radii_px = [], [], []
    for radius_px, (aspect, angle), (dx, dy) in product(np.geomspace(4, 14, 8), shapes, shifts_px):
        long_px, short_px = radius_px * aspect**0.5, radius_px / aspect**0.5
        if long_px > _REACH_PX - 4:
            continue
        along = (_COLUMNS - dx) * np.cos(angle) + (_ROWS - dy) * np.sin(angle)
        across = (_ROWS - dy) * np.cos(angle) - (_COLUMNS - dx) * np.sin(angle)
        level = np.hypot(along / long_px, across / short_px) + 1e-6
        slope = np.maximum(np.hypot(along / long_px**2, across / short_px**2) / level, 1 / long_px)
        depth = (1 - level) / slope
        inner, outer = (depth > 0) & (depth < 3), (depth <= 0) & (depth > -2.5)
        depths.append(depth)
        filters.append((inner / inner.sum() - outer / outer.sum()).ravel() * radius_px**0.5)
        radii_px.append(radius_px)
    return np.array(depths, np.float32), np.array(filters, np.float32), np.array(radii_px, np.float32)
