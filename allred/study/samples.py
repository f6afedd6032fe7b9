"""Which images a command scores: those named, and those in folders."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from allred.errors import AllredError
from allred.settings import Marker
from allred.slides.opening import IMAGE_SUFFIXES
from allred.study.arrays.names import natural_order
from allred.study.receipt import Receipt


@dataclass(frozen=True)
class Sample:
    """What is None, the command's options decide."""

    image: Path
    patient: str = ""
    marker: Marker | None = None
    pixel_size_um: float | None = None
    roi: Path | None = None
    core_map: Path | None = None
    error: str = ""
    """Why it cannot be scored."""


def real_path(image: Path) -> Path:
    """A link to a file keeps its own name."""
    return image.resolve() if image.is_dir() else image.parent.resolve() / image.name


def images_in(paths: Iterable[Path]) -> list[Path]:
    """Folders are searched, with their subfolders."""
    found = (image for path in paths for image in (_images_below(path) if path.is_dir() else [path]))
    return list(dict.fromkeys(map(real_path, found)))


def _images_below(folder: Path) -> list[Path]:
    if images := list(search(folder)):
        return images
    # The files of a DICOM slide often have no extension.
    if any(path.is_file() and not path.suffix[1:].isalpha() for path in folder.rglob("[!.]*")):
        return [folder]
    raise AllredError(
        f"{folder} holds no image ({', '.join(IMAGE_SUFFIXES)}). Name a file of another kind itself."
    )


def search(folder: Path) -> Iterator[Path]:
    paths = sorted(
        (path for path in folder.iterdir() if path.name[0] != "."), key=lambda p: natural_order(p.name)
    )
    suffixes = {path.suffix.lower() for path in paths}
    if ".dcm" in suffixes or folder.suffix.lower() in IMAGE_SUFFIXES:
        yield folder
        if ".dcm" not in suffixes:
            return
    # The tiles or previews that a scanner keeps beside a slide are not slides.
    with_folders = {path.stem for path in paths if path.suffix.lower() in (".mrxs", ".dzi")}
    for path in paths:
        if not path.is_dir():
            if path.suffix.lower() in IMAGE_SUFFIXES and path.suffix.lower() != ".dcm":
                yield path
        elif not (path.is_symlink() or path.name.removesuffix("_files") in with_folders):
            yield from search(path) if Receipt.read(path) == Receipt() else ()
