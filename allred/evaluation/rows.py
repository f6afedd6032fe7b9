"""One case of a validation: the two reads, and how they differ."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from allred.evaluation.agreement import POSSIBLE_SCORES
from allred.evaluation.cases import Case
from allred.evaluation.statistics import category, crosses, is_above
from allred.scoring import TREATMENT_ALLRED, Status
from allred.settings import Marker
from allred.tables.reads import Read

MAX_RANGE_PERCENT = 20
"""A wider range, such as `>10%`, gives a status, but its middle is no estimate."""
FAR_PERCENT, FAR_ALLRED, FAR_INTENSITY, FAR_H_SCORE = 20, 2, 2, 50


class Row(Struct, frozen=True, kw_only=True):
    """One case that has both a result and a manual read."""

    case: str
    manual_status: str
    """A status, `low_positive_or_positive`, or `open` if the read allows both sides of 1%."""
    app_status: str
    manual: str
    app: str
    """The figures in words, or why the app gave none."""
    manual_percent: float | None
    """The middle of a range."""
    is_range: bool
    app_percent: float | None
    finding: str
    is_discordant: bool
    was_changed: bool
    """By a person. The figures are the app's own, from before that."""
    reports: Sequence[str]
    viewer: str


def row_of(case: Case, manual: Read, marker: Marker) -> Row:
    app, span = case.read, manual.percent
    is_compared = not (manual.is_empty or app.is_empty)
    discord = _discord(manual, app, marker) if is_compared else ""
    manual_status, app_status = (
        Status.INDETERMINATE if read.is_empty else category(read.statuses, marker) for read in (manual, app)
    )
    return Row(
        case=case.title,
        manual_status=manual_status,
        app_status=app_status,
        manual=manual.text(),
        app=case.reason or app.text(),
        manual_percent=span.middle if span and span.high - span.low <= MAX_RANGE_PERCENT else None,
        is_range=bool(span and span.low < span.high),
        app_percent=app.percent.low if app.percent else None,
        finding=discord or (", ".join(_large_differences(manual, app)) if is_compared else ""),
        is_discordant=bool(discord),
        was_changed=case.was_changed,
        reports=case.reports,
        viewer=case.viewer,
    )


def _discord(manual: Read, app: Read, marker: Marker) -> str:
    for cut_off in (1, 10) if marker is Marker.ER else (1,):
        if crosses(manual.statuses, app.statuses, cut_off):
            return f"Across {cut_off}%"
    # Where a total leaves the status open, the papers' rule is all that there is to go by.
    is_open = is_above(manual.statuses, 1) is None
    return f"Across Allred {TREATMENT_ALLRED}" if is_open and _treats_differently(manual, app) else ""


def _treats_differently(manual: Read, app: Read) -> bool:
    return len({read.allred >= TREATMENT_ALLRED for read in (manual, app) if read.allred is not None}) > 1


def _large_differences(manual: Read, app: Read) -> Iterator[str]:
    if manual.percent and app.percent:
        points = max(manual.percent.low - app.percent.low, app.percent.low - manual.percent.high)
        if points > FAR_PERCENT:
            yield f"{points:.0f} points"
    if manual.allred is not None and app.allred is not None:
        if abs(POSSIBLE_SCORES.index(manual.allred) - POSSIBLE_SCORES.index(app.allred)) >= FAR_ALLRED:
            yield f"Allred by {abs(manual.allred - app.allred)}"
        elif _treats_differently(manual, app):
            yield f"across Allred {TREATMENT_ALLRED}"
    if manual.intensity and app.intensity and abs(manual.intensity - app.intensity) >= FAR_INTENSITY:
        yield "weak against strong"
    if manual.h_score is not None and (apart := abs(manual.h_score - (app.h_score or 0))) > FAR_H_SCORE:
        yield f"H-score by {apart:.0f}"
