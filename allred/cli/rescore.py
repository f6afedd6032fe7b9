"""`allred rescore`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from allred.cli import common

ImageOption = Annotated[Path | None, Option("--image", metavar="FILE", help="The slide, if it has moved.")]


def rescore(
    cells: Annotated[Path, Argument(metavar="CELLS", help="An edited cells.csv, or points from QuPath.")],
    out: common.OutOption,
    roi: Annotated[
        Path | None,
        Option("--roi", metavar="FILE", help="New outlines: examples, areas to leave out, or all of them."),
    ] = None,
    marker: common.RecordedMarkerOption = None,
    reviewed: Annotated[
        Path | None,
        Option("--reviewed", metavar="FILE", help="Outlines of the fields, if CELLS covers only those."),
    ] = None,
    roi_frame: common.RoiFrameOption = None,
    meaning: common.MeaningOption = None,
    is_complete: Annotated[
        bool, Option("--complete", help="However many dots CELLS lacks, they were deleted on purpose.")
    ] = False,
    image: ImageOption = None,
    model: Annotated[
        Path | None,
        Option("--model", metavar="DIR", help="For new outlines: the run's model, if a trained one."),
    ] = None,
) -> None:
    """Score corrected dots, and new example or leave-out outlines.

    The marker, method, regions and any refusal come from the result.json beside CELLS. Only new outlines
    have the slide analysed again. Files that the new result replaces are first copied to
    DIR/before-rescore-N.

    Example: allred rescore results/slide.svs/cells.csv --out corrected
    """
    from allred.cli.readout import progress_bar, say, summary_text
    from allred.report.files import REPORT_HTML
    from allred.review import rescoring
    from allred.review.stored import scored_slide
    from allred.study.catalogue import refresh_around

    with scored_slide(cells.parent, image) as slide, progress_bar("Rescoring") as show:
        result = rescoring.rescore(
            cells,
            marker,
            reviewed,
            roi_frame,
            is_complete,
            roi=roi,
            meanings=meaning or (),
            slide=slide,
            model=model,
            progress=lambda done, total: show(done / total),
        )
        result, kept = rescoring.save(result, cells, out, slide)
    say(f"{result.run.image or cells.name}\n{summary_text(result)}")
    if (changes := result.correction) and changes.added is not None:
        say(f"Changes: {changes.relabelled} relabelled, {changes.added} added, {changes.deleted} deleted.")
    say(f"Report: {out / REPORT_HTML}")
    if kept:
        say(f"The files that it replaces are kept in {kept}.")
    for note in refresh_around(out):
        say(note)
