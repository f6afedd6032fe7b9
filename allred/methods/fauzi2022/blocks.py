"""The block around each nucleus, and the colour rule that calls it positive or negative (section 2.2)."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from allred.methods.fauzi2022.parameters import BLOCK_PX, Parameters
from allred.slides.slide import Rgb

_OFFSETS_PX = np.arange(BLOCK_PX) - (BLOCK_PX - 1) / 2
_WEIGHTS = 1 / np.hypot(_OFFSETS_PX[:, None], _OFFSETS_PX).astype(np.float32).ravel()


def blocks_at(
    rgb: Rgb, x_px: NDArray[np.float64], y_px: NDArray[np.float64], side_px: int = BLOCK_PX
) -> NDArray[np.uint8]:
    """N x side x side x RGB. Every block must lie inside the image."""
    left, top = (np.floor(centre + 0.5).astype(int) - side_px // 2 for centre in (x_px, y_px))
    return sliding_window_view(rgb, (side_px, side_px, 3))[top, left, 0]


def weighted_hue_and_value(blocks: NDArray[np.uint8]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Hue and value, each 0 to 1, summed with weights of 1 / distance from the block's centre."""
    if not len(blocks):
        return np.empty(0, np.float32), np.empty(0, np.float32)
    hsv = cv2.cvtColor(blocks.reshape(len(blocks), -1, 3).astype(np.float32), cv2.COLOR_RGB2HSV)
    return (hsv[..., 0] * _WEIGHTS).sum(axis=1) / 360, (hsv[..., 2] * _WEIGHTS).sum(axis=1) / 255


def is_positive(
    hue: NDArray[np.float32], value: NDArray[np.float32], parameters: Parameters
) -> NDArray[np.bool_]:
    """Dark whatever its hue, or else brown."""
    return (value < parameters.value_limit) | (hue < parameters.hue_limit)
