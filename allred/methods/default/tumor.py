"""The tissue network's map of tumour, and which nuclei it makes tumour."""

import cv2
import numpy as np
from numpy.typing import NDArray

from allred.methods.default import maps
from allred.methods.default.doubt import Call
from allred.methods.default.parameters import Parameters
from allred.methods.default.tuning import TUNING
from allred.methods.runtime import Network

Values = NDArray[np.float32]

_CELL_PX = 8


def tumor_probability(network: Network, codes: NDArray[np.uint8], x_px: Values, y_px: Values) -> Values:
    """For each nucleus of a tile. `codes` is the tile, halved; the positions are in the tile's pixels."""
    probability = maps.sigmoid(network(codes[None])[0, 0])
    cells = (y_px // _CELL_PX).astype(np.intp), (x_px // _CELL_PX).astype(np.intp)
    nuclei = np.zeros_like(probability)
    np.add.at(nuclei, cells, 1)
    sigma = TUNING.sharing_um / maps.PIXEL_SIZE_UM / _CELL_PX
    total, count = (cv2.GaussianBlur(m, (15, 15), sigma)[cells] for m in (probability * nuclei, nuclei))
    return np.asarray(total / count, np.float32)


def tumor_call(probability: Values, parameters: Parameters) -> Call:
    """For the nuclei of one region."""
    surest = float(np.percentile(probability, TUNING.surest_percentile))
    limit = max(parameters.tumor_floor, parameters.tumor_share * surest)
    loose, strict = TUNING.tumor_doubt
    return Call(probability >= strict * limit, probability >= limit, probability >= loose * limit)
