"""validation.html, validation.json, and the few lines that a terminal shows."""

from collections.abc import Iterator

from msgspec import json

from allred.display import names_text
from allred.evaluation import bland_altman
from allred.evaluation.statistics import Interval, Share
from allred.evaluation.statuses import OPEN, POSITIVE_OF_ANY_RANGE
from allred.evaluation.validation import Group, Validation
from allred.report.templates import environment_beside

VALIDATION_HTML, VALIDATION_JSON = "validation.html", "validation.json"

_STATUS_NAMES = {
    POSITIVE_OF_ANY_RANGE: "Positive, no range",
    OPEN: "Status open",
    "indeterminate": "Declined",
}


def validation_files(validation: Validation) -> dict[str, bytes]:
    environment = environment_beside(__file__)
    environment.filters |= {"status": _status, "percent": _percent, "between": _between, "signed": _signed}
    page = environment.get_template(VALIDATION_HTML).render(validation=validation, plotting=bland_altman)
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
    return _STATUS_NAMES.get(name) or name.replace("_", " ").capitalize()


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
