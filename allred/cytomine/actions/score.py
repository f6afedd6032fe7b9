"""Scoring images: check them all, then analyse and publish each."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from allred.cytomine.actions.batch import Batch, Outcome
from allred.cytomine.actions.drawn_regions import RegionTerms
from allred.cytomine.actions.models import chosen_model
from allred.cytomine.actions.task import Task, on_cluster
from allred.cytomine.keeping import save_files
from allred.cytomine.ontology import Ontology
from allred.cytomine.publish.attachments import ARRAY_FILE, Files, attached_file, result_files
from allred.cytomine.publish.board import Board
from allred.cytomine.publish.properties import Edition
from allred.cytomine.publish.publishing import Publication
from allred.cytomine.request_terms import CORE
from allred.cytomine.server.annotations import Annotations
from allred.cytomine.server.records import Image
from allred.errors import AllredError
from allred.regions.areas import Role, has_role
from allred.report.files import REPORT_HTML
from allred.report.wording import sentence
from allred.result import Result
from allred.slides.pixel_size import checked_pixel_size

_ANALYSIS_SHARE = 0.7


Analysed = tuple[Result, Callable[[], Files]]
"""A result, and a function that waits for its files."""


def score(batch: Batch) -> None:
    workspace, request = batch.workspace, batch.workspace.request
    if request.is_array:
        from allred.cytomine.actions.arrays import score_arrays  # only an array needs the study's modules

        score_arrays(batch)
        return
    workspace.require_writable()
    ontology = Ontology(workspace)
    region_terms = RegionTerms.of(workspace, ontology)
    model = chosen_model(workspace)
    tasks = []
    for image in batch.images("Checking", share=0):
        with batch.failing_alone(workspace.name_of(image)):
            tasks.append(_checked_task(batch, image, ontology, region_terms, model))
    if not tasks:
        return
    scoring = _Scoring(batch, ontology, region_terms, len(tasks))
    with ThreadPoolExecutor(1) as background:
        here = ((task, partial(scoring.analyze, task, background)) for task in tasks)
        for task, analysed in _on_cluster(tasks, request.scheduler) if request.scheduler else here:
            with batch.failing_alone(task.name):
                scoring.publish(task, *analysed())
            scoring.images_done += 1


def _checked_task(
    batch: Batch, image: Image, ontology: Ontology, region_terms: RegionTerms, model: bytes | None
) -> Task:
    workspace, request = batch.workspace, batch.workspace.request
    slide, gateway = workspace.slide(image), workspace.gateway
    checked_pixel_size(slide, request.settings.pixel_size_um)
    annotations = Annotations(gateway, image)
    drawn, core_terms = annotations.of_people(), ontology.all_named(CORE)
    if any(each.terms.intersection(core_terms) for each in drawn):
        _refuse_an_array(Board(workspace, image))
    regions = region_terms.to_score(drawn, annotations.reviewed(drawn))
    if not has_role(regions.values(), Role.INCLUDE) and not request.all_tissue:
        raise AllredError(
            f"It has {region_terms.wanted()}. Outline the tumour, check {request.wording.region_term}, "
            f"or use {request.wording.all_tissue}."
        )
    origin = gateway.credentials.origin
    return Task(origin, gateway.quotes_server, image, slide.name, regions, request.settings, model)


def _refuse_an_array(board: Board) -> None:
    """One score would replace those of all its cores, and their corrections."""
    request = board.workspace.request
    if attached_file(board, name := Edition(request.settings.method).file(ARRAY_FILE)):
        raise AllredError(
            f"It has been scored as an array. Use {request.wording.array} again or, if it is none, first "
            f"delete its attached file {name}."
        )


def _on_cluster(tasks: Sequence[Task], scheduler: str) -> Iterator[tuple[Task, Callable[[], Analysed]]]:
    def analysed(outcome: Callable[[], tuple[Result, Files]]) -> Analysed:
        result, files = outcome()
        return result, lambda: files

    for task, outcome in on_cluster(Task.run_on_worker, tasks, scheduler):
        yield task, partial(analysed, outcome)


class _Scoring:
    def __init__(self, batch: Batch, ontology: Ontology, region_terms: RegionTerms, image_count: int) -> None:
        self._batch, self._ontology, self._image_count = batch, ontology, image_count
        self._grade_terms, self._region_terms = ontology.grade_terms(), region_terms
        self._outline_term = ontology.tumor_outline_term()
        self.images_done = 0

    def analyze(self, task: Task, background: Executor) -> Analysed:
        def tiles_done(done: int, total: int) -> None:
            self._progress(_ANALYSIS_SHARE * done / total, f"Finding the nuclei of {task.name}")

        slide = task.slide(self._batch.workspace.gateway)
        result = task.analyze(slide, tiles_done)
        return result, background.submit(result_files, result, slide).result

    def publish(self, task: Task, result: Result, files: Callable[[], Files]) -> None:
        def uploaded(share: float) -> None:
            self._progress(
                _ANALYSIS_SHARE + (1 - _ANALYSIS_SHARE) * share, f"Storing the dots of {task.name}"
            )

        batch, request, run = self._batch, self._batch.workspace.request, result.run
        label, roles = batch.label_of(run), self._region_terms.roles
        annotations = {region.name: annotation for annotation, region in task.regions.items()}

        def keep(out: Path, due: Files) -> None:
            save_files(out / str(task.image.id), {Edition(run.method).file(n): f for n, f in due.items()})

        def published() -> Publication:
            board = Board(batch.workspace, task.image, may_lack_ledger=True)
            publication = Publication(
                board,
                result,
                label,
                self._grade_terms,
                annotations,
                roles,
                self._outline_term,
                request.max_points,
            )
            publication.notes += self._region_terms.contradictions(board.drawn)
            if not request.dry_run:
                publication.store(files, uploaded)
            return publication

        try:
            if request.out:
                keep(request.out, files())
            publication = batch.workspace.as_permitted(published)
        except AllredError as error:
            raise AllredError(f"{error} {batch.shell.rescue(task.image, files())}") from None
        except BaseException:  # a signal, too, must not lose the result
            batch.shell.rescue(task.image, files())
            raise
        if request.out and publication.report:
            keep(request.out, {REPORT_HTML: publication.report})
        details = [*(flag.message for flag in result.flags if not flag.declines), *publication.asides]
        if request.dry_run:
            terms = [f"Would create the term {name}." for name in self._ontology.planned]
            details = [*terms, *publication.preview()]
        is_kept = publication.has_files or request.dry_run
        rescued = "" if is_kept else batch.shell.rescue(task.image, files())
        batch.add(Outcome.of_posting(task.name, sentence(result, run), publication.posting, details, rescued))

    def _progress(self, share: float, step: str) -> None:
        self._batch.shell.progress((self.images_done + share) / self._image_count, step)
