"""Storing a scored array: an outline with a score for each core. Its dots go up as those of any image."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import shapely
from msgspec.structs import replace

from allred import overrides
from allred.cytomine.publish.array_record import (
    ArrayRecord,
    StoredCore,
    attached_pages,
    core_outlines,
    stored_array,
)
from allred.cytomine.publish.attachments import ARRAY_FILE, Files
from allred.cytomine.publish.board import DESCRIPTION, PROPERTIES, Board
from allred.cytomine.publish.ledger import Published
from allred.cytomine.publish.marks import MOST_VERTICES, Mark
from allred.cytomine.publish.posting import CORE_MARKS, Posting
from allred.cytomine.publish.properties import (
    Edition,
    array_paragraph,
    array_size,
    core_paragraph,
    override_made,
)
from allred.cytomine.publish.publishing import Publication
from allred.cytomine.server.annotations import Annotation
from allred.cytomine.server.records import Domain
from allred.display import names_text
from allred.flags import NAME_DOUBTS
from allred.result import RegionReading, Result, Summary
from allred.scoring import Status
from allred.study.entry import Entry

# No server stores several annotations' descriptions in one request, and properties go no faster together.
_WRITERS = 4
_OUTDATED = "Withdrawn, since this core's result has changed. Rescore to count any corrections."
_REDRAWN = "This outline has been redrawn, but the score is of the core as it was found."


def drawn_xy(outline: shapely.Geometry, size_px: tuple[int, int]) -> tuple[float, ...]:
    """One ring that a server stores unchanged, so that it can be known for ours."""
    hull, tolerance_px = outline.convex_hull & shapely.box(0, 0, *size_px), 1.5
    while len(xy := shapely.get_coordinates(hull.simplify(tolerance_px))) > MOST_VERTICES // 2:
        tolerance_px *= 1.5
    return tuple(shapely.get_coordinates(shapely.multipoints(xy.round()).convex_hull).ravel().tolist())


class ArrayPosting(Posting):
    """The image gets a summary, and each core its score."""

    def __init__(self, board: Board, record: ArrayRecord, whole: Summary, run: Published, term: int) -> None:
        self._record, self._user = record, (user := run.user)
        super().__init__(board, Edition(record.run.method), whole, run.label, {})
        self._corrected = Edition(record.run.method, is_corrected=True)
        self.due: Collection[str] = {core.name for core in record.found}
        """The cores to write on, besides any whose outline is drawn anew."""
        self._drawn_before = self._outlines_of_cores().keys()
        if user == board.user:
            kind = self._edition.kind(CORE_MARKS)
            rings = [np.reshape(core.outline_xy, (-1, 2)) for core in record.found]
            board.plan(kind, [replace(Mark.of_line(kind, user, xy, term), is_area=True) for xy in rings])

    @property
    def outline_ids(self) -> set[int]:
        return {outline.id for outline, _ in self._cores()}

    def preview(self) -> list[str]:
        cores = (f"  {_paragraph(core.entry)}" for core in self._record.found)
        return ["Would outline these cores, and write on each its score:", *cores]

    def prepare(self) -> None:
        super().prepare()
        if lost := sorted({*self.due} - self._outlines_of_cores().keys()):
            self.notes.append(f"These cores have no outline, so see cores.csv: {names_text(lost)}.")

    def corrected_before(self) -> list[str]:
        """The cores whose outlines may carry a corrected score."""
        outlines, values = self._outlines_of_cores(), self.board.ledger.values
        keys = set(self._corrected.keys)
        return [name for name, outline in outlines.items() if dict(values.get(outline.id, ())).keys() & keys]

    def hosts_of(self, edition: Edition) -> list[Domain]:
        cores = {outline.id for outline in self._outlines_of_cores().values()}
        return [host for host in super().hosts_of(edition) if host.id not in cores]

    def post(self, warning: str = "") -> None:
        super().post(warning)
        with ThreadPoolExecutor(_WRITERS) as pool:
            list(pool.map(lambda pair: self._post_core(*pair), self._cores()))

    def _post_core(self, outline: Annotation, core: StoredCore) -> None:
        board, automatic, corrected = self.board, self._edition, self._corrected
        metadata, values, ours = board.metadata(outline), self._core_values(core), board.ledger.values
        was_corrected = dict(ours[outline.id]).keys() & corrected.keys
        if PROPERTIES not in board.losses:
            with board.doing_without(PROPERTIES):
                metadata.set_properties([*automatic.keys, *corrected.keys], values, ours[outline.id])
                ours[outline.id] = set(values.items())
        if DESCRIPTION in board.losses:
            return
        with board.doing_without(DESCRIPTION):
            text = _paragraph(core.automatic, [_REDRAWN] * (outline.bounds != core.outline.bounds))
            metadata.describe(automatic.title, text, goes_first=not core.corrected)
            if core.corrected:
                metadata.describe(corrected.title, _paragraph(core.entry), goes_first=True)
            elif was_corrected:
                metadata.describe(corrected.title, _OUTDATED, may_add=False)

    def _outlines_of_cores(self) -> dict[str, Annotation]:
        return core_outlines(self.board, self._record, self._user)

    def _cores(self) -> list[tuple[Annotation, StoredCore]]:
        outlines = self._outlines_of_cores()
        due = outlines.keys() & self.due | outlines.keys() - self._drawn_before
        return [(outlines[core.name], core) for core in self._record.found if core.name in due]

    def _due_values(self) -> list[tuple[Domain, dict[str, str]]]:
        return [*super()._due_values(), *((each, self._core_values(core)) for each, core in self._cores())]

    def _core_values(self, core: StoredCore) -> dict[str, str]:
        entry = core.entry
        values = self._edition.of_core(_shown(core.automatic), core.name, entry.patient)
        if not core.corrected:
            return values
        return self._corrected.properties(_shown(entry), self._label, override_made(core.corrected)) | values

    def _values(self, region: RegionReading | None) -> dict[str, str]:
        return self._edition.properties(None, self._label, array_size(len(self._record.found)) | self.extras)

    def _paragraphs(self, warnings: Sequence[str]) -> Iterator[tuple[Domain, str]]:
        record = self._record
        cautions = [*warnings, *(f.message for f in record.array.flags)]
        corrected = names_text([core.name for core in record.cores if core.corrected])
        sentences = [
            record.sentence(),
            "Each core's outline has its score; the image has none.",
            *[f"Corrected or overridden: {corrected}."] * bool(corrected),
        ]
        yield self.board.home.of, array_paragraph(sentences, cautions, self.notes, self._label)


def _paragraph(entry: Entry, warnings: Sequence[str] = ()) -> str:
    whose = f", patient {entry.patient}" if entry.patient else f", {entry.control}" * bool(entry.control)
    return core_paragraph(f"Core {entry.core}{whose}.", _shown(entry), warnings)


def _shown(entry: Entry) -> Summary:
    """The result with the array's doubts, which may decline it."""
    assert entry.summary
    shown = replace(entry.summary, flags=entry.flags)
    if entry.score:
        return shown
    return replace(shown, status=Status.INDETERMINATE, percent_positive=None, allred=None, h_score=None)


