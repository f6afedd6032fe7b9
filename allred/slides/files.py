"""Slides on disk. The content of a file picks its reader, since an upload may have no extension."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path

from allred.errors import AllredError
from allred.slides.readers import scanner
from allred.slides.readers.faults import reading
from allred.slides.slide import Slide

IMAGE_SUFFIXES = (
    *(".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".svslide", ".dcm", ".czi", ".zarr"),
    *(".tif", ".tiff", ".btf", ".tf2", ".tf8", ".qptiff", ".png", ".jpg", ".jpeg", ".bmp", ".webp"),
)
"""For picking images from a folder. An OME-Zarr is itself a folder."""

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


@contextmanager
def open_slide(path: str | PathLike[str]) -> Iterator[Slide]:
    """A scanner's file, a folder that holds one DICOM slide, a TIFF or OME-TIFF, or a camera picture."""
    path = Path(path)
    with ExitStack() as handles:
        with reading(path.name):
            slide = _open(path, handles)
        yield slide


def _open(path: Path, handles: ExitStack) -> Slide:
    if not path.exists():
        raise AllredError(f"{path} does not exist. Check the path.")
    if path.is_dir():
        return scanner.open_dicom_folder(path, handles)
    with path.open("rb") as file:
        signature = file.read(4)
    if not signature:
        raise AllredError(f"{path.name} is empty. Copy or export it again.")

    vendor = scanner.vendor_of(path)
    if signature in _TIFF_SIGNATURES and vendor in (None, "generic-tiff", "aperio"):
        from allred.slides.readers import tiff

        # Aperio's JPEG 2000 has colour conventions of its own, which OpenSlide knows.
        if vendor != "aperio" or tiff.holds_jpeg(path):
            return tiff.open_tiff(path, handles)
    if vendor:
        return scanner.open_scan(path, path.name, handles)

    from allred.slides.readers.picture import open_picture

    return open_picture(path)
