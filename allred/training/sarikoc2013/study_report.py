"""The study as files for people: the paper's Tables 5 to 7 and Figure 5."""

import io
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from sklearn.metrics import auc, confusion_matrix, roc_curve

from allred.scoring import GRADE_COLOURS, GRADE_NAMES, Grade
from allred.training.sarikoc2013.study import CLASSES, FOLDS, REPEATS, TREE, Study, Trial, paired_test

_ROC_FILE = "study-roc.png"


def study_files(study: Study) -> dict[str, bytes]:
    folds = pl.DataFrame({name: each.accuracies for name, each in (study.groups | study.classifiers).items()})
    return {
        "study.md": _page(study).encode(),
        "study-folds.csv": folds.write_csv(float_precision=4).encode(),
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
    matrix = confusion_matrix(tree.grades, tree.scores.argmax(axis=1)) / REPEATS
    right, actual, called = matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)
    areas = [auc(*_roc(tree, grade)) for grade in Grade]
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
    return roc_curve(tree.grades == grade, tree.scores[:, grade])[:2]


def _roc_figure(tree: Trial) -> bytes:
    figure = Figure(figsize=(5, 5), layout="constrained")
    axes = figure.subplots()
    for grade in Grade:
        axes.plot(*_roc(tree, grade), color=GRADE_COLOURS[grade], label=GRADE_NAMES[grade])
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity", title="Each grade against the rest")
    axes.legend(loc="lower right")
    figure.savefig(picture := io.BytesIO(), format="png", metadata={"Software": None})
    return picture.getvalue()


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])
