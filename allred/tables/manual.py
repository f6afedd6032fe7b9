"""A laboratory's manual reads: a row for each case, from a table or from anything laid out like one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

from msgspec import structs

from allred.display import names_text
from allred.errors import AllredError
from allred.scoring import Status
from allred.settings import Marker
from allred.tables.read_columns import Heading, heading, marker_named
from allred.tables.reads import ANY_POSITIVE, Field, Read, bare_number, parse_cell
from allred.tables.spreadsheet import plain_text
from allred.tables.table import MISSING, Table, bad_cell, key_of, read_table

MAX_CASES = 100_000

_ID = r" ?(id|name|number|no|nr|code|label)?"
_NAME_COLUMNS = {
    "core": rf"(tma )?(core|spot|position){_ID}",
    "image": rf"(image|slide|file|scan|array|tma){_ID}",
    "patient": rf"(patient|subject){_ID}",
    "case": rf"(case|sample|specimen|accession|block|study){_ID}",
    "id": _ID,
}
_MARKER_COLUMNS = ("marker", "stain", "antibody", "receptor", "biomarker", "test")
# Beside a column of flags, these are the app's own: one of its tables, with manual columns added.
_OWN_COLUMN = re.compile(
    r"((er|pr)_)?(status|percent_positive|allred_(proportion|intensity|total)|h_score|nuclei)", re.IGNORECASE
)


@dataclass(frozen=True)
class Sheet:
    name: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    places: Sequence[str]
    """What a message calls each row."""
    column_word: str = "column"

    @classmethod
    def of(cls, table: Table) -> Self:
        if len(table) > MAX_CASES:
            raise AllredError(f"{table.name} has more than {MAX_CASES:,} cases. Give one row a case.")
        return cls(table.name, table.header, table.cells.tolist(), list(map(table.place, range(len(table)))))

    def cells(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]

    def fault(self, row: int, column: int, problem: object) -> AllredError:
        title = f"{self.column_word} {self.header[column]!r}"
        return bad_cell(self.places[row], title, self.rows[row][column], problem)


class ManualRead(NamedTuple):
    row: int
    marker: Marker | None
    read: Read


@dataclass(frozen=True)
class ManualReads:
    sheet: Sheet
    reads: list[ManualRead]
    columns: list[str]
    """Those that were read."""
    notes: list[str]

    def names(self) -> list[tuple[str, list[str]]]:
        """Each column that names cases, after what it names: core, image, patient, case, or a bare id."""
        sheet = self.sheet
        kinds = {column: kind for column, name in enumerate(sheet.header) if (kind := _name_kind(name))}
        if not kinds and sheet.header[0] in self.columns:
            raise AllredError(f"{sheet.name} names no cases. Add a column image, core or patient.")
        kinds = kinds or {0: "case"}
        return [(kind, list(map(plain_text, sheet.cells(column)))) for column, kind in kinds.items()]


def read_manual(source: Path | bytes, reader: str | None = None, marker: Marker | None = None) -> ManualReads:
    wanted = "a case's name and a status, percent, intensity, Allred or H-score"
    return manual_reads(Sheet.of(read_table(source, _is_header, wanted)), reader, marker)


def manual_reads(sheet: Sheet, reader: str | None = None, marker: Marker | None = None) -> ManualReads:
    """`reader` chooses among readers' columns or rows. `marker` is that of reads that name none."""
    sheet, reader = _rows_of(reader, sheet)
    columns, passed_over = _chosen_columns(sheet, reader)
    notes = [f"Not taken as manual reads: {names_text(passed_over)}."] if passed_over else []
    of_rows = _row_markers(sheet)
    reads = []
    for own_marker in dict.fromkeys(named.marker for named in columns.values()):
        fields = {column: named.field for column, named in columns.items() if named.marker is own_marker}
        own, are_fractions = column_reads(sheet, fields)
        if are_fractions:
            notes.append("Percentages with no % sign were read as fractions: 0.8 is 80%.")
        for row, read in enumerate(own):
            in_cells = (_marker_before_status(sheet.rows[row][column]) for column in fields)
            named = {own_marker, of_rows[row], *in_cells} - {None}
            if len(named) > 1 and not read.is_empty:
                raise AllredError(f"{sheet.places[row]} calls one read both ER and PR. Correct it.")
            reads.append(ManualRead(row, named.pop() if named else marker, read))
    return ManualReads(sheet, reads, [sheet.header[column] for column in columns], list(dict.fromkeys(notes)))


