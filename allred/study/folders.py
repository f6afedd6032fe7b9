"""A folder for each image, so that no image's result replaces another's."""

import shutil
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from filelock import FileLock
from msgspec.structs import asdict

from allred.cells import Cells, reading_order
from allred.errors import AllredError
from allred.regions.areas import Membership
from allred.result import Result, Summary
from allred.study.receipt import Receipt, content_id
from allred.tables.points import UNKNOWN, Frame, read_points

_OF_THE_STUDY = ("summary.csv", "cores.csv", "patients.csv", "index.html")


def locked(folder: Path) -> AbstractContextManager[object]:
    """Waits while another process, on any machine, holds the folder. A killed one lets go."""
    return FileLock(folder / ".lock")


def claim_folders(images: Sequence[Path], out: Path) -> dict[Path, Path]:
    """`out/<file name>`, or `<file name> (2)` if that is taken. An image keeps its folder from run to run."""
    with locked(out):
        earlier = {Path(receipt.source): folder for folder, receipt in earlier_receipts(out).items()}
        folders = {image: earlier[image] for image in images if image in earlier}
        # Letter case does not tell folders apart on macOS or Windows.
        taken = {*_OF_THE_STUDY, *(folder.name.casefold() for folder in folders.values())}

        def is_free(folder: Path, image: Path) -> bool:
            if folder.name.casefold() in taken or folder.is_file() or folder.resolve() == image:
                return False
            owner = Receipt.read(folder)
            with suppress(OSError):
                return not owner.source or owner.content == content_id(image)
            return False

        for image in images:
            if image not in folders:
                names = chain([image.name or "image"], (f"{image.name} ({number})" for number in count(2)))
                folders[image] = folder = next(out / name for name in names if is_free(out / name, image))
                taken.add(folder.name.casefold())
                # A folder that cannot be claimed fails later, with its image alone.
                with suppress(AllredError, OSError, UnicodeError):
                    if not Receipt.read(folder).source:
                        Receipt(str(image)).write(folder)
    return {image: folders[image] for image in images}


def give_up(folder: Path) -> None:
    """Remove a folder that was claimed, if nothing came of it."""
    with suppress(OSError):
        if {path.name for path in folder.iterdir()} <= {".lock", ".receipt.json"}:
            shutil.rmtree(folder)


def earlier_receipts(out: Path) -> dict[Path, Receipt]:
    receipts = {folder: Receipt.read(folder) for folder in sorted(out.glob("*/"))}
    return {folder: receipt for folder, receipt in receipts.items() if receipt.source}


def counted_cells(table: Path, record: Summary) -> Cells | None:
    """A table's nuclei in reading order; None unless they are those that the record counted."""
    with suppress(AllredError):
        own = read_points(table, frame=Frame.of(record.run))
        if (own.grade != UNKNOWN).all() and (own.tumor != UNKNOWN).all():
            cells = Cells.of(own.x_px, own.y_px, own.grade, own.tumor, own.dab_od)
            if cells.tumor_counts() == record.counts:
                return cells[reading_order(cells.x_px, cells.y_px)]
    return None


def with_cells(record: Summary, cells: Cells) -> Result:
    region = Membership(record.outlines(), cells.x_px, cells.y_px).first
    return Result(**asdict(record), cells=replace(cells, region=region))


def new_subfolder(folder: Path, stem: str) -> Path:
    made = next(path for number in count(1) if not (path := folder / f"{stem}-{number}").exists())
    made.mkdir()
    return made


def set_aside(folder: Path, *names: str, stem: str = "edited") -> Path:
    """Move files into a new subfolder, where nothing will replace them."""
    kept = new_subfolder(folder, stem)
    for name in names:
        with suppress(FileNotFoundError):
            (folder / name).rename(kept / name)
    return kept
