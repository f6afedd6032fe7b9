"""From the stain measured in and around each nucleus to its DAB, and what a reader should know about that."""

import numpy as np
from numpy.typing import NDArray

from allred.methods.default.contrast import contrast_gain
from allred.methods.interface import Columns
from allred.result import Flag

_CLEARLY_BROWN_OD = 0.15
_HEAVY_BACKGROUND_OD = 0.12


def nuclear_dab(found: Columns, min_stained: float) -> tuple[NDArray[np.float32], list[Flag]]:
    """DAB above the surroundings; none where the network takes the brown for ink, pigment or cytoplasm."""
    around_od = found["around_od"].clip(0)
    excess_od = found["inside_od"] - around_od
    dab_od = np.where(found["stained"] >= min_stained, excess_od.clip(0), 0)
    gain = contrast_gain(found["density"], dab_od >= _CLEARLY_BROWN_OD)

    flags = []
    if abs(gain - 1) > 0.1:
        message = (
            f"The scan's contrast is unusually {'low' if gain > 1 else 'high'}, judging by its darkest nuclei, "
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
        message = f"{share:.0%} of the cells are browner in the cytoplasm than in the nucleus, and count as negative."
        flags.append(Flag("cytoplasmic_stain", message, from_image=True))
    return (gain * dab_od).round(3).astype(np.float32), flags
