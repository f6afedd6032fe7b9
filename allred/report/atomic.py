"""Files that are either whole or absent, whenever the process dies or the disk fills."""

import errno
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from uuid import uuid4

from allred.errors import AllredError

Content = bytes | Iterable[bytes]

_PARTIAL = ".allred-partial"


def write_atomically(path: Path, content: Content) -> None:
    """Create or replace a file, and its folder if need be."""
    write_together({path: content})


def write_together(contents: Mapping[Path, Content]) -> None:
    """Write files that belong together. None is replaced until all are complete on disk."""
    partial = {path: path.with_name(f".{uuid4().hex}{_PARTIAL}") for path in contents}
    try:
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial[path].open("wb") as file:
                file.writelines([content] if isinstance(content, bytes) else content)
        for path in contents:
            partial[path].replace(path)
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space" if is_full else "Close any program that holds it"
        raise AllredError(
            f"Cannot write {path}: {error.strerror}. {remedy}, or choose another folder, and run again."
        ) from error
    finally:
        for leftover in partial.values():
            with suppress(OSError):
                leftover.unlink()


def check_writable(folder: Path) -> None:
    """Make the folder, so that no work is done whose result could not be saved."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise AllredError(f"Cannot write in {folder}: {error.strerror}. Choose another folder.") from error


def remove_partial_files(folder: Path) -> None:
    """Clear what a killed process left half written."""
    for leftover in folder.glob(f".*{_PARTIAL}"):
        leftover.unlink(missing_ok=True)
