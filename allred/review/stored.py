"""A result as its folder holds it, and which of its tables a person has edited."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs

from allred import overrides
from allred.cells import Cells
from allred.corrections import correct
from allred.errors import AllredError
from allred.regions.areas import Membership
from allred.report import files
from allred.result import Result, Summary
from allred.review.reanalysis import given_outlines, revision
from allred.tables.points import UNKNOWN, Frame, read_points

BEFORE_RESCORE = "before-rescore"
_TABLES = files.CELLS_CSV, files.CELLS_GEOJSON
# Fewer changes than these may well be a person's, who puts back what an example took.
_LEAST_OUTDATED_DOTS = 10


def record_in(folder: Path) -> Summary | None:
    path = folder / files.RESULT_JSON
    return files.read_summary(path) if path.exists() else None


def stored_result(folder: Path) -> Result:
    """The result in a folder, with its nuclei. Edits that were never scored must not be passed over."""
    if not (record := record_in(folder)):
        raise AllredError(f"{folder} holds no {files.RESULT_JSON}. Name the folder of one image's result.")
    tables = [folder / name for name in _TABLES]
    cells = [_cells_of(table, record) for table in tables if table.is_file()]
    if not cells or cells[0] is None or None in cells:
        raise AllredError(
            f"The cell tables in {folder} are missing, or have been edited since their score. "
            f"Run `allred rescore` on the edited one first, with --out {folder}."
        )
    return Result(
        **structs.asdict(record),
        cells=replace(cells[0], region=Membership(record.outlines(), cells[0].x_px, cells[0].y_px).first),
    )


def unedited(folder: Path, earlier: Summary, edited: Path) -> tuple[Result | None, list[str]]:
    """A result holds its nuclei twice. A person edits one file, so the other shows what they changed.

    Also gives the names of any other tables that are edited too.
    """
    paths = [folder / name for name in _TABLES if (folder / name).is_file()]
    others = {p.name: _cells_of(p, earlier) for p in paths if not (edited.exists() and p.samefile(edited))}
    cells = next((each for each in others.values() if each is not None), None)
    result = None if cells is None else Result(**structs.asdict(earlier), cells=cells)
    return result, [name for name, each in others.items() if each is None]


def exported_from(table: Path, current: Result) -> Result:
    """The version of a result that a viewer's dots came from.

    QuPath still holds the old dots after a rescore with new outlines. As corrections of the new ones, they
    would undo it.
    """
    versions = []
    if table.name != files.CELLS_CSV:
        for folder in sorted(table.parent.glob(f"{BEFORE_RESCORE}-*"), key=lambda f: -f.stat().st_mtime):
            with suppress(AllredError):
                record = record_in(folder)
                is_of_this_run = record and record.run.model_hash == current.run.model_hash
                if record and is_of_this_run and revision(given_outlines(record), given_outlines(current)):
                    record = structs.replace(overrides.without_override(record), run=current.run)
                    versions.append(unedited(folder, record, table)[0])
    if not any(versions):
        return current
    points = read_points(table, frame=Frame.of(current.run))

    def changes(version: Result) -> int:
        made = correct(structs.replace(version, correction=None), points).correction
        return sum(filter(None, (made.relabelled, made.added, made.deleted))) if made else 0

    nearest = min(filter(None, versions), key=changes)
    return nearest if changes(current) >= 2 * changes(nearest) + _LEAST_OUTDATED_DOTS else current


def _cells_of(table: Path, record: Summary) -> Cells | None:
    """In reading order; None unless they are the nuclei that the record counted."""
    with suppress(AllredError):
        own = read_points(table, frame=Frame.of(record.run))
        if (own.grade != UNKNOWN).all() and (own.tumor != UNKNOWN).all():
            cells = Cells.of(own.x_px, own.y_px, own.grade, own.tumor, own.dab_od)
            if cells.tumor_counts() == record.counts:
                return cells[np.lexsort((cells.x_px, cells.y_px))]
    return None
