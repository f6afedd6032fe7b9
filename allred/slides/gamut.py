"""Colours that a lamp, haematoxylin and DAB cannot make, as when a file's channels are mixed up."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from allred.slides.slide import BLACK, Rgb
from allred.slides.stains import highest, saturation_of

Density = NDArray[np.float32]

# Of the white point. A heavy brown wash gives a blue over red of 0.66, and a cream lamp a green of 1.09.
_LEAST_BALANCE = 0.6
_MOST_BLUE_OVER_RED = 1.33
_GREEN_OVER_OTHERS = (0.87, 1.22)
_DIMMEST_WHITE = 130
_DARK_GROUND, _GREY_GROUND = 100, 0.3
# Skewness of local contrast, which is positive where spots are bright. Between packed brown nuclei the gaps
# are bright spots too, and give up to 0.8; their blue is 0.72 of their red or less.
_BRIGHT_SPOTS, _BRIGHT_SPOTS_ON_BROWN = 0.2, 1.0
_BROWN_GROUND = 0.8

# Hues are angles around grey, in optical density, so that a vivid scan has those of a dull one. DAB lies at
# -20 to 30, and haematoxylin at 130 (violet) to 190 (sky blue). Mixtures pass through purple, never green.
_BROWN, _RED, _BLUE, _GREEN = (-40, 42), (42, 105), (110, 215), (215, 320)
_COLOURED_OD = (0.15, 1.3)
_LEAST_SATURATION = 0.2
_LEAST_PIXELS = 30
_PATCH_PX = 24
# Both stains absorb green nearly as much as their strongest channel. YCbCr has the tissue in one channel.
_LEAST_SECOND_CHANNEL = 0.4
# A name, its hues, their least saturation, and their largest share of the median patch, so that ink at an
# edge does not count. An even mixture of the stains is a dull purple.
_FOREIGN = ("green", _GREEN, _LEAST_SATURATION, 0.06), ("red", _RED, 0.33, 0.6)
# Blue density over red, in the bluest hundredth of the stain. Wholly positive fields give 1.45 or less.
_BROWNEST_BLUE = 1.6
_PALE_NUCLEUS_OD = 0.55
# A brown nucleus holds counterstain too, so it is never much paler than a blue one. Real tissue gives a ratio
# of 1.5 or more, but where DAB is so dense that it turns a violet black.
_PALEST_BROWN_OVER_BLUE = 0.7
_VIOLET_HUE = 155
# With red and blue exchanged, strong DAB turns navy, and haematoxylin a pale pink or orange. A name, hues,
# densities and least saturation, and the largest share of nuclei. Real tissue gives 0.1, or 0.55 in orange.
_FOREIGN_NUCLEI = (
    ("a darker blue than a counterstain", _BLUE, (0.6, np.inf), 0.25, 0.3),
    ("a darker blue than a counterstain", (_VIOLET_HUE, _BLUE[1]), (0.5, np.inf), 0.2, 0.45),
    ("pink", (33, 65), (0, 0.33), 0.3, 0.4),
    ("a pale orange, with no counterstain", (-40, 65), (0, 0.3), 0.5, 0.65),
)
_LEAST_NUCLEI, _LEAST_BROWN_SHARE = 10, 0.1
_NUCLEUS_CONTRAST_OD = 0.04


def is_strongly_coloured(white_rgb: tuple[int, int, int]) -> bool:
    return min(white_rgb) < _LEAST_BALANCE * max(white_rgb)


def is_near_white(white_rgb: tuple[int, int, int]) -> bool:
    """Lamps range from yellow to blue, and are never green or magenta."""
    red, green, blue = white_rgb
    least, most = _GREEN_OVER_OTHERS
    is_lamp = blue <= _MOST_BLUE_OVER_RED * red and least <= green / (red * blue) ** 0.5 <= most
    return is_lamp and not is_strongly_coloured(white_rgb) and max(white_rgb) >= _DIMMEST_WHITE


def has_dark_ground(samples: Sequence[Rgb]) -> bool:
    """As in a negative of the picture. Tissue that is mostly so dark is brown, and its nuclei are darkest."""
    pixels = np.concatenate([sample[::3, ::3].reshape(-1, 3) for sample in samples])
    lit = pixels[is_lit := highest(pixels) > BLACK]
    if not len(lit) or np.median(grey := lit.mean(axis=1)) >= _DARK_GROUND:
        return False
    if np.ptp(usual := np.median(lit, axis=0)) < _GREY_GROUND * usual.max():
        return True
    greys = (sample.mean(axis=2) for sample in samples)
    spots = [(cv2.GaussianBlur(each, (0, 0), 2) - cv2.blur(each, (31, 31)))[::3, ::3] for each in greys]
    contrast = np.concatenate(spots, axis=None)[is_lit]
    red, _, blue = np.median(lit[grey <= np.percentile(grey, 35)], axis=0)
    least = _BRIGHT_SPOTS_ON_BROWN if blue < _BROWN_GROUND * red else _BRIGHT_SPOTS
    return bool(np.mean(contrast**3) > least * np.mean(contrast**2) ** 1.5)


def impossible_tissue(samples: Sequence[Density], stained: Density) -> str | None:
    """The cause, to start a sentence. `samples` are images, and `stained` is a list of their pixels."""
    *_, second, first = np.sort(stained.std(axis=0))
    if second < _LEAST_SECOND_CHANNEL * first:
        return "Only one colour channel shows the tissue"
    side = _PATCH_PX
    patches = [
        _coloured(sample[top : top + side, left : left + side].reshape(-1, 3))
        for sample in samples
        for top in range(0, sample.shape[0], side)
        for left in range(0, sample.shape[1], side)
    ]
    judged = [(_hue(patch), saturation_of(patch)) for patch in patches if len(patch) >= _LEAST_PIXELS]
    for name, arc, least_saturation, most in _FOREIGN if judged else ():
        if np.median([np.mean(_within(hue, arc) & (s > least_saturation)) for hue, s in judged]) > most:
            return f"Much of the tissue is {name}"
    nuclei = np.concatenate(list(map(_nuclei, samples)))
    if len(nuclei) < _LEAST_NUCLEI:
        return None
    hue, saturation, density = _hue(nuclei), saturation_of(nuclei), nuclei.mean(axis=1)
    for name, arc, densities, least_saturation, most in _FOREIGN_NUCLEI:
        if np.mean(_within(hue, arc) & _within(density, densities) & (saturation > least_saturation)) > most:
            return f"Many of the nuclei are {name}"
    is_pale = np.percentile(density, 90) < _PALE_NUCLEUS_OD
    if is_pale and np.percentile(stained[:, 2] / stained[:, 0].clip(0.01), 1) > _BROWNEST_BLUE:
        return "Nothing in the tissue is blue"
    return "The brown nuclei are far paler than the blue ones" if _has_stains_exchanged(nuclei) else None


def _nuclei(sample: Density) -> Density:
    """The colour at the centre of each dark spot."""
    smooth = np.asarray(cv2.blur(sample, (3, 3)), np.float32)
    contrast = (grey := smooth.mean(axis=2)) - cv2.blur(grey, (11, 11))
    spots = smooth[(contrast >= cv2.dilate(contrast, np.ones((5, 5)))) & (contrast > _NUCLEUS_CONTRAST_OD)]
    return spots[highest(spots) > _COLOURED_OD[0]]


def _has_stains_exchanged(nuclei: Density) -> bool:
    """With red and blue exchanged, DAB looks like a dark counterstain, and haematoxylin like weak DAB."""
    tinted = nuclei[saturation_of(nuclei) > _LEAST_SATURATION / 2]
    hue, density = _hue(tinted), tinted.mean(axis=1)
    is_blue, is_brown = _within(hue, _BLUE), hue < np.mean(_RED)
    if is_blue.sum() < _LEAST_NUCLEI or is_brown.sum() < max(_LEAST_NUCLEI, _LEAST_BROWN_SHARE * len(nuclei)):
        return False
    ratio = np.percentile(density[is_brown], 90) / np.median(density[is_blue])
    return bool(ratio < _PALEST_BROWN_OVER_BLUE and np.median(hue[is_blue]) > _VIOLET_HUE)


def _coloured(pixels: Density) -> Density:
    strongest, (least, most) = highest(pixels), _COLOURED_OD
    pixels = pixels[(strongest > least) & (strongest < most)]
    return pixels[saturation_of(pixels) > _LEAST_SATURATION]


def _hue(pixels: Density) -> Density:
    red, green, blue = pixels.T
    degrees = np.degrees(np.arctan2((2 * green - red - blue) / 3**0.5, blue - red))
    return (degrees - _BROWN[0]) % 360 + _BROWN[0]


def _within(values: Density, span: tuple[float, float]) -> NDArray[np.bool_]:
    return (values >= span[0]) & (values < span[1])
