"""Figure 10 of Fauzi et al. 2022: two raters' scores, case by case, in the order of the first rater's."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from allred.evaluation.agreement import POSSIBLE_SCORES, Scores, scored_by_both
from allred.report.chart import CROSS, RING, Axis, Chart, Line, drawn
from allred.scoring import TREATMENT_ALLRED

MAX_PANELS = 10
_MAX_NAMED_CASES = 60
_MAX_NAME_CHARACTERS = 24


def agreement_plot(scores: Scores, cases: Sequence[str], image_format: str = "png") -> bytes:
    """A panel for each pair; where those are too many, for the first rater against each other one."""
    pairs = list(combinations(scores, 2))
    if len(pairs) > MAX_PANELS:
        pairs = pairs[: len(scores) - 1]
    return drawn([_chart(scores, cases, *pair) for pair in pairs], 1000, image_format)


def _chart(scores: Scores, names: Sequence[str], first: str, second: str) -> Chart:
    cases, (a, b) = scored_by_both(scores, first, second)
    order, places = np.lexsort((b, a)), np.arange(1, len(cases) + 1)
    is_small, limits = len(cases) <= _MAX_NAMED_CASES, (0, len(cases) + 1)
    lines = [
        Line(first, places, a[order], "#0072B2", RING if is_small else None),
        Line(second, places, b[order], "#D55E00", CROSS if is_small else None),
        Line(f"treatment from {TREATMENT_ALLRED}", limits, TREATMENT_ALLRED - 0.5, "#808080"),
    ]
    labels = [names[case][-_MAX_NAME_CHARACTERS:] for case in cases[order]] if is_small else []
    return Chart(
        lines,
        Axis(f"{len(cases)} cases, in the order of {first}", limits, dict(enumerate(labels, 1))),
        Axis("Allred score", (-0.5, 8.5), {score: str(score) for score in POSSIBLE_SCORES}),
    )
