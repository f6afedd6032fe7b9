"""A map as people save it: a list of cores with their patients, or a grid like the array itself."""

import csv
import re
from itertools import pairwise
from pathlib import Path

from allred.errors import AllredError
from allred.study.arrays.core_map import CoreMap, Slot
from allred.study.arrays.names import core_name, name_at, place_of
from allred.tables.source import read_text
from allred.tables.table import key_of, parse_table

PATIENT_COLUMN = (
    r"(patient|case|subject|donor|study|unique|accession)( ?(id|no|nr|number|name|code))?|mrn|pid"
)
MAX_LINES = 200

_CORE_COLUMN = r"(tma )?(core|position|pos|spot|location|coordinate)s?( (id|name|position|no|\d+))?"
_OTHER_ID_COLUMN = r"id|(sample|specimen|block)( (id|no|number|name))?"
_KIND_COLUMN = r"(tissue|core|sample) type|tissue|type|role"
_LINE_LABEL = re.compile(r"(?:(?:row|col|column)\.? ?)?([a-z]{1,2}|\d{1,3})", re.IGNORECASE)
_MAX_CHARACTERS = 2_000_000


def read_core_map(source: Path | bytes, name: str = "") -> CoreMap:
    name = name or (source.name if isinstance(source, Path) else "The map")
    text = re.sub(r"^sep=.\s*\n", "\n", read_text(source, name))  # a spreadsheet's hint is no row
    if len(text) > _MAX_CHARACTERS:
        raise AllredError(
            f"{name} is over {_MAX_CHARACTERS:,} characters, too long for the map of one array."
        )
    try:
        by_separator = [_cells(text, separator) for separator in "\t;,|"]
    except csv.Error as error:
        raise AllredError(f"{name} is no table ({error}). Save it from a spreadsheet as CSV.") from error
    if any(
        _is_list_header(row, []) or {"core", "patient"} & set(map(key_of, row))
        for rows in by_separator
        for row in rows[:30]
    ):
        rows = _from_list(text, name)
    elif "\ufffd" in text:
        raise AllredError(f"{name} is not Unicode text. Save the file as CSV UTF-8.")
    else:
        rows = _from_grid(max(by_separator, key=lambda rows: sum(map(len, rows))), name)
    if not any(slot.patient for row in rows for slot in row):
        raise AllredError(
            f"{name} names no patient. Give a grid of patients, or a list with the columns core and patient."
        )
    return CoreMap(name, rows)


def columns_like(header: list[str], pattern: str) -> list[int]:
    return [column for column, cell in enumerate(header) if re.fullmatch(pattern, key_of(cell))]


def _cells(text: str, separator: str) -> list[list[str]]:
    rows = csv.reader(text.splitlines(keepends=True), delimiter=separator, skipinitialspace=True)
    return [cells for row in rows if any(cells := [cell.strip() for cell in row])]


def _is_list_header(cells: list[str], _below: list[list[str]]) -> bool:
    has_place = columns_like(cells, _CORE_COLUMN) or len(columns_like(cells, "row|col|column")) == 2
    return bool(has_place and columns_like(cells, f"{PATIENT_COLUMN}|{_OTHER_ID_COLUMN}"))


