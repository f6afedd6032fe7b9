"""The scores of a project against the manual reads that people have typed as properties."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, compress
from pathlib import Path

import shapely

from allred.cytomine.actions.batch import Batch
from allred.cytomine.actions.typed import property_sheet, typed_properties
from allred.cytomine.publish.array_record import ArrayRecord, core_urls, for_reports
from allred.cytomine.publish.attachments import (
    Files,
    attached_file,
    linked_report,
    published_run,
    run_file,
    viewer_url,
)
from allred.cytomine.publish.board import Board
from allred.cytomine.publish.ledger import Published
from allred.cytomine.publish.posting import CORE_MARKS
from allred.cytomine.publish.properties import Edition
from allred.cytomine.server.metadata import download
from allred.evaluation.cases import Case, Unit, own_reading, paired, refusal
from allred.evaluation.study_cases import cases_of
from allred.evaluation.validation import Validation
from allred.evaluation.validation import validate as validation_of
from allred.evaluation.validation_files import validation_files
from allred.report.files import REPORT_HTML, RESULT_JSON, read_summary
from allred.report.page import render_report
from allred.result import Result
from allred.settings import Marker
from allred.tables.manual import manual_reads
from allred.tables.reads import Read

_READERS = 4


@dataclass(frozen=True)
class _Subject:
    """Whatever carries a score and a manual read side by side: an image, or an outline on it."""

    name: str
    case: Case | None
    properties: list[tuple[str, str]]
    """People's, not ours."""
    report: Callable[[], bytes] | None = None


def validate(
    batch: Batch, reader: str | None = None, marker: Marker | None = None
) -> tuple[Validation, Files]:
    """The figures, and their files. Nothing is written to the server.

    Where the files go into a folder, the reports that the page links to go with them: a server gives an
    attached file only to its own viewer.
    """
    workspace = batch.workspace
    subjects = list(chain(*batch.each("Reading", lambda board: list(_subjects(board)))))
    batch.require_all("validated")

    source = f"Cytomine project {workspace.project.id}"
    names, typed = [subject.name for subject in subjects], [subject.properties for subject in subjects]
    manual = manual_reads(property_sheet(names, typed, f"the properties in {source}"), reader, marker)

    def find(row: int, wanted: Marker | None) -> list[Case]:
        case = subjects[row].case
        return [case] if case and wanted in (None, case.marker) else []

    cases = [subject.case for subject in subjects if subject.case]
    pairing = paired(cases, manual, names, find, marker)
    validation = validation_of(pairing, manual, source)
    linked = {link for group in validation.groups for row in group.listed for link in row.reports}
    return validation, validation_files(validation) | {
        subject.case.reports[0]: subject.report()
        for subject in subjects
        if subject.case and subject.report and linked.intersection(subject.case.reports)
    }


def _subjects(board: Board) -> Iterator[_Subject]:
    workspace, method = board.workspace, board.workspace.request.settings.method
    name, typed = board.name, typed_properties(board)
    if not (published := board.ledger.runs.get(method)):
        yield _Subject(name, None, typed)
        return
    record = run_file(board, published.result_file)
    if published.is_array:
        yield _Subject(name, None, typed)
        yield from _cores(board, published, ArrayRecord.decode(record))
        return
    summary = read_summary(record)
    own, corrected = own_reading(summary), Edition(method, is_corrected=True).file(RESULT_JSON)
    report_file = attached_file(board, Edition(method).file(REPORT_HTML))
    case = Case(
        unit=Unit.IMAGE,
        name=name,
        marker=summary.run.marker,
        read=Read.of(own),
        reason=refusal(own.flags),
        sources=[summary],
        was_changed=own is not summary or any(file.filename == corrected for file in board.files),
        reports=[f"reports/{report_file}.html"] * bool(report_file and workspace.request.out),
        viewer=viewer_url(board),
    )
    yield _Subject(name, case, typed, partial(download, board.gateway, report_file) if report_file else None)


def _cores(board: Board, published: Published, record: ArrayRecord) -> Iterator[_Subject]:
    workspace, method = board.workspace, record.run.method
    slide, kind = workspace.slide(board.image), Edition(method).kind(CORE_MARKS)
    if published.is_job:
        board.load_layer(published.user)
    # An earlier run's outline stays for the sake of what is typed on it, and still stands for its core.
    outlines = [board.present[m.id] for m in board.ledger.marks if m.kind == kind and m.id in board.present]
    with ThreadPoolExecutor(_READERS) as pool:
        typed = list(pool.map(partial(typed_properties, board), outlines))
    centres = shapely.centroid([outline.geometry for outline in outlines])

    @cache
    def results() -> dict[str, Result]:
        return for_reports(record.results(published_run(board, method)[1].cells), slide)

    def report(core: str) -> bytes:
        """An array's reports are too many to attach, so those that the page links to are made now."""
        return linked_report(board, render_report(results()[core], slide).encode(), published.user)

    entries = [entry for entry in record.entries(slide.name) if entry.summary]
    urls = core_urls(board, record, published.user)
    for core, case in zip(record.found, cases_of(entries, Path()), strict=False):  # patients come last
        links = [f"reports/{board.image.id}-{core.name}.html"] * bool(workspace.request.out)
        own = [each for properties in compress(typed, core.outline.contains(centres)) for each in properties]
        yield _Subject(
            case.title, replace(case, reports=links, viewer=urls[core.name]), own, partial(report, core.name)
        )
