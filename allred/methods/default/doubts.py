"""Other ways to count the same nuclei. Where one gives another status, there is no confident score."""

from collections.abc import Iterator
from typing import NamedTuple

from allred import scoring
from allred.display import percent_text, status_text
from allred.quality import DILUTED
from allred.result import Flag
from allred.scoring import Counts
from allred.settings import Marker

_NOTABLE_RATIO = 1.25
_GROSS_RATIO = 2.0
_WIDESPREAD_SHARE = 0.25


class Faint(NamedTuple):
    """Counts of negative tumour nuclei with at least half of the weak limit, by their background."""

    on_clean: int
    on_brown: int
    taken_for_cast: int
    """Those on brown that would be weak, if their neighbours were not nearly as brown."""


def dilution_flags(counted: Counts, surest: Counts, marker: Marker) -> Iterator[Flag]:
    """The tumour call keeps a nucleus when in doubt, and must not follow the stain.

    If the surest nuclei are stained more often than the whole count, the others are probably not tumour.
    """
    if surest.total < scoring.MIN_NUCLEI or surest.percent_positive <= counted.percent_positive:
        return
    is_beyond_chance = scoring.percent_interval(surest)[0] > counted.percent_positive
    is_clear = is_beyond_chance and surest.percent_positive >= _NOTABLE_RATIO * counted.percent_positive
    choice = _choice(counted, surest, marker)
    finding = (
        f"Of the nuclei taken as tumour, {percent_text(counted.percent_positive)}% are positive, but of the "
        f"{surest.total} surest, {percent_text(surest.percent_positive)}%. Stroma or lymphocytes in the count"
    )
    remedy = "Outline the tumour more closely, or correct the dots and rescore."
    # Therapy turns on 1%. At 10% less is at stake, and ordinary tumours show mild dilution.
    is_gross = surest.percent_positive >= _GROSS_RATIO * counted.percent_positive
    if choice and is_clear and (counted.is_under_1_percent or is_gross):
        yield Flag(DILUTED, f"{finding} may decide {choice}. {remedy}", declines=True, from_image=True)
    elif choice or is_clear:
        yield Flag("may_be_diluted", f"{finding} may be lowering the score. {remedy}", from_image=True)


def faint_flags(counted: Counts, faint: Faint, marker: Marker) -> Iterator[Flag]:
    on_clean, on_brown, taken_for_cast = faint
    if counted.total < scoring.MIN_NUCLEI:
        return
    widespread = max(_WIDESPREAD_SHARE * counted.total, counted.positive)
    if on_brown >= widespread and not _with_more_weak(counted, taken_for_cast).is_under_1_percent:
        message = (
            f"{on_brown / counted.total:.0%} of the tumour nuclei are faintly brown in a brown background, "
            "so weak staining cannot be told from a cast. Read the slide by eye, or repeat the stain."
        )
        yield Flag("nonspecific_stain", message, declines=True, from_image=True)
    elif choice := _choice(counted, _with_more_weak(counted, on_clean), marker):
        message = (
            f"{percent_text(100 * on_clean / counted.total)}% of the tumour nuclei are brown, but too faint "
            f"to count as weak. They decide {choice}: look at them, and check that the scan is not too pale."
        )
        yield Flag("faint_stain", message, declines=on_clean >= widespread, from_image=True)


def blur_flags(counted: Counts, with_blurred: Counts, marker: Marker) -> Iterator[Flag]:
    """Blurred lymphocytes only add negatives, so only a higher result with the patches is a doubt."""
    share = 1 - counted.total / max(1, with_blurred.total)
    if not with_blurred.total or share < 0.05:
        return
    message = f"{share:.0%} of the likely tumour nuclei lie in patches out of focus, and were left out."
    is_higher = counted.total and with_blurred.percent_positive > _NOTABLE_RATIO * counted.percent_positive
    choice = _choice(counted, with_blurred, marker) if is_higher else None
    if choice:
        message += f" They decide {choice}. Scan the slide again."
    yield Flag("blurred_patches", message, declines=bool(choice), from_image=True)


def _choice(counted: Counts, other: Counts, marker: Marker) -> str | None:
    first, second = (status_text(scoring.status(counts, marker)).lower() for counts in (counted, other))
    return None if first == second else f"between {first} and {second}"


def _with_more_weak(counts: Counts, more: int) -> Counts:
    negative, weak, moderate, strong = counts.by_grade.values()
    return Counts(negative - more, weak + more, moderate, strong)
