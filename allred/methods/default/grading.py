"""From the stain measured in and around each nucleus to its DAB, and what a reader should know about that."""

import numpy as np
from numpy.typing import NDArray

from allred.methods.default.contrast import contrast_gain
from allred.methods.default.neighbours import Neighbours
from allred.methods.interface import Columns
from allred.result import Flag

_CLEARLY_BROWN_OD = 0.15
_HEAVY_BACKGROUND_OD = 0.12
_MOST_BACKGROUND_OD = 0.2
_SURELY_STAINED = (0.6, 0.9)
_SURE_POSITIVE = 0.36
_MIN_SURE_NEARBY = 0.9
_MANY_SURE_NEARBY = 3.0


def nuclear_dab(
    found: Columns, neighbours: Neighbours, min_stained: float
) -> tuple[NDArray[np.float32], list[Flag]]:
    """DAB above the surroundings; none where the brown is taken for ink, pigment or cytoplasm."""
    around_od = found["around_od"].clip(0)
    excess_od = found["inside_od"] - around_od
    # Between crowded black nuclei there is no clear background, only their own spilled stain.
    spilled_od = (around_od - _MOST_BACKGROUND_OD).clip(0) * np.interp(
        found["stained"], _SURELY_STAINED, (0, 1)
    )
    sure_nearby = neighbours.sum(found["centre"] * found["stained"] >= _SURE_POSITIVE)
    # Saturated DAB can pass for ink and faint DAB for none. Among sure positives, the measurement decides.
    is_stain = (found["stained"] >= min_stained) | (sure_nearby >= _MANY_SURE_NEARBY)
    measured_od = (excess_od + spilled_od).clip(0) * is_stain
    # A doubtful brown object is believed beside a sure positive, but not alone in unstained tissue.
    is_believed = sure_nearby >= _MIN_SURE_NEARBY
    dab_od = measured_od * is_believed
    gain = contrast_gain(found["density"], dab_od >= _CLEARLY_BROWN_OD)

    flags = []
    doubted = np.sum((measured_od >= _CLEARLY_BROWN_OD) & ~is_believed)
    if doubted > max(0.005 * len(dab_od), 0.25 * np.sum(dab_od >= _CLEARLY_BROWN_OD)):
        message = (
            f"{doubted} isolated brown objects were not clearly stained nuclei, and count as negative. "
            "Look for faint nuclear staining."
        )
        flags.append(Flag("doubtful_positives", message, from_image=True))
    if abs(gain - 1) > 0.1:
        message = (
            f"The darkest nuclei show that the scan's contrast is unusually {'low' if gain > 1 else 'high'}, "
            f"so measured DAB was multiplied by {gain:.2f}. Check the grades."
        )
        flags.append(Flag("contrast_corrected", message, from_image=True))
    if len(dab_od) and (share := np.mean(around_od >= _HEAVY_BACKGROUND_OD)) >= 0.25:
        message = (
            f"{share:.0%} of the nuclei lie in a brown background. It was subtracted, "
            "which can hide faint staining and lower the grades."
        )
        flags.append(Flag("background_stain", message, from_image=True))
    if len(dab_od) and (share := np.mean((excess_od < -0.05) & (around_od >= 0.2))) >= 0.05:
        message = f"{share:.0%} of the cells are browner around the nucleus than in it. Check their dots."
        flags.append(Flag("cytoplasmic_stain", message, from_image=True))
    return (gain * dab_od).round(3).astype(np.float32), flags
