"""Scoring images: check them all, then analyse and publish each."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from allred.cytomine.actions.batch import Batch, Outcome
from allred.cytomine.actions.drawn_regions import RegionTerms
from allred.cytomine.actions.models import chosen_model
from allred.cytomine.actions.task import Scored, Task, Unscored, on_cluster
from allred.cytomine.ontology import Ontology
from allred.cytomine.publish.attachments import ARRAY_FILE, Files, attached_file
from allred.cytomine.publish.board import FILES, Board
from allred.cytomine.publish.ledger import Published
from allred.cytomine.publish.properties import Edition
from allred.errors import AllredError
from allred.regions.areas import Role, has_role
from allred.report.atomic import write_atomically
from allred.report.files import REPORT_HTML
from allred.slides.pixel_size import checked_pixel_size

_ANALYSIS_SHARE = 0.7

_Analysed = tuple[Scored, Callable[[], Files]]
"""With a function that waits for its files."""


def score(batch: Batch) -> None:
    workspace, request = batch.workspace, batch.workspace.request
    workspace.require_writable()
    if request.core_map and len(workspace.image_ids()) > 1:
        raise AllredError("A map serves one image. Name one with --image, or attach to each image its own.")
    _Scoring(batch).run()


class _Scoring:
    def __init__(self, batch: Batch) -> None:
        self._batch, self._workspace, self._request = batch, batch.workspace, batch.workspace.request
        self._ontology = Ontology(batch.workspace)
        self._terms = RegionTerms.of(batch.workspace, self._ontology)
        self._model = chosen_model(batch.workspace)
        self._tasks: list[Task] = []
        self._grade_terms: list[int] = []
        self._images_done = 0

    def run(self) -> None:
        batch, scheduler = self._batch, self._request.scheduler
        self._tasks = batch.each("Checking", self._checked_task, share=0, may_lack_ledger=True)
        if not self._tasks:
            return
        self._grade_terms = self._ontology.grade_terms()
        with ThreadPoolExecutor(1) as background:
            for task, analysed in self._on_cluster(scheduler) if scheduler else self._here(background):
                with batch.failing_alone(task.name), self._showing_why(task):
                    self._publish(task, *analysed())
                self._images_done += 1

    def _checked_task(self, board: Board) -> Task:
        request, terms, wording = self._request, self._terms, self._request.wording
        checked_pixel_size(board.workspace.slide(board.image), request.settings.pixel_size_um)
        record = Edition(request.settings.method).file(ARRAY_FILE)
        # One score would replace those of all its cores, and their corrections.
        if attached_file(board, record) and not request.is_array:
            raise AllredError(
                f"It has been scored as an array. Use {wording.array} again or, if it is none, first "
                f"delete its attached file {record}."
            )
        regions = terms.to_score(board.drawn, board.reviewed)
        task = Task(board.image, board.name, regions, request.settings, self._model)
        if request.is_array:
            from allred.cytomine.actions.arrays import ArrayTask  # only an array needs study/

            self._ontology.core_term()  # a lack of permission is told before the work
            return ArrayTask.of(task, board, terms)
        if not has_role(regions.values(), Role.INCLUDE) and not request.all_tissue:
            raise AllredError(
                f"It has {terms.wanted()}. Outline the tumour, check {wording.region_term}, "
                f"or use {wording.all_tissue}."
            )
        return task

    def _here(self, background: Executor) -> Iterator[tuple[Task, Callable[[], _Analysed]]]:
        def analysed(task: Task) -> _Analysed:
            slide, step = self._workspace.slide(task.image), f"Finding the nuclei of {task.name}"
            scored = task.run(slide, lambda done, total: self._progress(_ANALYSIS_SHARE * done / total, step))
            return scored, background.submit(scored.files, slide).result

        return ((task, partial(analysed, task)) for task in self._tasks)

    def _on_cluster(self, scheduler: str) -> Iterator[tuple[Task, Callable[[], _Analysed]]]:
        def analysed(future: Future[tuple[Scored, Files]]) -> _Analysed:
            scored, files = future.result()
            return scored, lambda: files

        for task, future in on_cluster(self._tasks, scheduler, self._workspace.gateway):
            yield task, partial(analysed, future)

    def _publish(self, task: Task, scored: Scored, files: Callable[[], Files]) -> None:
        batch, request, image = self._batch, self._request, task.image

        def uploaded(share: float) -> None:
            step = f"Storing the dots of {task.name}"
            self._progress(_ANALYSIS_SHARE + (1 - _ANALYSIS_SHARE) * share, step)

        run = Published(
            label=batch.label_of(scored.result.run),
            user=self._workspace.user.id,
            is_job=bool(self._workspace.user.job),
            grade_terms=self._grade_terms,
            region_annotations={region.name: annotation for annotation, region in task.regions.items()},
            region_terms=dict(self._terms.roles),
            meanings=request.settings.meanings,
            max_points=request.max_points,
        )
        try:
            details = scored.keep(request.out, image.id, files()) if request.out else []
            # Read afresh, since people may have drawn or edited during the analysis.
            board = Board(self._workspace, image, may_lack_ledger=True)
            publication = scored.publication(board, run, self._ontology)
            publication.notes += self._terms.contradictions(board.drawn)
            if not request.dry_run:
                publication.store(files, uploaded)
        except AllredError as error:
            raise AllredError(f"{error} {batch.shell.rescue(image, files())}") from None
        except BaseException:  # a signal, too, must not lose the result
            batch.shell.rescue(image, files())
            raise
        if request.out and publication.report:
            scored.keep(request.out, image.id, {REPORT_HTML: publication.report})
        sentence, cautions = publication.in_words()
        if FILES in board.losses or not board.has_ledger:
            sentence = f"{batch.shell.rescue(image, files())} {sentence}"
        details = [*cautions, *publication.asides, *details]
        if request.dry_run:
            details += [f"Would create the term {name}." for name in self._ontology.planned]
            details += publication.preview()
        batch.add(Outcome.of_posting(sentence, publication.posting, details))

    @contextmanager
    def _showing_why(self, task: Task) -> Iterator[None]:
        try:
            yield
        except Unscored as error:
            if not self._request.out:
                raise
            _, name, picture = error.args
            write_atomically(path := self._request.out / str(task.image.id) / name, picture)
            raise AllredError(f"{error} What was found is shown in {path}.") from None

    def _progress(self, share: float, step: str) -> None:
        self._batch.shell.progress((self._images_done + share) / len(self._tasks), step)
