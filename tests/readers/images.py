"""Small generated images, and ways to compare what is read with them."""

import cv2
import numpy as np
import tifffile

from allred.slides.opening import open_slide
from allred.slides.slide import Box


def texture(width=200, height=136, seed=0):
    """Smooth colours with no symmetry, so that a flip, a shift or a swap of channels shows."""
    coarse = np.random.default_rng(seed).integers(30, 245, (height // 12 + 2, width // 12 + 2, 3), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_LINEAR)


def write_tiff(path, pixels, **options):
    tifffile.imwrite(path, pixels, **options)
    return path


def write_ome(path, pixels, axes="YXS", metadata=None, **options):
    photometric = "rgb" if "S" in axes else "minisblack"
    metadata = {"axes": axes, **(metadata or {})}
    return write_tiff(path, pixels, ome=True, photometric=photometric, metadata=metadata, **options)


def read_all(path):
    with open_slide(path) as slide:
        return slide.read(Box(0, 0, slide.width_px, slide.height_px), 1)


def described(path):
    """The slide, closed again, for what it states."""
    with open_slide(path) as slide:
        return slide


def binned(pixels, reduction):
    height, width = (side // reduction for side in pixels.shape[:2])
    squares = pixels[: height * reduction, : width * reduction].reshape(
        height, reduction, width, reduction, 3
    )
    return squares.mean(axis=(1, 3))


def difference(pixels, expected):
    assert pixels.shape == expected.shape
    return np.abs(pixels.astype(float) - expected).mean()
