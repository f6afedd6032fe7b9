"""A result as files: attached to its image and read back, or kept on this machine."""

import gzip
import os
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from msgspec.structs import asdict

from allred.cells import Cells
from allred.cytomine.publish.board import Board
from allred.cytomine.publish.ledger import Published
from allred.cytomine.publish.properties import Edition
from allred.cytomine.server.faults import Refused
from allred.cytomine.server.metadata import download
from allred.errors import AllredError
from allred.report.atomic import write_together
from allred.report.files import CELLS_CSV, REPORT_HTML, RESULT_JSON, cells_csv, read_summary, result_json
from allred.report.links import with_viewer_links
from allred.report.page import render_report
from allred.result import Result
from allred.settings import MethodName
from allred.slides.slide import Slide

CELLS_FILE = f"{CELLS_CSV}.gz"
FILE_NAMES = RESULT_JSON, CELLS_FILE, REPORT_HTML
ARRAY_FILE = "allred-array.json.gz"
ARRAY_PAGES = "cores.csv", "patients.csv", "index.html"

Files = dict[str, bytes]


def result_files(result: Result, slide: Slide | None) -> Files:
    report = render_report(result, slide).encode()
    return {RESULT_JSON: result_json(result), CELLS_FILE: cells_file(result), REPORT_HTML: report}


def cells_file(result: Result) -> bytes:
    return gzip.compress(cells_csv(result), compresslevel=4, mtime=0)


def attached_file(board: Board, name: str) -> int | None:
    """Our newest of that name, before this run."""
    return max(board.ledger.files.intersection(f.id for f in board.files if f.filename == name), default=None)


def viewer_url(board: Board) -> str:
    """The service may reach the server by an address that no browser can."""
    gateway, image = board.gateway, board.image
    site = os.environ.get("ALLRED_VIEWER_URL", "").strip() or gateway.credentials.origin
    origin = replace(gateway.credentials, host=site).origin
    return f"{origin}{'' if gateway.is_monorepo else '/#'}/project/{image.project}/image/{image.id}"


def linked_report(board: Board, report: bytes, user: int) -> bytes:
    """The viewer has no address for a place, only for an annotation, so ours in a layer stand for theirs."""
    anchors = [
        (m.bounds, m.id) for m in board.ledger.marks if m.user == user and m.id and m.id in board.present
    ]
    return with_viewer_links(report.decode(), viewer_url(board), anchors).encode()


def read_cells(content: bytes) -> Cells:
    from allred.tables.points import read_points  # a first run has no use for the table readers

    points = read_points(content, CELLS_FILE)
    if (points.grade < 0).any():
        raise AllredError(f"{CELLS_FILE} is not a cell table of ours. Score the image again.")
    return Cells.of(points.x_px, points.y_px, points.grade, points.tumor == 1, points.dab_od)


def published_run(board: Board, method: MethodName) -> tuple[Published, Result]:
    if not (published := board.ledger.runs.get(method)):
        raise AllredError(f"The image has no finished score by the method {method}. Score it first.")
    record, cells = run_file(board, published.result_file), read_cells(run_file(board, published.cells_file))
    if published.is_array:
        from allred.cytomine.publish.array_record import ArrayRecord  # only an array needs study/

        return published, ArrayRecord.decode(record).as_one(cells)
    return published, Result(**asdict(read_summary(record)), cells=cells)


def run_file(board: Board, file: int) -> bytes:
    try:
        return download(board.gateway, file)
    except Refused:
        raise AllredError("The files of its score are no longer attached. Score it again.") from None


def save_files(folder: Path, files: Mapping[str, bytes]) -> None:
    write_together({folder / name: content for name, content in files.items()})


def save_run(out: Path, image: int, edition: Edition, files: Mapping[str, bytes]) -> None:
    save_files(out / str(image), {edition.file(name): content for name, content in files.items()})


def rescue_files(image: int, files: Mapping[str, bytes]) -> str:
    """Save in a new folder of the working directory or, where that is read-only, a temporary one."""
    for parent in Path.cwd(), None:
        try:
            folder = Path(tempfile.mkdtemp(prefix=f"allred-unpublished-{image}-", dir=parent))
            save_files(folder, files)
        except (OSError, AllredError):
            continue
        return f"The result is saved in {folder}."
    return "The result could not be saved on this machine either."
