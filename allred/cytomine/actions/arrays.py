"""Scoring images as microarrays: each core alone, and nothing for the image."""

from dataclasses import replace
from functools import cache, partial

from allred.cytomine.actions.array_inputs import (
    chosen_map,
    chosen_orientation,
    in_cytomines_words,
    outlines_id,
)
from allred.cytomine.actions.array_task import ArrayTask, ScoredArray, Unnamed
from allred.cytomine.actions.batch import Batch, Outcome
from allred.cytomine.actions.drawn_regions import RegionTerms
from allred.cytomine.actions.models import chosen_model
from allred.cytomine.actions.task import on_cluster
from allred.cytomine.keeping import save_files
from allred.cytomine.ontology import Ontology
from allred.cytomine.publish.array_files import save_array, tables
from allred.cytomine.publish.array_publishing import ArrayPublication
from allred.cytomine.publish.attachments import ARRAY_FILE, CELLS_FILE, Files, cells_file
from allred.cytomine.publish.board import Board
from allred.cytomine.server.records import Image
from allred.errors import AllredError
from allred.regions.areas import Role
from allred.slides.pixel_size import checked_pixel_size
from allred.study.thumbnails import ARRAY_JPG

_MAP_FILE = "tma-map.csv"
_ANALYSIS_SHARE = 0.6


def score_arrays(batch: Batch) -> None:
    workspace, request = batch.workspace, batch.workspace.request
    workspace.require_writable()
    if request.core_map and len(workspace.image_ids()) > 1:
        raise AllredError("A map serves one image. Name one with --image, or attach to each image its own.")
    scoring, tasks = _Scoring(batch), []
    for image in batch.images("Checking", share=0):
        with batch.failing_alone(workspace.name_of(image)):
            tasks.append(scoring.checked_task(image))
    if request.scheduler:
        coming = on_cluster(ArrayTask.score_on_worker, tasks, request.scheduler)
    else:
        coming = ((task, partial(scoring.analyze, task)) for task in tasks)
    for task, scored in coming:
        with batch.failing_alone(task.name):
            scoring.publish(task, scored())
        scoring.images_done += 1


class _Scoring:
    def __init__(self, batch: Batch) -> None:
        self._batch, self._workspace, self._request = batch, batch.workspace, batch.workspace.request
        self._ontology = Ontology(batch.workspace)
        # An outline that asks for an array says nothing of what is tumour in the cores that it cuts.
        unasked = replace(batch.workspace, request=replace(self._request, outlines=frozenset()))
        self._terms, self._model = RegionTerms.of(unasked, self._ontology), chosen_model(batch.workspace)
        self._grade_terms, self._core_term = self._ontology.grade_terms(), self._ontology.core_term()
        self._image_count, self.images_done = len(batch.workspace.image_ids()), 0

    def checked_task(self, image: Image) -> ArrayTask:
        request, gateway, terms = self._request, self._workspace.gateway, self._terms
        slide = self._workspace.slide(image)
        checked_pixel_size(slide, request.settings.pixel_size_um)
        board = Board(self._workspace, image)
        regions = terms.to_score(board.drawn, board.reviewed)
        # A core without a tumour outline is scored whole, so an unknown term matters wherever it is.
        apart = {term: Role.EXCLUDE if role is Role.INCLUDE else role for term, role in terms.roles.items()}
        replace(terms, roles=apart, person=None).to_score(board.drawn, board.reviewed)
        core_map, content = chosen_map(board)
        return ArrayTask(
            *(gateway.credentials.origin, gateway.quotes_server, image, slide.name, regions),
            settings=request.settings,
            model=self._model,
            core_map=core_map,
            map_content=content,
            orientation=chosen_orientation(board),
            outlines_id=outlines_id(board, self._ontology.names, terms.roles),
            with_reports=request.out is not None,
        )

    def analyze(self, task: ArrayTask) -> ScoredArray | Unnamed:
        def cores_done(done: int, total: int) -> None:
            self._progress(_ANALYSIS_SHARE * done / total, f"Scoring the cores of {task.name}")

        return task.score(task.slide(self._workspace.gateway), cores_done)

    def publish(self, task: ArrayTask, scored: ScoredArray | Unnamed) -> None:
        batch, request = self._batch, self._request
        if isinstance(scored, Unnamed):
            shown = ""
            if request.out:
                save_files(folder := request.out / str(task.image.id), {ARRAY_JPG: scored.picture})
                shown = f" What was found is shown in {folder / ARRAY_JPG}."
            raise AllredError(in_cytomines_words(scored.reason) + shown)
        record, whole, of_cores = scored
        table = cache(partial(cells_file, whole))

        def uploaded(share: float) -> None:
            self._progress(
                _ANALYSIS_SHARE + (1 - _ANALYSIS_SHARE) * share, f"Storing the dots of {task.name}"
            )

        def published() -> ArrayPublication:
            board = Board(self._workspace, task.image)
            publication = ArrayPublication(
                *(board, whole, batch.label_of(record.run), self._grade_terms),
                region_annotations={},
                region_terms=self._terms.roles,
                outline_term=None,
                max_points=request.max_points,
                record=record,
                core_term=self._core_term,
            )

            @cache
            def files() -> Files:
                return {ARRAY_FILE: publication.record.encode(), CELLS_FILE: table()}

            if not request.dry_run:
                if task.map_content:  # for the next run, which may be asked for in the viewer
                    board.attach({_MAP_FILE: task.map_content})
                publication.store(files, uploaded)
            return publication

        def rescue() -> str:
            return batch.shell.rescue(task.image, tables(record, task.name) | {CELLS_FILE: table()})

        try:
            saved = save_array(request.out, task.image.id, record, of_cores) if request.out else []
            publication = self._workspace.as_permitted(published)
        except AllredError as error:
            raise AllredError(f"{error} {rescue()}") from None
        except BaseException:  # a signal, too, must not lose the result
            rescue()
            raise
        details = [*(flag.message for flag in record.array.flags), *publication.asides, *saved]
        if request.out and any(core.corrected for core in publication.record.cores):
            details.append(
                f"{request.out} has the automatic scores. A rescore with --out adds the corrections."
            )
        if request.dry_run:
            terms = [f"Would create the term {name}." for name in self._ontology.planned]
            details += [*terms, *publication.preview()]
        rescued = "" if publication.has_files or request.dry_run else rescue()
        batch.add(
            Outcome.of_posting(
                task.name, publication.record.sentence(), publication.posting, details, rescued
            )
        )

    def _progress(self, share: float, step: str) -> None:
        self._batch.shell.progress((self.images_done + share) / self._image_count, step)
