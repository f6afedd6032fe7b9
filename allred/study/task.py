"""The work on one image of a cohort. It runs in a thread here or on a cluster, and is safe to repeat."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from allred.errors import AllredError
from allred.pipeline import Progress, analyze
from allred.regions.files import read_region_file
from allred.regions.frame_names import RegionFrame
from allred.report import files
from allred.report.atomic import remove_partial_files
from allred.result import Result, Summary
from allred.settings import Settings
from allred.slides.files import open_slide
from allred.slides.slide import Slide
from allred.study.folders import set_aside
from allred.study.receipt import Receipt, checksum, content_id, fingerprint

_EDITABLE = {files.CELLS_CSV: files.cells_csv, files.CELLS_GEOJSON: files.cells_geojson}


@dataclass(frozen=True)
class Task:
    image: Path
    folder: Path
    roi: Path | None
    settings: Settings
    roi_frame: RegionFrame | None = None


@dataclass(frozen=True)
class Outcome:
    image: Path
    folder: Path
    summary: Summary | None = None
    error: str | None = None
    """Why there is no summary."""
    skipped: bool = False
    """It was finished by an earlier run."""
    note: str | None = None


def score_image(task: Task, progress: Progress | None = None) -> Outcome:
    if not task.image.exists():
        raise AllredError(f"{task.image} does not exist. Check the path.")
    if str(task.image).encode(errors="replace").decode() != str(task.image):
        raise AllredError(f"The path {task.image} is not UTF-8 text, so it cannot be recorded. Rename it.")
    run_id = fingerprint(task.image, task.roi, task.roi_frame, task.settings)
    if finished := _finished(task, run_id):
        return finished
    with open_slide(task.image) as slide:
        regions = read_region_file(task.roi, slide, task.roi_frame) if task.roi else ()
        result = analyze(slide, regions, task.settings, progress)
        note = save(result, slide, task.image, task.folder, run_id)
    return Outcome(task.image, task.folder, result.summary(), note=note)


def save(result: Result, slide: Slide, image: Path, folder: Path, run_id: str = "") -> str | None:
    """Write a result with its receipt. Returns a note if a person's edits had to be moved out of its way."""
    earlier, note = Receipt.read(folder), None
    # A killed run leaves tables that no receipt covers; they are known by being what we would write now.
    changed = earlier.changed(folder, *_EDITABLE)
    if any((folder / name).read_bytes() != _EDITABLE[name](result) for name in changed):
        note = f"The earlier result had been edited, and is kept in {set_aside(folder, *files.ALL_NAMES)}."
    remove_partial_files(folder)
    unfinished = Receipt(str(image), content_id(image), checksums=earlier.checksums)
    unfinished.write(folder)
    files.write_result(result, folder, slide)
    checksums = {name: checksum(folder / name) for name in _EDITABLE}
    replace(unfinished, finished_with=run_id, checksums=checksums).write(folder)
    return note


def _finished(task: Task, run_id: str) -> Outcome | None:
    receipt = Receipt.read(task.folder)
    if receipt.finished_with != run_id or not all((task.folder / name).is_file() for name in files.ALL_NAMES):
        return None
    try:
        summary = files.read_summary(task.folder / files.RESULT_JSON)
    except AllredError:
        return None
    if summary.run.marker is not task.settings.marker:  # a rescore in place changed it
        return None
    if receipt.source != str(task.image):
        replace(receipt, source=str(task.image)).write(task.folder)
    edited = [] if summary.correction else receipt.changed(task.folder, *_EDITABLE)
    note = f"The edits to {' and '.join(edited)} are kept; `allred rescore` scores them." if edited else None
    return Outcome(task.image, task.folder, summary, skipped=True, note=note)
