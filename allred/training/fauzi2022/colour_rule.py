"""The paper found its two colour limits by experiment; this repeats the experiment on a laboratory's dots."""

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from allred.methods.fauzi2022.blocks import weighted_hue_and_value
from allred.methods.fauzi2022.parameters import Parameters
from allred.scoring import Grade

_SCALE = 112
_CHUNK = 4096


def fitted_colour_rule(blocks: NDArray[np.uint8], grades: NDArray[np.int8], start: Parameters) -> Parameters:
    """The whole-number limits that call the fewest dots wrongly; among equals, those nearest the start."""
    chunks = [weighted_hue_and_value(blocks[row : row + _CHUNK]) for row in range(0, len(blocks), _CHUNK)]
    hue, value = np.concatenate(chunks, axis=1)
    limits = np.arange(_SCALE + 1)
    # Calling a dot negative costs an error if it is positive, and saves one if it is not.
    cost, *_ = np.histogram2d(hue, value, (limits, limits), weights=np.where(grades == Grade.N, -1, 1))
    errors = cost[::-1, ::-1].cumsum(axis=0).cumsum(axis=1)[::-1, ::-1]
    best = np.argwhere(errors == errors.min())
    hue_limit, value_limit = best[np.hypot(*(best - (start.hue_limit, start.value_limit)).T).argmin()]
    return replace(start, hue_limit=float(hue_limit), value_limit=float(value_limit))
