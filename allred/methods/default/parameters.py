"""The numbers in a default-method model folder."""

from msgspec import Struct

from allred.methods.default.taught import WEIGHTS


class Parameters(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    grade_limits_od: tuple[float, float, float] = (0.12, 0.4, 0.6)
    """The least DAB, above its surroundings, of a weak, a moderate and a strong nucleus."""
    min_centre: tuple[float, float] = (0.09, 0.25)
    """The height of a peak that counts as a nucleus, under a faint and under a strong counterstain."""
    min_stained: float = 0.3
    """Below this probability that the brown is nuclear stain, a nucleus is negative."""
    stained_limits: tuple[float, float] = (0.0, 1.0)
    """Taught: that probability under which brown is never stain, and over which it always is, unless ink."""
    tumor_weights: tuple[float, ...] = ()
    """Taught. They shift each nucleus's probability of tumour, as `taught.py` says."""
    tumor_share: float = 0.55
    """A nucleus is tumour from this share of the probability that the surest nuclei around it have."""
    tumor_floor: float = 0.25
    """And never below this probability."""

    def __post_init__(self) -> None:
        weak, moderate, strong = self.grade_limits_od
        if not 0 < weak <= moderate <= strong:
            raise ValueError("grade_limits_od must be above 0 and rise")
        if not 0 <= self.stained_limits[0] <= self.stained_limits[1] <= 1:
            raise ValueError("stained_limits must rise, from 0 to 1")
        if len(self.tumor_weights) not in (0, WEIGHTS):
            raise ValueError(f"tumor_weights must be empty, or hold {WEIGHTS} numbers")
        shares = *self.min_centre, self.min_stained, self.tumor_share, self.tumor_floor
        if not all(0 < value < 1 for value in shares):
            raise ValueError("min_centre, min_stained, tumor_share and tumor_floor must lie between 0 and 1")
