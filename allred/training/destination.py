"""Puts a finished model into its folder. What people keep there, such as a model card, stays."""

from contextlib import suppress
from pathlib import Path

import msgspec

from allred.errors import AllredError
from allred.methods.model_folder import MANIFEST, ModelFolder
from allred.report.atomic import check_writable, write_together
from allred.training.record import RECORD


class _Reports(msgspec.Struct):
    reports: list[str]


def check_destination(out: Path, overwrite: bool) -> None:
    if out.is_file() or any(out.glob("*")):
        if not (out / MANIFEST).is_file():
            raise AllredError(f"{out} exists and is not a model folder. Name a new or an empty folder.")
        ModelFolder.open(out)
        if not overwrite:
            raise AllredError(
                f"{out} holds a model, and results may refer to it. Name a new folder, or add --overwrite."
            )
    check_writable(out if out.exists() else out.parent)


def install(finished: Path, out: Path) -> None:
    """No file of an earlier model is replaced or removed until all the new ones are on disk."""
    earlier = set(ModelFolder.open(out).manifest.sha256) if (out / MANIFEST).exists() else set()
    # Without a readable record, the old reports are kept.
    with suppress(OSError, msgspec.DecodeError):
        earlier.update(msgspec.json.decode((out / RECORD).read_bytes(), type=_Reports).reports)
    new = {out / file.name: file.read_bytes() for file in finished.iterdir()}
    write_together(new)
    for file in set(out.iterdir()) - new.keys():
        if file.name in earlier:
            file.unlink()
