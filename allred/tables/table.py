"""Delimited text as people save it: any usual separator, a title, blank rows, decimal commas."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from allred.errors import AllredError
from allred.tables.source import MAX_BYTES, check_row_count, read_text, source_name

IsHeader = Callable[[list[str], list[list[str]]], bool]
"""Given the cells of a row and of some rows below it, says whether it names the columns."""

MAX_COLUMNS = 1000
MISSING = ("", "-", "–", "—", "?", "na", "n/a", "n.a.", "#n/a", "nan", "none", "null")
SEPARATORS = "\t;,|"

_MAX_TITLE_ROWS = 30
_SAMPLE_CHARACTERS = 100_000
_SAMPLE_ROWS = 300
_FOOTER = r"(?i)^(total|sum|mean|average|median|sd):?$"

csv.field_size_limit(MAX_BYTES)  # a cell may hold a whole outline


def key_of(name: str) -> str:
    """A name without its letter case and punctuation: `Centroid X (px)` is `centroid x px`."""
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold()))


@dataclass(frozen=True, eq=False)
class Table:
    """Columns are addressed by position, since names may repeat or be blank."""

    name: str
    header: list[str]
    separator: str
    cells: NDArray[np.object_]
    """Strings, by row and column."""
    row_numbers: list[int]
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

    def text(self, column: int) -> list[str]:
        values = self.cells[:, column].tolist()
        if "\ufffd" in "".join(values):
            garbled = ["\ufffd" in value for value in values]
            self.refuse(garbled, column, "is not Unicode text. Save the file as CSV UTF-8.")
        return values

    def optional_text(self, *keys: str) -> list[str]:
        """The column with any of these names, or empty cells."""
        column = self.find(*keys)
        return [""] * len(self) if column is None else self.text(column)

    def codes(self, column: int) -> tuple[list[str], NDArray[np.int32]]:
        """A column's distinct values in order of appearance, and the index of each row's among them."""
        return _coded(self.text(column))

    def numbers(self, column: int, *, required: bool = True) -> NDArray[np.float64]:
        """Missing values of a column that is not required are NaN."""
        values, numbers = self.cells[:, column], None
        if self.separator != ";" and "_" not in "".join(values.tolist()):  # Python reads 1_0 as ten
            with suppress(ValueError):
                numbers = (values if required else np.where(values == "", "nan", values)).astype(np.float64)
        numbers = self._local_numbers(column) if numbers is None else numbers
        is_bad = ~np.isfinite(numbers)
        if not required:
            is_bad[is_bad] = [value.lower() not in MISSING for value in values[is_bad].tolist()]
        self.refuse(is_bad, column, "is not a number. Correct it, or delete the row.")
        return numbers

    def refuse(self, is_bad: ArrayLike, column: int, problem: str) -> None:
        """Raise an error that points at the first bad cell, if there is one."""
        if np.any(is_bad):
            row = int(np.argmax(is_bad))
            raise bad_cell(
                self.place(row), f"column {self.header[column]!r}", self.cells[row, column], problem
            )

    def place(self, row: int) -> str:
        return f"{self.name}, row {self.row_numbers[row]}"

    def _local_numbers(self, column: int) -> NDArray[np.float64]:
        """Read with a decimal point and with a decimal comma; the column as a whole must decide."""
        values, codes = _coded(self.cells[:, column].tolist())

        def read(decimal: str, thousands: str) -> NDArray[np.float64]:
            group = rf"[{thousands}'\u2019\s]"
            whole = rf"[0-9]*|[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+"
            fits = re.compile(
                rf"[+\u2212-]?(?=[{decimal}]?[0-9])({whole})([{decimal}][0-9]*)?([eE][+\u2212-]?[0-9]+)?"
            ).fullmatch
            plain = re.sub(group, "", ";".join(value if fits(value) else "nan" for value in values))
            return np.array(plain.replace(",", ".").replace("\u2212", "-").split(";"), np.float64)[codes]

        if not values:
            return np.empty(0)
        by_point, by_comma = read(".", ","), read(",", ".")
        if np.isnan(by_point).sum() != np.isnan(by_comma).sum():
            return min(by_point, by_comma, key=lambda numbers: np.isnan(numbers).sum())
        if self.separator == ";" or any("," in value for value in values):
            self.refuse(
                (by_point < by_comma) | (by_point > by_comma),
                column,
                "may have a decimal mark or a thousands separator. Save the numbers without thousands "
                "separators, and with other than three decimals.",
            )
        return by_point


def bad_cell(row: str, column: str, cell: str, problem: object) -> AllredError:
    return AllredError(f"{row}, {column}: {repr(cell[:60]) if cell else 'an empty cell'} {problem}")


def _coded(values: list[str]) -> tuple[list[str], NDArray[np.int32]]:
    code_of = {value: code for code, value in enumerate(dict.fromkeys(values))}
    return list(code_of), np.fromiter(map(code_of.__getitem__, values), np.int32, len(values))


def naming(*columns: Collection[str]) -> IsHeader:
    """For a header that has each of these columns, under any of its keys."""
    return lambda cells, _: all(any(key_of(cell) in keys for cell in cells) for keys in columns)


def read_table(source: Path | bytes, is_header: IsHeader, wanted: str) -> Table:
    name = source_name(source)
    return parse_table(read_text(source, name), name, is_header, wanted)


def parse_table(text: str, name: str, is_header: IsHeader, wanted: str) -> Table:
    """`wanted` completes the message 'has no header row with ...'."""
    check_row_count(text.count("\n") - 1, name)
    title_rows, separator, header = _find_header(text, name, is_header, wanted)
    if (width := len(header)) > MAX_COLUMNS:
        raise AllredError(f"{name} has more than {MAX_COLUMNS} columns. Delete those that are not needed.")
    body = "".join(text.split("\n", title_rows + 1)[title_rows + 1 :])
    if f'{separator} "' in body:  # typed by hand, with spaces around the quotation marks
        body = re.sub(rf'" +(?=[{separator}\n]|$)', '"', body)
    too_long = []

    def even_rows() -> Iterator[list[str]]:
        lines = io.TextIOWrapper(io.BytesIO(body.encode()), "utf-8")  # StringIO takes four bytes a letter
        for index, row in enumerate(
            csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        ):
            if len(row) != width:
                if "".join(row[width:]).strip():
                    too_long.append(index)
                row = (row + [""] * width)[:width]
            yield row

    try:
        cells = np.fromiter(map(str.strip, chain.from_iterable(even_rows())), object).reshape(-1, width)
    except csv.Error as error:
        raise AllredError(
            f"{name} has a quotation mark that is not closed or not doubled. "
            "Open it in a spreadsheet and save it as CSV."
        ) from error

    is_kept = (cells[:, 0] != "") & (cells[:, 0] != header[0])
    doubtful = cells[~is_kept]
    is_kept[~is_kept] = (doubtful != "").any(axis=1) & (doubtful != np.array(header, object)).any(axis=1)
    is_kept[too_long] = True
    rows = np.flatnonzero(is_kept)
    while len(rows) and re.match(_FOOTER, cells[rows[-1], 0]):
        rows = rows[:-1]
    if too_long and len(rows) and too_long[0] <= rows[-1]:
        raise AllredError(
            f"{name}, row {too_long[0] + title_rows + 2}, has more cells than the header. "
            f"Name every column, and put quotation marks around any value that holds {separator!r}."
        )
    kept = cells if len(rows) == len(cells) else cells[rows]
    return Table(name, header, separator, kept, (rows + title_rows + 2).tolist())


def _find_header(text: str, name: str, is_header: IsHeader, wanted: str) -> tuple[int, str, list[str]]:
    sample = text[:_SAMPLE_CHARACTERS].split("\n")[:_SAMPLE_ROWS]
    for index, line in enumerate(sample[:_MAX_TITLE_ROWS]):
        for separator in SEPARATORS:
            header, below = split_rows([line], separator), split_rows(sample[index + 1 :], separator)
            if header and is_header(header[0], below):
                return index, separator, header[0]
    if not text.strip():
        raise AllredError(f"{name} is empty. Save it again, with a header row and {wanted}.")
    raise AllredError(
        f"{name} has no header row with {wanted}. Add one, with commas, semicolons or tabs between columns."
    )


def split_rows(lines: Sequence[str], separator: str) -> list[list[str]]:
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [cells for row in rows if any(cells := [cell.strip() for cell in row])]
