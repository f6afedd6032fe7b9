"""Which peaks of the centre map are nuclei."""

import numpy as np
from numpy.typing import NDArray

from allred.methods.default.neighbours import Neighbours
from allred.methods.interface import Columns

# Red density of the counterstained nuclei nearby, from faint to strong.
_COUNTERSTAIN_OD = (0.14, 0.25)
_USUAL_COUNTERSTAIN_OD = 0.2
_CLEAR = 0.3
# A peak's density over that counterstain's, from pale to dark, and the factor on the height that it needs.
_DARKNESS = (0.3, 1.3)
_DEMAND = (1.5, 0.8)


def are_nuclei(found: Columns, neighbours: Neighbours, min_centre: tuple[float, float]) -> NDArray[np.bool_]:
    """A faint counterstain gives low peaks on true nuclei, and a strong one false peaks on blue cytoplasm."""
    is_blue = (found["centre"] >= _CLEAR) & (found["stained"] < _CLEAR)
    total_od = neighbours.sum(is_blue * found["density"][:, 0]) + _USUAL_COUNTERSTAIN_OD
    counterstain_od = total_od / (neighbours.sum(is_blue) + 1)
    demand = np.interp(found["density"].max(axis=1) / counterstain_od, _DARKNESS, _DEMAND)
    return found["centre"] >= demand * np.interp(counterstain_od, _COUNTERSTAIN_OD, min_centre)
