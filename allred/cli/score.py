"""`allred score`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Exit, Option

from allred.cli import common
from allred.settings import Marker, MethodName, Settings
from allred.study.arrays.core_map import Orientation

if TYPE_CHECKING:
    from allred.study.entry import Entry
    from allred.study.samples import Sample
    from allred.study.task import Outcome

_ROI_HELP = "Regions, as GeoJSON, WKT or XML; or a folder with such a file named after each image."
_SHEET_HELP = "A table of images, with any of patient, marker, mpp, roi and map."
_MARKER_HELP = "The receptor that was stained. By default, the one in the image's name, or else ER."
_MAP_HELP = "The patient of each core, as a grid or a list. It implies --tma."
_ORIENTATION_HELP = "What to do to the map so that it lies like the image. Turns are clockwise."


def score(
    out: common.OutOption,
    images: Annotated[
        list[Path] | None,
        Argument(metavar="IMAGE...", help="Slides, camera fields, or folders of them.", readable=False),
    ] = None,
    sheet: Annotated[Path | None, Option("--sheet", metavar="FILE", help=_SHEET_HELP)] = None,
    tma: Annotated[bool, Option("--tma", help="Tissue microarrays: score each core alone.")] = False,
    tma_map: Annotated[Path | None, Option("--tma-map", metavar="FILE", help=_MAP_HELP)] = None,
    orientation: Annotated[
        Orientation | None, Option("--tma-orientation", case_sensitive=False, help=_ORIENTATION_HELP)
    ] = None,
    roi: Annotated[Path | None, Option("--roi", metavar="FILE", help=_ROI_HELP)] = None,
    roi_frame: common.RoiFrameOption = None,
    meaning: common.MeaningOption = None,
    mpp: common.MppOption = None,
    marker: Annotated[Marker | None, Option("--marker", case_sensitive=False, help=_MARKER_HELP)] = None,
    method: common.MethodOption = MethodName.DEFAULT,
    model: common.ModelOption = None,
    all_nuclei: common.AllNucleiOption = False,
    workers: common.WorkersOption = None,
    tile_px: Annotated[
        int, Option("--tile-px", metavar="PX", help="Side of a tile. It changes speed and memory only.")
    ] = Settings.tile_px,
    scheduler: Annotated[
        str | None, Option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
) -> None:
    """Score images, and write a report for each and an index of all.

    Images that were already finished with the same regions, settings and model are skipped. The exit code
    is 1 if any image failed.

    Example: allred score slide.svs --roi tumour.geojson --out results
    """
    if not (images or sheet):
        raise BadParameter("Name the images, a folder of them, or a --sheet.")
    if orientation and not (tma_map or sheet):
        raise BadParameter("--tma-orientation turns a map. Give --tma-map too.")
    settings = Settings(
        meanings=tuple(meaning or ()),
        method=method,
        model=model,
        pixel_size_um=mpp,
        all_nuclei=all_nuclei,
        workers=workers,
        tile_px=tile_px,
    )
    from allred.cli.readout import progress_bar, say
    from allred.report.atomic import check_writable
    from allred.study.catalogue import as_known, publish
    from allred.study.index import INDEX_HTML
    from allred.study.run import score_samples
    from allred.study.samples import Sample, images_in
    from allred.study.task import Plan

    found = images_in(images or [])
    if sheet:
        samples = _from_sheet(sheet, found)
    elif tma or tma_map:
        samples = list(map(Sample, found))
    else:
        samples = as_known(found, out, keeps_marker=not marker)
    check_writable(out)
    plan = Plan(settings, marker, roi, roi_frame, tma, tma_map, orientation)
    outcomes: dict[Path, Outcome] = {}
    shares = {sample.image: 0.0 for sample in samples}
    with progress_bar("Scoring") as show:

        def advance(image: Path, done: int, total: int) -> None:
            shares[image] = done / total
            show(sum(shares.values()) / len(shares))

        with closing(score_samples(samples, out, plan, scheduler, advance)) as coming:
            for image, outcome in coming:
                outcomes[image] = outcome
                advance(image, 1, 1)
                _tell(outcome, out, in_full=len(samples) == 1)

    entries = [entry for image in shares for entry in outcomes[image].entries]
    for note in publish(out, entries, with_patients=sheet is not None):
        say(note)
    failed = len({entry.image for entry in entries if entry.error})
    if len(samples) > 1:
        skipped = sum(outcome.skipped for outcome in outcomes.values())
        say(f"\n{len(samples) - skipped - failed} scored, {skipped} already finished, {failed} failed.")
    if len(entries) > 1:
        say(f"See {out / INDEX_HTML}, and the tables beside it.")
    if failed:
        raise Exit(1)


def _from_sheet(sheet: Path, images: list[Path]) -> "list[Sample]":
    from allred.cli.readout import say
    from allred.display import names_text
    from allred.study.sheet import read_sheet

    samples, unused = read_sheet(sheet, images)
    if unused:
        say(f"Columns of {sheet.name} that are not used: {names_text(unused)}.")
    listed = {sample.image for sample in samples}
    if others := [image.name for image in images if image not in listed]:
        say(f"Not in {sheet.name}, and so not scored: {names_text(others)}.")
    return samples


def _tell(outcome: "Outcome", out: Path, in_full: bool) -> None:
    from allred.cli.readout import say, summary_text
    from allred.report.files import REPORT_HTML
    from allred.report.wording import headline

    image, *cores = outcome.entries
    name = image.image + (" (already finished)" if outcome.skipped else "")

    def line(entry: "Entry") -> str:
        codes = [flag.code for flag in entry.flags if not (cores and flag in image.flags)]
        flags = f" [{', '.join(codes)}]" if codes else ""
        return f"{entry.marker} {headline(entry.score) if entry.score else entry.status.capitalize()}{flags}"

    if cores:
        say(f"{name}: an array of {sum(core.kind != 'missing' for core in cores)} cores")
        for core in cores if in_full else ():
            say(f"  {core.core} {core.patient or core.control}".rstrip() + f": {line(core)}")
        for flag in image.flags:
            say(f"  ! {flag.message}")
    elif image.summary and in_full:
        say(f"{name}\n{summary_text(image.summary)}\nReport: {out / image.folder / REPORT_HTML}")
    elif image.summary:
        say(f"{name}: {line(image)}")
    for entry in outcome.entries:
        if entry.error:
            say(f"Error: {f'{entry.title}: ' if entry.core else ''}{entry.error}", is_error=True)
    for note in outcome.notes:
        say(f"  {note}")
