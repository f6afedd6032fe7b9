"""Small generated images, and ways to compare what is read with them."""

import io
import struct

import cv2
import numpy as np
import tifffile
from PIL import Image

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


def write_ndpi(path, pixels, pixel_size_um, centre_nm):
    """The least that OpenSlide takes for NDPI: a TIFF with 64-bit links, and one JPEG with restarts."""
    height, width, per_cm = *pixels.shape[:2], 10_000 / pixel_size_um
    Image.fromarray(pixels).save(
        jpeg := io.BytesIO(), "JPEG", quality=95, subsampling=0, restart_marker_rows=1
    )
    stream = jpeg.getvalue()
    numbers = {
        256: width,
        257: height,
        259: 7,
        262: 6,
        273: 20,
        277: 3,
        278: height,
        279: len(stream),
        296: 3,
    }
    tags = {code: (4, "I", value) for code, value in (numbers | {65420: 1}).items()}
    tags |= {282: (5, "I", 12), 283: (5, "I", 12), 65421: (11, "f", 20.0)}  # the resolution, and the lens
    tags |= {65422: (9, "i", centre_nm[0]), 65423: (9, "i", centre_nm[1]), 65424: (9, "i", 0)}
    entries = [struct.pack(f"<HHI{form}", code, kind, 1, v) for code, (kind, form, v) in sorted(tags.items())]
    header = struct.pack("<4sQII", b"II*\0", 20 + len(stream), round(per_cm), 1)
    path.write_bytes(
        header + stream + struct.pack("<H", len(tags)) + b"".join(entries) + bytes(8 + 4 * len(tags))
    )
    return path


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
