"""Which peaks of the centre map are nuclei."""

import numpy as np
from numpy.typing import NDArray

from allred.methods.default.neighbours import Neighbours
from allred.methods.default.parameters import Parameters
from allred.methods.default.tuning import TUNING
from allred.methods.interface import Columns
from allred.slides.stains import highest


def are_nuclei(found: Columns, neighbours: Neighbours, parameters: Parameters) -> NDArray[np.bool_]:
    """The height that a peak needs follows the counterstain nearby, and is greater for a pale object."""
    is_blue = (found["centre"] >= max(parameters.min_centre)) & (found["stained"] < parameters.min_stained)
    total_od = neighbours.sum(is_blue * found["density"][:, 0]) + np.mean(TUNING.counterstain_od)
    counterstain_od = total_od / (neighbours.sum(is_blue) + 1)
    paleness = (1 - highest(found["density"]) / counterstain_od.clip(0.01)).clip(0, 1)
    least = np.interp(counterstain_od, TUNING.counterstain_od, parameters.min_centre)
    return found["centre"] >= (1 + paleness) * least
