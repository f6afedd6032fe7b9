"""The study as files for people: the paper's Tables 5 to 7 and Figure 5."""

from collections.abc import Iterable, Sequence

import numpy as np

from allred.report.chart import Axis, Chart, Line, drawn
from allred.scoring import GRADE_COLOURS, GRADE_NAMES, Grade
from allred.training.sarikoc2013.study import CLASSES, FOLDS, REPEATS, TREE, Study, Trial, paired_test

_ROC_FILE = "study-roc.png"


def study_files(study: Study) -> dict[str, bytes]:
    trials = study.groups | study.classifiers
    folds = np.char.mod("%.4f", np.column_stack([trial.accuracies for trial in trials.values()]))
    return {
        "study.md": _page(study).encode(),
        "study-folds.csv": "".join(",".join(row) + "\n" for row in [trials, *folds]).encode(),
        _ROC_FILE: _roc_figure(study.classifiers[TREE]),
    }


def _page(study: Study) -> str:
    tree = study.classifiers[TREE]
    counts = ", ".join(f"{name} {count}" for name, count in zip(CLASSES, study.counts, strict=True))
    sections = [
        "# Cross-validation study",
        f"{REPEATS} x {FOLDS} stratified folds over {sum(study.counts)} nuclei ({counts}).",
        "The figures are agreement with the training labels, on nuclei that the segmentation found. As in "
        "the paper, features are selected before the folds are drawn, and nuclei of one image fall on both "
        "sides of a fold. New images will do worse.",
        "## The Functional Tree on each group of features",
        _table(
            ["Group", "Features", "Correct, %", "SD"],
            ([name, len(trial.features), *_accuracy(trial)] for name, trial in study.groups.items()),
        ),
        "## Selected features",
        ", ".join(tree.features),
        "## Classifiers on the selected features",
        _table(
            ["Classifier", "Correct, %", "SD", "p, paired t-test", "p, corrected"],
            ([name, *_accuracy(trial), *_p_values(trial, tree)] for name, trial in study.classifiers.items()),
        ),
        "Each two-tailed test is against the Functional Tree. The plain test overstates significance, "
        "since the folds share training nuclei; the corrected one (Nadeau and Bengio) allows for that.",
        "## The Functional Tree by grade",
        *_by_grade(tree),
        f"![ROC curves]({_ROC_FILE})",
    ]
    return "\n\n".join(sections) + "\n"


def _accuracy(trial: Trial) -> list[str]:
    return [f"{100 * trial.accuracies.mean():.2f}", f"{100 * trial.accuracies.std(ddof=1):.2f}"]


def _p_values(trial: Trial, tree: Trial) -> list[str]:
    return ["", ""] if trial is tree else [f"{p:.2g}" for p in paired_test(trial.accuracies, tree.accuracies)]


def _by_grade(tree: Trial) -> list[str]:
    matrix = np.histogram2d(tree.grades, tree.scores.argmax(axis=1), np.arange(len(Grade) + 1))[0] / REPEATS
    right, actual, called = matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)
    areas = [np.trapezoid(*_roc(tree, grade)[::-1]) for grade in Grade]
    figures = np.column_stack([right / actual, 1 - (called - right) / (matrix.sum() - actual), areas])
    figures = np.vstack([figures, figures.mean(axis=0)])
    return [
        _table(
            ["Grade", "Sensitivity", "Specificity", "Area under ROC"],
            (
                [name, *np.char.mod("%.3f", row)]
                for name, row in zip([*CLASSES, "Mean"], figures, strict=True)
            ),
        ),
        "The confusion matrix, as the mean of the repeats:",
        _table(
            ["Actual \\ predicted", *CLASSES],
            ([name, *np.char.mod("%.1f", row)] for name, row in zip(CLASSES, matrix, strict=True)),
        ),
    ]


def _roc(tree: Trial, grade: Grade) -> tuple[np.ndarray, np.ndarray]:
    """The shares of the other grades, and of this one, that reach each score, from the highest down."""
    _, rank = np.unique(-tree.scores[:, grade], return_inverse=True)
    others, own = (
        np.bincount(rank + 1, rows).cumsum() for rows in (tree.grades != grade, tree.grades == grade)
    )
    return others / others[-1], own / own[-1]


def _roc_figure(tree: Trial) -> bytes:
    curves = [Line(GRADE_NAMES[grade], *_roc(tree, grade), GRADE_COLOURS[grade]) for grade in Grade]
    scale = (-0.02, 1.02), {fifth / 5: f"{fifth / 5:.1f}" for fifth in range(6)}
    return drawn([Chart(curves, Axis("1 - specificity", *scale), Axis("Sensitivity", *scale))], 440, "png")


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])
