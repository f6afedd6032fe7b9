"""LogitBoost (Friedman, Hastie and Tibshirani 2000) with one-variable regressions."""

import numpy as np
from numpy.typing import NDArray

from allred.methods.sarikoc2013.tree import softmax
from allred.training.sarikoc2013.entropy import Labels, Matrix

_MAX_RESPONSE = 3

Coefficients = NDArray[np.float64]
"""A row for each class: the weight of each feature, then the bias."""


def probabilities(coefficients: Coefficients, values: Matrix) -> NDArray[np.float64]:
    """A row for each class."""
    return softmax(coefficients[:, :-1] @ values.T + coefficients[:, -1:])


def boosted(start: Coefficients, values: Matrix, labels: Labels, iterations: int) -> Coefficients:
    """Refine a model: each iteration adds one feature's regression to each class's function."""
    coefficients, classes = start.copy(), np.arange(len(start))
    centre = values.mean(axis=0)
    centred = values - centre
    squared = centred**2
    is_member = labels == classes[:, None]
    shrinkage = (len(classes) - 1) / len(classes)

    for _ in range(iterations):
        predicted = probabilities(coefficients, values)
        residual = is_member - predicted
        # The working response is residual / weight. It is capped by raising the weight.
        weight = np.maximum(predicted * (1 - predicted), abs(residual) / _MAX_RESPONSE)
        total = weight.sum(axis=1, keepdims=True)
        if not total.all():
            break
        mean_value, mean_response = weight @ centred / total, residual.sum(axis=1, keepdims=True) / total
        squares = weight @ squared
        variation = squares - total * mean_value**2
        covariation = residual @ centred - total * mean_value * mean_response
        varies = variation > 1e-12 * squares
        if not varies.any(axis=1).all():
            break
        slopes = covariation / np.where(varies, variation, np.inf)
        best = np.where(varies, slopes * covariation, -1).argmax(axis=1)
        slope = slopes[classes, best]
        intercept = mean_response[:, 0] - slope * (mean_value[classes, best] + centre[best])
        # The softmax ignores what all classes share, so the functions are left uncentred, and sparse.
        coefficients[classes, best] += shrinkage * slope
        coefficients[:, -1] += shrinkage * intercept
    return coefficients
