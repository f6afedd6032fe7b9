"""Learns how faint an object people still mark as a nucleus."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from allred.methods.default.parameters import Parameters
from allred.training.teaching.measured import Measured

_DOTS_FOR_A_STEP = 3
# Never higher: an unmarked nucleus may only have been passed over.
_PEAK_FACTORS = 1, 0.8, 0.65, 0.5
_LEAST_PEAK = 0.03


def probing(start: Parameters) -> Parameters:
    """What to measure with, so that any lesson can be tried afterwards."""
    return replace(_with_lower_peaks(start, min(_PEAK_FACTORS)), tumor_weights=())


def _with_lower_peaks(parameters: Parameters, factor: float) -> Parameters:
    faint, strong = (round(max(factor * peak, min(peak, _LEAST_PEAK)), 4) for peak in parameters.min_centre)
    return replace(parameters, min_centre=(faint, strong))


def with_peak_limits(slides: Sequence[Measured], start: Parameters) -> Parameters:
    """Lower limits pay if the objects that they add are marked at least half as often as other nuclei."""
    candidates = [_with_lower_peaks(start, factor) for factor in _PEAK_FACTORS]
    gain = -_DOTS_FOR_A_STEP * np.arange(len(candidates), dtype=float)
    for slide in slides:
        if len(slide.labelled.dots):
            paired, found = np.transpose([slide.remembered(_paired_and_found, each) for each in candidates])
            gain += paired - found * paired[0] / max(found[0], 1) / 2
    return candidates[gain.argmax()]


def _paired_and_found(slide: Measured, parameters: Parameters) -> tuple[int, int]:
    pairing = slide.pairing(parameters)
    return len(pairing.dot_rows), int(pairing.members.scored.sum())
