"""A folder for each image, so that no image's result replaces another's."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from allred.cohort.receipt import Receipt, content_id

SUMMARY_CSV = "summary.csv"


def result_folders(images: Iterable[Path], out: Path) -> dict[Path, Path]:
    """`out/<file name>`, or `<file name> (2)` if that is taken. An image keeps its folder from run to run.

    An image that is named twice is returned once.
    """
    by_source: dict[str, Path] = {}
    for image in images:
        by_source.setdefault(str(image.parent.resolve() / image.name), image)
    receipts = earlier_receipts(out)
    earlier = {receipt.source: folder for folder, receipt in receipts.items()}
    folders = {source: earlier[source] for source in by_source if source in earlier}
    # Letter case does not tell folders apart on macOS or Windows.
    taken = {SUMMARY_CSV, *(folder.name.casefold() for folder in folders.values())}

    def is_free(folder: Path, image: Path) -> bool:
        if folder.name.casefold() in taken or folder.is_file():
            return False
        owner = Receipt.read(folder).content
        with suppress(OSError):
            return not owner or owner == content_id(image)
        return False

    for source, image in by_source.items():
        if source not in folders:
            folders[source] = next(f for f in _candidates(out, image) if is_free(f, image))
            taken.add(folders[source].name.casefold())
    return {Path(source): folders[source] for source in by_source}


def earlier_receipts(out: Path) -> dict[Path, Receipt]:
    receipts = {folder: Receipt.read(folder) for folder in sorted(out.glob("*/"))}
    return {folder: receipt for folder, receipt in receipts.items() if receipt.source}


def set_aside(folder: Path, *names: str) -> Path:
    """Move files into a new subfolder, where nothing will replace them."""
    kept = next(path for number in count(1) if not (path := folder / f"edited-{number}").exists())
    kept.mkdir()
    for name in names:
        with suppress(FileNotFoundError):
            (folder / name).rename(kept / name)
    return kept


def _candidates(out: Path, image: Path) -> Iterator[Path]:
    name = image.name.strip(".") and image.name  # "." and ".." name no folder of their own
    yield out / (name or "image")
    yield from (out / f"{name} ({number})" for number in count(2))
