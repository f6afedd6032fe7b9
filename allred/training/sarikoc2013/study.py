"""Sections 4.1 and 4.2: 10 x 10 stratified cross-validation of feature groups and of classifiers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from allred.methods.sarikoc2013.features import (
    COLOUR_CHANNELS,
    FAMILIES,
    FEATURES,
    GREY_CHANNEL,
    MEASURES,
    feature_names,
)
from allred.scoring import Grade
from allred.training.sarikoc2013.entropy import Labels, Matrix
from allred.training.sarikoc2013.graded_nuclei import GradedNuclei
from allred.training.sarikoc2013.growing import grow_tree
from allred.training.sarikoc2013.rivals import KERNELS, c45_tree, svm_votes
from allred.training.sarikoc2013.selection import select_features

FOLDS = 10
REPEATS = 10
CLASSES = tuple(grade.name for grade in Grade)
TREE = "Functional Tree"

_CHANNELS = {"grey": (GREY_CHANNEL,), "colour": COLOUR_CHANNELS}

Classifier = Callable[[Matrix, Labels, Matrix], Matrix]
"""Training values, their grades and test values in; a score for each test row and grade out."""


@dataclass(frozen=True, eq=False)
class Trial:
    """One classifier on one group of features."""

    features: tuple[str, ...]
    accuracies: NDArray[np.float64]
    """The share graded right in each fold of each repeat."""
    grades: Labels
    """Of the test rows of all folds, so each nucleus is there once for each repeat."""
    scores: Matrix


@dataclass(frozen=True, eq=False)
class Study:
    counts: list[int]
    groups: dict[str, Trial]
    """The tree on each group of features."""
    classifiers: dict[str, Trial]
    """Each classifier on the model's features."""

    @classmethod
    def of(cls, nuclei: GradedNuclei, model_features: tuple[str, ...], seed: int) -> Self:
        folds = list(_folds(nuclei.grades, np.random.default_rng(seed)))

        @cache
        def trial(classifier: Classifier, features: tuple[str, ...]) -> Trial:
            values, grades = nuclei.columns(features), nuclei.grades
            scores = [classifier(values[train], grades[train], values[test]) for train, test in folds]
            truths = [grades[test] for _, test in folds]
            right = [np.mean(s.argmax(axis=1) == truth) for s, truth in zip(scores, truths, strict=True)]
            return Trial(features, np.array(right), np.concatenate(truths), np.concatenate(scores))

        groups = {
            f"{family} {kind}": feature_names(channels, measures)
            for kind, channels in _CHANNELS.items()
            for family, measures in FAMILIES.items()
        }
        for kind, channels in _CHANNELS.items():
            groups[f"selected from {kind}"] = selected(nuclei, feature_names(channels, MEASURES))
        groups["selected from all"] = model_features
        svms = {f"SVM {name}": partial(svm_votes, kernel) for name, kernel in KERNELS.items()}
        classifiers: dict[str, Classifier] = {TREE: _tree_scores, "C4.5 tree": _c45_scores, **svms}
        return cls(
            nuclei.counts(),
            {name: trial(_tree_scores, features) for name, features in groups.items()},
            {name: trial(each, model_features) for name, each in classifiers.items()},
        )


class PairedTest(NamedTuple):
    """Two-tailed p-values."""

    plain: float
    corrected: float
    """Nadeau and Bengio's, which allows for the overlap of the training sets."""


def paired_test(first: NDArray[np.float64], second: NDArray[np.float64]) -> PairedTest:
    """Of two classifiers' accuracies on the same folds."""
    differences = first - second
    if np.ptp(differences) < 1e-12:
        certain = float(abs(differences[0]) < 1e-12)
        return PairedTest(certain, certain)
    plain = stats.ttest_rel(first, second)
    corrected_t = plain.statistic / np.sqrt(1 + len(first) / (FOLDS - 1))
    return PairedTest(plain.pvalue, 2 * stats.t.sf(abs(corrected_t), plain.df))


def selected(nuclei: GradedNuclei, among: Sequence[str] = FEATURES) -> tuple[str, ...]:
    return tuple(among[column] for column in select_features(nuclei.columns(among), nuclei.grades))


def _tree_scores(train: Matrix, grades: Labels, test: Matrix) -> Matrix:
    table = _numbered(test)
    return grow_tree(train, grades, list(table), CLASSES).probabilities(table, len(test))


def _c45_scores(train: Matrix, grades: Labels, test: Matrix) -> Matrix:
    return c45_tree(train, grades).probabilities(_numbered(test), len(test))


def _numbered(values: Matrix) -> dict[str, Matrix]:
    return {str(number): column for number, column in enumerate(values.T)}


def _folds(grades: Labels, random: np.random.Generator) -> Iterator[tuple[Labels, Labels]]:
    """Training and test rows. Each grade is shuffled, and dealt out like cards."""
    for _ in range(REPEATS):
        dealt = np.lexsort((random.random(len(grades)), grades))
        for fold in range(FOLDS):
            yield np.setdiff1d(dealt, dealt[fold::FOLDS]), dealt[fold::FOLDS]
