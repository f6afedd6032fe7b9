"""What a training did. It is kept in the model folder as training.json, and shown as text."""

from collections.abc import Callable

from msgspec import Struct

from allred.scoring import Counts, Grade
from allred.settings import MethodName
from allred.training.split import MIN_DOTS_OF_A_GRADE
from allred.training.validation import Validation

FORMAT_VERSION = 1
RECORD = "training.json"


class TrainingRecord(Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    software_version: str
    method: MethodName
    seed: int
    training_images: list[str]
    validation_images: list[str]
    training_dots: Counts
    model_labelled_dots: int
    """Dots, in training and validation, whose grade is the default method's and not a person's."""
    before: Validation | None
    """None when there was no model to start from."""
    after: Validation
    is_better: bool | None
    notes: list[str]
    reports: list[str]
    """The method's own files for people, beside this record."""

    def text(self) -> str:
        dots = ", ".join(f"{grade.name} {count}" for grade, count in self.training_dots.by_grade.items())
        return "\n".join(
            [
                f"Method {self.method}, fitted on {_images(self.training_images)} ({dots}).",
                f"Validated on {self.after.dots} dots in {_images(self.validation_images)} kept apart.",
                "",
                *self._table(),
                "",
                self.verdict(),
                *self.cautions(),
            ]
        )

    def verdict(self) -> str:
        if self.is_better is None:
            return "There is no earlier model to compare with."
        if self.is_better:
            return "The new model is better than the starting one on the validation images."
        return "The new model is no better than the starting one on the validation images. Keep the old one."

    def cautions(self) -> list[str]:
        cautions = list(self.notes)
        if self.model_labelled_dots:
            cautions.append(
                f"{self.model_labelled_dots} grades are model-labelled, from the default method's measured "
                "DAB. Agreement with them is not accuracy."
            )
        if scarce := [each.name for each in Grade if sum(self.after.confusion[each]) < MIN_DOTS_OF_A_GRADE]:
            cautions.append(
                f"The validation says little about {', '.join(scarce)}: fewer than {MIN_DOTS_OF_A_GRADE} "
                "such dots were compared."
            )
        return cautions

    def _table(self) -> list[str]:
        figures: dict[str, Callable[[Validation], str]] = {
            "Model": lambda side: side.model_hash,
            "Detection F1": lambda side: f"{side.detection_f1:.3f}",
            "Same grade": lambda side: _percent(side.grade_agreement),
            "Same positive or negative": lambda side: _percent(side.stain_agreement),
            "Found and same grade, F1": lambda side: f"{side.overall:.3f}",
        }
        if self.after.grade_limits_od:
            figures["Grade limits (DAB OD)"] = lambda side: " ".join(
                f"{limit:.3f}" for limit in side.grade_limits_od or ()
            )
        rows = [("", "Before", "After")] + [
            (name, figure(self.before) if self.before else "-", figure(self.after))
            for name, figure in figures.items()
        ]
        return [f"{name:<27}{before:>19}{after:>19}" for name, before, after in rows]


def _images(names: list[str]) -> str:
    return f"{len(names)} image{'' if len(names) == 1 else 's'}"


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
