"""Storing a finished analysis: first the score, then the grouped dots, the tables and the single points.

The report comes last, since it links to the dots. Until all is stored, the description says so. A part whose
route is broken is left out, and named there.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from allred import overrides
from allred.cytomine.publish.attachments import (
    ARRAY_FILE,
    ARRAY_PAGES,
    CELLS_FILE,
    FILE_NAMES,
    Files,
    attached_file,
    linked_report,
    published_run,
    read_cells,
)
from allred.cytomine.publish.board import Board
from allred.cytomine.publish.ledger import Dot, Published
from allred.cytomine.publish.marks import Mark
from allred.cytomine.publish.posting import CORE_MARKS, Posting
from allred.cytomine.publish.properties import Edition, dots_shown
from allred.cytomine.publish.redrawing import DOT_MARKS, Drawing
from allred.cytomine.publish.tumor_outline import TUMOR_OUTLINE, plan_tumor_outline
from allred.cytomine.server.annotations import Places, places_at
from allred.cytomine.server.metadata import download
from allred.errors import AllredError
from allred.regions.areas import Role
from allred.report.files import REPORT_HTML, RESULT_JSON
from allred.report.sample_fields import choose_shown
from allred.result import Result

_UNFINISHED = "The dots and files are not all stored yet. If this sentence stays, score the image again."
_OUTDATED = "Withdrawn, since the image has been scored again. Rescore to count the corrections."
_GROUPS_SHARE = 0.2


@dataclass
class Publication:
    """Making one only plans. Nothing is written until `store`."""

    board: Board
    result: Result
    label: str
    grade_terms: Sequence[int]
    region_annotations: dict[str, int]
    region_terms: Mapping[int, Role]
    outline_term: int | None
    max_points: int

    record_file = RESULT_JSON

    def __post_init__(self) -> None:
        board, result, request = self.board, self.result, self.board.workspace.request
        self._edition = Edition(result.run.method)
        self.posting = self._planned_posting()
        self.notes = self.posting.notes
        self.asides: list[str] = []
        """For whoever ran this. Unlike the notes, they would not stay true in a description."""
        self.meanings = request.settings.meanings
        self.has_files = False
        self.report: bytes | None = None
        """As it was stored."""
        self.inherited: list[Dot] | None = None
        """Edits to take over from the dots of another layer."""
        if not board.ledger.revision:
            self._recover_dots()

        tumor = result.cells[result.cells.tumor]
        _, fields = choose_shown(tumor, self.max_points, result.run.pixel_size_um or 1, board.image.size_px)
        self._drawing = Drawing(board, result, self.grade_terms, fields, request.single_points)
        if fields:
            shown = int(self._drawing.dots.is_shown.sum())
            self.posting.extras |= dots_shown(shown, len(tumor))
            self.notes.append(
                f"All {len(tumor)} tumour nuclei were scored; the {shown} in {len(fields)} outlined fields "
                "have dots."
            )
        if self._drawing.review_fields:
            self.notes.append(
                "Dots outside the small squares are grouped: draw a graded point on one to relabel it."
            )

    def _planned_posting(self) -> Posting:
        self.board.plan(self._edition.kind(CORE_MARKS), [])
        return Posting(self.board, self._edition, self.result, self.label, self.region_annotations)

    def _pages(self, files: Files) -> Files:
        """What links to the annotations, and so is stored last."""
        self.report = linked_report(self.board, files[REPORT_HTML], self.board.user)
        return {REPORT_HTML: self.report}

    def preview(self) -> list[str]:
        drawing = self._drawing
        added, removed = drawing.changes()
        names = (CELLS_FILE, *ARRAY_PAGES) if self.record_file == ARRAY_FILE else FILE_NAMES
        return [
            f"Would add {added} dots, remove {removed} untouched ones of an earlier run, "
            f"and outline {len(drawing.sample_fields) + len(drawing.review_fields)} fields.",
            f"Would attach {', '.join(map(self._edition.file, names))}, and a description.",
            *self.posting.preview(),
        ]

    def store(self, files: Callable[[], Files], progress: Callable[[float], None]) -> None:
        """`files` is called only after the grouped dots are stored, so they can be made meanwhile."""
        board, posting = self.board, self.posting
        corrected = Edition(self._edition.method, is_corrected=True)
        has_correction = bool(posting.hosts_of(corrected))
        posting.is_below = has_correction and self._is_as_before()
        board.set_run(self._edition.method, None)
        self._inherit()
        withdrawal = [] if posting.is_below else self._withdraw_override()
        self.notes += withdrawal
        posting.prepare()
        if has_correction and not posting.is_below:
            posting.withdraw(corrected, " ".join([_OUTDATED, *withdrawal]))
            with board.doing_without("The files"):
                board.detach([corrected.file(name) for name in FILE_NAMES])
            self.asides.append("The corrected score belongs to an earlier run, and was withdrawn.")
        with posting.explaining_failure():
            posting.post(_UNFINISHED)
            if board.has_ledger:
                self._store_the_rest(files, progress, keeps_report=posting.is_below)
        posting.describe()

    def _inherit(self) -> None:
        """Whoever starts without dots starts without their edits."""
        board, method = self.board, self._edition.method
        if self.inherited is not None:
            board.ledger.inherited[method] = board.user, self.inherited
        elif not self._drawing.created_ms() and method in board.ledger.inherited:
            board.ledger.inherited[method] = board.user, []

    def _withdraw_override(self) -> list[str]:
        ledger, method = self.board.ledger, self._edition.method
        if not (last := ledger.last_words.get(method)) or not last.override:
            return []
        ledger.keep_last_word(method, rest := overrides.withdrawn(last, "the result has changed since"))
        return [rest.flags[-1].message]

    def _store_the_rest(
        self, files: Callable[[], Files], progress: Callable[[float], None], keeps_report: bool
    ) -> None:
        board, drawing, edition = self.board, self._drawing, self._edition
        has_groups, run = False, None
        with board.doing_without("The dots"):
            drawing.draw_groups(lambda share: progress(_GROUPS_SHARE * share))
            has_groups = True
        with board.doing_without("The files"):
            stored = board.attach({edition.file(n): files()[n] for n in (self.record_file, CELLS_FILE)})
            run = Published(
                label=self.label,
                user=board.user,
                is_job=bool(board.workspace.user.job),
                grade_terms=list(self.grade_terms),
                result_file=stored[edition.file(self.record_file)],
                cells_file=stored[edition.file(CELLS_FILE)],
                region_annotations=self.region_annotations,
                has_all_dots=False,
                region_terms=dict(self.region_terms),
                meanings=self.meanings,
                max_points=self.max_points,
                is_array=self.record_file == ARRAY_FILE,
            )
        if has_groups:
            with board.doing_without("The dots"):
                if not (keeps_report and drawing.created_ms()):  # the corrected outline stands
                    self.notes += plan_tumor_outline(board, self.result, self.outline_term)
                drawing.draw_the_rest(lambda share: progress(_GROUPS_SHARE + (1 - _GROUPS_SHARE) * share))
                run = run and replace(run, has_all_dots=True)
                self.notes += drawing.what_else_is_there()
        if run:
            with board.doing_without("The files"):
                pages = {edition.file(name): page for name, page in self._pages(files()).items()}
                if not keeps_report:
                    stored |= board.attach(pages)
                # Those of an image that is now an array, or the reverse; or of a map that is gone.
                stale = set(map(edition.file, (*FILE_NAMES, ARRAY_FILE, *ARRAY_PAGES))) - {*stored, *pages}
                if any(attached_file(board, name) for name in stale):
                    board.detach(stale)
                self.has_files = True
                self.notes += board.namesake_notes(stored)
        # A run that found no tumour has no dot to tell the time by.
        after_all_drawn = max((each.created_ms for each in board.drawn), default=0) + 1
        board.ledger.first_dot_ms.setdefault(
            edition.method, min(drawing.created_ms(), default=after_all_drawn)
        )
        board.set_run(edition.method, run)
        board.settle([*drawing.kinds, self.posting.kind, *map(edition.kind, (TUMOR_OUTLINE, CORE_MARKS))])

    def _is_as_before(self) -> bool:
        try:
            _, earlier = published_run(self.board, self._edition.method)
        except AllredError:
            return False

        def essence(result: Result) -> object:
            regions = [(region.role, region.outline_wkt) for region in result.regions]
            cells = result.cells
            table = (column.tobytes() for column in (cells.x_px, cells.y_px, cells.grade, cells.tumor))
            return result.run.marker, result.flags, regions, *table

        return essence(earlier) == essence(self.result)

    def _recover_dots(self) -> None:
        """If somebody deleted the ledger, the last cell table still tells which dots are ours."""
        board, name = self.board, self._edition.file(CELLS_FILE)
        if table := max((file.id for file in board.files if file.filename == name), default=None):
            content = download(board.gateway, table)
            with suppress(AllredError):  # a person's file of that name
                cells = read_cells(content)
                cells = cells[cells.tumor]
                grades = dict(zip(places_at(cells.x_px, cells.y_px).tolist(), cells.grade, strict=True))
                for each in board.present.values():
                    if each.user == board.user and each.dimensions == 0:
                        self._recover(each.id, each.places, grades)

    def _recover(self, annotation: int, places: Places, grades: dict[complex, int]) -> None:
        if known := [grades[place] for place in places.tolist() if place in grades]:
            kind, term = self._edition.kind(DOT_MARKS), self.grade_terms[known[0]]
            mark = Mark.of_dots(kind, self.board.user, places, term)
            self.board.ledger.marks.append(replace(mark, id=annotation))
