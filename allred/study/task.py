"""The work on one image of a study. It runs in a thread here or on a cluster, and is safe to repeat."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from allred.errors import AllredError
from allred.flags import NAME_DOUBTS, Flag
from allred.pipeline import Progress, analyze
from allred.regions.frame_names import RegionFrame
from allred.regions.region_file import RegionFile, read_region_file
from allred.report import files
from allred.report.atomic import remove_partial_files, write_atomically
from allred.result import Result, Summary
from allred.settings import Marker, Settings
from allred.slides.opening import open_slide
from allred.slides.slide import Slide
from allred.study.arrays.core_map import CoreMap, Orientation
from allred.study.arrays.layout import Core
from allred.study.arrays.map_file import read_core_map
from allred.study.arrays.microarray import Microarray, check_frame_is_stated
from allred.study.entry import Entry, array_entries
from allred.study.folders import counted_cells, earlier_receipts, locked, set_aside, with_cells
from allred.study.receipt import Receipt, checksum, content_id, digest, fingerprint
from allred.study.thumbnails import ARRAY_JPG, THUMBNAIL_JPG, thumbnail

_EDITABLE = {files.CELLS_CSV: files.cells_csv, files.CELLS_GEOJSON: files.cells_geojson}


@dataclass(frozen=True)
class Plan:
    """What applies to every sample that does not say otherwise."""

    settings: Settings
    marker: Marker | None = None
    """None leaves it to each image's name."""
    roi: Path | None = None
    """One file for every image, or a folder with a file for each."""
    roi_frame: RegionFrame | None = None
    is_array: bool = False
    core_map: Path | None = None
    orientation: Orientation | None = None


@dataclass(frozen=True)
class Task:
    image: Path
    folder: Path
    plan: Plan
    """With this image's own marker, pixel size, file of regions and map."""
    patient: str
    flags: tuple[Flag, ...]
    """Added to each result."""
    error: str
    """Why it cannot be scored."""

    def entry(self, summary: Summary | None = None, error: str = "") -> Entry:
        # Paths need not be UTF-8, but the study's records must be.
        name, path, error = (
            text.encode(errors="replace").decode() for text in (self.folder.name, str(self.image), error)
        )
        entry = Entry(image=name, folder=name, path=path, patient=self.patient, summary=summary, error=error)
        return replace(entry, marker=self.plan.settings.marker.value)


@dataclass(frozen=True)
class Outcome:
    entries: list[Entry]
    """The image's, then those of any cores."""
    skipped: bool = False
    """It was finished by an earlier run."""
    notes: tuple[str, ...] = ()


class _Saved(NamedTuple):
    summary: Summary
    skipped: bool
    note: str | None


def score_image(task: Task, progress: Progress | None = None) -> Outcome:
    if task.error:
        raise AllredError(task.error)
    if not task.image.exists():
        raise AllredError(f"{task.image} does not exist. Check the path.")
    if str(task.image).encode(errors="replace").decode() != str(task.image):
        raise AllredError(f"The path {task.image} is not UTF-8 text, so it cannot be recorded. Rename it.")
    plan, core_map = task.plan, read_core_map(task.plan.core_map) if task.plan.core_map else None
    is_array = plan.is_array or core_map is not None
    run_id = digest([fingerprint(task.image, plan.roi, plan.roi_frame, plan.settings), task.flags])
    with locked(task.folder):
        if is_array or not (saved := _finished(task, task.folder, run_id)):
            with open_slide(task.image) as slide:
                file = (
                    read_region_file(plan.roi, slide, plan.roi_frame, plan.settings.meanings)
                    if plan.roi
                    else None
                )
                # A grid of several cores is several patients, whether or not the user said so.
                if is_array or (file and sum(not core.is_missing for core in file.cores) > 1):
                    return _score_array(task, slide, file, core_map, run_id, progress)
                result = analyze(slide, file or (), plan.settings, progress)
                saved = _store(task, result, slide, task.folder, run_id, content_id(task.image))
    return Outcome([task.entry(saved.summary)], saved.skipped, (saved.note,) if saved.note else ())


def save(
    result: Result, slide: Slide, image: Path, folder: Path, run_id: str = "", content: str = ""
) -> str | None:
    """Write a result with its receipt. Returns a note if a person's edits had to be moved out of its way."""
    earlier, note = Receipt.read(folder), None
    # A killed run leaves tables that no receipt covers; they are known by being what we would write now.
    changed = earlier.changed(folder, *_EDITABLE)
    if any((folder / name).read_bytes() != _EDITABLE[name](result) for name in changed):
        note = f"The earlier result had been edited, and is kept in {set_aside(folder, *files.ALL_NAMES)}."
    remove_partial_files(folder)
    unfinished = Receipt(str(image), content or content_id(image), checksums=earlier.checksums)
    unfinished.write(folder)
    files.write_result(result, folder, slide)
    checksums = {name: checksum(folder / name) for name in _EDITABLE}
    replace(unfinished, finished_with=run_id, checksums=checksums).write(folder)
    return note


