"""A result and the progress towards it, for a person at a terminal."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec

from allred.display import counts_text, status_text
from allred.regions.areas import Role
from allred.report import wording
from allred.result import Summary

_MAX_REGIONS = 20


def say(text: str = "", *, is_error: bool = False) -> None:
    """Print plainly. A file's name cannot bring the terminal's control codes with it."""
    shown = "".join(c if c.isprintable() or c == "\n" else "?" for c in text)
    stream = sys.stderr if is_error else sys.stdout
    encoding = stream.encoding or "utf-8"
    print(shown.encode(encoding, "replace").decode(encoding), file=stream, flush=True)


def print_figures(figures: object, text: str, as_json: bool) -> None:
    # Escaped to ASCII, so that no terminal's encoding changes a name.
    say(json.dumps(msgspec.to_builtins(figures), indent=2) if as_json else text)


def summary_text(summary: Summary) -> str:
    counts = summary.counts
    rows = [(f"{summary.run.marker} status", status_text(summary.status))]
    if summary.allred:
        is_counted = not (summary.override and summary.override.kind == "own_score")
        interval = f" (95% interval {wording.interval(counts)})" if is_counted else ""
        rows += [
            ("Positive", wording.percent(summary.percent_positive) + interval),
            ("Intensity", wording.intensity(summary)),
            ("Allred score", wording.allred(summary)),
        ]
        if is_counted:
            rows += [
                ("Allred 3 or more", wording.treatment_rule(summary)),
                ("H-score", wording.h_score(summary)),
                ("Over all nuclei", wording.percent(summary.percent_positive_all_nuclei)),
            ]
    rows += [
        ("Tumour nuclei", f"{counts.total} ({counts_text(counts)})"),
        ("Control", wording.CONTROL_TEXTS[summary.control]),
        ("Method", summary.run.method),
    ]
    if summary.run.pixel_size_um:
        rows.append(("Pixel size", wording.pixel_size(summary.run)))
    if frame := summary.run.reader_notes.get("region_frame"):
        rows.append(("Region frame", frame))
    if summary.correction:
        rows.append(("Before correction", wording.headline(summary.correction.automatic)))
    regions = [region for region in summary.regions if region.role is Role.INCLUDE]
    if 1 < len(regions) <= _MAX_REGIONS:
        rows += [("Region", f"{region.name}: {wording.headline(region)}") for region in regions]
    lines = [f"  {label:<18}{value}" for label, value in rows]
    return "\n".join([*lines, *(f"  ! {flag.message}" for flag in summary.flags)])


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the share that is done. Nothing is drawn into a file or a pipe."""
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn(label),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
    )
    console = Console(stderr=True, soft_wrap=True)
    with progress.Progress(
        *columns, console=console, transient=True, refresh_per_second=4, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task("", total=1)
        yield lambda share: bar.update(task, completed=share)
