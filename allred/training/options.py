"""What a user can choose about a training."""

from dataclasses import dataclass
from pathlib import Path

from allred.errors import AllredError
from allred.settings import MethodName, Settings

LEAST_LIMIT_OD, MOST_LIMIT_OD = 0.04, 2.4
"""Unstained nuclei reach the first by noise, and no scan is darker than the second."""


def parse_grade_limits(text: str | None) -> tuple[float, float, float] | None:
    if text is None:
        return None
    try:
        weak, moderate, strong = map(float, text.replace(",", " ").split())
    except ValueError:
        raise AllredError(
            f"{text!r} is not three grade limits. Give weak, moderate and strong, as in 0.12,0.4,0.6."
        ) from None
    return weak, moderate, strong


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    method: MethodName = MethodName.DEFAULT
    start: Path | None = None
    """The model folder to start from and to compare with; None takes the weights in the package."""
    fine_tune: bool = False
    """Default method: train its networks too, before the rest is taught."""
    from_scratch: bool = False
    """A paper's method: ignore the starting model's weights."""
    grades_from_dab: bool = False
    """Give ungraded dots the default method's grade."""
    grade_limits_od: tuple[float, float, float] | None = None
    """Default method: take these limits instead of fitting them."""
    overwrite: bool = False
    seed: int = 0
    workers: int | None = None

    def __post_init__(self) -> None:
        settings = Settings(method=self.method, model=self.start, workers=self.workers)
        object.__setattr__(self, "method", settings.method)
        object.__setattr__(self, "start", settings.model)
        is_default = self.method is MethodName.DEFAULT
        if self.fine_tune and not is_default:
            raise AllredError(
                f"Fine-tuning is for the default method; {self.method} is always trained whole."
            )
        if self.from_scratch and is_default:
            raise AllredError("Training from scratch is for the papers' methods. Fine-tune the default one.")
        if self.grades_from_dab and is_default and not self.fine_tune:
            raise AllredError(
                "Limits fitted to the default method's own grades would be the same limits. "
                "Leave out --grades-from-dab: positive and negative dots are enough."
            )
        if self.grade_limits_od and not is_default:
            raise AllredError(f"Grade limits are for the default method; {self.method} has none.")
        if self.grade_limits_od:
            weak, moderate, strong = self.grade_limits_od
            if not LEAST_LIMIT_OD <= weak < moderate < strong <= MOST_LIMIT_OD:
                raise AllredError(
                    f"The grade limits {weak:g}, {moderate:g} and {strong:g} must rise, and lie between "
                    f"{LEAST_LIMIT_OD} and {MOST_LIMIT_OD}. They cut the column dab_od of cells.csv."
                )
        if self.seed < 0:
            raise AllredError(f"The seed {self.seed} is negative. Use 0 or more.")

    @property
    def trains_network(self) -> bool:
        return self.fine_tune or self.method is MethodName.FAUZI2022
