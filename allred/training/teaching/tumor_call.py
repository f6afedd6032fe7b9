"""Learns what people call tumour: the refit that examples make on one image, made once for all."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from allred.methods.default.maps import logit
from allred.methods.default.neighbours import Neighbours
from allred.methods.default.parameters import Parameters
from allred.methods.default.refitting import refit
from allred.methods.default.taught import WEIGHTS, described
from allred.methods.default.tumor import tumor_limits
from allred.methods.default.tuning import TUNING
from allred.training.teaching.measured import Measured

MIN_NUCLEI = 10
_MOST_ROWS = 1000
"""Of each kind from one slide, so that a large one does not decide alone."""
_STIFFNESS = 10.0
"""Holds the weights near the starting model's."""
_CLEAR_LOGITS = 3
"""Labelled nuclei are moved this far past the limit, so that those of other slides get past it too."""
_UNLABELLED_SHARE = 0.2
"""Unlabelled nuclei keep the starting model's answer, with this share of the labels' weight."""
_MOST_WEIGHTS = 1, 2, 5
"""Of an unlabelled, another and a tumour nucleus. Losing tumour is the worse error."""
_LEAST_WRONG_SHARE = 0.01


class _Rows(NamedTuple):
    inputs: NDArray[np.float32]
    margin: NDArray[np.float32]
    """How far the network's logit lies above the limit."""
    said: NDArray[np.int8]


def with_tumor_weights(slides: Sequence[Measured], start: Parameters) -> Parameters:
    # The same nuclei and limits, whatever else has been taught.
    untaught = replace(
        start, grade_limits_od=Parameters().grade_limits_od, stained_limits=(0, 1), tumor_weights=()
    )
    inputs, margin, said = map(
        np.concatenate, zip(*(s.remembered(_rows, untaught) for s in slides), strict=True)
    )
    prior = np.array(start.tumor_weights or np.zeros(WEIGHTS))
    margin, is_labelled = margin + inputs @ prior, said >= 0
    if (said == (margin < 0)).sum() < max(MIN_NUCLEI, _LEAST_WRONG_SHARE * is_labelled.sum()):
        return start  # it agrees with them already
    shares = (
        np.array([_UNLABELLED_SHARE, 0.5, 0.5])
        * is_labelled.sum()
        / np.bincount(said + 1, minlength=3).clip(1)
    )
    weights = np.minimum(shares, _MOST_WEIGHTS)[said + 1]
    is_tumor = np.where(is_labelled, said > 0, margin >= 0)
    fitted = prior + _CLEAR_LOGITS * refit(
        inputs, margin / _CLEAR_LOGITS, is_tumor, is_labelled, weights, _STIFFNESS
    )
    return replace(start, tumor_weights=tuple(fitted.round(4).tolist()))


def _rows(slide: Measured, parameters: Parameters) -> _Rows:
    pairing, size = slide.pairing(parameters), slide.pixel_size
    cells, said = pairing.cells, pairing.their_tumor
    is_nucleus = np.isin(slide.found["x_px"] + 1j * slide.found["y_px"], cells.x_px + 1j * cells.y_px)
    found = {name: column[is_nucleus] for name, column in slide.found.items()}
    if not len(cells):
        return _Rows(np.empty((0, WEIGHTS), np.float32), found["tumor"], said)
    order = np.random.default_rng(0).permutation(len(said))
    rows = np.concatenate([order[said[order] == kind][:_MOST_ROWS] for kind in (-1, 0, 1)])
    own, nearby = described(found), Neighbours.of(found, size)
    inputs = np.column_stack([own[rows], *(nearby.mean(column)[rows] for column in own.T)])
    around = Neighbours.of(found, size, TUNING.surest_within_um)
    _, limit, _ = tumor_limits(found["tumor"], cells.grade > 0, around, parameters)
    return _Rows(inputs, (logit(found["tumor"]) - logit(limit))[rows], said[rows])
