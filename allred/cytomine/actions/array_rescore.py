"""Corrections and overrides on an array. Each concerns one core, and none is pooled."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from allred import overrides
from allred.cells import Cells
from allred.corrections import correct
from allred.cytomine.actions.array_inputs import outlines_id
from allred.cytomine.actions.batch import Batch, Outcome
from allred.cytomine.actions.edits import Edits
from allred.cytomine.ontology import Ontology
from allred.cytomine.publish.array_files import LOCATOR_PX, attached_pages, save_array
from allred.cytomine.publish.array_record import ArrayRecord, StoredCore
from allred.cytomine.publish.attachments import ARRAY_FILE, result_files
from allred.cytomine.publish.board import Board
from allred.cytomine.publish.core_outlines import ArrayPosting, core_outlines
from allred.cytomine.publish.dots import within
from allred.cytomine.publish.ledger import EVERYONE
from allred.cytomine.publish.properties import Edition, dots_shown
from allred.cytomine.server.annotations import places_at
from allred.cytomine.server.metadata import download
from allred.display import names_text
from allred.errors import AllredError
from allred.flags import Code
from allred.overrides import Decision
from allred.report.wording import sentence
from allred.result import Result
from allred.slides.slide import Rgb
from allred.study.arrays.names import core_name
from allred.study.thumbnails import thumbnail
from allred.tables.points import Points

_MOST_TOLD = 5


def concerns_cores(board: Board) -> bool:
    request = board.workspace.request
    published = board.ledger.runs.get(request.settings.method)
    if request.core and not (published and published.is_array):
        raise AllredError("It has not been scored as an array, so it has no cores. Leave out --core.")
    return bool(published and published.is_array)


class ArrayRescoring:
    def __init__(self, batch: Batch, board: Board, ontology: Ontology, decision: Decision | None) -> None:
        self._batch, self._board, self._ontology, self._decision = batch, board, ontology, decision
        self._request, self._slide = board.workspace.request, board.workspace.slide(board.image)
        self._edits = Edits(board, ontology, self._request.settings.method)
        self._record = ArrayRecord.decode(download(board.gateway, self._edits.published.result_file))

    def run(self) -> None:
        record, edits, request = self._record, self._edits, self._request
        self._check_outlines()
        decided = self._decided_core() if self._decision else None
        automatic, cells = record.results(edits.automatic.cells), edits.result.cells
        owner = np.repeat(np.arange(len(automatic)), record.region_counts())[cells.region]
        results, changed = {}, {}
        for number, core in enumerate(record.found):
            result = self._corrected(automatic[core.name], cells[owner == number])
            result = overrides.carried(core.corrected, result)
            if self._decision and core is decided:
                result = self._decision.applied_to(result)
            results[core.name] = result
            summary = None if result is automatic[core.name] else result.summary()
            if summary != core.corrected:
                picture = thumbnail(result, result.cells, self._slide)
                changed[core.name] = replace(core, corrected=summary, picture=picture)
        record = replace(record, cores=[changed.get(core.name, core) for core in record.cores])

        details = []
        if request.out:
            shown = {name: replace(result, overview=self._overview) for name, result in results.items()}
            files = {name: result_files(result, self._slide) for name, result in shown.items()}
            details = save_array(request.out, self._board.image.id, record, files)
        posting = self._posting(record, list(changed))
        told = [f"{name}: {sentence(results[name], record.run)}" for name in list(changed)[:_MOST_TOLD]]
        said = f"Cores changed: {names_text(list(changed)) or 'none'}."
        message = " ".join([said, *told, record.sentence()])
        self._batch.add(Outcome.of_posting(self._slide.name, message, posting, details))

    @cached_property
    def _overview(self) -> Rgb:
        return self._slide.overview(LOCATOR_PX)

    def _check_outlines(self) -> None:
        chosen = map(self._ontology.picked, (self._request.exclude_term, self._request.control_term))
        terms = [*(self._edits.published.region_terms or ()), *filter(None, chosen)]
        if outlines_id(self._board, self._ontology.names, terms) != self._record.outlines_id:
            raise AllredError(
                "Its outlines have changed, and a rescore does not analyse an array again. Score the array "
                "again, which keeps the edited dots, and then repeat this."
            )

    def _decided_core(self) -> StoredCore:
        board, request, found = self._board, self._request, self._record.found
        if request.core:
            name = core_name(request.core) or request.core.casefold()
            if core := next((core for core in found if core.name == name), None):
                return core
            raise AllredError(f"It has no core {request.core}, but {names_text([c.name for c in found])}.")
        outlines = core_outlines(board, self._record, self._edits.published.user)
        shapes = [each.geometry for each in (*board.drawn, *board.reviewed) if each.id in request.outlines]
        # A core's own outline may touch its neighbour's.
        touched = [c for c in found if c.name in outlines and outlines[c.name].id in request.outlines]
        touched = touched or [core for core in found if core.outline.intersects(shapes).any()]
        if len(touched) == 1:
            return touched[0]
        problem = "An override on an array concerns one core"
        if not request.outlines:
            raise AllredError(f"{problem}. Name it with --core.")
        raise AllredError(
            f"{problem}, and this outline touches {len(touched)}. Give the term to a core's own outline, or "
            "to one inside it."
        )

    def _corrected(self, automatic: Result, now: Cells) -> Result:
        """The image's corrected cells, counted as corrections to one core."""
        before, edits = automatic.cells, self._edits
        if all(
            np.array_equal(getattr(before, c), getattr(now, c)) for c in ("x_px", "y_px", "grade", "tumor")
        ):
            return automatic
        shown = before.tumor & (True if edits.dotted_area is None else within([edits.dotted_area], before))
        places = places_at(before.x_px, before.y_px)
        is_dot = np.isin(places_at(now.x_px, now.y_px), places[shown])
        result = correct(automatic, Points.from_cells(now[is_dot]), shown, Points.from_cells(now[~is_dot]))
        if not np.isin(places, edits.changed_groups).any():
            return result
        # A group may span several patients' cores.
        return replace(
            result, flags=(*(f for f in edits.result.flags if f.code == Code.GROUP_CHANGED), *result.flags)
        )

    def _posting(self, record: ArrayRecord, changed: Sequence[str]) -> ArrayPosting:
        board, edits, published = self._board, self._edits, self._edits.published
        edition, term = Edition(record.run.method), self._ontology.core_term()
        posting = ArrayPosting(board, record, edits.automatic, published.label, term, published.user)
        # An interrupted rescore may have written on a core what the record does not hold.
        posting.due = {*changed, *posting.corrected_before()}
        posting.notes += edits.notes
        if edits.dotted_area is not None:
            posting.extras |= dots_shown(edits.shown_count, int(edits.automatic.cells.tumor.sum()))
        if self._request.dry_run:
            return posting
        reader = EVERYONE if self._request.reads_all_layers else board.workspace.person
        board.ledger.readers[edition.method] = reader
        posting.prepare()
        posting.post()
        with board.doing_without("The files"):
            files = {ARRAY_FILE: record.encode()} | attached_pages(board, record, published.user)
            stored = board.attach({edition.file(name): content for name, content in files.items()})
            board.set_run(edition.method, replace(published, result_file=stored[edition.file(ARRAY_FILE)]))
            board.save()
        posting.describe()
        return posting
