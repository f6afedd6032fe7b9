"""Whether two reads lie on the same side of ASCO/CAP's cut-offs, when either may leave the status open."""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec import Struct

from allred.scoring import Status
from allred.settings import Marker
from allred.tables.reads import ANY_POSITIVE, Statuses

ABOVE = {1: ANY_POSITIVE, 10: frozenset([Status.POSITIVE])}
"""The statuses above each cut-off, in percent."""
POSITIVE_OF_ANY_RANGE, OPEN = "low_positive_or_positive", "open"


class Crossings(Struct, frozen=True):
    """Counts of cases, at one cut-off."""

    same_side: int
    across: int
    untold: int
    """One of the reads allows both sides."""


def is_above(statuses: Statuses, cut_off: int) -> bool | None:
    return True if statuses <= ABOVE[cut_off] else None if statuses & ABOVE[cut_off] else False


def crosses(first: Statuses, second: Statuses, cut_off: int) -> bool | None:
    sides = {is_above(first, cut_off), is_above(second, cut_off)}
    return None if None in sides else len(sides) > 1


def crossings(pairs: Iterable[tuple[Statuses, Statuses]]) -> Iterator[Crossings]:
    """At 1% and at 10%."""
    kinds = Counter(pairs)
    for cut_off in ABOVE:
        tally = Counter[bool | None]()
        for pair, cases in kinds.items():
            tally[crosses(*pair, cut_off)] += cases
        yield Crossings(tally[False], tally[True], tally[None])


def category(statuses: Statuses, marker: Marker) -> str:
    """A status or, where the read allows several, one of the two names above."""
    if marker is Marker.PR and statuses <= ANY_POSITIVE:
        return Status.POSITIVE
    if len(statuses) == 1:
        return next(iter(statuses))
    return POSITIVE_OF_ANY_RANGE if statuses == ANY_POSITIVE else OPEN
