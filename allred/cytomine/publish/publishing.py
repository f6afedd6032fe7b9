"""Storing a finished analysis: first the dots, then the files, and last the score."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from allred.cells import Cells
from allred.cytomine.actions.task import CELLS_FILE, FILE_NAMES, Files, read_cells
from allred.cytomine.publish.board import Board
from allred.cytomine.publish.ledger import Mark, Published
from allred.cytomine.publish.posting import Posting
from allred.cytomine.publish.properties import DOTS, RUN, Edition
from allred.cytomine.server.metadata import download
from allred.errors import AllredError
from allred.report.sample_fields import choose_shown
from allred.result import Result, Run
from allred.settings import MethodName

# Two centres this close are one nucleus.
SAME_NUCLEUS_UM = 3.0


def same_nucleus_px(run: Run) -> float:
    return SAME_NUCLEUS_UM / (run.pixel_size_um or 1)


@dataclass
class Publication:
    """Making one only plans. Nothing is written until `store`."""

    board: Board
    result: Result
    label: str
    grade_terms: Sequence[int]
    region_annotations: dict[str, int]

    def __post_init__(self) -> None:
        board, result = self.board, self.result
        self._edition = edition = Edition(result.run.method)
        self._dots, self._fields = edition.group("dots"), edition.group("fields")
        self._posting = Posting(board, edition, result, self.label, self.region_annotations)

        tumor, limit = result.cells[result.cells.tumor], board.workspace.request.max_points
        cells, fields = choose_shown(tumor, limit, result.run.pixel_size_um or 1, board.image.size_px)
        if not board.ledger.revision:
            self._recover_dots()
        earlier = board.ledger.runs.get(edition.method)
        self._is_rerun = bool(
            board.ledger.of(self._dots, board.user) or (earlier and earlier.user == board.user)
        )
        self._added, self._removed = board.plan(self._dots, self._marks(cells), same_nucleus_px(result.run))
        board.plan(self._fields, [Mark(self._fields, board.user, bounds) for bounds in fields])
        self._field_count = len(fields)

        self.notes = self._posting.notes
        if len(cells) < len(tumor):
            self._posting.extras[DOTS] = (
                f"All {len(tumor)} tumour nuclei were scored; the {len(cells)} in {len(fields)} outlined "
                "fields have dots"
            )
            self.notes.append(f"{self._posting.extras[DOTS]}.")
        self.notes += self._what_else_is_there()

    def _marks(self, cells: Cells) -> list[Mark]:
        rows = zip(cells.x_px.round(2).tolist(), cells.y_px.round(2).tolist(), cells.grade, strict=True)
        return [Mark(self._dots, self.board.user, (x, y, x, y), self.grade_terms[g]) for x, y, g in rows]

    def _recover_dots(self) -> None:
        """If somebody deleted the ledger, the last cell table still tells which dots are ours."""
        board, name = self.board, self._edition.file(CELLS_FILE)
        if table := max((file.id for file in board.files if file.filename == name), default=None):
            content = download(board.gateway, table)
            with suppress(AllredError):  # a person's file of that name
                cells = read_cells(content)
                board.ledger.marks += self._marks(cells[cells.tumor])
                board.ledger.resume(board.present)

    def _what_else_is_there(self) -> Iterator[str]:
        """What a reader could mistake for a part of this run."""
        ledger, present, method = self.board.ledger, self.board.present, self._edition.method
        marks = [mark for mark in ledger.of(self._dots, self.board.user) if mark.id]
        if edited := sum(m.id not in present or not m.is_untouched(present[m.id or 0]) for m in marks):
            yield f"Dots kept as people left them: {edited}. Only a rescore counts their edits."
        corrected = Edition(method, is_corrected=True).key(RUN)
        if any(key == corrected for values in ledger.values.values() for key, _ in values):
            yield "The corrected score belongs to an earlier run. Rescore to bring it up to date."
        for other in MethodName:
            dots = ledger.of(Edition(other).group("dots"), self.board.user)
            if other is not method and any(mark.id in present for mark in dots):
                yield f"This layer also holds dots of the method {other}. Give each method its own account."

    def preview(self) -> list[str]:
        return [
            f"Would add {self._added} dots, remove {self._removed} untouched ones of an earlier run, "
            f"and outline {self._field_count} fields.",
            f"Would attach {', '.join(map(self._edition.file, FILE_NAMES))}, and a description.",
            *self._posting.preview(),
        ]

    def store(self, files: Callable[[], Files], progress: Callable[[float], None]) -> None:
        """`files` is called only after the upload, so they can be made meanwhile."""
        board, posting, method = self.board, self._posting, self._edition.method
        ledger = board.ledger
        is_ledger_lost = posting.adopt_if_ledger_is_lost()
        changes_dots = is_ledger_lost or (self._is_rerun and bool(self._added or self._removed))
        if changes_dots:
            board.set_run(method, None)
        board.announce(adopt=is_ledger_lost)
        if changes_dots:
            posting.withdraw()
        board.draw(progress)

        named = {self._edition.file(name): content for name, content in files().items()}
        result_file, cells_file, _ = board.attach(named)
        run = Published(
            label=self.label,
            user=board.user,
            is_job=bool(board.workspace.user.job),
            grade_terms=list(self.grade_terms),
            result_file=result_file,
            cells_file=cells_file,
            region_annotations=self.region_annotations,
        )
        board.set_run(method, run)
        dots = [board.present[m.id] for m in ledger.of(self._dots, board.user) if m.id in board.present]
        # A run that found no tumour has no dot to tell the time by.
        after_all_drawn = max((each.created_ms for each in board.drawn), default=0) + 1
        ledger.first_dot_ms.setdefault(method, min((dot.created_ms for dot in dots), default=after_all_drawn))
        posting.record()
        board.settle([self._dots, self._fields, posting.group])
        posting.post(named)
