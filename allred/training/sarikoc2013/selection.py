"""Section 3.3: correlation-based feature selection (Hall 1999), with the defaults of Weka's CfsSubsetEval."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from allred.training.sarikoc2013.entropy import Labels, Matrix, bits_after_cuts, information_bits

_PATIENCE = 5
"""The search keeps this many open subsets, and ends after as many expansions without a better one."""
_LEAST_IMPROVEMENT = 1e-5
_NEGLIGIBLE = 1e-6


def select_features(values: Matrix, labels: Labels) -> list[int]:
    """Columns that tell the class and do not repeat each other, in rising order."""
    bins = [discretised(column, labels) for column in values.T]
    relevance = np.array([symmetrical_uncertainty(column, labels) for column in bins])
    redundancy = np.eye(len(bins))
    for a, b in combinations(range(len(bins)), 2):
        # Calling an uninformative feature wholly redundant keeps it out.
        redundancy[a, b] = redundancy[b, a] = symmetrical_uncertainty(bins[a], bins[b]) or 1

    chosen = _best_first(relevance, redundancy)
    # Hall's "locally predictive" step: a feature also joins if it is closer to the class than to any chosen.
    for column in np.argsort(-relevance, kind="stable").tolist():
        if column not in chosen and (redundancy[column, chosen] <= relevance[column]).all():
            chosen.append(column)
    return sorted(chosen)


def discretised(values: NDArray[np.float64], labels: Labels) -> Labels:
    """Bin numbers by Fayyad and Irani's rule: cut again while the cut saves more bits than it costs."""
    order = np.argsort(values, kind="stable")
    values, labels = values[order], labels[order]
    starts_bin = np.zeros(len(values), bool)
    waiting = [(0, len(values))]
    while waiting:
        start, end = waiting.pop()
        if size := _worthwhile_cut(values[start:end], labels[start:end]):
            starts_bin[start + size] = True
            waiting += [(start, start + size), (start + size, end)]
    bins = np.empty(len(values), np.intp)
    bins[order] = np.cumsum(starts_bin)
    return bins


def symmetrical_uncertainty(first: Labels, second: Labels) -> float:
    """Mutual information over the mean entropy: 0 for independent codes, 1 for equivalent ones."""
    apart = information_bits(np.bincount(first)) + information_bits(np.bincount(second))
    together = information_bits(np.bincount(first * (second.max() + 1) + second))
    uncertainty = 2 * (1 - together / apart) if apart > _NEGLIGIBLE else 0
    # Single precision makes equal correlations compare as equal, whatever the order of their sums.
    return float(np.float32(uncertainty)) if uncertainty > _NEGLIGIBLE else 0


def _worthwhile_cut(values: NDArray[np.float64], labels: Labels) -> int:
    """How many of the sorted values lie below the best cut; 0 if there should be none."""
    possible = np.flatnonzero(values[:-1] < values[1:])
    if not len(possible):
        return 0
    bits = bits_after_cuts(labels)[possible]
    size = possible[np.argmax(bits <= bits.min() + 1e-9)] + 1
    parts = [np.bincount(part) for part in (labels, labels[:size], labels[size:])]
    whole, below, above = (np.count_nonzero(part) * information_bits(part) / part.sum() for part in parts)
    cost_bits = (
        np.log2(len(possible)) + np.log2(3.0 ** np.count_nonzero(parts[0]) - 2) - whole + below + above
    )
    return int(size) if information_bits(parts[0]) - bits.min() > max(cost_bits, _NEGLIGIBLE) else 0


def _best_first(relevance: NDArray[np.float64], redundancy: NDArray[np.float64]) -> list[int]:
    """A forward search for the subset of greatest worth, the paper's equation 2."""
    best: list[int] = []
    best_worth, fruitless = 0.0, 0
    open_subsets = [(best_worth, best)]
    while open_subsets and fruitless < _PATIENCE:
        _, subset = open_subsets.pop(0)
        shared = redundancy[subset]
        spread = shared[:, subset].sum() + 2 * shared.sum(axis=0) + 1
        worths = (relevance[subset].sum() + relevance) / np.sqrt(spread)
        larger = [(worth, [*subset, new]) for new, worth in enumerate(worths.tolist()) if new not in subset]
        fruitless += 1
        for worth, candidate in larger:
            if worth > best_worth + _LEAST_IMPROVEMENT:
                best, best_worth, fruitless = candidate, worth, 0
        open_subsets = sorted(open_subsets + larger, key=lambda entry: -entry[0])[:_PATIENCE]
    return list(best)
