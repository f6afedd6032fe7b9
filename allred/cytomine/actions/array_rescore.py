"""Corrections and overrides on an array. Each concerns one core, and none is pooled."""

import numpy as np
from msgspec.structs import replace

from allred import overrides
from allred.cells import Cells
from allred.corrections import correct
from allred.cytomine.actions.array_inputs import outlines_id
from allred.cytomine.actions.batch import Batch, Outcome
from allred.cytomine.actions.edits import Edits
from allred.cytomine.ontology import Ontology
from allred.cytomine.publish.array_publishing import ArrayPosting
from allred.cytomine.publish.array_record import (
    ArrayRecord,
    StoredCore,
    attached_pages,
    core_outlines,
    for_reports,
    save_array,
)
from allred.cytomine.publish.attachments import ARRAY_FILE, result_files, run_file
from allred.cytomine.publish.board import FILES, Board
from allred.cytomine.publish.dots import are_alike, within
from allred.cytomine.publish.ledger import Published
from allred.cytomine.publish.posting import FILES_DUE
from allred.cytomine.publish.properties import Edition
from allred.cytomine.server.annotations import places_at
from allred.display import names_text
from allred.errors import AllredError
from allred.flags import Code
from allred.overrides import Decision
from allred.report.wording import sentence
from allred.result import Result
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


def rescored_array(batch: Batch, board: Board, ontology: Ontology, decision: Decision | None) -> Outcome:
    request, slide = board.workspace.request, board.workspace.slide(board.image)
    edits = Edits(board, ontology, request.settings.method)
    record = ArrayRecord.decode(run_file(board, edits.published.result_file))
    _check_outlines(board, ontology, edits.published, record)
    decided = _decided_core(board, edits.published, record) if decision else None
    automatic, cells = record.results(edits.automatic.cells), edits.result.cells
    owner = np.repeat(np.arange(len(automatic)), record.region_counts())[cells.region]
    results, changed = {}, {}
    for number, core in enumerate(record.found):
        result = _corrected(automatic[core.name], cells[owner == number], edits)
        result = overrides.carried(core.corrected, result)
        if decision and core is decided:
            result = decision.applied_to(result)
        results[core.name] = result
        summary = None if result is automatic[core.name] else result.summary()
        if summary != core.corrected:
            picture = thumbnail(result, result.cells, slide)
            changed[core.name] = replace(core, corrected=summary, picture=picture)
    record = replace(record, cores=[changed.get(core.name, core) for core in record.cores])

    details = []
    if request.out:
        files = {name: result_files(result, slide) for name, result in for_reports(results, slide).items()}
        details = save_array(request.out, board.image.id, record, files)
    posting = ArrayPosting(board, record, edits.automatic, edits.published, ontology.core_term())
    # An interrupted rescore may have written on a core what the record does not hold.
    posting.due = {*changed, *posting.corrected_before()}
    posting.notes += edits.notes
    posting.extras |= edits.shown
    if not request.dry_run:
        _store(posting, record, edits.published)
    told = [f"{name}: {sentence(results[name], record.run)}" for name in list(changed)[:_MOST_TOLD]]
    said = f"Cores changed: {names_text(list(changed)) or 'none'}."
    return Outcome.of_posting(" ".join([said, *told, record.sentence()]), posting, details)


def _check_outlines(board: Board, ontology: Ontology, published: Published, record: ArrayRecord) -> None:
    request = board.workspace.request
    chosen = map(ontology.picked, (request.exclude_term, request.control_term))
    terms = [*(published.region_terms or ()), *filter(None, chosen)]
    if outlines_id(board, ontology.names, terms, record.bare_outlines) != record.outlines_id:
        raise AllredError(
            "Its outlines have changed, and a rescore does not analyse an array again. Score the array "
            "again, which keeps the edited dots, and then repeat this."
        )


def _decided_core(board: Board, published: Published, record: ArrayRecord) -> StoredCore:
    request, found = board.workspace.request, record.found
    if request.core:
        name = core_name(request.core) or request.core.casefold()
        if core := next((core for core in found if core.name == name), None):
            return core
        raise AllredError(f"It has no core {request.core}, but {names_text([c.name for c in found])}.")
    outlines = core_outlines(board, record, published.user)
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


def _corrected(automatic: Result, now: Cells, edits: Edits) -> Result:
    """The image's corrected cells, counted as corrections to one core."""
    before = automatic.cells
    if are_alike(now, before):
        return automatic
    shown = before.tumor & (True if edits.dotted_area is None else within([edits.dotted_area], before))
    places = places_at(before.x_px, before.y_px)
    is_dot = np.isin(places_at(now.x_px, now.y_px), places[shown])
    result = correct(automatic, Points.from_cells(now[is_dot]), shown, Points.from_cells(now[~is_dot]))
    if not np.isin(places, edits.changed_groups).any():
        return result
    # A group may span several patients' cores.
    of_groups = (flag for flag in edits.result.flags if flag.code == Code.GROUP_CHANGED)
    return replace(result, flags=(*of_groups, *result.flags))


def _store(posting: ArrayPosting, record: ArrayRecord, published: Published) -> None:
    board, edition = posting.board, Edition(record.run.method)
    board.note_reader(edition.method)
    posting.prepare()
    posting.post(FILES_DUE)
    files = {ARRAY_FILE: record.encode()} | attached_pages(board, record, published.user)
    with board.doing_without(FILES):
        stored = board.attach({edition.file(name): content for name, content in files.items()})
        board.set_run(edition.method, replace(published, result_file=stored[edition.file(ARRAY_FILE)]))
        board.save()
    posting.describe()
