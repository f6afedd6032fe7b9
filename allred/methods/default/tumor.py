"""Which nuclei count as tumour. No rule uses the measured DAB, though the network sees the stain."""

import numpy as np
from numpy.typing import NDArray

from allred.methods.default.neighbours import Neighbours
from allred.methods.interface import Columns

_OWN_SHARE = 0.3
_CROWDING_PER_MM2 = (6000, 11000)
_DEMAND = (1.0, 2.8)
_CLEAR_CENTRE = 0.4
_MIN_GROUP = 2.0
_SURE_TUMOR = 0.7
# A patch is out of focus when it is soft in itself, and also much softer than the rest of the slide.
_SOFT_SHARPNESS = 0.21
_SOFT_SHARE_OF_USUAL = 0.6


def are_tumor(found: Columns, neighbours: Neighbours, min_tumor: float) -> NDArray[np.bool_]:
    own = found["tumor"]
    # Lymphocytes and cellular stroma are packed more closely than most tumour, so a crowd needs more proof.
    demand = np.interp(neighbours.per_mm2(), _CROWDING_PER_MM2, _DEMAND)
    is_likely = own**_OWN_SHARE * neighbours.mean(own) ** (1 - _OWN_SHARE) >= demand * min_tumor
    # Tumour cells come in groups, whereas specks of ink and debris lie among no clear nuclei.
    return is_likely & (neighbours.sum(own * (found["centre"] >= _CLEAR_CENTRE)) >= _MIN_GROUP)


def are_blurred(found: Columns, neighbours: Neighbours) -> NDArray[np.bool_]:
    """Out of focus, lymphocytes swell and pass for tumour."""
    sharpness = neighbours.mean(found["sharpness"])
    usual = float(np.percentile(sharpness, 75)) if len(sharpness) else 0
    return sharpness < min(_SOFT_SHARPNESS, _SOFT_SHARE_OF_USUAL * usual)


def are_surely_tumor(found: Columns) -> NDArray[np.bool_]:
    return found["tumor"] >= _SURE_TUMOR
