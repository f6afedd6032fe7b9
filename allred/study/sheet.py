"""A sample sheet: a row for each image, with any of its patient, marker, pixel size, regions and map."""

import math
import unicodedata
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from allred.errors import AllredError
from allred.study.arrays.map_file import PATIENT_COLUMNS, columns_like, find_like
from allred.study.markers import markers_in
from allred.study.samples import Sample, real_path, search
from allred.tables.source import read_text
from allred.tables.spreadsheet import plain_text
from allred.tables.table import MISSING, parse_table

MAX_SHEET_ROWS = 100_000

# Of several columns that could hold a thing, the first pattern that fits any is taken.
_IMAGE = (r"(image |slide )?(file|path|file ?name|file path)", r"(image|slide|scan|wsi)s?( (name|id))?")
_MARKER = r"((bio)?marker|stain(ing)?|antibody|receptor|assay|ihc)( (name|type))?"
_PIXEL_SIZE = (
    r"(mpp|pixel ?(size|width)|resolution|([uμ]m|microns?)( per)? (px|pixel))"
    r"( in)?( ([uμ]m|microns?|mpp))?( (per )?(px|pixel))?"
)
_REGIONS = r"(roi|region|outline|annotation|geojson)s?( ?(file|path|file name))?"
_MAP = r"(tma )?map( file)?"


def read_sheet(sheet: Path, among: Sequence[Path] = ()) -> tuple[list[Sample], list[str]]:
    """The rows of a sample sheet, and the columns that were not used.

    Paths count from the sheet's folder. A bare name is looked for `among` some images, or else below that.
    """

    def is_header(cells: list[str], _below: list[list[str]]) -> bool:
        return bool(columns_like(cells, "|".join(_IMAGE)))

    table = parse_table(read_text(sheet, str(sheet)), sheet.name, is_header, "the column image")
    if not 0 < len(table) <= MAX_SHEET_ROWS:
        raise AllredError(f"{sheet.name} has {len(table):,} rows. List 1 to {MAX_SHEET_ROWS:,} images.")
    found = [
        find_like(table, *names)
        for names in ([_PIXEL_SIZE], _IMAGE, PATIENT_COLUMNS, [_MARKER], [_REGIONS], [_MAP])
    ]
    size_column, *text_columns = found

    def texts(column: int | None) -> list[str]:
        cells = [""] * len(table) if column is None else table.text(column)
        return ["" if cell.casefold() in MISSING else plain_text(cell) for cell in cells]

    def file(text: str) -> Path:
        path = Path(text.replace("\\", "/")).expanduser()
        beside = sheet.parent / path
        return path.absolute() if path.exists() and not beside.exists() else beside

    @cache
    def by_name() -> dict[str, list[Path]]:
        names: dict[str, list[Path]] = {}
        for image in among or map(real_path, search(sheet.parent)):
            for name in {image.name, image.stem, image.stem.removesuffix(".ome")}:
                names.setdefault(_plain(name), []).append(image)
        return names

    def image_of(text: str) -> tuple[Path, str]:
        path = file(text)
        like = by_name().get(_plain(text), []) if among or not path.exists() else []
        if len(like) > 1:
            return real_path(path), f"{text} could be {like[0]} or {like[1]}. Give its path in {sheet.name}."
        return real_path(like[0] if like else path), ""

    sizes = [math.nan] * len(table)
    if size_column is not None:
        sizes = table.numbers(size_column, required=False).tolist()
    samples: dict[Path, Sample] = {}
    rows = zip(table.row_numbers, sizes, *map(texts, text_columns), strict=True)
    for number, size, name, patient, marker, roi, core_map in rows:
        if not name:
            raise AllredError(f"{sheet.name}, row {number}, names no image. Fill it in, or delete the row.")
        image, error = image_of(name)
        markers = markers_in(_plain(marker))
        if marker and len(markers) != 1:
            error = f"{sheet.name}, row {number}: {marker[:40]!r} is not ER or PR. Correct or delete the row."
        sample = Sample(
            image,
            " ".join(patient.split()),
            markers[0] if len(markers) == 1 else None,
            None if math.isnan(size) else size,
            file(roi) if roi else None,
            file(core_map) if core_map else None,
            error,
        )
        if samples.setdefault(image, sample) != sample:
            raise AllredError(
                f"{sheet.name}, row {number}, lists {name} again, differently. Keep one row for it."
            )
    unused = [name for column, name in enumerate(table.header) if name and column not in found]
    return list(samples.values()), unused


def _plain(text: str) -> str:
    """The same however a keyboard or a file system wrote it."""
    return unicodedata.normalize("NFKC", text).casefold()
