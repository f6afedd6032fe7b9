"""Evens out scanners' tone curves, which can halve or double every optical density.

Thick DAB is nearly black, so saturated nuclei are to a scan what glass is at the other end: a fixed point.
"""

import numpy as np
from numpy.typing import NDArray

_MIN_POSITIVES = 20
_MIN_NEGATIVES = 10
# Blue density over red is about 2 in thin DAB, and near 1 once it saturates. Each test fades over a range.
_BLUE_OVER_RED = (1.3, 1.45)
_RED_OVER_COUNTERSTAIN = (1.8, 2.3)
# The gain at each mean density of the saturated nuclei. On most scanners that lies between 0.7 and 1.2.
_BLACK_OD = (0.4, 0.5, 0.7, 1.2, 1.8)
_GAIN = (2.4, 2.0, 1.0, 1.0, 0.6)


def contrast_gain(density: NDArray[np.float32], is_positive: NDArray[np.bool_]) -> float | None:
    """The factor for measured DAB, from each nucleus's RGB density. It is 1 unless some are saturated.

    None means too few nuclei to tell.
    """
    positive, negative = density[is_positive], density[~is_positive]
    if len(positive) < max(_MIN_POSITIVES, 0.02 * len(density)) or len(negative) < _MIN_NEGATIVES:
        return None
    darkness = positive.mean(axis=1)
    red, green, blue = np.median(positive[darkness >= np.percentile(darkness, 80)], axis=0)
    black_od = (red + green + blue) / 3
    gain = float(np.interp(black_od, _BLACK_OD, _GAIN))
    # Thin DAB over a heavy counterstain is grey too, but then the negative nuclei are as dark in red.
    is_grey = np.interp(blue / max(red, 0.01), _BLUE_OVER_RED, (1, 0))
    is_dark = np.interp(red / max(np.percentile(negative[:, 0], 80), 0.01), _RED_OVER_COUNTERSTAIN, (0, 1))
    return gain if gain < 1 else float(1 + (gain - 1) * is_grey * is_dark)
