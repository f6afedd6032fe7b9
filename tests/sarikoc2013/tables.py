"""Seeded tables of features with known structure."""

import numpy as np

from allred.training.sarikoc2013.growing import grow_tree


def blobs(count=400, seed=0):
    """Three overlapping clouds that straight lines separate best, with a copy of a column and noise."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 3
    signal = np.array([[0, 0], [4, 0], [0, 4]])[labels] + random.normal(size=(count, 2))
    return np.column_stack([signal, 2 * signal[:, 0] + 1, random.normal(size=(count, 2))]), labels


def opposite_slopes(count=900, seed=0):
    """The oblique boundary flips where the first column passes 0.3, so no single linear model fits."""
    values = np.random.default_rng(seed).uniform(-1, 1, (count, 4))
    labels = (values[:, 1] + values[:, 2] > 0.5) ^ (values[:, 0] > 0.3)
    return values, labels.astype(np.intp)


def columns(values):
    return {f"f{number}": column for number, column in enumerate(values.T)}


def grown(values, labels):
    return grow_tree(values, labels, list(columns(values)), [f"c{n}" for n in range(labels.max() + 1)])


def predicted(tree, values):
    return tree.predict(columns(values), len(values))
