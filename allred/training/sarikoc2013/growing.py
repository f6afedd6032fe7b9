"""Section 3.5: grows and prunes a Functional Tree, with the appendix's settings (-I 15 -F 0 -M 15 -W 0).

Each node refines its parent's logistic model on its own examples. The model's class probabilities join the
features as candidates for a C4.5 split. Pruning then keeps the best of the subtree, the model and one class.
"""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from allred.methods.sarikoc2013.tree import (
    ClassLeaf,
    FeatureSplit,
    FunctionalTree,
    Logistic,
    ModelLeaf,
    ModelSplit,
    Node,
)
from allred.training.sarikoc2013.entropy import Labels, Matrix, bits_after_cuts, information_bits
from allred.training.sarikoc2013.logitboost import Coefficients, boosted, probabilities

BOOSTING_ITERATIONS = 15
MIN_EXAMPLES = 15

_PRUNING_CONFIDENCE = 0.1
# C4.5's own tolerances.
_TIE = 1e-6
_LEAST_GAP = 1e-5
_GAIN_SLACK = 1e-3


def grow_tree(
    values: Matrix, labels: Labels, features: Sequence[str], classes: Sequence[str]
) -> FunctionalTree:
    blank = np.zeros((len(classes), len(features) + 1))
    return FunctionalTree(tuple(classes), _subtree(values, labels, blank, features)[0])


def _subtree(
    values: Matrix, labels: Labels, inherited: Coefficients, features: Sequence[str]
) -> tuple[Node, float]:
    """The pruned subtree, and how many errors to expect from it."""
    count, counts = len(labels), np.bincount(labels)
    as_class = ClassLeaf(count, int(counts.argmax())), expected_errors(count - int(counts.max()), count)
    if count < 2 * MIN_EXAMPLES or counts.max() == count:
        return as_class

    coefficients = boosted(inherited, values, labels, BOOSTING_ITERATIONS)
    predicted = probabilities(coefficients, values)
    candidates = np.vstack([predicted, values.T])
    if (split := best_split(candidates, labels, len(predicted))) is None:
        return as_class

    *weights, bias = map(tuple, coefficients.T.tolist())
    model = Logistic(bias, {name: each for name, each in zip(features, weights, strict=True) if any(each)})
    model_errors = np.count_nonzero(predicted.argmax(axis=0) != labels)
    options: list[tuple[Node, float]] = [
        as_class,
        (ModelLeaf(count, model), expected_errors(int(model_errors), count)),
    ]
    # A subtree has two leaves at least. Where even two faultless ones would be pruned, none is grown.
    if min(errors for _, errors in options) > 2 * expected_errors(0, MIN_EXAMPLES):
        tested, threshold = split
        is_above = candidates[tested] > threshold
        (at_most, errors_at_most), (above, errors_above) = (
            _subtree(values[side], labels[side], coefficients, features) for side in (~is_above, is_above)
        )
        inner = (
            ModelSplit(model, tested, threshold, at_most, above)
            if tested < len(predicted)
            else FeatureSplit(features[tested - len(predicted)], threshold, at_most, above)
        )
        options.append((inner, errors_at_most + errors_above))
    fewest = min(errors for _, errors in options)
    return next(option for option in options if option[1] < fewest + _TIE * count)


def best_split(
    candidates: Matrix, labels: Labels, class_count: int, min_examples: int = MIN_EXAMPLES
) -> tuple[int, float] | None:
    """C4.5's choice among rows of candidates: the best gain ratio of those with at least average gain."""
    count, rows = len(labels), np.arange(len(candidates))
    order = candidates.argsort(axis=1)
    ordered = np.take_along_axis(candidates, order, axis=1)
    below = np.arange(1, count)
    least_side = np.clip(0.1 * count / class_count, min_examples, 25) - _TIE
    is_cut = (ordered[:, :-1] + _LEAST_GAP < ordered[:, 1:]) & (
        np.minimum(below, count - below) >= least_side
    )

    gains = (
        np.where(is_cut, information_bits(np.bincount(labels)) - bits_after_cuts(labels[order]), 0) / count
    )
    cut = np.argmax(gains >= gains.max(axis=1, keepdims=True) - _TIE, axis=1)
    # Quinlan's charge for having had many cuts to choose from.
    gain = gains[rows, cut] - np.log2(np.maximum(is_cut.sum(axis=1), 1)) / count
    is_useful = gain > _TIE
    if not is_useful.any():
        return None
    ratio = gain * count / information_bits(np.array([below[cut], count - below[cut]]))
    ratio[~is_useful | (gain < gain[is_useful].mean() - _GAIN_SLACK)] = 0
    best = int(np.argmax(ratio >= ratio.max() - _TIE))
    return best, float(ordered[best, cut[best]] + _TIE)


def expected_errors(errors: int, count: int, confidence: float = _PRUNING_CONFIDENCE) -> float:
    """C4.5's pessimistic estimate: the upper confidence limit of the error rate, times the examples."""
    if errors == 0:
        return count * (1 - confidence ** (1 / count))
    if errors == count:
        return count
    z = NormalDist().inv_cdf(1 - confidence)
    rate, z_squared = (errors + 0.5) / count, z**2
    spread = z * (rate * (1 - rate) / count + z_squared / (4 * count**2)) ** 0.5
    return count * (rate + z_squared / (2 * count) + spread) / (1 + z_squared / count)
