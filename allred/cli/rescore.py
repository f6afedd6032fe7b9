"""`allred rescore`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from allred.cli import options


def rescore(
    cells: Annotated[Path, Argument(metavar="CELLS", help="An edited cells.csv, or points from QuPath.")],
    out: options.OutOption,
    marker: options.RecordedMarkerOption = None,
    reviewed: Annotated[
        Path | None,
        Option("--reviewed", metavar="FILE", help="Outlines of the fields, if CELLS covers only those."),
    ] = None,
    roi_frame: options.RoiFrameOption = None,
    is_complete: Annotated[
        bool, Option("--complete", help="However many dots CELLS lacks, they were deleted on purpose.")
    ] = False,
    image: Annotated[
        Path | None,
        Option("--image", metavar="FILE", help="The slide for the report's pictures, if it has moved."),
    ] = None,
) -> None:
    """Score corrected dots, without running the network.

    The marker, method, regions and any refusal come from the result.json beside CELLS. Files that the new
    result replaces are first copied to DIR/before-rescore-N.

    Example: allred rescore results/slide.svs/cells.csv --out corrected
    """
    from allred import rescoring
    from allred.cli.readout import say, summary_text
    from allred.report.files import REPORT_HTML
    from allred.slides.files import open_slide

    result = rescoring.rescore(cells, marker, reviewed, roi_frame, is_complete)
    image = image or rescoring.scored_image(cells.parent)
    with open_slide(image) if image else nullcontext() as slide:
        kept = rescoring.save(result, cells, out, slide)
    say(f"{result.run.image or cells.name}\n{summary_text(result)}")
    if (changes := result.correction) and changes.added is not None:
        say(f"Changes: {changes.relabelled} relabelled, {changes.added} added, {changes.deleted} deleted.")
    if result.correction is None:
        say("No record of an analysis lies beside the table, so its controls and any refusal are unknown.")
    say(f"Report: {out / REPORT_HTML}")
    if kept:
        say(f"The files that it replaces are kept in {kept}.")
    if (out.resolve().parent / "summary.csv").is_file():
        say("To bring summary.csv up to date, repeat the `allred score` command; finished images are kept.")
