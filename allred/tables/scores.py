"""A cohort's table: a row for each case, and a column of Allred scores for each rater."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from allred.errors import AllredError
from allred.tables.manual import Sheet, column_reads
from allred.tables.read_columns import heading
from allred.tables.reads import NOT_SCORED, Field, Read, parse_cell
from allred.tables.spreadsheet import plain_text
from allred.tables.table import MISSING, Table, key_of, read_table

_NO_SCORE = (*MISSING, *NOT_SCORED)
_LOOKS_LIKE_SCORE = re.compile(r"\d([.,]0+)?([eE][+-]?0+)?|\d ?[+/].*\d")
_TELL_THE_STATUS = Field.STATUS, Field.PERCENT, Field.PROPORTION
_NAMES_A_CASE = re.compile(
    r"((image|slide|case|patient|sample|file|specimen|core) ?)?(id|name|number|no|nr)?"
)
# Small whole numbers that are no Allred total: its parts, summary.csv's other columns, clinical data.
_NAMES_SOMETHING_ELSE = re.compile(
    r"\b(ps|is|proportion|intensity|percent|percentage|h ?score|count|counts|nuclei|cells|regions|flags"
    r"|status|version|seconds|mm2|um|μm|grade|stage|age|batch)\b|^(n|w|m|s|negative|weak|moderate|strong)$"
)


@dataclass(frozen=True)
class ScoreTable:
    cases: list[str]
    reads: dict[str, list[Read]]
    """By rater: the scores, with the percentages and statuses that the table gives for the same rater."""
    notes: list[str]

    @property
    def scores(self) -> dict[str, list[int | None]]:
        """None where a score is missing or indeterminate."""
        return {rater: [read.allred for read in reads] for rater, reads in self.reads.items()}


def parse_score(text: str) -> int | None:
    """An Allred total written as `7`, `7.0`, `7/8` or `5+2=7`; None if it is missing or indeterminate."""
    try:
        return _allred(text).allred
    except AllredError as problem:
        raise AllredError(f"{text.strip()!r} {problem}") from None


def _allred(text: str) -> Read:
    read = parse_cell(text, Field.ALLRED)
    if read.allred is None and not read.is_empty:
        raise AllredError("is not an Allred score. Use 0, or 2 to 8, or leave it empty.")
    return read


def read_scores(source: Path | bytes, raters: Sequence[str] = ()) -> ScoreTable:
    """Without `raters`, every column that holds scores and is not named as something else is a rater."""
    table = read_table(source, _heads_scores, "two columns of Allred scores below it")
    name, sheet, case_column = table.name, Sheet.of(table), _case_column(table)
    others = [column for column in range(len(table.header)) if column != case_column]
    columns = [_named(table, rater) for rater in raters] or [c for c in others if _is_rater(table, c)]
    names = [table.header[column] for column in columns]
    if len(set(names)) < len(names):
        raise AllredError(f"{name} has two raters of one name among {', '.join(names)}. Rename one.")
    if len(names) < 2:
        found = f"{names[0]!r} only" if names else "no column"
        raise AllredError(
            f"{name} has scores in {found}, and agreement needs two raters. "
            "Add a column of Allred scores, or name the columns with --rater."
        )
    naming = [column for column in dict.fromkeys([case_column, table.find("core")]) if column is not None]
    cases = [
        " ".join(plain_text(row[column]) for column in naming) if naming else f"row {number}"
        for row, number in zip(sheet.rows, table.row_numbers, strict=True)
    ]
    reads = {table.header[column]: _reads(sheet, column, columns) for column in columns}
    unused = [table.header[column] for column in others if column not in columns and table.header[column]]
    return ScoreTable(cases, reads, list(_notes(sheet, cases, unused)))


def _notes(sheet: Sheet, cases: list[str], unused_columns: list[str]) -> Iterator[str]:
    if unused_columns:
        yield f"Columns not taken as raters: {', '.join(unused_columns)}."
    if repeated := [case for case, rows in Counter(cases).items() if case and rows > 1]:
        yield f"{len(repeated)} cases, such as {repeated[0]}, have several rows; each row counts."
    changes = [c for c, name in enumerate(sheet.header) if key_of(name) in ("corrected", "overridden")]
    if changed := sum(any(row[column] == "yes" for column in changes) for row in sheet.rows):
        yield (
            f"In {changed} rows a person has corrected or overridden the app's score. "
            "`allred validate` takes the app's own."
        )


def _heads_scores(cells: list[str], below: list[list[str]]) -> bool:
    def heads_scores(column: int) -> bool:
        values = [
            row[column] for row in below if column < len(row) and row[column].casefold() not in _NO_SCORE
        ]
        # Below a title, the first value is the real header.
        return bool(values and _LOOKS_LIKE_SCORE.fullmatch(values[0]))

    named = [column for column, cell in enumerate(cells) if cell and not _LOOKS_LIKE_SCORE.fullmatch(cell)]
    return len(named) > 1 and bool(below) and len(below[0]) > 1 and any(map(heads_scores, named))


def _case_column(table: Table) -> int | None:
    for column, name in enumerate(table.header):
        if key_of(name) and _NAMES_A_CASE.fullmatch(key_of(name)):
            return column
    is_numbering = table.cells[:, 0].tolist() in (
        [str(n + start) for n in range(len(table))] for start in (0, 1)
    )
    return 0 if is_numbering or not _holds_scores(table, 0) else None


def _holds_scores(table: Table, column: int) -> bool:
    """Judged by the majority, so that a rater with a typing error is reported and not passed over."""
    given = [value for value in table.cells[:, column] if value.lower() not in _NO_SCORE]
    return 2 * sum(bool(_LOOKS_LIKE_SCORE.fullmatch(value)) for value in given) > len(given)


def _is_rater(table: Table, column: int) -> bool:
    key = key_of(table.header[column])
    is_other = _NAMES_A_CASE.fullmatch(key) or _NAMES_SOMETHING_ELSE.search(key)
    return not is_other and _holds_scores(table, column)


def _named(table: Table, rater: str) -> int:
    if (column := table.find(key_of(rater))) is None:
        raise AllredError(f"{table.name} has no column {rater!r}. Choose from: {', '.join(table.header)}.")
    return column


def _reads(sheet: Sheet, column: int, raters: Sequence[int]) -> list[Read]:
    reads, parse = [], cache(_allred)
    for row, cells in enumerate(sheet.rows):
        try:
            reads.append(parse(cells[column]))
        except AllredError as problem:
            remedy = "If the column is no rater, name those that are with --rater."
            raise sheet.fault(row, column, f"{problem} {remedy}") from None
    headings = list(map(heading, sheet.header))
    same_owner = {
        other: named.field
        for other, named in enumerate(headings)
        if (named.owner, named.marker) == (headings[column].owner, headings[column].marker)
    }
    details = {other: field for other, field in same_owner.items() if field in _TELL_THE_STATUS}
    if details and len(same_owner.keys() & raters) == 1:
        # Where they are unreadable or at odds, the totals stand alone, and the output says what is untold.
        with suppress(AllredError):
            joined, more = cache(Read.joined), column_reads(sheet, details)[0]
            return [
                read if read.allred is None else joined(read, replace(other, allred=None))
                for read, other in zip(reads, more, strict=True)
            ]
    return reads