def _from_list(text: str, name: str) -> list[list[Slot]]:
    table = parse_table(text, name, _is_list_header, "the columns core and patient")
    header = table.header

    def column(*patterns: str) -> list[str]:
        found = next((found for pattern in patterns if (found := columns_like(header, pattern))), [])
        index = table.find(*(key_of(header[index]) for index in found))
        return [""] * len(table) if index is None else table.text(index).to_list()

    patients = column("patient.*", PATIENT_COLUMN, _OTHER_ID_COLUMN)
    if len(columns_like(header, "row|col|column")) == 2:
        places = [_crossing(*labels) for labels in zip(column("row"), column("col|column"), strict=True)]
    else:
        listed = zip(*map(table.text, columns_like(header, _CORE_COLUMN)), strict=True)
        places = [",".join(cells) for cells in listed]

    slots: dict[tuple[int, int], Slot] = {}
    for number, place, patient, kind in zip(
        table.row_numbers, places, patients, column(_KIND_COLUMN), strict=True
    ):
        parts = [part for part in re.split(r"[,;+&]|(?<=\d)[\s/]+(?=[^\W\d]\D?\d)", place) if part.strip()]
        for part in parts:
            core = core_name(part)
            if core is None or not all(0 <= line < MAX_LINES for line in place_of(core)):
                raise AllredError(
                    f"{name}, row {number}: {part[:40]!r} is no core. Name cores by row and column, as in "
                    f"A1, with at most {MAX_LINES} of each."
                )
            slot = Slot.of(core, patient, kind)
            if slots.setdefault(place_of(core), slot) != slot:
                raise AllredError(
                    f"{name}, row {number}: core {core} is listed twice, differently. Give each array its "
                    "own map."
                )
    height, width = (max((place[axis] + 1 for place in slots), default=0) for axis in (0, 1))
    return [[slots.get((r, c), Slot(name_at(r, c))) for c in range(width)] for r in range(height)]


def _crossing(row: str, column: str) -> str:
    """The name of the core where two labelled lines cross."""
    if row.isdecimal() and column.isdecimal() and int(row) and len(row + column) <= 6:
        return name_at(int(row) - 1, int(column) - 1)
    return core_name(f"{row}-{column}") or f"{row} {column}"


def _from_grid(rows: list[list[str]], name: str) -> list[list[Slot]]:
    def is_note(row: list[str]) -> bool:
        is_alone = sum(map(bool, row)) == 1 and bool(row[0]) and not _LINE_LABEL.fullmatch(row[0])
        return is_alone and (len(row) == 1 or (" " in row[0] and not Slot.of("", row[0]).control))

    width = max(map(len, rows), default=0)
    if max(len(rows), width) > MAX_LINES:
        raise AllredError(
            f"{name} has more than {MAX_LINES} rows or columns. If it is a list, head its columns core and "
            "patient."
        )
    while width > 1 and rows and (is_note(rows[0]) or is_note(rows[-1])):
        rows = rows[1:] if is_note(rows[0]) else rows[:-1]
    filled = [column for column in range(width) if any(row[column:] and row[column] for row in rows)]
    if not filled:
        return []
    rows = [(row + [""] * width)[filled[0] : filled[-1] + 1] for row in rows]

    def is_header(index: int) -> bool:
        return len(rows) > index + 1 and bool(
            _labels([row[0] for row in rows[index + 1 :]]) and _labels(rows[index][1:])
        )

    across, down = None, None
    if (top := next(filter(is_header, range(min(len(rows), 30))), None)) is not None and not _are_patients(
        rows, top
    ):
        across, down = _labels(rows[top][1:]), _labels([row[0] for row in rows[top + 1 :]])
        rows = [row[1:] for row in rows[top + 1 :]]
    elif (labels := _labels([row[0] for row in rows])) and labels[0].isalpha():
        down, rows = labels, [row[1:] for row in rows]
    elif _labels(rows[0]) and not any(
        _LINE_LABEL.fullmatch(cell) for row in rows[1:] for cell in row if cell != "x"
    ):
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


def _are_patients(rows: list[list[str]], top: int) -> bool:
    """Patients numbered in order look like labels, but fill the corner too."""
    return rows[top][0].isdecimal()


def _labels(cells: list[str]) -> list[str] | None:
    """Letters or numbers that run in order, either way. Laboratories often skip I and O."""
    matches = [_LINE_LABEL.fullmatch(cell) for cell in cells]
    labels = [match[1].upper() for match in matches if match]
    if not cells or len(labels) < len(cells) or len({label.isdecimal() for label in labels}) > 1:
        return None
    numbers = [int(label) if label.isdecimal() else place_of(f"{label}1")[0] for label in labels]
    steps = {after - before for before, after in pairwise(numbers)}
    return labels if steps <= {1, 2} or steps <= {-1, -2} else None
