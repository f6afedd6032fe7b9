"""From graded dots to a table of features: each dot labels the segmented nucleus under it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from allred.methods.sarikoc2013.features import FEATURES, measure
from allred.methods.sarikoc2013.segmentation import Nuclei, Parameters, otsu_threshold, segment
from allred.scoring import Grade
from allred.training.examples import UNGRADED, Example
from allred.training.sarikoc2013.entropy import Labels, Matrix

_THRESHOLD_SHIFTS = sorted(range(-60, 101, 10), key=abs)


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
        colours = {example.image: example.colour for example in examples}
        thresholds = {image: otsu_threshold(rgbs, colours[image]) for image, rgbs in fields.items()}

        values, grades = [np.zeros((0, len(FEATURES)))], [np.zeros(0, np.intp)]
        for example in examples:
            nuclei, grade = _under_dots(example, thresholds[example.image], parameters)
            values.append(np.column_stack(list(measure(example.rgb, nuclei).values())))
            grades.append(grade)
        return cls(np.concatenate(values), np.concatenate(grades))

    def counts(self) -> list[int]:
        return np.bincount(self.grades, minlength=len(Grade)).tolist()

    def columns(self, features: Sequence[str]) -> Matrix:
        return self.values[:, [FEATURES.index(feature) for feature in features]]

    def sampled(self, most_per_grade: int, random: np.random.Generator) -> Self:
        of_grades = [random.permutation(np.flatnonzero(self.grades == grade)) for grade in Grade]
        rows = np.sort(np.concatenate([of_grade[:most_per_grade] for of_grade in of_grades]))
        return type(self)(self.values[rows], self.grades[rows])


def _under_dots(example: Example, threshold: int, parameters: Parameters) -> tuple[Nuclei, Labels]:
    """The objects that hold one dot each, with its grade.

    Beside brown nuclei, an image's own threshold finds almost no blue ones, yet on a paler slide it will.
    So a nucleus that it misses is outlined at the nearest threshold that finds it.
    """
    height, width = example.annotated.shape
    inside = (example.x_px >= 0) & (example.x_px < width) & (example.y_px >= 0) & (example.y_px < height)
    rows, columns = example.y_px[inside].astype(int), example.x_px[inside].astype(int)
    dot_grades = example.grade[inside].astype(np.intp)

    labels = np.zeros((height, width), np.int32)
    taken_dots: list[int] = []
    for shift in _THRESHOLD_SHIFTS:
        found = segment(example.rgb, threshold + shift, parameters)
        under = found.labels[rows, columns]
        is_new = np.bincount(under, minlength=len(found) + 1) == 1
        beside_taken = cv2.dilate((labels > 0).view(np.uint8), np.ones((3, 3), np.uint8)) > 0
        is_new[found.labels[beside_taken]] = is_new[0] = False
        dots = np.flatnonzero(is_new[under] & (dot_grades != UNGRADED))
        new_label = np.zeros(len(found) + 1, np.int32)
        new_label[under[dots]] = len(taken_dots) + 1 + np.arange(len(dots))
        labels += new_label[found.labels]
        taken_dots += dots.tolist()
    return Nuclei(labels, columns[taken_dots] + 0.5, rows[taken_dots] + 0.5), dot_grades[taken_dots]
