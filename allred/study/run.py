"""A cohort from start to end. A bad image is recorded, and does not stop the others."""

import glob
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, as_completed
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Event

from allred.cluster import open_executor
from allred.cores import granted_cores
from allred.errors import AllredError
from allred.pipeline import Progress
from allred.regions.files import named_after
from allred.regions.frame_names import RegionFrame
from allred.report.files import RESULT_JSON, read_summary
from allred.report.page import load_template
from allred.settings import Settings
from allred.study.folders import earlier_receipts
from allred.study.receipt import Receipt, image_files, model_hash
from allred.study.task import Outcome, Task, score_image

_ROI_SUFFIXES = (".geojson", ".json", ".wkt", ".csv")
# Such an image has too few tiles to keep several cores busy, and little memory is needed for it.
_SMALL_FILE_BYTES = 8_000_000


def score_cohort(
    folders: dict[Path, Path],
    roi: Path | None,
    settings: Settings,
    scheduler: str | None = None,
    progress: Callable[[Path, int, int], None] | None = None,
    roi_frame: RegionFrame | None = None,
) -> Generator[Outcome, None, None]:
    """Score each image into its folder, and yield outcomes as they come.

    `roi` is one file for every image, or a folder with a file for each. `progress` is told an image's
    tiles done and in all, except on a cluster.
    """
    model_hash(settings)  # refuses a bad model once, instead of once for each image
    if roi and not roi.exists():
        raise AllredError(f"{roi} does not exist. Give --roi a file of regions, or a folder of them.")
    settings = replace(settings, model=settings.model and settings.model.absolute())
    at_once = 1
    if scheduler is None:
        cores = settings.workers or granted_cores()
        at_once = max(1, min(cores, len(folders))) if all(map(_is_small, folders)) else 1
        settings = replace(settings, workers=cores // at_once)

    stopping = Event()

    def watch(image: Path) -> Progress:
        def on_tile(done: int, total: int) -> None:
            if stopping.is_set():
                raise CancelledError
            if progress:
                progress(image, done, total)

        return on_tile

    uses = Counter(name for image in folders for name in {image.name, image.stem})
    with open_executor(scheduler, at_once) as executor:
        try:
            tasks = {}
            for image, folder in folders.items():
                try:
                    own_roi = roi and _roi_of(image, roi.absolute(), uses)
                    task = Task(image, folder.absolute(), own_roi, settings, roi_frame)
                except AllredError as error:
                    yield Outcome(image, folder, error=str(error))
                else:
                    tasks[executor.submit(score_image, task, None if scheduler else watch(image))] = task
            if scheduler is None:
                load_template()  # while the first slide is opened, which takes one core
            for future in as_completed(tasks):
                yield _outcome(future, tasks[future])
        finally:
            stopping.set()


def other_results(out: Path, folders: Iterable[Path]) -> Iterator[Outcome]:
    """What earlier commands finished in the same place, apart from these folders."""
    names = {folder.name for folder in folders}
    for folder, receipt in earlier_receipts(out).items():
        if receipt.finished_with and folder.name not in names:
            with suppress(AllredError):
                yield Outcome(Path(receipt.source), folder, read_summary(folder / RESULT_JSON), skipped=True)


def _outcome(future: Future[Outcome], task: Task) -> Outcome:
    try:
        outcome = future.result()
    except (AllredError, OSError) as error:
        return Outcome(task.image, task.folder, error=str(error))
    except Exception as error:  # such as memory running out, or a slide that kills each worker it is given to
        return Outcome(task.image, task.folder, error=f"{task.image.name} was not scored: {error!r}")
    if not Receipt.read(task.folder).finished_with:
        # Only a note: a network file system can be slow to show what another machine wrote.
        note = (
            f"The worker's files are not yet to be seen in {task.folder}. Check that all machines share it."
        )
        return replace(outcome, note=note)
    return outcome


def _roi_of(image: Path, roi: Path, uses: Counter[str]) -> Path:
    if not roi.is_dir():
        return roi
    for name in image.name, image.stem:
        files = (path for path in roi.glob(f"{glob.escape(name)}.*") if path.suffix.lower() in _ROI_SUFFIXES)
        found = [path for path in files if named_after(path) == name]
        if len(found) > 1:
            raise AllredError(f"{image.name} has several files of regions in {roi}. Keep one.")
        if found and uses[name] > 1:
            raise AllredError(f"{found[0]} fits more than one image. Give each image a name of its own.")
        if found:
            return found[0]
    raise AllredError(f"{image.name} has no regions in {roi}. Save them there as {image.stem}.geojson.")


def _is_small(image: Path) -> bool:
    return sum(path.stat().st_size for path in image_files(image) if path.is_file()) <= _SMALL_FILE_BYTES
