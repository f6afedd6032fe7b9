"""A slide's white point and the colour of its haematoxylin."""

from collections.abc import Sequence

import cv2
import numpy as np

from allred.slides.slide import BLACK, UNSCANNED, Rgb
from allred.slides.stains import HAEMATOXYLIN, SlideColour, lowest

_MOST_PIXELS = 300_000
_FLAT_LEVELS = 4
_LEAST_GLASS_SHARE = 0.02
# The weakest channel of a lamp over its strongest. Gaps that are more coloured than this hold stain.
_MOST_TINT = 0.8
# Blue density over red. Haematoxylin is at 0.45 or under; more means that DAB is mixed in.
_GREYEST_HAEMATOXYLIN = 0.55


def white_point(images: Sequence[Rgb]) -> tuple[int, int, int]:
    """The colour of bare glass or, where there is none, of the clearest gaps in the tissue."""
    images = [_scanned_part(image) for image in images]
    every = max(1, round((sum(image.size for image in images) / 3 / _MOST_PIXELS) ** 0.5))
    small = [np.ascontiguousarray(image[::every, ::every]) for image in images]
    pixels = np.concatenate([image.reshape(-1, 3) for image in small])
    greys = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in small]
    grey = np.concatenate([each.ravel() for each in greys])
    square = np.ones((7, 7), np.uint8)
    relief = [cv2.morphologyEx(cv2.blur(each, (3, 3)), cv2.MORPH_GRADIENT, square) for each in greys]
    is_flat = np.concatenate([each.ravel() for each in relief]) <= _FLAT_LEVELS
    if (is_lit := grey > BLACK).any():
        pixels, grey, is_flat = pixels.compress(is_lit, axis=0), grey[is_lit], is_flat[is_lit]
    is_glass = is_flat & (grey >= 0.85 * np.percentile(grey, 99.5))
    # Unscanned areas are whiter than any glass.
    for candidates in is_glass & (grey < UNSCANNED), is_glass:
        if candidates.mean() >= _LEAST_GLASS_SHARE:
            clearest = candidates & (grey >= np.percentile(grey[candidates], 75) - _FLAT_LEVELS)
            white = np.median(pixels.compress(clearest, axis=0), axis=0)
            break
    else:
        white = np.median(pixels[grey >= np.percentile(grey, 99.5)], axis=0)
        white = white.clip(_MOST_TINT * white.max())
    red, green, blue = (max(1, round(channel)) for channel in white)
    return red, green, blue


def _scanned_part(image: Rgb) -> Rgb:
    """Without any black border, or thinning the pixels could leave none of a small scan."""
    is_lit = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) > BLACK
    left, top, width, height = cv2.boundingRect(is_lit.view(np.uint8))
    return image[top : top + height, left : left + width] if width else image


def haematoxylin(samples: Sequence[Rgb], white_rgb: tuple[int, int, int]) -> tuple[float, float, float]:
    """The colour by which blue nuclei differ from their surroundings, which no cast can shift."""
    contrasts = []
    for rgb in samples:
        density = SlideColour(white_rgb).optical_density(cv2.blur(rgb, (3, 3))[::2, ::2])
        contrasts.append((density - cv2.blur(density, (13, 13))).reshape(-1, 3))
    contrast = np.concatenate(contrasts)
    blue = contrast[
        (contrast[:, 0] > 0.05) & (contrast[:, 2] < 0.75 * contrast[:, 0]) & (lowest(contrast) > 0)
    ]
    if len(blue) < max(200, 0.005 * len(contrast)):
        return HAEMATOXYLIN
    direction = np.median(blue / blue[:, :1], axis=0)
    direction[2] = min(direction[2], _GREYEST_HAEMATOXYLIN)
    red, green, blue_share = (direction / np.linalg.norm(direction)).tolist()
    return red, green, blue_share
