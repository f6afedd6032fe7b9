"""Figure 10 of Fauzi et al. 2022: two raters' scores, case by case, in the order of the first rater's."""

import io
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from allred.evaluation.agreement import POSSIBLE_SCORES, Scores, scored_by_both
from allred.scoring import TREATMENT_ALLRED

MAX_PANELS = 10
_MAX_NAMED_CASES = 60
_MAX_NAME_CHARACTERS = 24


def agreement_plot(scores: Scores, cases: Sequence[str], image_format: str = "png") -> bytes:
    """A panel for each pair; where those are too many, for the first rater against each other one."""
    pairs = list(combinations(scores, 2))
    if len(pairs) > MAX_PANELS:
        pairs = pairs[: len(scores) - 1]
    with rc_context({"text.parse_math": False}):  # names are text, whatever signs they hold
        figure = Figure(figsize=(10, 3.8 * len(pairs)), layout="constrained")
        for axes, pair in zip(figure.subplots(len(pairs), squeeze=False).flat, pairs, strict=True):
            _draw_pair(axes, scores, cases, *pair)
        image = io.BytesIO()
        figure.savefig(image, format=image_format, dpi=120)
    return image.getvalue()


def _draw_pair(axes: Axes, scores: Scores, names: Sequence[str], first: str, second: str) -> None:
    cases, (a, b) = scored_by_both(scores, first, second)
    order, places = np.lexsort((b, a)), np.arange(1, len(cases) + 1)
    is_small = len(cases) <= _MAX_NAMED_CASES
    lines = [
        *axes.plot(
            places, a[order], "o-", color="#0072B2", markersize=8 if is_small else 0, fillstyle="none"
        ),
        *axes.plot(places, b[order], "x--", color="#D55E00", markersize=5 if is_small else 0, linewidth=1),
        axes.axhline(TREATMENT_ALLRED - 0.5, color="grey", linestyle=":"),
    ]
    axes.legend(lines, [first, second, f"treatment from {TREATMENT_ALLRED}"], loc="upper left")
    axes.set(yticks=POSSIBLE_SCORES, ylim=(-0.5, 8.5), ylabel="Allred score")
    axes.set_xlabel(f"{len(cases)} cases, in the order of {first}")
    axes.grid(axis="y", alpha=0.3)
    if is_small:
        labels = [names[case][-_MAX_NAME_CHARACTERS:] for case in cases[order]]
        axes.set_xticks(places, labels, rotation=90, fontsize=8)
