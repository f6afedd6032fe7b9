"""Learns what people call tumour: a logistic regression on top of the tissue network's answer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from allred.methods.default.maps import logit
from allred.methods.default.neighbours import Neighbours
from allred.methods.default.parameters import Parameters
from allred.methods.default.taught import WEIGHTS, described
from allred.methods.default.tumor import tumor_limits
from allred.methods.default.tuning import TUNING
from allred.training.teaching.measured import Measured

MIN_NUCLEI = 10
_MOST_ROWS = 1000
"""Of each kind from one slide, so that a large one does not decide alone."""
_STIFFNESS = 10.0
"""Holds the weights near the starting model's."""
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
    counts, labelled = np.bincount(said + 1, minlength=3), (said >= 0).sum()
    prior = np.array(start.tumor_weights or np.zeros(WEIGHTS))
    if (said == (margin + inputs @ prior < 0)).sum() < max(MIN_NUCLEI, _LEAST_WRONG_SHARE * labelled):
        return start  # it agrees with them already
    shares = np.array([_UNLABELLED_SHARE, 0.5, 0.5]) * labelled / counts.clip(1)
    weight = np.minimum(shares, _MOST_WEIGHTS)[said + 1]
    target = np.where(said < 0, expit(margin + inputs @ prior), said)
    inputs = inputs.astype(float)

    def loss(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logits, moved = margin + inputs @ weights, weights - prior
        return (
            weight @ (np.logaddexp(0, logits) - target * logits) + _STIFFNESS * moved @ moved / 2,
            (weight * (expit(logits) - target)) @ inputs + _STIFFNESS * moved,
        )

    def curvature(weights: NDArray[np.float64]) -> NDArray[np.float64]:
        share = expit(margin + inputs @ weights)
        return (inputs.T * (weight * share * (1 - share))) @ inputs + _STIFFNESS * np.eye(len(prior))

    fitted = minimize(loss, prior, jac=True, hess=curvature, method="trust-exact", tol=0.01).x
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
