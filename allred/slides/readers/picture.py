"""Camera fields and other pictures that are decoded whole, and turned upright."""

import warnings
from pathlib import Path

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, UnidentifiedImageError

from allred.slides.readers.pixel_formats import PixelFormat, Samples, Space, bits_in_use
from allred.slides.readers.pyramid import ArrayLevel, Pyramid
from allred.slides.readers.resolution import size_from_density
from allred.slides.readers.unreadable import (
    MAX_WHOLE_PIXELS,
    damaged,
    several_images,
    too_large_in_one_piece,
    unsupported,
)
from allred.slides.slide import TURNED, PixelSize, Rgb

TURNED_ORIENTATIONS = range(2, 9)

_FORMATS = ("JPEG", "PNG", "BMP", "WEBP")
# Those of the formats above, and the zeros that a failed copy leaves.
_SIGNATURES = (b"\xff\xd8", b"\x89PNG", b"BM", b"RIFF", bytes(16))
_SHORTEST_BYTES = 16


def open_picture(path: Path) -> Pyramid:
    with _open_header(path) as image:
        if image.width * image.height > MAX_WHOLE_PIXELS:
            raise too_large_in_one_piece(path.name)
        # The other frames of a camera's JPEG are its previews.
        if image.format != "MPO" and (frames := getattr(image, "n_frames", 1)) > 1:
            raise several_images(path.name, frames)
        # The base class's method, because PNG's own decodes the whole picture first.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
        samples = np.atleast_3d(_decode(image, path))
    space = Space.CMYK if image.mode == "CMYK" else Space.RGB if samples.shape[2] >= 3 else Space.GREY
    pixel_format = PixelFormat(
        space,
        bits=bits_in_use([samples[..., : space.channels]]) if samples.itemsize > 1 else 8,
        has_alpha=samples.shape[2] > space.channels,
        profile=image.info.get("icc_profile"),
    )
    across, down = map(float, image.info.get("dpi", (0, 0)))
    pixel_size = size_from_density(across, down, "inch", f"{image.format} resolution")
    notes = {"reader": f"{image.format} picture", **pixel_format.notes}
    return upright(path.name, pixel_format.to_rgb(samples), orientation, pixel_size, notes)


def _open_header(path: Path) -> Image.Image:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            return Image.open(path, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise too_large_in_one_piece(path.name) from error
    except UnidentifiedImageError as error:
        with path.open("rb") as file:
            start = file.read(_SHORTEST_BYTES)
        if start.startswith(_SIGNATURES) or len(start) < 4:
            raise damaged(path.name, "its header cannot be read") from error
        raise unsupported(path.name, "not a kind of image that can be read") from error


def _decode(image: Image.Image, path: Path) -> Samples:
    """Pillow would hide damage inside a JPEG, and drop the lower half of a PNG's 16 bits."""
    if image.format == "PNG":
        import imagecodecs

        return imagecodecs.png_decode(path.read_bytes())
    if image.format in ("JPEG", "MPO"):
        samples = simplejpeg.decode_jpeg(path.read_bytes(), "GRAY" if image.mode == "L" else image.mode)
        # JPEG files store CMYK inverted.
        return ~samples if image.mode == "CMYK" else samples
    return np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))


def upright(
    name: str, pixels: Rgb, orientation: int, pixel_size: PixelSize | None, notes: dict[str, str]
) -> Pyramid:
    """The picture as a photo viewer shows it. EXIF and TIFF number the orientations alike."""
    if orientation in TURNED_ORIENTATIONS:
        notes = notes | {TURNED: f"turned upright by its tag ({orientation}); positions refer to that view"}
        if orientation >= 5:
            pixels = pixels.swapaxes(0, 1)
            pixel_size = pixel_size and PixelSize(pixel_size.y_um, pixel_size.x_um, pixel_size.source)
        pixels = np.flip(pixels, [(), (1,), (0, 1), (0,)][(orientation - 1) % 4])
    return Pyramid(name, [ArrayLevel(np.ascontiguousarray(pixels))], pixel_size, notes)
