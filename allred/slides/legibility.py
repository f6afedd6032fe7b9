"""Whether the pixels show what the methods expect: haematoxylin and DAB, in brightfield, in focus."""

from collections.abc import Sequence

import cv2
import numpy as np

from allred.flags import Code, Flag
from allred.slides.gamut import has_dark_ground, impossible_tissue, is_near_white, is_strongly_coloured
from allred.slides.slide import BLACK, UNSCANNED, Rgb
from allred.slides.stains import SlideColour, highest, lowest, off_plane_share, saturation_of

# Colours are judged at one pixel size, so that every method declines the same slides.
_JUDGED_UM = 0.5
_MIN_STAINED_PIXELS = 200
# Of the white point. A cream lamp gives 0.85, and 0.78 in a vivid scan.
_LEAST_BLUE_OVER_RED = 0.75
_LIGHT = 110
# Green density above the other two, between the nuclei. Immunostains give 0.003 or less.
_LEAST_EOSIN_OD = 0.006
_BROWN_SHARE = 0.02
# Fields in focus measure 0.27 or more. A Gaussian blur of 1 um gives about 0.18, and of 1.5 um 0.13.
_SOFT_SHARPNESS = 0.2
_UNREADABLE_SHARPNESS = 0.15


def stain_flags(
    overview: Rgb, samples: Sequence[Rgb], colour: SlideColour, sample_um: float = _JUDGED_UM
) -> list[Flag]:
    if (zoom := sample_um / _JUDGED_UM) < 0.9:
        sizes = (np.ceil(np.multiply(sample.shape[1::-1], zoom)).astype(int).tolist() for sample in samples)
        samples = [
            np.asarray(cv2.resize(each, size, interpolation=cv2.INTER_AREA), np.uint8)
            for each, size in zip(samples, sizes, strict=True)
        ]
    # An overview hardly shows a small scan on a black ground, and samples may miss the glass.
    if _is_dark([overview[::3, ::3]]) and _is_dark(samples):
        return [
            _refusal(Code.NOT_BRIGHTFIELD, "The image is dark, as in fluorescence, not a brightfield slide.")
        ]
    white_rgb = colour.white_rgb
    not_white = _impossible(f"The background is not near white (it is {', '.join(map(str, white_rgb))})")
    if is_strongly_coloured(white_rgb):
        return [not_white]
    if has_dark_ground(samples):
        return [_impossible("The background is dark, as in a negative of the picture")]

    # No lamp is magenta. Where the clearest gaps are, they hold eosin, which must not be taken out as white.
    red, green, blue = colour.white_rgb
    colour = SlideColour((red, max(green, min(red, blue)), blue))
    densities = [colour.optical_density(cv2.blur(sample, (3, 3))[::3, ::3]) for sample in samples]
    density = np.concatenate([each.reshape(-1, 3) for each in densities])
    strongest = highest(density)
    stained = density[(strongest > 0.15) & (strongest < 1)]
    if len(stained) < _MIN_STAINED_PIXELS:
        return []
    if np.percentile(saturation_of(stained), 90) < 0.1:
        return [_refusal(Code.NO_COLOUR, "The image has no colour, so brown cannot be told from blue.")]
    if _has_eosin(stained, samples, colour):
        return [
            _refusal(Code.WRONG_STAIN, "The tissue is pink or purple, as in H&E: this is the wrong stain.")
        ]
    if not is_near_white(white_rgb):
        return [not_white]
    if cause := impossible_tissue(densities, stained):
        return [_impossible(cause)]
    return _tint_flags(colour.white_rgb)


def focus_flags(samples: Sequence[Rgb], pixel_size_um: float) -> list[Flag]:
    measured = [sharpness for rgb in samples if (sharpness := _sharpness(rgb, pixel_size_um)) is not None]
    if not measured:
        return []
    if np.median(measured) < _UNREADABLE_SHARPNESS:
        message = (
            "The tissue is too blurred to tell nuclei apart. Check the pixel size, or scan the slide again."
        )
        return [Flag(Code.TOO_BLURRED, message, declines=True, from_image=True)]
    soft_share = np.mean(np.array(measured) < _SOFT_SHARPNESS)
    if soft_share >= 0.25:
        message = f"About {soft_share:.0%} of the tissue is out of focus. Pale nuclei may be missed there."
        return [Flag(Code.BLUR, message, from_image=True)]
    return []


def _tint_flags(white_rgb: tuple[int, int, int]) -> list[Flag]:
    """A brown wash over the gaps as well as the tissue goes into the white point, where no method sees it."""
    red, green, blue = white_rgb
    if blue >= _LEAST_BLUE_OVER_RED * red:
        return []
    message = (
        f"The background is brown or yellow (white was measured as {red}, {green}, {blue}), from stain or "
        "from the lamp. It was subtracted, which can hide faint staining."
    )
    return [Flag(Code.TINTED_BACKGROUND, message, from_image=True)]


def _has_eosin(stained: np.ndarray, samples: Sequence[Rgb], colour: SlideColour) -> bool:
    """Violet haematoxylin has eosin's hue too, but lies in the nuclei, while eosin fills the gaps."""
    red, green, blue = stained.T
    is_purple = np.median(_green_excess(stained) / green.clip(0.01)) > 0.1
    if not is_purple or np.median(off_plane_share(stained)) <= 0.025:
        return False
    if np.mean(blue > 1.15 * np.maximum(red, green)) >= _BROWN_SHARE:
        return False
    between = []
    for rgb in samples:
        density = colour.optical_density(cv2.blur(rgb, (3, 3))[::2, ::2])
        between.append(cv2.erode(density, np.ones((5, 5)))[highest(density) > 0.08])
    return bool(np.median(_green_excess(np.concatenate(between))) >= _LEAST_EOSIN_OD)


def _green_excess(density: np.ndarray) -> np.ndarray:
    red, green, blue = density.T
    return green - np.maximum(red, blue)


def _is_dark(images: Sequence[Rgb]) -> bool:
    """What a scanner skipped is pure white or black, and says nothing."""
    pixels = np.concatenate([image.reshape(-1, 3) for image in images])
    darkest, brightest = lowest(pixels), highest(pixels)
    scanned = darkest[(darkest < UNSCANNED) & (brightest > BLACK)]
    return bool(np.mean(scanned > _LIGHT) < 0.01 if scanned.size else (brightest <= BLACK).any())


def _impossible(cause: str) -> Flag:
    message = (
        f"{cause}, so these are not the colours of haematoxylin and DAB. "
        "Check the stain, and that the file's colour channels were written correctly."
    )
    return Flag(Code.IMPOSSIBLE_COLOUR, message, declines=True, from_image=True)


def _sharpness(rgb: Rgb, pixel_size_um: float) -> float | None:
    """Fine detail over detail of a nucleus's size; None where there is too little of either."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine, middle, coarse = (
        cv2.GaussianBlur(grey, (0, 0), sigma_um / pixel_size_um) for sigma_um in (0.4, 0.8, 3)
    )
    contrast = float(np.std(middle - coarse))
    return float(np.std(fine - middle)) / contrast if contrast > 2 else None


def _refusal(code: str, cause: str) -> Flag:
    return Flag(
        code, f"{cause} Choose a slide stained with haematoxylin and DAB.", declines=True, from_image=True
    )
