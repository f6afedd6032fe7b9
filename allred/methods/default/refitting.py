"""Refits the tumour call for one image, from the nuclei that a person has shown to be tumour or stroma."""

import numpy as np
from numpy.typing import NDArray

from allred.methods.default.doubt import Mask
from allred.methods.default.neighbours import Neighbours
from allred.methods.default.taught import counterstain_od
from allred.methods.default.tuning import TUNING
from allred.methods.interface import FEATURES, NO_EXAMPLE, Columns
from allred.slides.slide import PixelSize

Values = NDArray[np.float32]

_MOST_ROWS = 2000


def logit_shift(found: Columns, margin: Values, pixel_size: PixelSize) -> Values:
    """A change of the network's last layer, as its effect on each nucleus.

    `margin` is how far each logit lies above its limit. Examples that the call gets mostly right teach
    nothing, and only hold their nuclei in place: fitting their few errors would do harm elsewhere.
    """
    is_example = found["example"] != NO_EXAMPLE
    is_tumor = np.where(is_example, found["example"] > 0, margin >= 0)
    nearby = Neighbours.of(found, pixel_size)
    is_lesson = np.zeros(len(margin), bool)
    for kind in is_example & is_tumor, is_example & ~is_tumor:
        is_wrong = kind & (is_tumor != (margin >= 0))
        is_lesson |= kind & (2 * nearby.sum(is_wrong) >= nearby.sum(kind) + 1)
    if not is_lesson.any():
        return np.zeros_like(margin)

    # The other nuclei hold on to their calls, so one kind of example moves only what looks like it.
    sets = [
        (_some(among & (is_tumor == kind)), weight)
        for among, weight in ((is_example, 1), (~is_example, TUNING.unmarked_weight))
        for kind in (False, True)
    ]
    rows = np.concatenate([chosen for chosen, _ in sets])
    weights = np.concatenate([np.full(len(chosen), weight / max(1, len(chosen))) for chosen, weight in sets])
    looks = _looks(found, pixel_size)
    return looks @ refit(
        looks[rows], margin[rows], is_tumor[rows], is_lesson[rows], weights, TUNING.refit_ridge
    )


def refit(
    looks: Values, margin: Values, is_tumor: Mask, is_lesson: Mask, weights: NDArray, ridge: float
) -> Values:
    """A weight for each look, that moves the lessons clear of the limit and keeps the others on their side.

    The loss grows only linearly, so that a large patch that was called wrongly can be outvoted.
    """
    from scipy.optimize import minimize

    sign = np.where(is_tumor, 1, -1)
    signed_looks = looks * sign[:, None]
    shortfall = np.where(is_lesson, 1, np.minimum(sign * margin, 1)) - sign * margin

    def loss(change: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        missed = (shortfall - signed_looks @ change).clip(0)
        smooth = np.hypot(missed, 0.5)
        slope = 2 * ridge * change - (weights * missed / smooth) @ signed_looks
        return weights @ smooth + ridge * change @ change, slope

    return minimize(loss, np.zeros(looks.shape[1]), jac=True, method="L-BFGS-B").x.astype(np.float32)


def _some(mask: Mask) -> NDArray[np.intp]:
    rows = np.flatnonzero(mask)
    return rows[:: len(rows) // _MOST_ROWS + 1]


def _looks(found: Columns, pixel_size: PixelSize) -> Values:
    """The network's features, and how blue and how clear the nuclei are, which tells blood from tumour."""
    columns = [*found[FEATURES].T, counterstain_od(found), found["centre"]]
    close = Neighbours.of(found, pixel_size, TUNING.sharing_um)
    looks = np.ones((len(columns) + 1, len(found["tumor"])), np.float32)
    for look, column in zip(looks, columns, strict=False):
        look[:] = close.mean(column)
        look -= look.mean()
    variance = np.array([look.var() for look in looks[:-1]]) + 1e-9
    looks[:-3] /= np.sqrt(variance[:-2].sum())
    looks[-3:-1] *= TUNING.nucleus_look_weight / np.sqrt(variance[-2:, None])
    return looks.T
