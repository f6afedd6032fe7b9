"""Scoring images: check them all, then analyse and publish each."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from itertools import islice

from allred.cluster import open_executor
from allred.cytomine.analysis import Analysis, Task
from allred.cytomine.annotations import Annotations
from allred.cytomine.board import Board
from allred.cytomine.keeping import save_files
from allred.cytomine.models import chosen_model
from allred.cytomine.outcomes import Batch, Outcome
from allred.cytomine.outlines import RegionTerms
from allred.cytomine.properties import headline
from allred.cytomine.publishing import Publication
from allred.cytomine.records import Image
from allred.cytomine.terms import Ontology
from allred.errors import AllredError
from allred.regions import Role, has_role
from allred.slides.pixel_size import checked_pixel_size

_ANALYSIS_SHARE = 0.7
# Finished analyses wait in this process for the one writer.
_TASKS_AHEAD = 32


def score(batch: Batch) -> None:
    workspace, request = batch.workspace, batch.workspace.request
    workspace.require_writable()
    ontology = Ontology(workspace)
    region_terms = RegionTerms.of(workspace, ontology)
    model = chosen_model(workspace)
    tasks = []
    for image in batch.images("Checking", share=0):
        with batch.failing_alone(workspace.name_of(image)):
            tasks.append(_checked_task(batch, image, region_terms, model))
    if not tasks:
        return
    grade_terms = ontology.grade_terms()
    planned_terms = [f"Would create the term {name}." for name in ontology.planned]

    def progress(number: int, task: Task, step: str, share: float) -> None:
        batch.shell.progress((number + share) / len(tasks), f"{step} {task.name}")

    analyses = _on_cluster(tasks, request.scheduler) if request.scheduler else _here(batch, tasks, progress)
    for number, (task, analysed) in enumerate(analyses):
        with batch.failing_alone(task.name):
            uploading = partial(progress, number, task, "Uploading the dots of")
            _publish(batch, task, analysed(), grade_terms, planned_terms, uploading)


def _checked_task(batch: Batch, image: Image, region_terms: RegionTerms, model: bytes | None) -> Task:
    workspace, request = batch.workspace, batch.workspace.request
    slide, gateway = workspace.slide(image), workspace.gateway
    checked_pixel_size(slide, request.settings.pixel_size_um)
    annotations = Annotations(gateway, image)
    regions = region_terms.regions(annotations.of_people(), annotations.reviewed())
    if not has_role(regions.values(), Role.INCLUDE) and not request.all_tissue:
        raise AllredError(
            f"It has {region_terms.wanted()}. Outline the tumour, check {request.wording.region_term}, "
            f"or use {request.wording.all_tissue}."
        )
    origin = gateway.credentials.origin
    return Task(origin, gateway.quotes_server, image, slide.name, regions, request.settings, model)


def _here(
    batch: Batch, tasks: Sequence[Task], progress: Callable[[int, Task, str, float], None]
) -> Iterator[tuple[Task, Callable[[], Analysis]]]:
    def tiles_done(number: int, done: int, total: int) -> None:
        progress(number, tasks[number], "Finding the nuclei of", _ANALYSIS_SHARE * done / total)

    for number, task in enumerate(tasks):
        yield task, partial(task.run, batch.workspace.gateway, partial(tiles_done, number))


def _on_cluster(tasks: Sequence[Task], scheduler: str) -> Iterator[tuple[Task, Callable[[], Analysis]]]:
    waiting = iter(tasks)
    running: dict[Future[Analysis], Task] = {}
    with open_executor(scheduler) as executor:
        while True:
            for task in islice(waiting, _TASKS_AHEAD - len(running)):
                running[executor.submit(Task.run_on_worker, task)] = task
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result


def _publish(
    batch: Batch,
    task: Task,
    analysis: Analysis,
    grade_terms: Sequence[int],
    planned_terms: Sequence[str],
    progress: Callable[[float], None],
) -> None:
    request, run = batch.workspace.request, analysis.result.run
    label = (
        f"{run.marker}, method {run.method}, model {run.model_hash}, allred {run.software_version}, "
        f"{batch.occasion()}"
    )
    annotations = {region.name: annotation for annotation, region in task.regions.items()}
    try:
        if request.out:
            save_files(request.out / str(task.image.id), analysis.files)
        publication = Publication(
            Board(batch.workspace, task.image), analysis, label, grade_terms, annotations
        )
        if not request.dry_run:
            publication.store(lambda share: progress(_ANALYSIS_SHARE + (1 - _ANALYSIS_SHARE) * share))
    except AllredError as error:
        raise AllredError(f"{error} {batch.shell.rescue(task.image, analysis.files)}") from None
    except BaseException:  # a signal, too, must not lose the result
        batch.shell.rescue(task.image, analysis.files)
        raise
    details = [flag.message for flag in analysis.result.flags if not flag.declines]
    if request.dry_run:
        details = [*planned_terms, *publication.preview()]
    batch.add(Outcome(task.name, headline(analysis.result), notes=publication.notes, details=details))