class ArrayPublication(Publication):
    """`whole` is the record as one result."""

    def __init__(self, board: Board, record: ArrayRecord, whole: Result, run: Published, term: int) -> None:
        self.record, self._core_term = record, term
        super().__init__(board, whole, replace(run, is_array=True, region_annotations={}), None)

    def in_words(self) -> tuple[str, list[str]]:
        return self.record.sentence(), [flag.message for flag in self.record.array.flags]

    def _planned_posting(self) -> ArrayPosting:
        withdrawn = self._keep_corrections()
        posting = ArrayPosting(self.board, self.record, self.result, self.run, self._core_term)
        posting.notes += withdrawn
        return posting

    def _record(self, files: Files) -> tuple[str, bytes]:
        return ARRAY_FILE, self.record.encode()

    def _pages(self, files: Files) -> Files:
        return attached_pages(self.board, self.record, self.board.user)

    def _is_as_before(self) -> bool:
        """No corrected score of the whole image stays above an array."""
        return False

    def _keep_corrections(self) -> list[str]:
        """A correction stands while its core's result does, whatever the core is called now."""
        earlier = stored_array(self.board, self.record.run.method)
        if not earlier:
            return []
        old = {core.outline_xy: core for core in earlier.found if core.corrected}
        cores = []
        for core in self.record.cores:
            before = old.get(core.outline_xy)
            is_same = before and _essence(before.summary) == _essence(core.summary)
            cores.append(_with_correction(core, old.pop(core.outline_xy)) if is_same else core)
        self.record = replace(self.record, cores=cores)
        if not old:
            return []
        names = names_text([core.name for core in old.values()])
        overridden = {c.name: c.corrected for c in old.values() if c.corrected and c.corrected.override}
        told = (f"{name}: {overrides.told(summary)}" for name, summary in overridden.items())
        return [f"Corrected scores are withdrawn, since these cores have changed: {names}.", *told]


def _essence(summary: Summary) -> object:
    flags = [flag for flag in summary.flags if not flag.code.startswith(NAME_DOUBTS)]
    return summary.run.marker, summary.counts, flags, [region.outline_wkt for region in summary.regions]


def _with_correction(core: StoredCore, before: StoredCore) -> StoredCore:
    assert before.corrected
    flags = [flag for flag in before.corrected.flags if not flag.code.startswith(NAME_DOUBTS)]
    flags += [flag for flag in core.summary.flags if flag.code.startswith(NAME_DOUBTS)]
    corrected = replace(before.corrected, flags=tuple(flags), run=core.summary.run)
    return replace(core, picture=before.picture, corrected=corrected)
