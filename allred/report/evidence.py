"""What a page may show of the count, so that no part of it contradicts the headline."""

from dataclasses import dataclass
from typing import Self

from allred import quality
from allred.flags import Code, Flag
from allred.result import Reading, Summary
from allred.scoring import Status

SYNTHETIC = Flag(Code.SYNTHETIC, "The image is synthetic: it was drawn by a program.", from_image=True)
"""A result with this flag gets a banner."""

_BANNERS = (SYNTHETIC.code, Code.NO_RECORD)
# The page tells of each in a part of its own.
_TOLD_ELSEWHERE = (*_BANNERS, Code.OVERRIDE, Code.EXAMPLES_USED)


@dataclass(frozen=True)
class Evidence:
    counted: Reading
    """What the software made of the nuclei: the result itself, unless a person gave their own score."""
    is_own_score: bool
    is_scored: bool
    """Otherwise the page shows no count, map or histogram, since each would read as a score."""
    has_dots: bool
    """On another stain, or out of focus, they mean nothing."""
    is_low: bool
    """10% or less, so that each positive nucleus matters."""
    reasons: list[Flag]
    cautions: list[Flag]
    banners: list[Flag]

    @classmethod
    def of(cls, result: Summary) -> Self:
        override = result.override
        counted = override.automatic if override and override.kind == "own_score" else result
        is_scored = counted.status is not Status.INDETERMINATE
        cautions = [flag for flag in result.flags if not flag.declines and flag.code not in _TOLD_ELSEWHERE]
        return cls(
            counted=counted,
            is_own_score=counted is not result,
            is_scored=is_scored,
            has_dots=not _unreadable(counted),
            is_low=is_scored and not counted.counts.is_over_10_percent,
            reasons=reasons(result),
            cautions=[flag for flag in cautions if is_scored or not _implies_a_score(flag)],
            banners=[flag for flag in counted.flags if flag.code in _BANNERS],
        )


def reasons(reading: Reading) -> list[Flag]:
    """Why it was declined. Nothing that was counted in an unreadable image is a reason."""
    return _unreadable(reading) or [flag for flag in reading.flags if flag.declines]


def _unreadable(reading: Reading) -> list[Flag]:
    return [
        flag for flag in reading.flags if flag.declines and flag.from_image and not quality.is_doubt(flag)
    ]


def _implies_a_score(flag: Flag) -> bool:
    return quality.is_doubt(flag) or flag.code in (Code.POSSIBLE_CONTROL, Code.NO_TUMOR_OUTLINED)
