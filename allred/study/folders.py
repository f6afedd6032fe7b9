"""A folder for each image, so that no image's result replaces another's."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from allred.study.receipt import Receipt, content_id

SUMMARY_CSV = "summary.csv"


def result_folders(images: Iterable[Path], out: Path) -> dict[Path, Path]:
    """`out/<file name>`, or `<file name> (2)` if that is taken. An image keeps its folder from run to run.

    An image that is named twice is returned once.
    """
    # A link to a file keeps its own name.
    sources = dict.fromkeys(i.resolve() if i.is_dir() else i.parent.resolve() / i.name for i in images)
    earlier = {Path(receipt.source): folder for folder, receipt in earlier_receipts(out).items()}
    folders = {image: earlier[image] for image in sources if image in earlier}
    # Letter case does not tell folders apart on macOS or Windows.
    taken = {SUMMARY_CSV, *(folder.name.casefold() for folder in folders.values())}

    def is_free(folder: Path, image: Path) -> bool:
        if folder.name.casefold() in taken or folder.is_file() or folder.resolve() == image:
            return False
        owner = Receipt.read(folder).content
        with suppress(OSError):
            return not owner or owner == content_id(image)
        return False

    for image in sources:
        if image not in folders:
            folders[image] = next(f for f in _candidates(out, image) if is_free(f, image))
            taken.add(folders[image].name.casefold())
    return {image: folders[image] for image in sources}


def earlier_receipts(out: Path) -> dict[Path, Receipt]:
    receipts = {folder: Receipt.read(folder) for folder in sorted(out.glob("*/"))}
    return {folder: receipt for folder, receipt in receipts.items() if receipt.source}


def new_subfolder(folder: Path, stem: str) -> Path:
    made = next(path for number in count(1) if not (path := folder / f"{stem}-{number}").exists())
    made.mkdir()
    return made


def set_aside(folder: Path, *names: str) -> Path:
    """Move files into a new subfolder, where nothing will replace them."""
    kept = new_subfolder(folder, "edited")
    for name in names:
        with suppress(FileNotFoundError):
            (folder / name).rename(kept / name)
    return kept


def _candidates(out: Path, image: Path) -> Iterator[Path]:
    yield out / (image.name or "image")
    yield from (out / f"{image.name} ({number})" for number in count(2))
