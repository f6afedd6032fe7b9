"""A result as its folder holds it, and which of its tables a person has edited."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from msgspec import structs

from allred import overrides
from allred.corrections import correct
from allred.errors import AllredError
from allred.report import files
from allred.result import Result, Run, Summary
from allred.review.reanalysis import given_outlines, revision
from allred.slides.opening import open_slide
from allred.slides.slide import Slide
from allred.study.folders import counted_cells, with_cells
from allred.study.receipt import Receipt, content_id
from allred.tables.points import Frame, read_points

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
    cells = [counted_cells(table, record) for table in tables if table.is_file()]
    if not cells or cells[0] is None or None in cells:
        raise AllredError(
            f"The cell tables in {folder} are missing, or have been edited since their score. "
            f"Run `allred rescore` on the edited one first, with --out {folder}."
        )
    return with_cells(record, cells[0])


@contextmanager
def scored_slide(folder: Path, given: Path | None) -> Iterator[Slide | None]:
    """The one given, or else the image that the folder was scored from, if it lies there unchanged."""
    receipt = Receipt.read(folder)
    source = Path(receipt.source)
    if not given and receipt.source and source.exists() and receipt.content == content_id(source):
        given = source
    with open_slide(given) if given else nullcontext() as slide:
        yield slide


def check_is_scored_image(slide: Slide | None, run: Run) -> None:
    if slide and run.width_px and (slide.width_px, slide.height_px) != (run.width_px, run.height_px):
        raise AllredError(
            f"{slide.name} is not the image that was scored: its size differs. Give that image."
        )


def unedited(folder: Path, earlier: Summary, edited: Path) -> tuple[Result | None, list[str]]:
    """A result holds its nuclei twice. A person edits one file, so the other shows what they changed.

    Also gives the names of any other tables that are edited too.
    """
    paths = [folder / name for name in _TABLES if (folder / name).is_file()]
    others = {
        p.name: counted_cells(p, earlier) for p in paths if not (edited.exists() and p.samefile(edited))
    }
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