def column_reads(sheet: Sheet, fields: Mapping[int, Field | None]) -> tuple[list[Read], bool]:
    """A read for each row from these columns, and whether bare percentages turned out to be fractions."""
    fields = {column: _settled(field, sheet, column) for column, field in fields.items()}
    bare = {
        (row, column): number
        for column, field in fields.items()
        if field is Field.PERCENT
        for row, cells in enumerate(sheet.rows)
        if (number := bare_number(cells[column]))
    }
    if not bare or max(bare.values()) > 1:
        return _reads(sheet, fields, 1), False
    row, column = max(bare, key=bare.__getitem__)
    if re.search("fraction|proportion", sheet.header[column].casefold()) and "%" not in sheet.header[column]:
        return _reads(sheet, fields, 100), True
    # A spreadsheet holds 80% as 0.8. Only the rest of the reads can tell that from 0.8%.
    possible, faults = [], []
    for scale in 1, 100:
        try:
            possible.append((_reads(sheet, fields, scale), scale > 1))
        except AllredError as fault:
            faults.append(fault)
    if len(possible) > 1:
        problem = (
            f"may be {bare[row, column]:g}% or {100 * bare[row, column]:g}%, since no number is over 1. "
            "Write the values with a % sign, or put the word fraction in the name."
        )
        raise sheet.fault(row, column, problem)
    if not possible:
        raise faults[0]
    return possible[0]


def _settled(field: Field | None, sheet: Sheet, column: int) -> Field | None:
    """The field, as far as the values say more than the name."""
    cells = set(sheet.cells(column))
    if any("%" in cell for cell in cells) and field in (None, Field.PROPORTION, Field.PERCENT):
        return Field.PERCENT
    name, numbers = key_of(sheet.header[column]), set(map(bare_number, cells)) - {None}
    are_steps = numbers <= set(range(6))
    if field is Field.PROPORTION and not (are_steps or re.search("allred|score|ps", name)):
        return Field.PERCENT
    if field is Field.PERCENT and are_steps and any(numbers):
        if re.search(r"allred|\b0 5\b", name):
            return Field.PROPORTION
        if re.search(r"score|category|class|range|\bbin\b|\b0 [34]\b", name):
            row = next(row for row, cell in enumerate(sheet.cells(column)) if bare_number(cell))
            problem = (
                "may be a percentage or a step on a scale. Write the values with a % sign or, for Allred's "
                "steps, name the column proportion score."
            )
            raise sheet.fault(row, column, problem)
    is_total = field is None and name.endswith("total")
    return (
        Field.ALLRED if is_total and Field.PROPORTION in (heading(n).field for n in sheet.header) else field
    )


def _reads(sheet: Sheet, fields: Mapping[int, Field | None], bare_scale: float) -> list[Read]:
    has_signs = {column: "+" in sheet.cells(column) for column in fields}

    @cache
    def with_cell(read: Read, column: int, text: str) -> Read:
        if has_signs[column] and text in ("-", "–", "\u2212"):  # elsewhere a dash is an empty cell
            text = "negative"
        return read.joined(parse_cell(text, fields[column], bare_scale))

    reads = []
    for row, cells in enumerate(sheet.rows):
        read = Read()
        try:
            for column in fields:
                read = with_cell(read, column, cells[column])
            column = next((c for c in fields if fields[c] is Field.ALLRED), column)
            if read.is_declined and not read.is_empty:
                raise AllredError("belongs to a read that has both a score and none. Correct it.")
            reads.append(read.completed())
        except AllredError as problem:
            raise sheet.fault(row, column, problem) from None
    # A reader who calls no case low positive may call such cases positive.
    if not any(read.stated == {Status.LOW_POSITIVE} for read in reads):
        return reads
    over_10 = frozenset([Status.POSITIVE])
    return [
        structs.replace(read, stated=over_10) if read.stated == read.statuses == ANY_POSITIVE else read
        for read in reads
    ]


