"""validation.html, validation.json, and the few lines that a terminal shows."""

import math
from collections.abc import Iterator

from msgspec import json

from allred.display import names_text, status_text
from allred.evaluation.statistics import OPEN, POSITIVE_OF_ANY_RANGE, Interval, Share
from allred.evaluation.validation import Group, Validation
from allred.report.templates import environment_beside
from allred.scoring import Status

VALIDATION_HTML, VALIDATION_JSON = "validation.html", "validation.json"

_STATUS_NAMES = {
    POSITIVE_OF_ANY_RANGE: "Positive, no range",
    OPEN: "Status open",
    "indeterminate": "Declined",
}


class _Plot:
    """Where the marks of a Bland-Altman plot go, in the drawing's units. The page's template draws them."""

    width, height = 360, 215

    def __init__(self, group: Group) -> None:
        # Discordant cases come last, so that they are drawn on top.
        self.dots = [
            ((row.app_percent + row.manual_percent) / 2, row.app_percent - row.manual_percent, row)
            for row in sorted(group.cases, key=lambda row: row.is_discordant)
            if row.app_percent is not None and row.manual_percent is not None
        ]
        limits = (group.percent and group.percent.limits) or ()
        furthest = max(map(abs, [*limits, *(difference for _, difference, _ in self.dots)]), default=0)
        self._reach = 10 * math.ceil(furthest * 1.05 / 10 + 0.01)
        self.ticks = range(-self._reach, self._reach + 1, self._reach // 2)

    def x(self, percent: float) -> float:
        return round(self.width * (percent + 2) / 104, 1)

    def y(self, difference: float) -> float:
        return round(self.height * (1 - difference / self._reach) / 2, 1)


def validation_files(validation: Validation) -> dict[str, bytes]:
    environment = environment_beside(__file__)
    environment.filters |= {"status": _status, "percent": _percent, "between": _between, "signed": _signed}
    page = environment.get_template(VALIDATION_HTML).render(validation=validation, Plot=_Plot)
    return {VALIDATION_HTML: page.encode(), VALIDATION_JSON: json.format(json.encode(validation)) + b"\n"}


def validation_text(validation: Validation) -> str:
    lines = [line for group in validation.groups for line in _group_lines(group)]
    for what, names in (
        ("Manual reads with no result", validation.reads_without_result),
        ("Results with no manual read", validation.results_without_read),
    ):
        lines += [f"{what}: {names_text(names)}."] * bool(names)
    return "\n".join([*lines, *validation.notes, *validation.manual_notes])


def _group_lines(group: Group) -> Iterator[str]:
    models = " and ".join(f"{setup.method} {setup.model_hash}" for setup in group.setups) or "no model"
    yield f"{group.marker}, {models}: {group.compared} compared, {len(group.declined)} declined"
    shares = {"Same status": group.same_status, "Overall, at 1%": group.overall}
    shares |= {"Positive": group.positive, "Negative": group.negative}
    rows = {
        label: f"{own.count} of {own.of}, {_percent(own)} (95% interval {_between(own.interval)})"
        for label, own in shares.items()
        if own.of
    }
    if group.percent:
        limits = group.percent.limits and f", limits of agreement {_between(group.percent.limits, '+.1f')}"
        rows["Bias"] = f"{_signed(group.percent.bias)} points{limits or ''}"
    if group.allred and group.allred.kappa is not None:
        rows["Allred kappa"] = f"{group.allred.kappa:.3f}"
    rows["Discordant"] = names_text([row.case for row in group.discordant]) or "none"
    rows["Guidance not met"] = ", ".join(c.what.lower() for c in group.guidance if not c.is_met) or "none"
    yield from (f"  {label:<18}{value}" for label, value in rows.items())


def _status(name: str) -> str:
    return _STATUS_NAMES.get(name) or status_text(Status(name))


def _percent(share: Share) -> str:
    """A share that just misses a limit, or 100%, is not rounded up to it."""
    if share.percent is None:
        return "–"
    rounded = round(share.percent, 1)
    return f"{rounded - 0.1 * (rounded > share.percent and rounded % 5 == 0):.1f}%"


def _between(interval: Interval | None, form: str = ".1f") -> str:
    return " to ".join(format(end, form) for end in interval) if interval else "–"


def _signed(value: float) -> str:
    return f"{value:+z.1f}"
