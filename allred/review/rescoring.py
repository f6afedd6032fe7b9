"""Score an edited file of dots with what lies beside it, and save the result without losing anything."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import TypeVar

from msgspec import structs

from allred import __version__, overrides
from allred.corrections import correct, score_points
from allred.errors import AllredError, PixelSizeError
from allred.flags import Code, Flag
from allred.pipeline import Progress
from allred.regions.areas import COUNTED_AS_TUMOR, Membership, Role, has_role
from allred.regions.frame_names import RegionFrame
from allred.regions.region_file import RegionFile, read_region_file
from allred.report import files
from allred.result import Result, Run, Summary
from allred.review import reanalysis
from allred.review.stored import BEFORE_RESCORE, check_is_scored_image, exported_from, record_in, unedited
from allred.settings import Marker, MethodName
from allred.slides.slide import Slide
from allred.study.folders import new_subfolder
from allred.study.markers import choose_marker
from allred.study.receipt import Receipt
from allred.tables.declined import refusal_codes
from allred.tables.points import Frame, Points, read_points
from allred.tables.source import read_text

_SPREADSHEET_ROWS = 2**20 - 1
_MOST_MISSING = 0.2
_OUTDATED = Flag(
    Code.DOTS_OUTDATED,
    "The dots are those from before the outlines changed. Their corrections were applied to the new "
    "analysis, and replace any that were made since in another file.",
)

S = TypeVar("S", bound=Summary)


def rescore(
    table: Path,
    marker: Marker | None = None,
    reviewed: Path | None = None,
    roi_frame: RegionFrame | None = None,
    is_complete: bool = False,
    *,
    roi: Path | None = None,
    meanings: Sequence[str] = (),
    slide: Slide | None = None,
    model: Path | None = None,
    progress: Progress | None = None,
) -> Result:
    """`reviewed` is a region file of the fields that `table` covers; without it, it covers everything.

    `is_complete` vouches that every dot that `table` lacks was deleted on purpose. `roi` is a region file
    with changed outlines, for which `slide` is analysed again with the `model` of the run.
    """
    if table.is_dir():
        raise AllredError(f"{table} is a folder. Name the edited file, such as {table / files.CELLS_CSV}.")
    record = record_in(table.parent)
    bare = Run(marker=Marker.ER, method=MethodName.DEFAULT, software_version=__version__)
    run = record.run if record else bare
    run = structs.replace(run, marker=marker or run.marker)
    check_is_scored_image(slide, run)
    text = read_text(table, str(table))
    refusals = refusal_codes(text)

    def corrected(earlier: Summary | None, automatic: Result | None, known: Sequence[Flag] = ()) -> Result:
        try:
            points = read_points(table, frame=Frame.of(run))
        except PixelSizeError as error:
            raise AllredError(f"{error.problem} Put it in the folder of its {files.RESULT_JSON}.") from error
        if reviewed:
            if automatic is None:
                raise AllredError(
                    f"To merge the reviewed fields, {table} needs {files.RESULT_JSON} and an unedited "
                    f"{files.CELLS_CSV} or {files.CELLS_GEOJSON} beside it. Put it in the result's folder."
                )
            return _in_fields(automatic, points, read_region_file(reviewed, run, roi_frame, meanings))
        result = correct(automatic, points) if automatic else score_points(points, run, earlier, known)
        if earlier and not is_complete:
            _refuse_partial(table, len(points), earlier, result)
        return result

    # A record made from a bare table describes no analysis that this table could correct.
    if not (record and (run.image or run.width_px or run.model_hash)):
        if roi:
            raise AllredError(
                f"To use {roi.name}, {table} needs its {files.RESULT_JSON}. Put it in that folder."
            )
        return overrides.carried(record, corrected(None, None, _without_analysis(refusals, run, record)))
    earlier = overrides.without_override(record)
    if refusals and not overrides.refusals_of(earlier):
        raise AllredError(
            f"{table} comes from a result that was declined, and the {files.RESULT_JSON} beside it does "
            "not. Put it in the folder of its own result."
        )

    is_new_marker = run.marker is not earlier.run.marker
    standing = _with_marker(earlier, run) if is_new_marker else earlier
    automatic, also_edited = unedited(table.parent, standing, table)
    flags = [Flag(Code.EDITS_NOT_USED, f"{name} had edits too, which were not used.") for name in also_edited]
    if automatic and (version := exported_from(table, automatic)) is not automatic:
        automatic = _with_marker(version, run) if is_new_marker else version
        flags.append(_OUTDATED)
    basis = automatic or standing
    result = corrected(basis, automatic)
    drawn = read_region_file(roi, run, roi_frame, meanings) if roi else None
    # QuPath exports outlines together with the dots, ours among them.
    if not roi and text.count('Polygon"') > text.count(COUNTED_AS_TUMOR):
        try:
            file = read_region_file(table, run, RegionFrame.QUPATH, meanings)
            drawn = replace(file, regions=[r for r in file.regions if r.role is not Role.INCLUDE], rivals={})
        except AllredError as error:
            if "holds no outline" not in str(error):  # only detected cells
                message = f"The outlines among the dots were not used. {error}"
                flags.append(Flag(Code.OUTLINES_NOT_USED, message))
    before = automatic.cells if automatic and not basis.correction else None
    result = reanalysis.revised(result, before, standing, drawn, slide, model, progress, is_new_marker)
    flags += reanalysis.revision_flags(standing, result)
    return overrides.carried(record, structs.replace(result, flags=(*result.flags, *flags)))


def save(result: Result, table: Path, out: Path, slide: Slide | None = None) -> tuple[Result, Path | None]:
    """Write the result's files. Returns it as written, and the folder with a copy of those replaced."""
    there = None if out.resolve() == table.parent.resolve() else record_in(out)
    if there and there.run.image and _subject(there.run) != _subject(result.run):
        raise AllredError(
            f"{out} holds the result of {_subject(there.run)}. If {table.name} corrects that result, put "
            "it in that folder; otherwise choose another folder."
        )
    result, kept = overrides.carried(there, result), None
    if replaced := [out / name for name in files.ALL_NAMES if (out / name).is_file()]:
        kept = new_subfolder(out, BEFORE_RESCORE)
        for path in replaced:
            shutil.copy2(path, kept)
    files.write_result(result, out, slide)
    # So that the next rescore, or an override, finds the image from there too.
    if not Receipt.read(out).source and (origin := Receipt.read(table.parent)).source:
        Receipt(origin.source, origin.content).write(out)
    return result, kept


