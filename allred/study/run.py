"""A study from start to end. A bad image is recorded, and does not stop the others."""

import glob
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future, as_completed
from dataclasses import replace
from pathlib import Path
from threading import Event

from allred.cores import granted_cores
from allred.errors import AllredError
from allred.pipeline import Progress
from allred.regions.region_file import REGION_SUFFIXES, named_after
from allred.report.page import load_template
from allred.study.arrays.map_file import read_core_map
from allred.study.cluster import open_executor
from allred.study.folders import claim_folders, give_up
from allred.study.markers import choose_marker
from allred.study.receipt import Receipt, image_files, model_hash
from allred.study.samples import Sample
from allred.study.task import Outcome, Plan, Task, score_image

# Such an image has too few tiles to keep several cores busy, and little memory is needed for it.
_SMALL_FILE_BYTES = 8_000_000


def score_samples(
    samples: Sequence[Sample],
    out: Path,
    plan: Plan,
    scheduler: str | None = None,
    progress: Callable[[Path, int, int], None] | None = None,
) -> Generator[tuple[Path, Outcome], None, None]:
    """Score each image into a folder of `out`, and yield its outcome when it comes.

    `progress` is told an image's tiles or cores done and in all, except on a cluster.
    """
    _check(plan, samples)
    settings = replace(plan.settings, model=plan.settings.model and plan.settings.model.absolute())
    images = [sample.image for sample in samples]
    at_once = 1
    if scheduler is None:
        cores = settings.workers or granted_cores()
        at_once = max(1, min(cores, len(images))) if all(map(_is_small, images)) else 1
        settings = replace(settings, workers=cores // at_once)

    stopping = Event()

    def watch(image: Path) -> Progress:
        def on_tile(done: int, total: int) -> None:
            if stopping.is_set():
                raise CancelledError
            load_template()  # on a thread that only waits for tiles
            if progress:
                progress(image, done, total)

        return on_tile

    with open_executor(scheduler, at_once) as executor:
        folders = claim_folders(images, out.absolute())
        try:
            tasks = {
                executor.submit(score_image, task, None if scheduler else watch(task.image)): task
                for task in _tasks(samples, folders, replace(plan, settings=settings))
            }
            for future in as_completed(tasks):
                yield tasks[future].image, _outcome(future, tasks[future])
        finally:
            stopping.set()


def _tasks(samples: Sequence[Sample], folders: Mapping[Path, Path], plan: Plan) -> Iterator[Task]:
    uses = Counter(name for image in folders for name in {image.name, image.stem})
    for sample in samples:
        marker, flags = choose_marker(sample.marker or plan.marker, sample.image)
        size_um = plan.settings.pixel_size_um if sample.pixel_size_um is None else sample.pixel_size_um
        roi, core_map, error = sample.roi or plan.roi, sample.core_map or plan.core_map, sample.error
        try:
            roi = roi and _roi_of(sample.image, roi.absolute(), uses)
        except AllredError as problem:
            error = error or str(problem)
        settings = replace(plan.settings, marker=marker, pixel_size_um=size_um)
        own = replace(plan, settings=settings, roi=roi, core_map=core_map and core_map.absolute())
        yield Task(sample.image, folders[sample.image], own, sample.patient, flags, error)


def _check(plan: Plan, samples: Sequence[Sample]) -> None:
    """Refuse once what would fail for every image, or mix up their patients."""
    model_hash(plan.settings)
    if plan.roi and not plan.roi.exists():
        raise AllredError(f"{plan.roi} does not exist. Give --roi a file of regions, or a folder of them.")
    if plan.core_map is None:
        return
    read_core_map(plan.core_map)
    markers = Counter(choose_marker(s.marker or plan.marker, s.image)[0] for s in samples if not s.core_map)
    for marker, count in markers.items():
        if count > 1:
            raise AllredError(
                f"{plan.core_map.name} would name the patients of {count} {marker} slides, which may be "
                "different arrays. Give each slide its marker and its map in a --sheet, with the columns "
                "image, marker and map."
            )


def _outcome(future: Future[Outcome], task: Task) -> Outcome:
    try:
        outcome = future.result()
    except (AllredError, OSError) as error:
        return _failure(task, str(error))
    except Exception as error:  # such as memory running out, or a slide that kills each worker it is given to
        return _failure(task, f"{task.image.name} was not scored: {error!r}")
    scored = [entry for entry in outcome.entries if entry.summary]
    if scored and not Receipt.read(task.folder.parent / scored[-1].folder).finished_with:
        # Only a note: a network file system can be slow to show what another machine wrote.
        note = (
            f"The worker's files are not yet to be seen in {task.folder}. Check that all machines share it."
        )
        return replace(outcome, notes=(*outcome.notes, note))
    return outcome


def _failure(task: Task, error: str) -> Outcome:
    give_up(task.folder)
    return Outcome([task.entry(error=error)])


def _roi_of(image: Path, roi: Path, uses: Counter[str]) -> Path:
    if not roi.exists():
        raise AllredError(f"{roi}, with the regions of {image.name}, does not exist. Check the path.")
    if not roi.is_dir():
        return roi
    for name in image.name, image.stem:
        files = (
            path for path in roi.glob(f"{glob.escape(name)}.*") if path.suffix.lower() in REGION_SUFFIXES
        )
        found = [path for path in files if named_after(path) == name]
        if len(found) > 1:
            raise AllredError(f"{image.name} has several files of regions in {roi}. Keep one.")
        if found and uses[name] > 1:
            raise AllredError(f"{found[0]} fits more than one image. Give each image a name of its own.")
        if found:
            return found[0]
    raise AllredError(f"{image.name} has no regions in {roi}. Save them there as {image.stem}.geojson.")


def _is_small(image: Path) -> bool:
    if image.is_dir():  # it may keep its pixels in subfolders
        return False
    return sum(file.stat().st_size for file in image_files(image) if file.is_file()) <= _SMALL_FILE_BYTES