def _store(task: Task, result: Result, slide: Slide, folder: Path, run_id: str, content: str) -> _Saved:
    result = files.with_override_in(folder, replace(result, flags=(*result.flags, *task.flags)))
    note = save(result, slide, task.image, folder, run_id, content)
    write_atomically(folder / THUMBNAIL_JPG, thumbnail(result, result.cells, slide, result.overview))
    return _Saved(result.summary(), False, note)


def _finished(task: Task, folder: Path, run_id: str) -> _Saved | None:
    receipt = Receipt.read(folder)
    if receipt.finished_with != run_id or not all((folder / name).is_file() for name in files.ALL_NAMES):
        return None
    try:
        summary = files.read_summary(folder / files.RESULT_JSON)
    except AllredError:
        return None
    if summary.run.marker is not task.plan.settings.marker:  # a rescore in place changed it
        return None
    if receipt.source != str(task.image):
        replace(receipt, source=str(task.image)).write(folder)
    edited = [] if summary.correction else receipt.changed(folder, *_EDITABLE)
    note = f"The edits to {' and '.join(edited)} are kept; `allred rescore` scores them." if edited else None
    return _Saved(summary, True, note)


def _score_array(
    task: Task,
    slide: Slide,
    file: RegionFile | None,
    core_map: CoreMap | None,
    run_id: str,
    progress: Progress | None,
) -> Outcome:
    if task.patient:
        raise AllredError(
            f"{task.image.name} is an array, so it is not one patient's. Name its patients in a map."
        )
    if file:
        check_frame_is_stated(file)
    grid = file.cores if file else []
    of_grid = {core.geometry for core in grid}
    outlines = [region for region in file.regions if region.geometry not in of_grid] if file else []
    array = Microarray(slide, task.plan.settings, outlines)
    try:
        layout = array.layout(grid, core_map, task.plan.orientation)
    except AllredError as error:
        failure = task.entry(error=f"{error} What was found is shown in {task.folder.name}/{ARRAY_JPG}.")
        return Outcome([replace(failure, kind="array")])
    finally:
        write_atomically(task.folder / ARRAY_JPG, array.picture())

    cores, content = [core for core in layout.cores if core.outline], content_id(task.image)
    notes = _clear_for_cores(task.folder, cores)
    Receipt(str(task.image), content).write(task.folder)

    def score(core: Core) -> _Saved:
        folder = task.folder / core.name
        core_id = digest([run_id, str(core.outline), core.flags, core.controls_failed])
        if saved := _finished(task, folder, core_id):
            return saved._replace(summary=_renew_doubts(saved.summary, core.name_flags, folder, slide))
        return _store(task, *array.score(core), folder, core_id, content)

    outcomes: dict[str, Summary | str] = {}
    skipped = True
    with closing(array.in_turns(score)) as coming:
        for core, saved in coming:
            if isinstance(saved, AllredError):
                outcomes[core.name], skipped = str(saved), False
            else:
                outcomes[core.name], skipped = saved.summary, skipped and saved.skipped
                notes += [f"{core.name}: {saved.note}"] if saved.note else []
            if progress:
                progress(len(outcomes), len(cores))
    return Outcome(array_entries(task.entry(), layout, outcomes), skipped, tuple(notes))


def _renew_doubts(summary: Summary, doubts: Sequence[Flag], folder: Path, slide: Slide) -> Summary:
    """A new map changes what a finished core's report says of its name, and keeps a person's corrections."""
    own = [flag for flag in summary.flags if not flag.code.startswith(NAME_DOUBTS)]
    if {*own, *doubts} == set(summary.flags):
        return summary
    summary = replace(summary, flags=(*own, *doubts))
    if (cells := counted_cells(folder / files.CELLS_CSV, summary)) is not None:  # or else it is being edited
        with suppress(AllredError):
            files.write_record(with_cells(summary, cells), folder, slide)
    return summary


def _clear_for_cores(folder: Path, cores: list[Core]) -> list[str]:
    """Neither a pooled result nor a core under a name that no longer holds may stay beside the cores."""
    outlines = {core.name: core.outline for core in cores}

    def holds(earlier: Path) -> bool:
        if (outline := outlines.get(earlier.name)) is None:
            return False
        with suppress(AllredError):  # an unfinished one
            regions = files.read_summary(earlier / files.RESULT_JSON).outlines()
            return any(outline.contains(region.geometry.point_on_surface()) for region in regions)
        return True

    stale = [earlier.name for earlier in earlier_receipts(folder) if not holds(earlier)]
    stale += [name for name in (*files.ALL_NAMES, THUMBNAIL_JPG) if (folder / name).exists()]
    if not stale:
        return []
    return [f"Results that no longer apply are kept in {set_aside(folder, *stale, stem='earlier')}."]