def _subject(run: Run) -> str | None:
    core = run.reader_notes.get("core")
    return f"{run.image}, core {core}" if core else run.image


def _in_fields(automatic: Result, points: Points, fields: RegionFile) -> Result:
    flags = fields.checked_against(points.x_px, points.y_px)
    members = Membership(fields.regions, automatic.cells.x_px, automatic.cells.y_px)
    shown = members.in_control | (members.scored & has_role(fields.regions, Role.INCLUDE))
    result = correct(automatic, points, shown)
    return structs.replace(result, flags=(*result.flags, *flags))


def _with_marker(earlier: S, run: Run) -> S:
    """What the image's name says of the marker is weighed anew."""
    flags = [flag for flag in earlier.flags if not flag.code.startswith("marker_")]
    flags += choose_marker(run.marker, PurePath(run.image or ""))[1]
    return structs.replace(earlier, run=run, flags=tuple(flags))


def _without_analysis(codes: list[str], run: Run, record: Summary | None) -> list[Flag]:
    """What is known of a bare table's result: the `codes` of any refusal that it states."""
    if record:  # of an earlier rescore of this table, which may since have lost the column
        codes += [f.code for f in overrides.refusals_of(overrides.without_override(record)) if f.from_image]
    unknown = (
        f"No record of an analysis lay beside this table. It was scored as {run.marker}; its controls, the "
        "cautions about its image and any refusal are unknown."
    )
    declined = "The table comes from a result that was declined ({}). Its report gives the reason."
    refusals = [Flag(c, declined.format(c.replace("_", " ")), True, True) for c in dict.fromkeys(codes)]
    return [*refusals, Flag(Code.NO_RECORD, unknown)]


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
