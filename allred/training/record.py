"""What a training did. It is kept in the model folder as training.json, and shown as text."""

from msgspec import Struct

from allred.scoring import Counts, Grade
from allred.settings import MethodName
from allred.training.held_out import Validation
from allred.training.split import MIN_DOTS_OF_A_GRADE
from allred.training.verdict import judge

FORMAT_VERSION = 1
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


class TrainingRecord(Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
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
    """None when there was no model to start from."""
    after: Validation | None
    """None when limits were set by hand, with no image."""
    is_better: bool | None
    notes: list[str]
    reports: list[str]
    """The method's own files for people, beside this record."""

    def text(self) -> str:
        changed = [f"Changed: {'; '.join(self.changed)}."] if self.changed else []
        if self.after is None:
            return "\n".join([*changed, self.verdict(), *self.notes])
        validated = (
            f"Validated in {len(self.folds)} rounds, each image by a fit that had not seen it."
            if self.folds
            else f"Validated on {_images(self.validation_images)} kept apart."
        )
        fitted = f"Method {self.method}, fitted on {_images(self.training_images)}."
        table = self._table(self.after)
        return "\n".join([fitted, *changed, validated, "", *table, "", self.verdict(), *self.cautions()])

    def verdict(self) -> str:
        if self.after is None:
            return "No image was given, so nothing was validated."
        if self.before is None:
            return "There is no earlier model to compare with."
        return judge(self.before, self.after)[1]

    def cautions(self) -> list[str]:
        cautions = list(self.notes)
        if self.model_labelled_dots:
            cautions.append(
                f"{self.model_labelled_dots} grades are model-labelled, from the default method's measured "
                "DAB. Agreement with them is not accuracy."
            )
        is_by_scores = self.after and not self.after.dots and self.after.tumor_error is None
        if self.is_better and is_by_scores and len(self.validation_images) < _TELLING_SCORES:
            cautions.append(
                f"That rests on the scores of {_images(self.validation_images)}. Estimates by eye scatter by "
                "several points, so it may be chance: check the model on more slides."
            )
        confusion = self.after.confusion if self.after and self.after.grade_agreement is not None else []
        if scarce := [Grade(n).name for n, row in enumerate(confusion) if sum(row) < MIN_DOTS_OF_A_GRADE]:
            cautions.append(
                f"The validation says little about {', '.join(scarce)}: fewer than {MIN_DOTS_OF_A_GRADE} "
                "such dots were compared."
            )
        return cautions

    def _table(self, after: Validation) -> list[str]:
        rows = [("", "Before", "After")]
        for name, (figure, style) in _FIGURES.items():
            old, new = (getattr(side, figure, None) for side in (self.before, after))
            if new is not None:
                rows.append((name, "-" if old is None else format(old, style), format(new, style)))
        return [f"{name:<27}{old:>19}{new:>19}" for name, old, new in rows]


def _images(names: list[str]) -> str:
    return f"{len(names)} image{'' if len(names) == 1 else 's'}"
