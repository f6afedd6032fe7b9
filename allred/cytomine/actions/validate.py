"""The scores of a project against the manual reads that people have typed as properties."""

from collections.abc import Iterator
from dataclasses import dataclass

from allred.cytomine.actions.batch import Batch
from allred.cytomine.actions.typed import property_sheet, typed_properties
from allred.cytomine.publish.board import Board
from allred.cytomine.publish.files import Files, viewer_url
from allred.cytomine.publish.properties import Edition
from allred.cytomine.server.faults import Refused
from allred.cytomine.server.metadata import download
from allred.errors import AllredError
from allred.evaluation.cases import Case, Unit, own_reading, paired, refusal
from allred.evaluation.validation import Validation
from allred.evaluation.validation import validate as validation_of
from allred.evaluation.validation_files import validation_files
from allred.report.files import REPORT_HTML, RESULT_JSON, read_summary
from allred.settings import Marker
from allred.tables.manual import manual_reads
from allred.tables.reads import Read


@dataclass(frozen=True)
class _Subject:
    """Whatever carries a score and a manual read side by side: an image, or an outline on it."""

    name: str
    case: Case | None
    properties: list[tuple[str, str]]
    """People's, not ours."""
    report_file: int | None = None


def validate(
    batch: Batch, reader: str | None = None, marker: Marker | None = None
) -> tuple[Validation, Files]:
    """The figures, and their files. Nothing is written to the server.

    Where the files go into a folder, the reports that the page links to go with them: a server gives an
    attached file only to its own viewer.
    """
    workspace, subjects = batch.workspace, list[_Subject]()
    for image in batch.images("Reading"):
        with batch.failing_alone(workspace.name_of(image)):
            subjects += _subjects(Board(workspace, image))
    if any(outcome.has_failed for outcome in batch.outcomes):
        raise AllredError(
            "Nothing was validated. Mend the images above, or leave them out by naming the others."
        )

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
    reports = {
        subject.case.reports[0]: subject.report_file
        for subject in subjects
        if subject.case and subject.report_file and linked.intersection(subject.case.reports)
    }
    return validation, validation_files(validation) | {
        name: download(workspace.gateway, file) for name, file in reports.items()
    }


def _subjects(board: Board) -> Iterator[_Subject]:
    workspace, image, method = board.workspace, board.image, board.workspace.request.settings.method
    name, typed = workspace.name_of(image), typed_properties(board)
    if not (published := board.ledger.runs.get(method)):
        yield _Subject(name, None, typed)
        return
    try:
        summary = read_summary(download(board.gateway, published.result_file))
    except Refused:
        raise AllredError("The files of its score are no longer attached. Score it again.") from None
    own, corrected = own_reading(summary), Edition(method, is_corrected=True).file(RESULT_JSON)
    is_report = (file.id for file in board.files if file.filename == Edition(method).file(REPORT_HTML))
    report_file = max(board.ledger.files.intersection(is_report), default=None)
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
    yield _Subject(name, case, typed, report_file)
