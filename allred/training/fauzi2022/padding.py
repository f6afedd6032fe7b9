"""A field with glass around it, as the tile loop shows the edge of an image."""

import cv2
import numpy as np

from allred.slides.slide import Rgb
from allred.training.examples import Example


def padded_rgb(example: Example, margin_px: int) -> Rgb:
    sides = (margin_px,) * 4
    return np.asarray(
        cv2.copyMakeBorder(example.rgb, *sides, cv2.BORDER_CONSTANT, value=example.colour.white_rgb), np.uint8
    )
