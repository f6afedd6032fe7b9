"""Storing a finished analysis: first the score, then the grouped dots, the tables and the single points.

The report comes last, since it links to the dots. Until all is stored, the description says so. A part whose
route is broken is left out, and named there.
"""

from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from allred import overrides
from allred.cytomine.publish.attachments import (
    ARRAY_FILE,
    ARRAY_PAGES,
    CELLS_FILE,
    FILE_NAMES,
    Files,
    linked_report,
    published_run,
    read_cells,
)
from allred.cytomine.publish.board import FILES, MARKS, Board
from allred.cytomine.publish.dots import are_alike
from allred.cytomine.publish.ledger import Dot, Published
from allred.cytomine.publish.marks import Mark
from allred.cytomine.publish.posting import CORE_MARKS, Posting
from allred.cytomine.publish.properties import Edition, cautions_of, dots_shown
from allred.cytomine.publish.redrawing import DOT_MARKS, TUMOR_OUTLINE, Drawing, plan_tumor_outline
from allred.cytomine.server.annotations import Places, places_at
from allred.cytomine.server.metadata import download
from allred.errors import AllredError
from allred.report.files import REPORT_HTML, RESULT_JSON
from allred.report.sample_fields import choose_shown
from allred.report.wording import sentence
from allred.result import Result

_UNFINISHED = "The dots and files are not all stored yet. If this sentence stays, score the image again."
_OUTDATED = "Withdrawn, since the image has been scored again. Rescore to count the corrections."
_GROUPS_SHARE = 0.2


class Publication:
    """Making one only plans. Nothing is written until `store`."""

    def __init__(self, board: Board, result: Result, run: Published, outline_term: int | None) -> None:
        self.board, self.result, self.run, self._outline_term = board, result, run, outline_term
        self._edition = Edition(result.run.method)
        self.posting = self._planned_posting()
        self.notes = self.posting.notes
        self.asides: list[str] = []
        """For whoever ran this. Unlike the notes, they would not stay true in a description."""
        self.report: bytes | None = None
        """As it was stored."""
        self.inherited: list[Dot] | None = None
        """Edits to take over from the dots of another layer."""
        if not board.ledger.revision:
            self._recover_dots()

        tumor, request = result.cells[result.cells.tumor], board.workspace.request
        most = request.max_points if run.max_points is None else run.max_points
        _, fields = choose_shown(tumor, most, result.run.pixel_size_um or 1, board.image.size_px)
        self._drawing = Drawing(board, result, run.grade_terms, fields, request.single_points)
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
        return Posting(self.board, self._edition, self.result, self.run.label, self.run.region_annotations)

    def _record(self, files: Files) -> tuple[str, bytes]:
        """The file that later actions read, beside the cell table."""
        return RESULT_JSON, files[RESULT_JSON]

    def _pages(self, files: Files) -> Files:
        """What links to the annotations, and so is stored last."""
        self.report = linked_report(self.board, files[REPORT_HTML], self.board.user)
        return {REPORT_HTML: self.report}

    def in_words(self) -> tuple[str, list[str]]:
        """The score, and its cautions."""
        return sentence(self.result, self.result.run), cautions_of(self.result)

    def preview(self) -> list[str]:
        drawing = self._drawing
        added, removed = drawing.changes()
        names = (CELLS_FILE, *ARRAY_PAGES) if self.run.is_array else FILE_NAMES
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
            with board.doing_without(FILES):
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
        with board.doing_without(MARKS):
            drawing.draw_groups(lambda share: progress(_GROUPS_SHARE * share))
        (name, record), stored = self._record(files()), {}
        with board.doing_without(FILES):
            stored = board.attach({edition.file(name): record, edition.file(CELLS_FILE): files()[CELLS_FILE]})
        if MARKS not in board.losses:
            with board.doing_without(MARKS):
                if not (keeps_report and drawing.created_ms()):  # the corrected outline stands
                    self.notes += plan_tumor_outline(board, self.result, self._outline_term)
                drawing.draw_the_rest(lambda share: progress(_GROUPS_SHARE + (1 - _GROUPS_SHARE) * share))
                self.notes += drawing.what_else_is_there()
        run = None
        if stored:
            result_file, cells_file = stored.values()
            has_all_dots = MARKS not in board.losses
            run = replace(self.run, result_file=result_file, cells_file=cells_file, has_all_dots=has_all_dots)
            with board.doing_without(FILES):
                pages = {edition.file(name): page for name, page in self._pages(files()).items()}
                if not keeps_report:
                    stored |= board.attach(pages)
                # Those of an image that is now an array, or the reverse; or of a map that is gone.
                known = set(map(edition.file, (*FILE_NAMES, ARRAY_FILE, *ARRAY_PAGES)))
                board.detach(known - {*stored, *pages})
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
            return result.run.marker, result.flags, regions

        return essence(earlier) == essence(self.result) and are_alike(earlier.cells, self.result.cells)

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
            kind, term = self._edition.kind(DOT_MARKS), self.run.grade_terms[known[0]]
            mark = Mark.of_dots(kind, self.board.user, places, term)
            self.board.ledger.marks.append(replace(mark, id=annotation))
