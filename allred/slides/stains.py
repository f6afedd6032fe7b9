"""Optical density, and the amounts of haematoxylin and DAB behind a colour."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Ruifrok and Johnston's directions in optical density.
HAEMATOXYLIN = (0.651, 0.701, 0.290)
DAB = (0.269, 0.568, 0.778)


def highest(pixels: NDArray[Any]) -> NDArray[Any]:
    """Of each pixel's three channels. numpy's own reduction takes ten times as long over so short an axis."""
    return np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])


def lowest(pixels: NDArray[Any]) -> NDArray[Any]:
    return np.minimum(np.minimum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])


def saturation_of(density: NDArray[np.float32]) -> NDArray[np.float32]:
    strongest = highest(density)
    return (strongest - lowest(density)) / strongest


def off_plane_share(density: NDArray[np.float32]) -> NDArray[np.float32]:
    """The part of each colour that no mixture of the two explains: positive if pink, negative if green."""
    normal = np.cross(DAB, HAEMATOXYLIN).astype(np.float32)
    return density @ normal / np.linalg.norm(normal) / np.linalg.norm(density, axis=1).clip(1e-6)


@dataclass(frozen=True)
class SlideColour:
    """Estimated once for a slide, so that no tile is measured differently from its neighbour."""

    white_rgb: tuple[int, int, int]
    haematoxylin: tuple[float, float, float] = HAEMATOXYLIN

    def optical_density(self, rgb: NDArray[np.number]) -> NDArray[np.float32]:
        """Base 10, for each channel on the last axis."""
        return np.log10(np.array(self.white_rgb, np.float32) / np.maximum(rgb, 1, dtype=np.float32))

    def unmix(self, density: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The amounts of haematoxylin and of DAB that best explain each optical density."""
        amounts = density @ np.linalg.pinv([self.haematoxylin, DAB]).astype(np.float32)
        return amounts[..., 0], amounts[..., 1]
