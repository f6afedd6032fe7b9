"""`allred score`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from allred.cli import options
from allred.settings import Marker, MethodName, Settings

if TYPE_CHECKING:
    from allred.study.task import Outcome

_ROI_HELP = "Regions, as GeoJSON or WKT; or a folder with such a file named after each image."


def score(
    images: Annotated[
        list[Path], Argument(metavar="IMAGE...", help="Slides or camera fields.", readable=False)
    ],
    out: options.OutOption,
    roi: Annotated[Path | None, Option("--roi", metavar="FILE", help=_ROI_HELP)] = None,
    roi_frame: options.RoiFrameOption = None,
    mpp: options.MppOption = None,
    marker: options.MarkerOption = Marker.ER,
    method: options.MethodOption = MethodName.DEFAULT,
    model: options.ModelOption = None,
    all_nuclei: options.AllNucleiOption = False,
    workers: options.WorkersOption = None,
    tile_px: Annotated[
        int, Option("--tile-px", metavar="PX", help="Side of a tile. It changes speed and memory only.")
    ] = Settings.tile_px,
    scheduler: Annotated[
        str | None, Option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
) -> None:
    """Score images, and write a report for each.

    Images that were already finished with the same regions, settings and model are skipped. The exit code
    is 1 if any image failed.

    Example: allred score slide.svs --roi tumour.geojson --out results
    """
    settings = Settings(
        marker=marker,
        method=method,
        model=model,
        pixel_size_um=mpp,
        all_nuclei=all_nuclei,
        workers=workers,
        tile_px=tile_px,
    )
    from allred.cli.readout import progress_bar, say
    from allred.report.atomic import check_writable
    from allred.study.folders import SUMMARY_CSV, result_folders
    from allred.study.run import other_results, score_cohort
    from allred.study.table import write_summary

    check_writable(out)
    folders = result_folders(images, out)
    outcomes: dict[Path, Outcome] = {}
    shares = dict.fromkeys(folders, 0.0)
    with progress_bar("Scoring") as show:

        def advance(image: Path, done: int, total: int) -> None:
            shares[image] = done / total
            show(sum(shares.values()) / len(shares))

        with closing(score_cohort(folders, roi, settings, scheduler, advance, roi_frame)) as coming:
            for outcome in coming:
                outcomes[outcome.image] = outcome
                advance(outcome.image, 1, 1)
                _tell(outcome, in_full=len(folders) == 1)

    if kept := write_summary(
        [*map(outcomes.__getitem__, folders), *other_results(out, folders.values())], out
    ):
        say(f"{SUMMARY_CSV} had been edited; that version is kept as {kept}.")
    failed = sum(outcome.summary is None for outcome in outcomes.values())
    if len(folders) > 1:
        skipped = sum(outcome.skipped for outcome in outcomes.values())
        scored = len(folders) - skipped - failed
        say(f"\n{scored} scored, {skipped} already finished, {failed} failed. See {out / SUMMARY_CSV}")
    if failed:
        raise Exit(1)


def _tell(outcome: "Outcome", in_full: bool) -> None:
    from allred.cli.readout import say, summary_text
    from allred.report.files import REPORT_HTML
    from allred.report.wording import headline

    summary = outcome.summary
    name = outcome.folder.name + (" (already finished)" if outcome.skipped else "")
    if summary is None:
        say(f"Error: {outcome.error}", is_error=True)
    elif in_full:
        say(f"{name}\n{summary_text(summary)}\nReport: {outcome.folder / REPORT_HTML}")
    else:
        flags = f" [{', '.join(flag.code for flag in summary.flags)}]" if summary.flags else ""
        say(f"{name}: {summary.run.marker} {headline(summary)}{flags}")
    if outcome.note:
        say(f"  {outcome.note}")
