"""Copies of a result on this machine."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from allred.cytomine.publish.properties import Edition
from allred.errors import AllredError
from allred.report.atomic import write_together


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
