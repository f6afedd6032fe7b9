"""Delimited text as people save it: any usual separator, a title, blank rows, decimal commas."""

import csv
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from allred.errors import AllredError
from allred.tables.source import check_row_count

IsHeader = Callable[[list[str], list[list[str]]], bool]
"""Given the cells of a row and of some rows below it, says whether it names the columns."""

MAX_COLUMNS = 1000
MISSING = ("", "-", "–", "—", "?", "na", "n/a", "n.a.", "#n/a", "nan", "none", "null")

_SEPARATORS = "\t;,|"
_MAX_TITLE_ROWS = 30
_SAMPLE_CHARACTERS = 100_000
_SAMPLE_ROWS = 300
_SPARE_COLUMNS = 3
_FOOTER = r"(?i)^(total|sum|mean|average|median|sd):?$"


def key_of(name: str) -> str:
    """A name without its letter case and punctuation: `Centroid X (px)` is `centroid x px`."""
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold()))


@dataclass(frozen=True, eq=False)
class Table:
    """Columns are addressed by position, since names may repeat or be blank."""

    name: str
    header: list[str]
    separator: str
    cells: pl.DataFrame
    row_numbers: pl.Series
    """As a spreadsheet numbers them."""

    def __len__(self) -> int:
        return len(self.cells)

    def find(self, *keys: str) -> int | None:
        """The one column with any of these names."""
        found = [column for column, name in enumerate(self.header) if key_of(name) in keys]
        if len(found) > 1:
            names = " and ".join(repr(self.header[column]) for column in found)
            raise AllredError(f"{self.name} has the columns {names}, which mean the same. Keep one.")
        return found[0] if found else None

    def text(self, column: int) -> pl.Series:
        values = self.cells.to_series(column)
        garbled = values.str.contains("\ufffd", literal=True)
        self.refuse(garbled, column, "is not Unicode text. Save the file as CSV UTF-8.")
        return values

    def codes(self, column: int) -> tuple[list[str], NDArray[np.int32]]:
        """A column's distinct values in order of appearance, and the index of each row's among them."""
        values = self.text(column)
        distinct = values.unique(maintain_order=True)
        return distinct.to_list(), values.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int32)

    def numbers(self, column: int, *, required: bool = True) -> NDArray[np.float64]:
        """Missing values of a column that is not required are NaN."""
        values = self.cells.to_series(column)
        numbers = values.cast(pl.Float64, strict=False)
        if numbers.null_count() > (values == "").sum() or self.separator == ";":
            numbers = self._local_numbers(column)
        is_bad = ~numbers.is_finite().fill_null(False)
        if not required and is_bad.any():
            is_bad &= ~values.str.to_lowercase().is_in(MISSING)
        self.refuse(is_bad, column, "is not a number. Correct it, or delete the row.")
        return numbers.to_numpy()

    def refuse(self, is_bad: pl.Series | NDArray[np.bool_], column: int, problem: str) -> None:
        """Raise an error that points at the first bad cell, if there is one."""
        if is_bad.any():
            row = int(np.argmax(np.asarray(is_bad)))
            value = self.cells[row, column]
            raise AllredError(
                f"{self.name}, row {self.row_numbers[row]}, column {self.header[column]!r}: "
                f"{repr(value[:60]) if value else 'an empty cell'} {problem}"
            )

    def _local_numbers(self, column: int) -> pl.Series:
        """Read with a decimal point and with a decimal comma; the column as a whole must decide."""
        values = self.cells.to_series(column).str.replace("\u2212", "-", literal=True)

        def read(decimal: str, thousands: str) -> pl.Series:
            group = rf"[{thousands}'\u2019\s]"
            digits = rf"^[+-]?(\d*|[1-9]\d{{0,2}}({group}\d{{3}})+)([{decimal}]\d*)?([eE][+-]?\d+)?$"
            plain = values.str.replace_all(group, "").str.replace(",", ".", literal=True)
            return plain.cast(pl.Float64, strict=False).set(~values.str.contains(digits), None)

        by_point, by_comma = read(".", ","), read(",", ".")
        if by_point.null_count() != by_comma.null_count():
            return min(by_point, by_comma, key=pl.Series.null_count)
        if self.separator == ";" or values.str.contains(",", literal=True).any():
            self.refuse(
                (by_point != by_comma).fill_null(False),
                column,
                "may have a decimal mark or a thousands separator. Save the numbers without thousands "
                "separators, and with other than three decimals.",
            )
        return by_point


def parse_table(text: str, name: str, is_header: IsHeader, wanted: str) -> Table:
    """`wanted` completes the message 'has no header row with ...'."""
    check_row_count(text.count("\n") - 1, name)
    title_rows, separator, header = _find_header(text, name, is_header, wanted)
    if len(header) > MAX_COLUMNS:
        raise AllredError(f"{name} has more than {MAX_COLUMNS} columns. Delete those that are not needed.")
    columns = [str(column) for column in range(len(header) + _SPARE_COLUMNS)]
    body = text.split("\n", title_rows + 1)[title_rows + 1 :]
    try:
        cells = pl.read_csv(
            "\n".join([separator.join(columns), *body]).encode(),
            separator=separator,
            infer_schema=False,
            truncate_ragged_lines=True,
        )
    except pl.exceptions.PolarsError as error:
        raise AllredError(
            f"{name} has a quotation mark that is not closed or not doubled. "
            "Open it in a spreadsheet and save it as CSV."
        ) from error

    if f'{separator} "' in text:  # typed by hand, with a space before the quotation mark
        cells = cells.select(pl.all().str.replace(r'^ +"(.*)" *$', "$1"))
    cells = cells.select(pl.all().str.strip_chars().fill_null("")).with_row_index("row", title_rows + 2)
    is_blank = pl.all_horizontal(pl.col(columns) == "")
    is_repeated_header = pl.all_horizontal(pl.col(str(i)) == cell for i, cell in enumerate(header))
    cells = cells.filter(~is_blank & ~is_repeated_header)
    while len(cells) and re.match(_FOOTER, cells[-1, columns[0]]):
        cells = cells[:-1]
    too_long = cells.filter(pl.any_horizontal(pl.col(columns[len(header) :]) != ""))
    if len(too_long):
        raise AllredError(
            f"{name}, row {too_long['row'][0]}, has more cells than the header. "
            f"Name every column, and put quotation marks around any value that holds {separator!r}."
        )
    return Table(name, header, separator, cells.select(columns[: len(header)]), cells["row"])


def _find_header(text: str, name: str, is_header: IsHeader, wanted: str) -> tuple[int, str, list[str]]:
    sample = text[:_SAMPLE_CHARACTERS].split("\n")[:_SAMPLE_ROWS]
    for index, line in enumerate(sample[:_MAX_TITLE_ROWS]):
        for separator in _SEPARATORS:
            header, below = _rows([line], separator), _rows(sample[index + 1 :], separator)
            if header and is_header(header[0], below):
                return index, separator, header[0]
    if not text.strip():
        raise AllredError(f"{name} is empty. Save it again, with a header row and {wanted}.")
    raise AllredError(
        f"{name} has no header row with {wanted}. Add one, with commas, semicolons or tabs between columns."
    )


def _rows(lines: Sequence[str], separator: str) -> list[list[str]]:
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [cells for row in rows if any(cells := [cell.strip() for cell in row])]
