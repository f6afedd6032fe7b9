"""Pictures that are stored on their side or mirrored, with a tag that says so."""

import numpy as np

from allred.slides.readers.pyramid import ArrayLevel, Pyramid
from allred.slides.slide import TURNED, PixelSize, Rgb

TURNED_ORIENTATIONS = range(2, 9)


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
