"""Figures as text, the same in every shell."""

from collections.abc import Sequence

from allred.scoring import Counts, Status

# Where status, proportion score, noise floor or a CAP reporting bin changes.
_CUT_OFFS_PERCENT = (0, 0.1, 1, 100 / 3, 200 / 3, *range(10, 101, 10))
_MAX_LISTED = 10


def percent_text(percent: float) -> str:
    """One decimal, or as many as keep the figure on its own side of every cut-off: 0.96 is not 1.0."""
    for decimals in range(1, 10):
        if _sides(round(percent, decimals)) == _sides(percent):
            return f"{percent:.{decimals}f}"
    return f"{percent:.1f}"  # exactly one third or two thirds


def status_text(status: Status) -> str:
    return status.replace("_", " ").capitalize()


def counts_text(counts: Counts) -> str:
    return ", ".join(f"{grade.name} {count}" for grade, count in counts.by_grade.items())


def names_text(names: Sequence[str]) -> str:
    unlisted = len(names) - _MAX_LISTED
    return ", ".join(names[:_MAX_LISTED]) + (f" and {unlisted} more" if unlisted > 0 else "")


def _sides(percent: float) -> list[int]:
    return [(percent > cut_off) - (percent < cut_off) for cut_off in _CUT_OFFS_PERCENT]
