"""From four counts to status, Allred and H-score. Every boundary is decided in integers."""

from enum import IntEnum, StrEnum

from msgspec import Struct, field

from allred.settings import Marker, MethodName

MIN_NUCLEI = 100
FEW_NUCLEI = 500
MIN_CONTROL_POSITIVES = 10
TREATMENT_ALLRED = 3


class Grade(IntEnum):
    """Stain in one nucleus: negative, weak, moderate, strong."""

    N = 0
    W = 1
    M = 2
    S = 3


GRADE_NAMES = {Grade.N: "negative", Grade.W: "weak", Grade.M: "moderate", Grade.S: "strong"}
GRADE_COLOURS = {Grade.N: "#1F5FFF", Grade.W: "#00B43C", Grade.M: "#FFD700", Grade.S: "#F01E1E"}


class Status(StrEnum):
    NEGATIVE = "negative"
    LOW_POSITIVE = "low_positive"
    POSITIVE = "positive"
    INDETERMINATE = "indeterminate"


class Control(StrEnum):
    STAINED = "stained"
    UNSTAINED = "unstained"
    NOT_MARKED = "not_marked"


class Counts(Struct, frozen=True):
    negative: int = field(name="N")
    weak: int = field(name="W")
    moderate: int = field(name="M")
    strong: int = field(name="S")

    @property
    def by_grade(self) -> dict[Grade, int]:
        return dict(zip(Grade, (self.negative, self.weak, self.moderate, self.strong), strict=True))

    @property
    def positive(self) -> int:
        return self.weak + self.moderate + self.strong

    @property
    def total(self) -> int:
        return self.negative + self.positive

    @property
    def grade_sum(self) -> int:
        return self.weak + 2 * self.moderate + 3 * self.strong

    @property
    def percent_positive(self) -> float:
        return 100 * self.positive / self.total

    @property
    def h_score(self) -> float:
        return 100 * self.grade_sum / self.total

    @property
    def is_under_1_percent(self) -> bool:
        return 100 * self.positive < self.total

    @property
    def is_over_10_percent(self) -> bool:
        return 10 * self.positive > self.total


class Allred(Struct, frozen=True):
    proportion: int
    intensity: int
    total: int


def status(counts: Counts, marker: Marker) -> Status:
    """ASCO/CAP 2020: from the percentage alone, and only ER has a low-positive range."""
    if counts.total < MIN_NUCLEI:
        return Status.INDETERMINATE
    if counts.is_under_1_percent:
        return Status.NEGATIVE
    if counts.is_over_10_percent or marker is Marker.PR:
        return Status.POSITIVE
    return Status.LOW_POSITIVE


def allred_score(counts: Counts, method: MethodName) -> Allred:
    if counts.positive == 0 or is_below_noise_floor(counts, method):
        return Allred(0, 0, 0)
    proportion = _proportion(counts)
    intensity = _commonest_intensity(counts) if method is MethodName.FAUZI2022 else _mean_intensity(counts)
    return Allred(proportion, intensity, proportion + intensity)


def is_below_noise_floor(counts: Counts, method: MethodName) -> bool:
    """Under 0.1%, the default method's positives cannot be told from its false ones."""
    return method is MethodName.DEFAULT and 0 < 1000 * counts.positive < counts.total


def control_status(counts: Counts) -> Control:
    stained = counts.positive >= MIN_CONTROL_POSITIVES and not counts.is_under_1_percent
    return Control.STAINED if stained else Control.UNSTAINED


def percent_interval(counts: Counts) -> tuple[float, float]:
    """The 95% Wilson interval of the percentage. It covers sampling only."""
    z_squared, n, share = 1.959964**2, counts.total, counts.positive / counts.total
    centre = share + z_squared / (2 * n)
    half_width = (z_squared * (share * (1 - share) / n + z_squared / (4 * n**2))) ** 0.5
    scale = 100 / (1 + z_squared / n)
    return max(0.0, scale * (centre - half_width)), min(100.0, scale * (centre + half_width))


def _proportion(counts: Counts) -> int:
    if counts.is_under_1_percent:
        return 1
    if not counts.is_over_10_percent:
        return 2
    if 3 * counts.positive <= counts.total:
        return 3
    return 4 if 3 * counts.positive <= 2 * counts.total else 5


def _mean_intensity(counts: Counts) -> int:
    if 3 * counts.grade_sum <= 5 * counts.positive:
        return 1
    return 2 if 3 * counts.grade_sum <= 7 * counts.positive else 3


def _commonest_intensity(counts: Counts) -> int:
    # max keeps the first of equals, so a tie goes to the weaker grade.
    return int(max((Grade.W, Grade.M, Grade.S), key=counts.by_grade.__getitem__))
