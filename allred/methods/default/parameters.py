"""The numbers in a default-method model folder."""

from msgspec import Struct


class Parameters(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    grade_limits_od: tuple[float, float, float] = (0.16, 0.4, 0.6)
    """The least DAB, above its surroundings, of a weak, a moderate and a strong nucleus."""
    min_centre: tuple[float, float] = (0.09, 0.25)
    """The height of a peak that counts as a nucleus, under a faint and under a strong counterstain."""
    min_stained: float = 0.3
    """Below this probability that the brown is nuclear stain, a nucleus is negative."""
    min_tumor: float = 0.13
    """The probability, shared among neighbours, from which a nucleus is tumour; a crowd needs more."""

    def __post_init__(self) -> None:
        weak, moderate, strong = self.grade_limits_od
        if not 0 < weak <= moderate <= strong:
            raise ValueError("grade_limits_od must be above 0 and rise")
        if not all(0 < value < 1 for value in (*self.min_centre, self.min_stained, self.min_tumor)):
            raise ValueError("min_centre, min_stained and min_tumor must lie between 0 and 1")
