"""`allred compare` and `allred agreement`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from allred.cli import common
from allred.errors import AllredError
from allred.settings import SAME_NUCLEUS_UM

if TYPE_CHECKING:
    from allred.evaluation.agreement import Scores
    from allred.tables.reads import Read

_PLOT_FORMATS = ("png", "svg", "pdf")


def compare(
    predicted: Annotated[
        Path, Argument(metavar="PREDICTED", help="A file of points, or a folder from `allred score`.")
    ],
    truth: Annotated[Path, Argument(metavar="TRUTH", help="A person's points, or a labelled set.")],
    mpp: common.MppOption = None,
    roi: Annotated[
        Path | None, Option("--roi", metavar="FILE", help="Where the person marked every nucleus.")
    ] = None,
    roi_frame: common.RoiFrameOption = None,
    meaning: common.MeaningOption = None,
    radius_um: Annotated[
        float, Option("--radius-um", metavar="UM", help="The furthest that paired points lie apart.")
    ] = SAME_NUCLEUS_UM,
    tumor_only: Annotated[
        bool | None,
        Option("--tumor-only/--all-nuclei", help="Which nuclei compete. By default, TRUTH's labels decide."),
    ] = None,
    marker: common.RecordedMarkerOption = None,
    skip_missing: Annotated[
        bool,
        Option("--skip-missing", help="Leave out images with no row in PREDICTED, not count them as missed."),
    ] = False,
    fit_frame: Annotated[
        bool,
        Option("--fit-frame", help="Mirror, scale or shift points that match far better so, not refuse."),
    ] = False,
    disagreements: Annotated[
        Path | None, Option("--disagreements", metavar="FILE", help="List them in this new CSV file.")
    ] = None,
    as_json: common.JsonOption = False,
) -> None:
    """Compare predicted points with a person's, by image and pooled.

    Without --mpp, the pixel size comes from result.json, or from an images.csv beside TRUTH.

    Example: allred compare results/slide.svs/cells.csv manual.csv --mpp 0.25
    """
    from allred.cli.readout import print_figures
    from allred.evaluation.comparison_files import compare_files, disagreements_csv
    from allred.evaluation.text import comparison_text
    from allred.report.atomic import write_atomically

    if disagreements and disagreements.exists():
        raise AllredError(f"{disagreements} exists already. Delete it, or choose another name.")
    comparison, matched = compare_files(
        predicted,
        truth,
        mpp,
        roi,
        radius_um,
        tumor_only,
        marker,
        roi_frame,
        skip_missing,
        fit_frame,
        meaning or (),
    )
    if disagreements:
        write_atomically(disagreements, disagreements_csv(matched))
    print_figures(comparison, comparison_text(comparison), as_json)


def agreement(
    scores: Annotated[
        Path, Argument(metavar="SCORES", help="A row for each case, and a column for each rater.")
    ],
    raters: Annotated[
        list[str] | None,
        Option("--rater", metavar="COLUMN", help="Repeat for each. By default, every column of scores."),
    ] = None,
    plot: Annotated[
        Path | None,
        Option(
            "--plot", metavar="FILE", help="PNG, SVG or PDF. Without --json, <SCORES>-agreement.png here."
        ),
    ] = None,
    as_json: common.JsonOption = False,
) -> None:
    """Measure how well raters' Allred scores agree over a cohort.

    Example: allred agreement summary-with-manual-scores.csv
    """
    from allred.tables.scores import read_scores

    table = read_scores(scores, raters or ())
    plot = plot or (None if as_json else Path(f"{scores.stem}-agreement.png"))
    tell_agreement(table.cases, table.scores, plot, as_json, table.reads, table.notes)


def tell_agreement(
    cases: Sequence[str],
    scores: "Scores",
    plot: Path | None,
    as_json: bool,
    reads: "Mapping[str, Sequence[Read]] | None" = None,
    notes: Sequence[str] = (),
) -> None:
    from allred.cli.readout import print_figures, say
    from allred.evaluation.agreement import agreement
    from allred.evaluation.agreement_plot import agreement_plot
    from allred.evaluation.text import agreement_text
    from allred.report.atomic import write_atomically

    if plot and plot.suffix[1:].lower() not in _PLOT_FORMATS:
        raise AllredError(f"{plot} names no picture format. End it in .png, .svg or .pdf.")
    pairs = agreement(scores, reads)
    figures = {"format_version": 1, "raters": list(scores), "notes": notes, "pairs": pairs}
    print_figures(figures, "\n\n".join([agreement_text(pairs), *notes]), as_json)
    if plot:
        write_atomically(plot, agreement_plot(scores, cases, plot.suffix[1:].lower()))
        say(f"Plot: {plot}", is_error=as_json)
