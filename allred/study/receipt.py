"""The hidden file in a result folder that says what the result was made from, and what was written."""

import hashlib
import zlib
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Self

import msgspec

import allred
from allred.methods import shipped_model
from allred.methods.model_folder import ModelFolder
from allred.report.atomic import write_atomically
from allred.settings import Settings

_FILE = ".receipt.json"
_SAMPLE_BYTES = 1 << 20


class Receipt(msgspec.Struct, frozen=True):
    source: str = ""
    """The image's real path."""
    content: str = ""
    """The image's `content_id`, by which it is known after a move."""
    finished_with: str = ""
    """The `fingerprint` of the run; empty until its last file is written."""
    checksums: dict[str, int] = {}
    """Of the files that a person may edit, as they were written."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        """A folder with no usable receipt has an empty one, which vouches for nothing."""
        try:
            return msgspec.json.decode((folder / _FILE).read_bytes(), type=cls)
        except (OSError, msgspec.DecodeError):
            return cls()

    def write(self, folder: Path) -> None:
        write_atomically(folder / _FILE, msgspec.json.encode(self))

    def changed(self, folder: Path, *names: str) -> list[str]:
        """Those of the named files that exist and are not as we wrote them."""
        present = [name for name in names if (folder / name).is_file()]
        return [name for name in present if checksum(folder / name) != self.checksums.get(name)]


def checksum(path: Path) -> int:
    return zlib.crc32(path.read_bytes())


def content_id(image: Path) -> str:
    """From the size and both ends of the file, since reading all of a slide costs as much as scoring it."""
    if image.is_dir():
        # The files at the top of an OME-Zarr only describe it, and may be the same for another slide.
        first = image_files(image)[:8] if image.suffix.lower() != ".zarr" else _spread_files(image)
        return digest([content_id(file) for file in first])
    size = image.stat().st_size
    with image.open("rb") as file:
        start = file.read(_SAMPLE_BYTES)
        file.seek(max(len(start), size - _SAMPLE_BYTES))
        return digest([size, start, file.read(_SAMPLE_BYTES)])


def _spread_files(folder: Path) -> list[Path]:
    """A few files from each depth of a folder that may hold millions."""
    paths = sorted(folder.iterdir())
    files, folders = [p for p in paths if p.is_file()], [p for p in paths if p.is_dir()]
    below = [file for inner in folders[:: 1 + len(folders) // 2] for file in _spread_files(inner)]
    return files[:: 1 + len(files) // 4] + below


def image_files(image: Path) -> list[Path]:
    """A DICOM slide may be named by its folder, and an MRXS slide has a folder of its own name."""
    if image.is_dir():
        return sorted(filter(Path.is_file, image.iterdir()))
    return [image, *sorted(image.with_suffix("").glob("*"))] if image.suffix.lower() == ".mrxs" else [image]


def fingerprint(image: Path, roi: Path | None, roi_frame: str | None, settings: Settings) -> str:
    """Changes with anything that could change the result: pixels, regions, settings, model or software."""
    return digest(
        [
            content_id(image),
            [(stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, image_files(image))],
            roi and [roi.name, roi_frame, roi.read_bytes()],  # the name may state the frame
            asdict(settings) | {"workers": None, "model": model_hash(settings)},
            _software_id(),
        ]
    )


def model_hash(settings: Settings) -> str:
    return ModelFolder.open(settings.model or shipped_model(settings.method), settings.method).hash


@cache
def _software_id() -> str:
    # Installs from git share a version number, so the source itself is compared.
    return digest([path.read_bytes() for path in sorted(Path(allred.__file__).parent.rglob("*.py"))])


def digest(parts: list[object]) -> str:
    return hashlib.sha256(msgspec.msgpack.encode(parts)).hexdigest()[:32]
