"""Class entropy on both sides of every cut: the ground shared by C4.5's splits and the discretiser."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

Labels = NDArray[np.intp]
"""Class numbers, from 0."""
Matrix = NDArray[np.float64]
"""A row for each example, a column for each feature."""


def information_bits(counts: NDArray[np.integer]) -> NDArray[np.float64]:
    """Entropy times the number of examples, for class counts on the first axis."""
    total = counts.sum(axis=0)
    return (xlogy(total, total) - xlogy(counts, counts).sum(axis=0)) / np.log(2)


def bits_after_cuts(ordered: Labels) -> NDArray[np.float64]:
    """The information left on both sides of a cut after each label but the last, along the last axis."""
    count = ordered.shape[-1]
    sizes = np.arange(count + 1)
    n_log_n = xlogy(sizes, sizes) / np.log(2)
    bits = n_log_n[1:-1] + n_log_n[-2:0:-1]
    for label in np.flatnonzero(np.bincount(ordered.ravel())):
        so_far = np.cumsum(ordered == label, axis=-1)
        before = so_far[..., :-1]
        bits = bits - n_log_n[before] - n_log_n[so_far[..., -1:] - before]
    return bits
