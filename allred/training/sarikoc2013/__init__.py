"""Trains `sarikoc2013`: selects features, grows the Functional Tree, and runs the paper's study."""

from collections.abc import Sequence

import msgspec
import numpy as np

from allred.errors import AllredError
from allred.methods.model_folder import ModelFolder
from allred.methods.sarikoc2013 import TREE_FILE
from allred.methods.sarikoc2013.segmentation import Parameters
from allred.scoring import GRADE_NAMES, Grade
from allred.training.examples import Example, Fitted
from allred.training.sarikoc2013.graded_nuclei import GradedNuclei
from allred.training.sarikoc2013.growing import MIN_EXAMPLES, grow_tree
from allred.training.sarikoc2013.study import CLASSES, Study, selected
from allred.training.sarikoc2013.study_report import study_files

_TREE_NUCLEI_PER_GRADE = 500
"""Evens the classes, as the paper did. Larger trees lean on texture, which changes with the scanner."""
_STUDY_NUCLEI_PER_GRADE = 128
"""The size of the paper's classes. It also bounds the time of the study's 1,500 fits."""


def fit(examples: Sequence[Example], start: ModelFolder | None, seed: int) -> Fitted:
    """A tree cannot be fine-tuned, so `start` gives only the pixel size and the segmentation's settings."""
    parameters = start.parameters(Parameters) if start else Parameters()
    random = np.random.default_rng(seed)
    nuclei = GradedNuclei.of(examples, parameters).sampled(_TREE_NUCLEI_PER_GRADE, random)
    _require_every_grade(nuclei, examples)

    features = selected(nuclei)
    tree = grow_tree(nuclei.columns(features), nuclei.grades, features, CLASSES)
    if not tree.features():
        raise AllredError(
            "No feature of the nuclei tells their grades apart, so a tree would give them all one grade. "
            "Check that the dots belong to these images and carry the right grades."
        )
    study = Study.of(nuclei.sampled(_STUDY_NUCLEI_PER_GRADE, random), features, seed)
    heading = f"Functional Tree, grown on {_listed(nuclei.counts())} nuclei\n\n"
    return Fitted(
        parameters,
        {TREE_FILE: msgspec.json.encode(tree) + b"\n"},
        {"tree.txt": (heading + str(tree)).encode(), **study_files(study)},
    )


def _require_every_grade(nuclei: GradedNuclei, examples: Sequence[Example]) -> None:
    if min(nuclei.counts()) < MIN_EXAMPLES:
        dots = [sum(int((example.grade == grade).sum()) for example in examples) for grade in Grade]
        raise AllredError(
            f"sarikoc2013 needs {MIN_EXAMPLES} nuclei of each grade, and found {_listed(nuclei.counts())} "
            f"under {_listed(dots)} dots. It cannot outline faint or touching nuclei. "
            "Mark more nuclei of the scarce grades, where they lie apart."
        )


def _listed(counts: Sequence[int]) -> str:
    return ", ".join(f"{count} {GRADE_NAMES[grade]}" for grade, count in zip(Grade, counts, strict=True))
