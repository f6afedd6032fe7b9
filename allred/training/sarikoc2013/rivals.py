"""The classifiers that the study sets against the Functional Tree, with the appendix's settings."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from allred.methods.sarikoc2013.tree import ClassLeaf, FeatureSplit, FunctionalTree, Node
from allred.training.sarikoc2013.entropy import Labels, Matrix
from allred.training.sarikoc2013.growing import best_split, expected_errors

Kernel = Callable[[Matrix, Matrix], Matrix]

KERNELS: dict[str, Kernel] = {
    "linear": lambda a, b: a @ b.T,
    "quadratic": lambda a, b: (a @ b.T) ** 2,
    "RBF": lambda a, b: np.exp(-0.01 * cdist(a, b, "sqeuclidean")),
}

_MIN_EXAMPLES = 2
_PRUNING_CONFIDENCE = 0.25
_PRUNING_SLACK = 0.1
_SVM_TOLERANCE = 1e-3


def c45_tree(values: Matrix, labels: Labels) -> FunctionalTree:
    """As Weka's `J48 -C 0.25 -M 2`. Features and classes are named by their numbers."""
    classes = tuple(map(str, range(labels.max() + 1)))

    def leaf(rows: Labels) -> ClassLeaf:
        return ClassLeaf(len(rows), int(np.bincount(labels[rows]).argmax()))

    def sides(node: FeatureSplit, rows: Labels) -> list[tuple[Node, Labels]]:
        is_above = values[rows, int(node.feature)] > node.threshold
        return [(node.at_most, rows[~is_above]), (node.above, rows[is_above])]

    def errors(node: Node, rows: Labels, is_expected: bool = True) -> float:
        if isinstance(node, FeatureSplit):
            return sum(errors(*side, is_expected) for side in sides(node, rows))
        wrong = len(rows) - int(np.bincount(labels[rows]).max())
        return expected_errors(wrong, len(rows), _PRUNING_CONFIDENCE) if is_expected else wrong

    def grown(rows: Labels) -> Node:
        whole = leaf(rows)
        wrong = errors(whole, rows, False)
        if not wrong or not (split := best_split(values[rows].T, labels[rows], len(classes), _MIN_EXAMPLES)):
            return whole
        column = values[:, split[0]]
        is_above = column[rows] > split[1]
        middle = (column[rows[~is_above]].max() + column[rows[is_above]].min()) / 2
        threshold = float(column[column <= middle + 1e-6].max())  # C4.5 tests only values that it has seen
        node = FeatureSplit(str(split[0]), threshold, grown(rows[~is_above]), grown(rows[is_above]))
        return node if errors(node, rows, False) < wrong else whole

    def pruned(node: Node, rows: Labels) -> Node:
        """The best of a leaf, the larger branch raised to this place, and the subtree."""
        if not isinstance(node, FeatureSplit):
            return leaf(rows)
        node = FeatureSplit(node.feature, node.threshold, *(pruned(*side) for side in sides(node, rows)))
        larger, _ = max(reversed(sides(node, rows)), key=lambda side: len(side[1]))
        as_leaf, as_larger, as_it_is = (errors(each, rows) for each in (leaf(rows), larger, node))
        if as_leaf <= min(as_larger, as_it_is) + _PRUNING_SLACK:
            return leaf(rows)
        return pruned(larger, rows) if as_larger <= as_it_is + _PRUNING_SLACK else node

    every_row = np.arange(len(labels))
    return FunctionalTree(classes, pruned(grown(every_row), every_row))


def svm_votes(kernel: Kernel, train: Matrix, labels: Labels, test: Matrix) -> Matrix:
    """As Weka's `SMO -C 1`: features scaled to 0..1, and a machine with one vote for each pair of classes."""
    low, span = train.min(axis=0), np.ptp(train, axis=0)
    train, test = ((values - low) / np.where(span, span, np.inf) for values in (train, test))
    votes = np.zeros((len(test), labels.max() + 1))
    for first, second in combinations(np.unique(labels), 2):
        rows = np.flatnonzero((labels == first) | (labels == second))
        weights, bias = _machine(kernel(train[rows], train[rows]), labels[rows] == first)
        votes[
            np.arange(len(test)), np.where(kernel(test, train[rows]) @ weights + bias > 0, first, second)
        ] += 1
    return votes


def _machine(gram: Matrix, is_first: NDArray[np.bool_]) -> tuple[NDArray[np.float64], float]:
    """Sequential minimal optimisation: weight moves between the two examples that are most out of line."""
    weights, residuals = np.zeros(len(gram)), np.where(is_first, 1.0, -1.0)
    most, least = is_first * 1.0, is_first - 1.0
    while True:
        up = np.where(weights < most - 1e-12, residuals, -np.inf).argmax()
        down = np.where(weights > least + 1e-12, residuals, np.inf).argmin()
        if (gap := residuals[up] - residuals[down]) < _SVM_TOLERANCE:
            return weights, residuals[up] - gap / 2
        change = gram[up] - gram[down]
        step = min(
            gap / max(change[up] - change[down], 1e-12), most[up] - weights[up], weights[down] - least[down]
        )
        weights[up] += step
        weights[down] -= step
        residuals -= step * change
