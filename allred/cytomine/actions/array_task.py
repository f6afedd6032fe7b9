"""The part of scoring an array that only reads from the server."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple

from msgspec import structs

from allred.cells import Cells
from allred.cytomine.actions.models import unpacked
from allred.cytomine.actions.task import Task
from allred.cytomine.publish.array_record import ArrayRecord, StoredCore
from allred.cytomine.publish.attachments import Files, result_files
from allred.cytomine.publish.core_outlines import drawn_xy
from allred.errors import AllredError
from allred.pipeline import Progress
from allred.result import Result, Summary
from allred.slides.slide import Slide
from allred.study.arrays.core_map import CoreMap
from allred.study.arrays.layout import Core, Layout
from allred.study.arrays.map_orientation import Orientation
from allred.study.arrays.microarray import Microarray
from allred.study.arrays.placing import with_map
from allred.study.arrays.turns import in_turns, judged, name_doubts
from allred.study.entry import Entry, array_entries
from allred.study.thumbnails import array_picture, thumbnail


class ScoredArray(NamedTuple):
    record: ArrayRecord
    whole: Result
    of_cores: dict[str, Files]


class Unnamed(NamedTuple):
    """The cores could not be found, or the map does not fit them."""

    reason: str
    picture: bytes


class _ScoredCore(NamedTuple):
    summary: Summary
    cells: Cells
    picture: bytes
    files: Files


@dataclass(frozen=True)
class ArrayTask(Task):
    core_map: CoreMap | None
    map_content: bytes
    orientation: Orientation | None
    outlines_id: int
    with_reports: bool

    def score(self, slide: Slide, progress: Progress | None = None) -> ScoredArray | Unnamed:
        with unpacked(self.model) as model:
            array = Microarray(slide, replace(self.settings, model=model), list(self.regions.values()))
            layout = Layout(())
            try:
                layout = array.layout()
                layout = (
                    with_map(layout, self.core_map, self.name, self.orientation) if self.core_map else layout
                )
            except AllredError as error:
                return Unnamed(str(error), array_picture(array.survey.tissue, layout))
            scored = self._scored(array, layout, progress)

        own = Entry(
            image=self.name, marker=self.settings.marker.value, path=f"Cytomine image {self.image.id}"
        )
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
            picture=array_picture(array.survey.tissue, layout),
            map_name=self.core_map.name if self.core_map else "",
            outlines_id=self.outlines_id,
        )
        whole = record.joined([scored[core.name].cells for core in record.found])
        return ScoredArray(record, whole, {name: each.files for name, each in scored.items()})

    def score_on_worker(self) -> ScoredArray | Unnamed:
        return self.score(self.slide_on_worker())

    def _scored(self, array: Microarray, layout: Layout, progress: Progress | None) -> dict[str, _ScoredCore]:
        def score(core: Core, controls_failed: bool) -> _ScoredCore:
            result, held = array.score(core)
            result = judged(result, name_doubts(core, layout), controls_failed)
            files = result_files(result, held) if self.with_reports else {}
            picture = thumbnail(result, result.cells, held, result.overview)
            return _ScoredCore(result.summary(), result.cells, picture, files)

        scored, total = {}, sum(core.outline is not None for core in layout.cores)
        with closing(in_turns(array, layout, score)) as coming:
            for core, outcome in coming:
                if isinstance(outcome, AllredError):  # the server's fault, so no patient's result
                    raise AllredError(f"Core {core.name}: {outcome}")
                scored[core.name] = outcome
                if progress:
                    progress(len(scored), total)
        return scored
