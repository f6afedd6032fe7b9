"""The tissue network's map of tumour, and which nuclei it makes tumour."""

import cv2
import numpy as np
from numpy.typing import NDArray

from allred.methods.default import maps
from allred.methods.default.doubt import Call, Mask
from allred.methods.default.neighbours import Neighbours
from allred.methods.default.parameters import Parameters
from allred.methods.default.refitting import logit_shift
from allred.methods.default.tuning import TUNING
from allred.methods.interface import FEATURES, NO_EXAMPLE, Columns
from allred.methods.runtime import Network
from allred.slides.slide import PixelSize

Values = NDArray[np.float32]

_CELL_PX = 8


def tumor_columns(network: Network, codes: NDArray[np.uint8], x_px: Values, y_px: Values) -> Columns:
    """For each nucleus of a tile. `codes` is the tile, halved; the positions are in the tile's pixels."""
    output = network(codes[None])[0]
    probability = maps.sigmoid(output[0])
    cells = (y_px // _CELL_PX).astype(np.intp), (x_px // _CELL_PX).astype(np.intp)
    nuclei = np.zeros_like(probability)
    np.add.at(nuclei, cells, 1)
    sigma = TUNING.sharing_um / maps.PIXEL_SIZE_UM / _CELL_PX
    total, count = (cv2.GaussianBlur(m, (15, 15), sigma)[cells] for m in (probability * nuclei, nuclei))
    return {"tumor": np.asarray(total / count, np.float32), FEATURES: output[1:, *cells].T.astype(np.float16)}


def tumor_limits(
    probability: Values, is_positive: Mask, around: Neighbours, parameters: Parameters
) -> Values:
    """A row for each part of a `Call`. A faint or small-celled tumour maps lower, so the limits follow it."""

    def limit(among: Mask | bool) -> Values:
        weight = among * probability**TUNING.surest_power
        surest = around.sum(weight * probability) / around.sum(weight).clip(1e-9)
        return np.maximum(parameters.tumor_floor, parameters.tumor_share * surest)

    loose, strict = TUNING.tumor_doubt
    usual = limit(True)
    # Brown nuclei map highest, and may lift the limit above a negative tumour beside them.
    return np.stack([strict * usual, usual, np.minimum(loose * usual, limit(~is_positive))])


def tumor_call(found: Columns, limits: Values, pixel_size: PixelSize, refits: bool) -> Call:
    probability, is_example = found["tumor"], found["example"] != NO_EXAMPLE
    if refits and is_example.any():
        logit = maps.logit(probability)
        probability = maps.sigmoid(logit + logit_shift(found, logit - maps.logit(limits[1]), pixel_size))
    return Call(*np.where(is_example, found["example"] > 0, probability >= limits))
