"""A folder for each image, so that no image's result replaces another's."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from filelock import FileLock

from allred.cells import Cells
from allred.errors import AllredError
from allred.regions.areas import Membership
from allred.report.files import CELLS_CSV
from allred.result import Summary
from allred.study.receipt import Receipt, content_id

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
                folders[image] = folder = next(f for f in _candidates(out, image) if is_free(f, image))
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


def stored_cells(folder: Path, summary: Summary) -> Cells:
    from allred.tables.points import Frame, read_points  # a data-frame library, which most runs do without

    dots = read_points(folder / CELLS_CSV, frame=Frame.of(summary.run))
    is_tumor = (dots.tumor == 1) & (dots.grade >= 0)
    cells = Cells.of(dots.x_px, dots.y_px, dots.grade.clip(0), is_tumor, dots.dab_od)
    return replace(cells, region=Membership(summary.outlines(), cells.x_px, cells.y_px).first)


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


def _candidates(out: Path, image: Path) -> Iterator[Path]:
    yield out / (image.name or "image")
    yield from (out / f"{image.name} ({number})" for number in count(2))
