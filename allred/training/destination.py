"""A model folder appears whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from allred.errors import AllredError
from allred.methods.model_folder import MANIFEST, ModelFolder
from allred.training.record import RECORD


class _Reports(msgspec.Struct):
    reports: list[str]


@contextmanager
def staged_folder(out: Path, overwrite: bool) -> Iterator[Path]:
    """A folder to fill, which takes the place of `out` only if the block succeeds."""
    _check_free(out, overwrite)
    place = out.resolve()
    place.parent.mkdir(parents=True, exist_ok=True)
    # Beside the destination, so that renaming is all it takes.
    scratch = Path(tempfile.mkdtemp(prefix=f".{place.name}.", dir=place.parent))
    new, old = scratch / "new", scratch / "old"
    try:
        new.mkdir()
        yield new
        _check_free(out, overwrite)  # training may have taken hours
        if place.exists():
            _copy_strangers(place, new)
            place.rename(old)
        new.rename(place)
    finally:
        if old.exists() and not place.exists():
            old.rename(place)
        shutil.rmtree(scratch)


def _check_free(out: Path, overwrite: bool) -> None:
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    if not (out / MANIFEST).is_file():
        raise AllredError(f"{out} exists and is not a model folder. Name a new or an empty folder.")
    ModelFolder.open(out)
    if not overwrite:
        raise AllredError(
            f"{out} holds a model, and results may refer to it. Name a new folder, or add --overwrite."
        )


def _copy_strangers(old: Path, new: Path) -> None:
    """Keep what people put into the folder, such as a model card."""
    if not (old / MANIFEST).exists():
        return
    ours = {*ModelFolder.open(old).manifest.sha256, *(entry.name for entry in new.iterdir())}
    # Without a readable record, the old reports are kept too.
    with suppress(OSError, msgspec.DecodeError):
        ours.update(msgspec.json.decode((old / RECORD).read_bytes(), type=_Reports).reports)
    shutil.copytree(
        old, new, symlinks=True, ignore=lambda at, _: ours if Path(at) == old else (), dirs_exist_ok=True
    )
