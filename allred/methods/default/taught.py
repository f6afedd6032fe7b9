"""A laboratory's own tumour call: a linear shift of the tissue network's logit, from `allred train`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from allred.methods.default import maps
from allred.methods.default.neighbours import Neighbours
from allred.methods.interface import FEATURES, Columns
from allred.slides.stains import DAB

WEIGHTS = 2 * (48 + 4)
"""For what `described` gives: of the nucleus itself, and then of the mean nearby."""
_SHIFTS = "taught_shifts"


def counterstain_od(found: Columns) -> NDArray[np.floating]:
    """Each nucleus's red density, without what its DAB adds."""
    return found["density"][:, 0] - DAB[0] * found["inside_od"]


def described(found: Columns) -> NDArray[np.float32]:
    """The tissue, and how blue and how clear each nucleus is, on like scales. Its DAB is left out."""
    logits = maps.logit(found["tumor"]), maps.logit(found["centre"])
    columns = 2 * np.log1p(found[FEATURES].astype(np.float32)), *logits, 15 * counterstain_od(found)
    return np.column_stack([*columns, np.ones(len(found["tumor"]))]).astype(np.float32)


def with_shifts(found: Columns, weights: Sequence[float]) -> Columns:
    """Two numbers for each nucleus, so that its features need not be kept."""
    if not weights:
        return found
    return found | {_SHIFTS: described(found) @ np.array(weights, np.float32).reshape(2, -1).T}


def taught_probability(found: Columns, neighbours: Neighbours) -> NDArray[np.float32]:
    if _SHIFTS not in found:
        return found["tumor"]
    own, shared = found[_SHIFTS].T
    return maps.sigmoid(maps.logit(found["tumor"]) + own + neighbours.mean(shared))
