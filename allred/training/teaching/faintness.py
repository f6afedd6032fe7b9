"""Learns how faint an object people still mark as a nucleus."""

from collections.abc import Sequence

import numpy as np

from allred.methods.default.parameters import Parameters
from allred.training.teaching.measured import PEAK_FACTORS, Measured, with_lower_peaks

_DOTS_FOR_A_STEP = 3


def with_peak_limits(slides: Sequence[Measured], start: Parameters) -> Parameters:
    """Lower limits pay if the objects that they add are marked at least half as often as other nuclei."""
    candidates = [with_lower_peaks(start, factor) for factor in PEAK_FACTORS]
    gain = -_DOTS_FOR_A_STEP * np.arange(len(candidates), dtype=float)
    for slide in slides:
        if len(slide.labelled.dots):
            paired, found = np.transpose([slide.remembered(_paired_and_found, each) for each in candidates])
            gain += paired - found * paired[0] / max(found[0], 1) / 2
    return candidates[gain.argmax()]


def _paired_and_found(slide: Measured, parameters: Parameters) -> tuple[int, int]:
    pairing = slide.pairing(parameters)
    return len(pairing.dot_rows), int(pairing.members.scored.sum())
