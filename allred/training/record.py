"""What a training did, and whether its model is better. It is kept as training.json, and shown as text."""

import math
from typing import NamedTuple

from msgspec import Struct

from allred.scoring import Counts, Grade
from allred.settings import MethodName
from allred.training.held_out import Validation
from allred.training.split import MIN_DOTS_OF_A_GRADE

RECORD = "training.json"
_TELLING_SCORES = 10

_FIGURES = {
    "Model": ("model_hash", ""),
    "Error in percent positive": ("percent_error", ".1f"),
    "Same side of 1%": ("cut_off_agreement", ".0%"),
    "Tumour nuclei kept": ("tumor_kept", ".1%"),
    "Other nuclei kept": ("other_kept", ".1%"),
    "Same positive or negative": ("stain_agreement", ".1%"),
    "Same grade": ("grade_agreement", ".1%"),
    "Same intensity": ("intensity_agreement", ".0%"),
    "Detection F1": ("detection_f1", ".3f"),
    "Images declined in doubt": ("images_in_doubt", "d"),
}


class _Measure(NamedTuple):
    figure: str
    sign: int
    """1 if more is better."""
    least_gain: float
    allowed_loss: float


_MEASURES = {
    "percent positive": _Measure("percent_error", -1, 0.3, 0.05),
    "the tumour call": _Measure("tumor_error", -1, 0.01, 0.005),
    "grades": _Measure("grade_agreement", 1, 0.01, 0.02),
    "intensity": _Measure("intensity_agreement", 1, 0.01, 0.02),
    # A lower mean error can hide a negative slide made positive, or wrong calls that cancel.
    "the cut-off at 1%": _Measure("cut_off_agreement", 1, math.inf, 0),
    "positive or negative": _Measure("stain_agreement", 1, math.inf, 0.02),
}


class TrainingRecord(Struct, frozen=True, kw_only=True):
    format_version: int = 1
    software_version: str
    method: MethodName
    seed: int
    training_images: list[str]
    validation_images: list[str]
    folds: list[list[str]] = []
    """In cross-validation, the images that were held out together. The model was then fitted on all."""
    training_dots: Counts
    model_labelled_dots: int
    """Dots, in training and validation, whose grade is the default method's and not a person's."""
    changed: list[str] = []
    """What differs from the starting model, in words."""
    before: Validation | None
    after: Validation | None
    """Both are None when limits were set by hand, with no image."""
    is_better: bool | None
    notes: list[str]
    reports: list[str]
    """The method's own files for people, beside this record."""

    def text(self) -> str:
        changed = [f"Changed: {'; '.join(self.changed)}."] if self.changed else []
        if not (self.before and self.after):
            return "\n".join([*changed, "No image was given, so nothing was validated.", *self.notes])
        validated = (
            f"Validated in {len(self.folds)} rounds, each image by a fit that had not seen it."
            if self.folds
            else f"Validated on {_images(self.validation_images)} kept apart."
        )
        fitted = f"Method {self.method}, fitted on {_images(self.training_images)}."
        table, (_, verdict) = _table(self.before, self.after), judge(self.before, self.after)
        return "\n".join([fitted, *changed, validated, "", *table, "", verdict, *self._cautions(self.after)])

    def _cautions(self, after: Validation) -> list[str]:
        cautions = list(self.notes)
        if self.model_labelled_dots:
            cautions.append(
                f"{self.model_labelled_dots} grades are model-labelled, from the default method's measured "
                "DAB. Agreement with them is not accuracy."
            )
        is_by_scores = not after.dots and after.tumor_error is None
        if self.is_better and is_by_scores and len(self.validation_images) < _TELLING_SCORES:
            cautions.append(
                f"That rests on the scores of {_images(self.validation_images)}. Estimates by eye scatter by "
                "several points, so it may be chance: check the model on more slides."
            )
        confusion = after.confusion if after.grade_agreement is not None else []
        if scarce := [Grade(n).name for n, row in enumerate(confusion) if sum(row) < MIN_DOTS_OF_A_GRADE]:
            cautions.append(
                f"The validation says little about {', '.join(scarce)}: fewer than {MIN_DOTS_OF_A_GRADE} "
                "such dots were compared."
            )
        return cautions


def judge(before: Validation, after: Validation) -> tuple[bool, str]:
    """Better in something, while its percentage and its tumour call are no worse; and that in words."""
    gains, losses = [], []
    for name, measure in _MEASURES.items():
        old, new = getattr(before, measure.figure), getattr(after, measure.figure)
        if old is not None and new is not None:
            change = measure.sign * (new - old)
            # Keeping more of the tumour is no feat when no other nucleus is labelled.
            is_one_sided = measure.figure == "tumor_error" and None in (after.tumor_kept, after.other_kept)
            gains += [name] * (change >= measure.least_gain and not is_one_sided)
            losses += [name] * (change < -measure.allowed_loss)
    if after.percent_error is None:
        return False, (
            "The new model is not shown to be an improvement: the held-out labels give no percent positive. "
            "Mark tumour as well, or give each slide's percentage."
        )
    if gains and not losses:
        return True, f"The new model is better than the starting one on held-out images, in {_listed(gains)}."
    gained = f"gains in {_listed(gains)}, but " if gains else ""
    worse = f": it {gained}is worse in {_listed(losses)}" if losses else ""
    return (
        False,
        f"The new model is no better than the starting one on held-out images{worse}. Keep the old one.",
    )


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _table(before: Validation, after: Validation) -> list[str]:
    rows = [("", "Before", "After")]
    for name, (figure, style) in _FIGURES.items():
        old, new = getattr(before, figure), getattr(after, figure)
        if new is not None:
            rows.append((name, "-" if old is None else format(old, style), format(new, style)))
    return [f"{name:<27}{old:>19}{new:>19}" for name, old, new in rows]


def _images(names: list[str]) -> str:
    return f"{len(names)} image{'' if len(names) == 1 else 's'}"
