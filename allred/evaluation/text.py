"""A comparison and an agreement as plain text."""

from collections.abc import Callable, Iterator, Sequence

from allred.display import percent_text, status_text
from allred.evaluation.agreement import PairAgreement
from allred.evaluation.comparison import Comparison, ImageFigures
from allred.evaluation.figures import Classification, Figures, Rates, Score
from allred.evaluation.statistics import Crossings
from allred.scoring import Status

_NONE = "-"
Row = Sequence[object]


def comparison_text(comparison: Comparison) -> str:
    pooled = comparison.pooled
    named: list[tuple[str, Figures]] = [(image.image, image) for image in comparison.images]
    if len(named) > 1:
        named.append(("Pooled", pooled))
    parts = [
        "\n".join(f"{label:<11}{line}" for label, line in _summary(comparison).items()),
        "\n".join(comparison.notes),
        _table(["Detection", "TP", "FP", "FN", "Precision", "Recall", "F1"], *_detection_rows(named)),
    ]
    for title, part in ("Positive or negative", "stain"), ("Intensity", "intensity"):
        if overall := getattr(pooled, part):
            parts += _classification(title, overall, [(name, getattr(own, part)) for name, own in named])
    if pooled.truth_score or pooled.predicted_score:
        header = ["Scores", "Side", "Tumour nuclei", "Positive", "Allred", f"{comparison.marker} status"]
        parts.append(_table(header, *_score_rows(named)))
    return "\n\n".join(parts)


def _summary(comparison: Comparison) -> dict[str, str]:
    pooled, images, found = comparison.pooled, comparison.images, comparison.pooled.detection
    nuclei = "tumour nuclei" if comparison.tumor_only else "nuclei"
    declined = sum(image.is_declined for image in images)
    unlabelled = "needs stain labels on both sides"
    accuracies = [
        f"{what} accuracy {_figure(part.without_false_detections.accuracy)}"
        for what, part in (("positive or negative", pooled.stain), ("intensity", pooled.intensity))
        if part
    ]
    doubt = "; check the frame and unit, as noted below" if comparison.doubts_frame else ""
    lines = {
        "Compared": f"{len(images)} image{'s' * (len(images) > 1)}, "
        f"{found.true_positives + found.false_negatives} true {nuclei}, "
        f"paired one to one within {comparison.radius_um:g} µm",
        "Detection": f"F1 {_figure(found.f1)}, precision {_figure(found.precision)}, "
        f"recall {_figure(found.recall)}{doubt}",
        "Stain": ", ".join(accuracies) or unlabelled,
    }
    if not ((predicted := pooled.predicted_score) and (true := pooled.truth_score)):
        no_score = "no score, since the app declined" if declined == len(images) else unlabelled
        return lines | {"Percent": no_score, "Status": no_score}
    percent = (
        f"error {pooled.percent_error:+z.1f} points: {percent_text(predicted.percent_positive)}% predicted, "
        f"{percent_text(true.percent_positive)}% true"
    )
    if len(images) == 1:
        return lines | {"Percent": percent, "Status": f"{_status(predicted)} predicted, {_status(true)} true"}
    if errors := [abs(image.percent_error) for image in images if image.percent_error is not None]:
        percent += (
            f", pooled; by image, {sum(errors) / len(errors):.1f} on average, {max(errors):.1f} at most"
        )
    sides = [
        (a.status, b.status) for each in images if (a := each.predicted_score) and (b := each.truth_score)
    ]
    told = [ours is theirs for ours, theirs in sides if Status.INDETERMINATE not in (ours, theirs)]
    status = f"the same in {sum(told)} of {len(told)} images" + f"; {declined} declined" * bool(declined)
    if untold := len(images) - len(told) - declined:
        status += f"; {untold} with too few nuclei"
    return lines | {"Percent": percent, "Status": status}


def _status(score: Score) -> str:
    return status_text(score.status).lower() + (f" (Allred {score.allred.total})" if score.allred else "")


