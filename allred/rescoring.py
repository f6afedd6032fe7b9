"""Score an edited file of dots with what lies beside it, and save the result without losing anything."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from allred import __version__
from allred.cells import Cells
from allred.corrections import correct, score_points
from allred.errors import AllredError, PixelSizeError
from allred.regions.areas import Membership, Region, Role, has_role
from allred.regions.files import read_region_file
from allred.regions.frame_names import RegionFrame
from allred.report import files
from allred.result import Result, Run, Summary
from allred.settings import Marker, MethodName
from allred.slides.slide import Slide
from allred.study.folders import new_subfolder
from allred.study.receipt import Receipt, content_id
from allred.tables.points import UNKNOWN, Frame, read_points

_SPREADSHEET_ROWS = 2**20 - 1
_MOST_MISSING = 0.2


def rescore(
    table: Path,
    marker: Marker | None = None,
    reviewed: Path | None = None,
    roi_frame: RegionFrame | None = None,
    is_complete: bool = False,
) -> Result:
    """`reviewed` is a region file of the fields that `table` covers; without it, it covers everything.

    `is_complete` vouches that every dot that `table` lacks was deleted on purpose.
    """
    if table.is_dir():
        raise AllredError(f"{table} is a folder. Name the edited file, such as {table / files.CELLS_CSV}.")
    earlier = _record_in(table.parent)
    run = (
        earlier.run
        if earlier
        else Run(marker=Marker.ER, method=MethodName.DEFAULT, software_version=__version__)
    )
    run = structs.replace(run, marker=marker or run.marker)
    try:
        points = read_points(table, frame=Frame.of(run))
    except PixelSizeError as error:
        raise AllredError(f"{error.problem} Put it in the folder of its {files.RESULT_JSON}.") from error

    # A record made from a bare table describes no analysis that this table could correct.
    if not (run.image or run.width_px or run.model_hash):
        earlier = None
    automatic = _automatic(table, structs.replace(earlier, run=run)) if earlier else None
    if reviewed:
        if automatic is None:
            raise AllredError(
                f"To merge the reviewed fields, {table} needs {files.RESULT_JSON} and an unedited "
                f"{files.CELLS_CSV} or {files.CELLS_GEOJSON} beside it. Put it in the result's folder."
            )
        fields = read_region_file(reviewed, run, roi_frame)
        flags = fields.checked_against(points.x_px, points.y_px)
        result = correct(automatic, points, _in_fields(automatic.cells, fields.regions))
        return structs.replace(result, flags=(*result.flags, *flags))

    result = correct(automatic, points) if automatic else score_points(points, run, earlier)
    if earlier and not is_complete:
        _refuse_partial(table, len(points), earlier, result)
    return result


def save(result: Result, table: Path, out: Path, slide: Slide | None = None) -> Path | None:
    """Write the result's files. Returns the folder that holds a copy of those they replace, if any."""
    if (
        slide
        and result.run.width_px
        and (slide.width_px, slide.height_px) != (result.run.width_px, result.run.height_px)
    ):
        raise AllredError(
            f"{slide.name} is not the image that was scored: its size differs. Give that image."
        )
    there = None if out.resolve() == table.parent.resolve() else _record_in(out)
    if there and there.run.image and there.run.image != result.run.image:
        raise AllredError(
            f"{out} holds the result of {there.run.image}. If {table.name} corrects that result, put it in "
            "that folder; otherwise choose another folder."
        )
    kept = None
    if replaced := [out / name for name in files.ALL_NAMES if (out / name).is_file()]:
        kept = new_subfolder(out, "before-rescore")
        for path in replaced:
            shutil.copy2(path, kept)
    files.write_result(result, out, slide)
    return kept


def scored_image(folder: Path) -> Path | None:
    """The image that `allred score` made this folder from, if it still lies there unchanged."""
    receipt = Receipt.read(folder)
    image = Path(receipt.source)
    return image if receipt.source and image.exists() and receipt.content == content_id(image) else None


def _record_in(folder: Path) -> Summary | None:
    path = folder / files.RESULT_JSON
    return files.read_summary(path) if path.exists() else None


def _refuse_partial(table: Path, row_count: int, earlier: Summary, result: Result) -> None:
    """An export of the selected dots only, or a table that a spreadsheet cut short, is no correction."""
    if (outside := row_count - len(result.cells)) > _MOST_MISSING * row_count:
        raise AllredError(
            f"{outside:,} of the {row_count:,} dots in {table} lie outside the scored area. Check that they "
            "belong to this image, and that no spreadsheet changed x and y. "
            "To score the rest, add --complete."
        )
    before, after = earlier.counts, result.counts
    # Dots that were only given another type are not missing, and nor do those that never counted matter.
    missing = min(
        before.total - after.total, earlier.counts_all_nuclei.total - result.counts_all_nuclei.total
    )
    if missing > 0 and row_count == _SPREADSHEET_ROWS:
        raise AllredError(
            f"{table} ends at a spreadsheet's last row, and {missing:,} tumour dots are missing. "
            f"Correct {files.CELLS_GEOJSON} in QuPath, or some fields only with --reviewed."
        )
    lacks_a_grade = any(
        0 < count <= missing and not after.by_grade[grade] for grade, count in before.by_grade.items()
    )
    # Rows that are gone from the result's own table were deleted there.
    if table.name != files.CELLS_CSV and (lacks_a_grade or missing > _MOST_MISSING * before.total):
        raise AllredError(
            f"{table} lacks {missing:,} of the {before.total:,} tumour dots"
            f"{', and a whole grade' if lacks_a_grade else ''}, so it may be a partial export. "
            "Export all the dots, or outline the fields that it covers with --reviewed. "
            "If they were deleted, add --complete."
        )


def _automatic(table: Path, earlier: Summary) -> Result | None:
    """A result holds its nuclei twice. A person edits one file, so the other shows what they changed."""
    for name in files.CELLS_CSV, files.CELLS_GEOJSON:
        path = table.parent / name
        if not path.is_file() or path.samefile(table):
            continue
        with suppress(AllredError):
            own = read_points(path, frame=Frame.of(earlier.run))
            if (own.grade != UNKNOWN).all() and (own.tumor != UNKNOWN).all():
                cells = Cells.of(own.x_px, own.y_px, own.grade, own.tumor, own.dab_od)
                if cells.tumor_counts() == earlier.counts:
                    in_reading_order = cells[np.lexsort((cells.x_px, cells.y_px))]
                    return Result(**structs.asdict(earlier), cells=in_reading_order)
    return None


def _in_fields(cells: Cells, fields: Sequence[Region]) -> NDArray[np.bool_]:
    members = Membership(fields, cells.x_px, cells.y_px)
    return members.in_control | (members.scored & has_role(fields, Role.INCLUDE))
