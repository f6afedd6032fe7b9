"""From graded dots to a table of features: each dot labels the segmented nucleus under it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from allred.methods.sarikoc2013.features import FEATURES, measure
from allred.methods.sarikoc2013.segmentation import Nuclei, Parameters, otsu_threshold, segment
from allred.scoring import Grade
from allred.training.examples import UNGRADED, Example
from allred.training.sarikoc2013.entropy import Labels, Matrix


@dataclass(frozen=True, eq=False)
class GradedNuclei:
    values: Matrix
    """A column for each of `FEATURES`."""
    grades: Labels

    @classmethod
    def of(cls, examples: Sequence[Example], parameters: Parameters) -> Self:
        fields = defaultdict(list)
        for example in examples:
            fields[example.image].append(example.rgb)
        thresholds = {image: otsu_threshold(rgbs) for image, rgbs in fields.items()}

        values, grades = [np.zeros((0, len(FEATURES)))], [np.zeros(0, np.intp)]
        for example in examples:
            nuclei = segment(example.rgb, thresholds[example.image], parameters)
            grade = _grades(nuclei, example)
            if (is_graded := grade != UNGRADED).any():
                values.append(np.column_stack(list(measure(example.rgb, nuclei).values()))[is_graded])
                grades.append(grade[is_graded])
        return cls(np.concatenate(values), np.concatenate(grades))

    def counts(self) -> list[int]:
        return np.bincount(self.grades, minlength=len(Grade)).tolist()

    def columns(self, features: Sequence[str]) -> Matrix:
        return self.values[:, [FEATURES.index(feature) for feature in features]]

    def sampled(self, most_per_grade: int, random: np.random.Generator) -> Self:
        of_grades = [random.permutation(np.flatnonzero(self.grades == grade)) for grade in Grade]
        rows = np.sort(np.concatenate([of_grade[:most_per_grade] for of_grade in of_grades]))
        return type(self)(self.values[rows], self.grades[rows])


def _grades(nuclei: Nuclei, example: Example) -> Labels:
    """`UNGRADED` for an object with no graded dot, or with dots that disagree."""
    height, width = nuclei.labels.shape
    x_px, y_px = example.x_px, example.y_px
    usable = (example.grade != UNGRADED) & (x_px >= 0) & (x_px < width) & (y_px >= 0) & (y_px < height)
    has_grade = np.zeros((len(nuclei) + 1, len(Grade)), bool)
    has_grade[nuclei.labels[y_px[usable].astype(int), x_px[usable].astype(int)], example.grade[usable]] = True
    return np.where(has_grade.sum(axis=1) == 1, has_grade.argmax(axis=1), UNGRADED)[1:]