def _chosen_columns(sheet: Sheet, reader: str | None) -> tuple[dict[int, Heading], list[str]]:
    is_ours = any(re.fullmatch("((er|pr) )?flags", key_of(name)) for name in sheet.header)
    candidates = {
        column: named
        for column, name in enumerate(sheet.header)
        if not (is_ours and _OWN_COLUMN.fullmatch(name))
        and _holds_reads(sheet, column, named := heading(name), reader)
    }
    if reader:
        chosen = [column for column in candidates if _mentions(sheet.header[column], reader)]
    else:
        chosen = [column for column, named in candidates.items() if named.is_a_persons]
        if len(people := dict.fromkeys(candidates[column].owner for column in chosen)) > 1:
            raise AllredError(
                f"There are reads by {names_text([*people])} in {sheet.name}. Choose one with --reader."
            )
        chosen = chosen or [column for column, named in candidates.items() if not named.owner]
    if not chosen:
        whose = f" by {reader!r}" if reader else ""
        among = f", among {names_text(sheet.header)}" * bool(sheet.header)
        raise AllredError(
            f"There are no manual reads{whose} in {sheet.name}{among}. Name each {sheet.column_word} for "
            "what it holds, such as 'Manual percent' or 'Manual Allred', or choose a reader's with --reader."
        )
    return {c: candidates[c] for c in chosen}, [sheet.header[c] for c in candidates if c not in chosen]


def _holds_reads(sheet: Sheet, column: int, named: Heading, reader: str | None) -> bool:
    cells = {cell for cell in sheet.cells(column) if cell.casefold() not in MISSING}
    if named.field or not cells:
        return bool(cells)
    name = sheet.header[column]
    may_hold = named.names_a_result or named.is_a_persons or (reader and _mentions(name, reader))
    is_an_id = _name_kind(name) or re.search(r"\b(id|no|nr|number|code)$", key_of(name))
    return bool(may_hold) and not is_an_id and 2 * sum(map(_looks_like_a_read, cells)) > len(cells)


def _looks_like_a_read(cell: str) -> bool:
    try:
        return bare_number(cell) is not None or bool(parse_cell(cell, None))
    except AllredError:
        return False


def _rows_of(reader: str | None, sheet: Sheet) -> tuple[Sheet, str | None]:
    """Where a column names each row's reader, the chosen one's rows. Otherwise the choice is of columns."""
    for column, name in enumerate(sheet.header):
        if reader and heading(name).is_a_persons:
            rows = [row for row, cells in enumerate(sheet.rows) if key_of(cells[column]) == key_of(reader)]
            if rows:
                places = [sheet.places[row] for row in rows]
                return replace(sheet, rows=[sheet.rows[row] for row in rows], places=places), None
    return sheet, reader


def _mentions(name: str, reader: str) -> bool:
    return f" {key_of(reader)} " in f" {key_of(name)} "


def _row_markers(sheet: Sheet) -> list[Marker | None]:
    for column, key in enumerate(map(key_of, sheet.header)):
        if key in _MARKER_COLUMNS:
            cells = sheet.cells(column)
            markers = list(map(cache(marker_named), cells))
            if key == "marker" or any(markers):
                for row, cell in enumerate(cells):
                    if cell and not markers[row]:
                        raise sheet.fault(row, column, "is neither ER nor PR. Correct it, or delete the row.")
                return markers
    return [None] * len(sheet.rows)


def _marker_before_status(cell: str) -> Marker | None:
    found = re.match("er|pg?r", cell, re.IGNORECASE)
    return marker_named(found[0]) if found and key_of(cell) != "error" else None


def _name_kind(name: str) -> str | None:
    key = key_of(name)
    return next((kind for kind, words in _NAME_COLUMNS.items() if key and re.fullmatch(words, key)), None)


def _is_header(cells: list[str], below: list[list[str]]) -> bool:
    """A title may well say `ER` and `Allred` too, but it is not as wide as the rows."""
    if sum(map(bool, cells)) < 2 or not below or any(bare_number(cell) is not None for cell in cells):
        return False
    if any(map(_name_kind, cells)) and not cells[0].endswith(":"):
        return True
    is_wide = all(not any(row[len(cells) :]) for row in below) and any(
        map(_looks_like_a_read, filter(None, below[0]))
    )
    return is_wide and any(heading(cell).names_a_result for cell in cells)
