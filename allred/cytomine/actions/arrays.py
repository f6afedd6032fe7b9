"""Scoring an image as a microarray: each core alone, and nothing for the image."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from msgspec import structs

from allred.cells import Cells
from allred.cytomine.actions.array_inputs import (
    given_orientation,
    in_cytomines_words,
    map_file,
    outlines_id,
    typed_orientation,
)
from allred.cytomine.actions.drawn_regions import RegionTerms
from allred.cytomine.actions.task import Scored, Task, Unscored
from allred.cytomine.ontology import Ontology
from allred.cytomine.publish.array_publishing import ArrayPublication, drawn_xy
from allred.cytomine.publish.array_record import ArrayRecord, StoredCore, save_array, tables
from allred.cytomine.publish.attachments import CELLS_FILE, Files, cells_file, result_files
from allred.cytomine.publish.board import Board
from allred.cytomine.publish.ledger import Published
from allred.errors import AllredError
from allred.pipeline import Progress
from allred.regions.areas import Role
from allred.result import Summary
from allred.settings import Settings
from allred.slides.slide import Slide
from allred.study.arrays.core_map import CoreMap, Orientation
from allred.study.arrays.layout import Core, Layout
from allred.study.arrays.map_file import read_core_map
from allred.study.arrays.microarray import Microarray
from allred.study.entry import Entry, array_entries
from allred.study.thumbnails import ARRAY_JPG, thumbnail

_MAP_FILE = "tma-map.csv"


@dataclass(frozen=True)
class ScoredArray(Scored):
    record: ArrayRecord
    of_cores: dict[str, Files]
    map_content: bytes

    def files(self, slide: Slide) -> Files:
        return tables(self.record, slide.name) | {CELLS_FILE: cells_file(self.result)}

    def keep(self, out: Path, image: int, files: Files) -> list[str]:
        return save_array(out, image, self.record, self.of_cores)

    def publication(self, board: Board, run: Published, ontology: Ontology) -> ArrayPublication:
        request = board.workspace.request
        publication = ArrayPublication(board, self.record, self.result, run, ontology.core_term())
        if request.out and any(core.corrected for core in publication.record.cores):
            publication.asides.append(
                f"{request.out} has the automatic scores. A rescore with --out adds the corrections."
            )
        if self.map_content and not request.dry_run:  # for the next run, which may be asked for in the viewer
            board.attach({_MAP_FILE: self.map_content})
        return publication


class _ScoredCore(NamedTuple):
    summary: Summary
    cells: Cells
    picture: bytes
    files: Files


@dataclass(frozen=True)
class ArrayTask(Task):
    core_map: CoreMap | None
    map_content: bytes
    """Of a map that is not attached yet."""
    orientation: Orientation | None
    given_orientation: tuple[int, Orientation] | None
    outlines_id: int
    bare_outlines: tuple[int, ...]
    with_reports: bool

    @classmethod
    def of(cls, task: Task, board: Board, terms: RegionTerms) -> Self:
        request, file = board.workspace.request, map_file(board)
        # A core without a tumour outline is scored whole, so an unknown term matters wherever it is.
        apart = {term: Role.EXCLUDE if role is Role.INCLUDE else role for term, role in terms.roles.items()}
        replace(terms, roles=apart, person=None).to_score(board.drawn, board.reviewed)
        given = file and given_orientation(board, file[0])
        outlines = (each for each in (*board.drawn, *board.reviewed) if each.id in task.regions)
        bare = tuple(each.id for each in outlines if not each.terms & terms.roles.keys())
        return cls(
            **vars(task),
            core_map=file and read_core_map(*file),
            map_content=file[0] if file and request.core_map else b"",
            orientation=request.orientation or typed_orientation(board) or (given and given[1]),
            given_orientation=given,
            outlines_id=outlines_id(board, terms.names, terms.roles, bare),
            bare_outlines=bare,
            with_reports=request.out is not None,
        )

    def _scored(self, slide: Slide, settings: Settings, progress: Progress | None) -> ScoredArray:
        array = Microarray(slide, settings, list(self.regions.values()))
        try:
            layout = array.layout((), self.core_map, self.orientation)
        except AllredError as error:
            raise Unscored(in_cytomines_words(str(error)), ARRAY_JPG, array.picture()) from None
        scored = self._cores(array, layout, progress)

        own = Entry(image=self.name, marker=settings.marker.value, path=f"Cytomine image {self.image.id}")
        own, *entries = array_entries(own, layout, {name: each.summary for name, each in scored.items()})
        cores = [
            StoredCore(
                automatic=entry,
                outline_xy=drawn_xy(core.outline, self.image.size_px),
                cell_count=len(scored[core.name].cells),
                picture=scored[core.name].picture,
            )
            if core.outline
            else StoredCore(automatic=entry)
            for core, entry in zip(layout.cores, entries, strict=True)
        ]
        record = ArrayRecord(
            array=own,
            cores=cores,
            run=structs.replace(next(iter(scored.values())).summary.run, reader_notes={}),
            picture=array.picture(),
            map_name=self.core_map.name if self.core_map else "",
            outlines_id=self.outlines_id,
            bare_outlines=self.bare_outlines,
            given_orientation=self.given_orientation,
        )
        whole = record.joined([scored[core.name].cells for core in record.found])
        return ScoredArray(
            whole, record, {name: each.files for name, each in scored.items()}, self.map_content
        )

    def _cores(self, array: Microarray, layout: Layout, progress: Progress | None) -> dict[str, _ScoredCore]:
        def score(core: Core) -> _ScoredCore:
            result, held = array.score(core)
            files = result_files(result, held) if self.with_reports else {}
            picture = thumbnail(result, result.cells, held, result.overview)
            return _ScoredCore(result.summary(), result.cells, picture, files)

        scored, total = {}, sum(core.outline is not None for core in layout.cores)
        with closing(array.in_turns(score)) as coming:
            for core, outcome in coming:
                if isinstance(outcome, AllredError):  # the server's fault, so no patient's result
                    raise AllredError(f"Core {core.name}: {outcome}")
                scored[core.name] = outcome
                if progress:
                    progress(len(scored), total)
        return scored
