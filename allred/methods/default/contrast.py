"""Evens out scanners' tone curves, which can halve or double every optical density.

Thick DAB is nearly black, so saturated nuclei are to a scan what glass is at the other end: a fixed point.
"""

import numpy as np
from numpy.typing import NDArray

from allred.methods.default.tuning import TUNING


def contrast_gain(positive_od: NDArray[np.float32], negative_od: NDArray[np.float32]) -> float:
    """The factor for one region's DAB, from its nuclei's RGB densities. It is 1 unless some are saturated."""
    if len(positive_od) < TUNING.black_point_nuclei:
        return 1.0
    darkness = positive_od.mean(axis=1)
    darkest = np.median(positive_od[darkness >= np.percentile(darkness, TUNING.extreme_percentile)], axis=0)
    gain = float(np.clip(TUNING.black_od / darkest.mean(), *TUNING.gain_range))
    if gain <= 1:
        return gain
    # Thin DAB over a heavy counterstain is grey too. Then no nucleus is brown, or the blue ones are as dark.
    red, _, blue = positive_od.clip(0.01).T
    brownest = np.percentile(blue / red, TUNING.extreme_percentile)
    is_grey = np.interp(darkest[2] / max(darkest[0], 0.01), TUNING.grey_blue_over_red, (1, 0))
    is_saturated = is_grey * np.interp(brownest, TUNING.grey_blue_over_red, (0, 1))
    if len(negative_od) >= TUNING.black_point_nuclei:
        counterstain_od = max(np.percentile(negative_od[:, 0], TUNING.extreme_percentile), 0.01)
        is_saturated *= np.clip(darkest[0] / counterstain_od - TUNING.black_over_counterstain + 1, 0, 1)
    return float(1 + (gain - 1) * is_saturated)
