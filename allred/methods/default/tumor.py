"""Which nuclei count as tumour. No rule uses the measured DAB, though the network sees the stain."""

import numpy as np
from numpy.typing import NDArray

from allred.methods.default.neighbours import Neighbours
from allred.methods.interface import Columns
from allred.result import Flag

_OWN_SHARE = 0.3
_CLEAR_CENTRE = 0.4
_MIN_GROUP = 2.0
_SURE_TUMOR = 0.7
_SURE_CENTRE = 0.2
# A patch is out of focus when it is soft in itself, and also much softer than the rest of the slide.
_SOFT_SHARPNESS = 0.21
_SOFT_SHARE_OF_USUAL = 0.6


def tumor_calls(
    found: Columns, neighbours: Neighbours, min_tumor: float
) -> tuple[NDArray[np.bool_], list[Flag]]:
    own = found["tumor"]
    if not len(own):
        return np.zeros(0, bool), []
    # Tumour cells come in groups, whereas specks of ink and debris lie among no clear nuclei.
    is_likely = own**_OWN_SHARE * neighbours.mean(own) ** (1 - _OWN_SHARE) >= min_tumor
    is_tumor = is_likely & (neighbours.sum(own * (found["centre"] >= _CLEAR_CENTRE)) >= _MIN_GROUP)

    # Out of focus, lymphocytes swell and pass for tumour.
    sharpness = neighbours.mean(found["sharpness"])
    is_soft = sharpness < min(_SOFT_SHARPNESS, _SOFT_SHARE_OF_USUAL * float(np.percentile(sharpness, 75)))
    flags = []
    if (share := np.sum(is_tumor & is_soft) / max(1, is_tumor.sum())) >= 0.05:
        message = f"{share:.0%} of the likely tumour nuclei lie in patches out of focus, and were left out."
        flags.append(Flag("blurred_patches", message, from_image=True))
    return is_tumor & ~is_soft, flags


def are_surely_tumor(found: Columns) -> NDArray[np.bool_]:
    return (found["tumor"] >= _SURE_TUMOR) & (found["centre"] >= _SURE_CENTRE)