def agreement_text(pairs: Sequence[PairAgreement]) -> str:
    return "\n\n".join("\n".join(_pair_lines(pair)) for pair in pairs)


def _detection_rows(named: Sequence[tuple[str, Figures]]) -> Iterator[Row]:
    for name, own in named:
        found = own.detection
        counts = found.true_positives, found.false_positives, found.false_negatives
        yield name, *counts, *map(_figure, (found.precision, found.recall, found.f1))


def _classification(
    title: str, pooled: Classification, named: Sequence[tuple[str, Classification]]
) -> Iterator[str]:
    classes = list(pooled.with_false_detections.ppv)
    yield _table(
        [f"{title}: truth \\ predicted", *classes],
        *([true, *counts.values()] for true, counts in pooled.confusion.items()),
    )
    columns = ["Accuracy", *(f"{rate} {name}" for rate in ("PPV", "TPR") for name in classes)]
    yield _table(["With false detections", *columns], *(_rates(n, c.with_false_detections) for n, c in named))
    yield _table(["Without them", *columns], *(_rates(n, c.without_false_detections) for n, c in named))


def _rates(name: str, rates: Rates) -> Row:
    return name, *map(_figure, (rates.accuracy, *rates.ppv.values(), *rates.tpr.values()))


def _score_rows(named: Sequence[tuple[str, Figures]]) -> Iterator[Row]:
    def cells(score: Score) -> Row:
        allred = score.allred
        total = f"{allred.total} ({allred.proportion} + {allred.intensity})" if allred else _NONE
        return score.nuclei, f"{percent_text(score.percent_positive)}%", total, status_text(score.status)

    for name, own in named:
        for side, score in ("truth", own.truth_score), ("predicted", own.predicted_score):
            if score:
                yield name, side, *cells(score)
        if isinstance(own, ImageFigures) and own.is_declined:
            yield name, "predicted", _NONE, _NONE, _NONE, "Declined"


def _pair_lines(pair: PairAgreement) -> Iterator[str]:
    left_out = f" ({pair.left_out} left out as missing or indeterminate)" if pair.left_out else ""
    yield f"{pair.first} against {pair.second}: {pair.cases} cases{left_out}"
    if not pair.cases:
        return

    def share(count: int) -> str:
        return f"{count} ({100 * count / pair.cases:.1f}%)"

    kappa = f"{pair.kappa:.3f}, {pair.kappa_band}" if pair.kappa is not None else "undefined"
    if pair.kappa_interval:
        kappa += " (95% interval {:.3f} to {:.3f})".format(*pair.kappa_interval)
    rows = {
        "Equal": share(pair.exact),
        "Within one": share(pair.within_one),
        "Off by 1, 2, more": f"{pair.off_by_one}, {pair.off_by_two}, {pair.further}",
        "Same side of 3": f"{share(pair.same_treatment)}, the papers' treatment rule",
        "Across 1%": _crossings(pair.at_1_percent, share),
        "Across 10%": _crossings(pair.at_10_percent, share),
        "Quadratic kappa": kappa,
        "Spearman": "undefined" if pair.spearman is None else f"{pair.spearman:.3f}, {_p(pair.spearman_p)}",
        "Wilcoxon": f"{_p(pair.wilcoxon_p)} ({'exact' if pair.wilcoxon_is_exact else 'approximate'})",
    }
    yield from (f"  {label:<19}{value}" for label, value in rows.items())


def _crossings(cases: Crossings, share: Callable[[int], str]) -> str:
    untold = f", and perhaps {cases.untold} more, whose totals do not tell"
    return share(cases.across) + untold * bool(cases.untold)


def _p(value: float | None) -> str:
    return "p < 0.001" if value is not None and value < 0.001 else f"p = {_figure(value)}"


def _figure(value: float | None) -> str:
    return _NONE if value is None else f"{value:.3f}"


def _table(*rows: Row) -> str:
    texts = [list(map(str, row)) for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*texts, strict=True))
    return "\n".join("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in texts)
