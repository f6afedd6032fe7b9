"""A map as people save it: a list of cores with their patients, or a grid like the array itself."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from allred.errors import AllredError
from allred.study.arrays.core_map import CoreMap, Slot
from allred.study.arrays.names import core_name, name_at, place_of
from allred.tables.source import read_text
from allred.tables.table import SEPARATORS, Table, key_of, parse_table, split_rows

PATIENT_COLUMNS = (
    r"patient( ?(id|no|nr|number|code))?",
    r"(patient|case|subject|donor|study|unique|accession)( ?(id|no|nr|number|name|code))?|mrn|pid",
)
MAX_LINES = 200

_CORE_COLUMN = r"(tma )?(core|position|pos|spot|well|location|coordinate)s?( (id|name|position|no|\d+))?"
_OTHER_ID_COLUMN = r"id|(sample|specimen|(donor )?block)( (id|no|number|name))?"
_KIND_COLUMN = r"(tissue|core|sample) type|tissue|type|role|(pathology )?diagnosis|histology"
_LINE_LABEL = re.compile(r"(?:(?:row|col|column)\.? ?)?([a-z]{1,2}|\d{1,3})", re.IGNORECASE)
_TITLE = re.compile(r" |tma|array|map|layout", re.IGNORECASE)
_MAX_CHARACTERS = 2_000_000


def read_core_map(source: Path | bytes, name: str = "") -> CoreMap:
    name = name or (source.name if isinstance(source, Path) else "The map")
    text = re.sub(r"^sep=.\s*\n", "\n", read_text(source, name))  # a spreadsheet's hint is no row
    if len(text) > _MAX_CHARACTERS:
        raise AllredError(
            f"{name} is over {_MAX_CHARACTERS:,} characters, too long for the map of one array."
        )
    try:
        by_separator = [split_rows(text.splitlines(keepends=True), each) for each in SEPARATORS]
    except csv.Error as error:
        raise AllredError(f"{name} is no table ({error}). Save it from a spreadsheet as CSV.") from error
    grid = max(by_separator, key=lambda rows: sum(map(len, rows)))
    if _is_bare_list(grid):
        rows = _from_list(SEPARATORS[by_separator.index(grid)].join(["core", "patient\n"]) + text, name)
    elif any(
        _is_list_header(row, []) or {"core", "patient"} & set(map(key_of, row))
        for rows in by_separator
        for row in rows[:30]
    ):
        rows = _from_list(text, name)
    elif "\ufffd" in text:
        raise AllredError(f"{name} is not Unicode text. Save the file as CSV UTF-8.")
    else:
        rows = _from_grid(grid, name)
    if not any(slot.patient for row in rows for slot in row):
        raise AllredError(
            f"{name} names no patient. Give a grid of patients, or a list with the columns core and patient."
        )
    return CoreMap(name, rows)


def columns_like(header: list[str], pattern: str) -> list[int]:
    return [column for column, cell in enumerate(header) if re.fullmatch(pattern, key_of(cell))]


def find_like(table: Table, *patterns: str) -> int | None:
    """The one column that fits a pattern, by the first that fits any."""
    found = next((found for pattern in patterns if (found := columns_like(table.header, pattern))), [])
    return table.find(*(key_of(table.header[column]) for column in found))


def _is_list_header(cells: list[str], _below: list[list[str]]) -> bool:
    has_place = columns_like(cells, _CORE_COLUMN) or len(columns_like(cells, "row|col|column")) == 2
    return bool(has_place and columns_like(cells, f"{PATIENT_COLUMNS[-1]}|{_OTHER_ID_COLUMN}"))


def _is_bare_list(rows: list[list[str]]) -> bool:
    """Two columns with no header, of which the first names each core once."""
    names = [core_name(row[0]) for row in rows if len(row) == 2]
    return len({*names} - {None}) == len(rows) and {"A1", "B1"} < {*names} and bool({"A2", "B2"} & {*names})


def _from_list(text: str, name: str) -> list[list[Slot]]:
    table = parse_table(text, name, _is_list_header, "the columns core and patient")
    header = table.header

    def column(*patterns: str) -> list[str]:
        index = find_like(table, *patterns)
        return [""] * len(table) if index is None else table.text(index)

    patients = column(*PATIENT_COLUMNS, _OTHER_ID_COLUMN)
    kinds = map(
        " ".join, zip([""] * len(table), *map(table.text, columns_like(header, _KIND_COLUMN)), strict=True)
    )
    letters_run_across = False
    if len(columns_like(header, "row|col|column")) == 2:
        places = [_crossing(*labels) for labels in zip(column("row"), column("col|column"), strict=True)]
        letters_run_across = any(map(str.isalpha, column("col|column")))
    else:
        listed = zip(*map(table.text, columns_like(header, _CORE_COLUMN)), strict=True)
        places = [",".join(cells) for cells in listed]

    slots: dict[tuple[int, int], Slot] = {}
    for number, place, patient, kind in zip(table.row_numbers, places, patients, kinds, strict=True):
        parts = [part for part in re.split(r"[,;+&]|(?<=\d)[\s/]+(?=[^\W\d]\D?\d)", place) if part.strip()]
        for part in parts:
            core = core_name(part)
            if core is None or not all(0 <= line < MAX_LINES for line in place_of(core)):
                raise AllredError(
                    f"{name}, row {number}: {part[:40]!r} is no core. Name cores by row and column, as in "
                    f"A1, with at most {MAX_LINES} of each."
                )
            slot = Slot.of(core, patient, kind.strip())
            if slots.setdefault(place_of(core), slot) != slot:
                raise AllredError(
                    f"{name}, row {number}: core {core} is listed twice, differently. Give each array its "
                    "own map."
                )
    height, width = (max((place[axis] + 1 for place in slots), default=0) for axis in (0, 1))
    rows = [[slots.get((r, c), Slot(name_at(r, c))) for c in range(width)] for r in range(height)]
    return list(map(list, zip(*rows, strict=True))) if letters_run_across else rows


def _crossing(row: str, column: str) -> str:
    """The name of the core where two labelled lines cross."""
    if row.isdecimal() and column.isdecimal() and int(row) and len(row + column) <= 6:
        return name_at(int(row) - 1, int(column) - 1)
    return core_name(f"{row}-{column}") or f"{row} {column}"


def _from_grid(rows: list[list[str]], name: str) -> list[list[Slot]]:
    def is_note(row: list[str]) -> bool:
        if row[0].endswith(":"):
            return True
        is_alone = sum(map(bool, row)) == 1 and bool(row[0]) and not _LINE_LABEL.fullmatch(row[0])
        is_like_a_core = Slot.of("", row[0]).control or forms[_form(row[0])] > 2
        return is_alone and (len(row) == 1 or bool(_TITLE.search(row[0]) and not is_like_a_core))

    width = max(map(len, rows), default=0)
    if max(len(rows), width) > MAX_LINES:
        raise AllredError(
            f"{name} has more than {MAX_LINES} rows or columns. If it is a list, head its columns core and "
            "patient."
        )
    forms = Counter(_form(cell) for row in rows for cell in row if cell)
    while width > 1 and rows and (is_note(rows[0]) or is_note(rows[-1])):
        rows = rows[1:] if is_note(rows[0]) else rows[:-1]
    if len(rows) > 1 and len(rows[0]) == width - 1 and _labels(rows[0]) and _labels([r[0] for r in rows[1:]]):
        rows[0].insert(0, "")  # typed with no corner
    filled = [column for column in range(width) if any(row[column:] and row[column] for row in rows)]
    if not filled:
        return []
    rows = [(row + [""] * width)[filled[0] : filled[-1] + 1] for row in rows]

    def is_header(index: int) -> bool:
        return len(rows) > index + 1 and bool(
            _labels([row[0] for row in rows[index + 1 :]]) and _labels(rows[index][1:])
        )

    def are_plain(cells: Iterable[str]) -> bool:
        """None could be a label."""
        return not any(_LINE_LABEL.fullmatch(cell) and Slot.of("", cell).is_filled for cell in cells)

    across, down = None, None
    # Patients who are numbered or lettered in order look like labels, but fill the corner too.
    if len({_form(cell) for row in rows for cell in row if Slot.of("", cell).patient}) == 1 and rows[0][0]:
        pass
    elif (top := next(filter(is_header, range(min(len(rows), 30))), None)) is not None and not (
        rows[top][0].isdecimal() and rows[top + 1][0].isdecimal()
    ):
        across, down = _labels(rows[top][1:]), _labels([row[0] for row in rows[top + 1 :]])
        rows = [row[1:] for row in rows[top + 1 :]]
    elif (labels := _labels([row[0] for row in rows])) and (
        labels[0].isalpha() or are_plain(cell for row in rows for cell in row[1:])
    ):
        down, rows = labels, [row[1:] for row in rows]
    elif _labels(rows[0]) and are_plain(cell for row in rows[1:] for cell in row):
        across, rows = _labels(rows[0]), rows[1:]
    if not (rows and rows[0]):
        return []
    down = down or [str(number + 1) for number in range(len(rows))]
    across = across or [str(number + 1) for number in range(len(rows[0]))]
    names = [[core_name(_crossing(row, column)) for column in across] for row in down]
    return [
        [Slot.of(names[r][c] or name_at(r, c), cell) for c, cell in enumerate(row)]
        for r, row in enumerate(rows)
    ]


def _form(cell: str) -> str:
    """What the names of one series share: `P-17` and `P-203` are both `P-0`."""
    return "A" if cell.isalpha() and len(cell) <= 2 else re.sub(r"\d+", "0", cell)


def _labels(cells: list[str]) -> list[str] | None:
    """Letters or numbers that run in order, either way. Laboratories often skip I and O."""
    matches = [_LINE_LABEL.fullmatch(cell) for cell in cells]
    labels = [match[1].upper() for match in matches if match]
    if not cells or len(labels) < len(cells) or len({label.isdecimal() for label in labels}) > 1:
        return None
    numbers = [int(label) if label.isdecimal() else place_of(f"{label}1")[0] for label in labels]
    steps = {after - before for before, after in pairwise(numbers)}
    return labels if steps <= {1, 2} or steps <= {-1, -2} else None
