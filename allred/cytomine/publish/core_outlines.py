"""The outline of each core of an array, and the score that it carries."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import shapely
from msgspec.structs import replace

from allred.cytomine.publish.array_record import ArrayRecord, StoredCore
from allred.cytomine.publish.board import Board
from allred.cytomine.publish.marks import MOST_VERTICES, Mark
from allred.cytomine.publish.paragraphs import core_paragraph
from allred.cytomine.publish.posting import CORE_MARKS, DESCRIPTION, PROPERTIES, Posting
from allred.cytomine.publish.properties import Edition, array_size, override_made
from allred.cytomine.server.annotations import Annotation
from allred.cytomine.server.records import Domain
from allred.display import names_text
from allred.result import RegionReading, Summary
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


def core_outlines(board: Board, record: ArrayRecord, user: int) -> dict[str, Annotation]:
    """By name: those that are present in that layer."""
    marks = board.ledger.of(Edition(record.run.method).kind(CORE_MARKS), user)
    present = {mark.line_xy: board.present[mark.id] for mark in marks if mark.id in board.present}
    return {core.name: present[core.outline_xy] for core in record.found if core.outline_xy in present}


class ArrayPosting(Posting):
    """The image gets a summary, and each core its score. `user` has the cores' outlines in their layer."""

    def __init__(
        self, board: Board, record: ArrayRecord, whole: Summary, label: str, term: int, user: int
    ) -> None:
        self._record, self._user = record, user
        super().__init__(board, Edition(record.run.method), whole, label, {})
        self._corrected = Edition(record.run.method, is_corrected=True)
        self.due: Collection[str] = {core.name for core in record.found}
        """The cores to write on."""
        if user == board.user:
            kind = self._edition.kind(CORE_MARKS)
            rings = [np.reshape(core.outline_xy, (-1, 2)) for core in record.found]
            board.plan(kind, [replace(Mark.of_line(kind, user, xy, term), is_area=True) for xy in rings])

    @property
    def outline_ids(self) -> set[int]:
        return {outline.id for outline, _ in self._cores()}

    def preview(self) -> list[str]:
        cores = (f"  {self._paragraph(core.entry)}" for core in self._record.found)
        return ["Would outline these cores, and write on each its score:", *cores]

    def prepare(self) -> None:
        board = self._board
        before = core_outlines(board, self._record, self._user)
        super().prepare()
        now = core_outlines(board, self._record, self._user)
        self.due = {*self.due, *(now.keys() - before.keys())}
        if lost := [name for name in self.due if name not in now]:
            self.notes.append(f"These cores have no outline, so see cores.csv: {names_text(sorted(lost))}.")
        for outline, core in self._cores():
            board.ledger.values.setdefault(outline.id, set()).update(self._core_values(core).items())
        board.save()

    def corrected_before(self) -> list[str]:
        """The cores whose outlines may carry a corrected score."""
        outlines, values = core_outlines(self._board, self._record, self._user), self._board.ledger.values
        keys = set(self._corrected.keys)
        return [name for name, outline in outlines.items() if dict(values.get(outline.id, ())).keys() & keys]

    def hosts_of(self, edition: Edition) -> list[Domain]:
        cores = {outline.id for outline in core_outlines(self._board, self._record, self._user).values()}
        return [host for host in super().hosts_of(edition) if host.id not in cores]

    def post(self, warning: str = "") -> None:
        super().post(warning)
        pool = ThreadPoolExecutor(_WRITERS)
        try:
            list(pool.map(lambda pair: self._post_core(*pair), self._cores()))
        finally:
            pool.shutdown(cancel_futures=True)

    def _post_core(self, outline: Annotation, core: StoredCore) -> None:
        board, automatic, corrected = self._board, self._edition, self._corrected
        metadata, values, ours = board.metadata(outline), self._core_values(core), board.ledger.values
        was_corrected = dict(ours[outline.id]).keys() & corrected.keys
        if PROPERTIES not in board.losses:
            with board.doing_without(PROPERTIES):
                metadata.set_properties([*automatic.keys, *corrected.keys], values, ours[outline.id])
                ours[outline.id] = set(values.items())
        if DESCRIPTION not in board.losses:
            with board.doing_without(DESCRIPTION):
                warnings = [_REDRAWN] * (outline.bounds != core.outline.bounds)
                text = self._paragraph(core.automatic, *warnings)
                metadata.describe(automatic.title, text, goes_first=not core.corrected)
                if core.corrected:
                    metadata.describe(corrected.title, self._paragraph(core.entry), goes_first=True)
                elif was_corrected:
                    metadata.describe(corrected.title, _OUTDATED, may_add=False)

    def _cores(self) -> list[tuple[Annotation, StoredCore]]:
        outlines = core_outlines(self._board, self._record, self._user)
        return [
            (outlines[c.name], c) for c in self._record.found if c.name in self.due and c.name in outlines
        ]

    def _core_values(self, core: StoredCore) -> dict[str, str]:
        entry = core.entry
        values = self._edition.of_core(_shown(core.automatic), core.name, entry.patient)
        if not core.corrected:
            return values
        return self._corrected.properties(_shown(entry), self._label, override_made(core.corrected)) | values

    def _paragraph(self, entry: Entry, *warnings: str) -> str:
        whose = f", patient {entry.patient}" if entry.patient else f", {entry.control}" * bool(entry.control)
        return core_paragraph(f"Core {entry.core}{whose}.", _shown(entry), warnings)

    def _values(self, region: RegionReading | None) -> dict[str, str]:
        return self._edition.properties(None, self._label, array_size(len(self._record.found)) | self.extras)

    def _paragraphs(self, warning: str) -> Iterator[tuple[Domain, str]]:
        record = self._record
        cautions = [*self.losses.values(), *filter(None, [warning]), *(f.message for f in record.array.flags)]
        corrected = names_text([core.name for core in record.cores if core.corrected])
        sentences = [
            record.sentence(),
            "Each core's outline has its score; the image has none.",
            *[f"Corrected or overridden: {corrected}."] * bool(corrected),
            *["Caution:"] * bool(cautions),
            *cautions,
            *self.notes,
            f"For research use. Run: {self._label}.",
        ]
        yield self._board.home.of, " ".join(dict.fromkeys(sentences))


def _shown(entry: Entry) -> Summary:
    """The result with the array's doubts, which may decline it."""
    assert entry.summary
    shown = replace(entry.summary, flags=entry.flags)
    if entry.score:
        return shown
    return replace(shown, status=Status.INDETERMINATE, percent_positive=None, allred=None, h_score=None)
