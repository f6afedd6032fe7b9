"""What a user can choose about a training."""

from dataclasses import dataclass
from pathlib import Path

from allred.errors import AllredError
from allred.settings import MethodName, Settings


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    method: MethodName = MethodName.DEFAULT
    start: Path | None = None
    """The model folder to start from and to compare with; None takes the weights in the package."""
    fine_tune: bool = False
    """Default method: train its network too, before the limits are fitted."""
    from_scratch: bool = False
    """A paper's method: ignore the starting model's weights."""
    grades_from_dab: bool = False
    """Give ungraded dots the default method's grade."""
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
                "Calibration needs people's grades."
            )
        if self.seed < 0:
            raise AllredError(f"The seed {self.seed} is negative. Use 0 or more.")

    @property
    def trains_network(self) -> bool:
        return self.fine_tune or self.method is MethodName.FAUZI2022
