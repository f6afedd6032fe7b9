"""Slides on disk. The content of a file picks its reader, since an upload may have no extension."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path

from openslide import OpenSlideError

from allred.errors import AllredError
from allred.slides.readers import czi, ome_zarr, scanner
from allred.slides.readers.unreadable import damaged, reading, unsupported
from allred.slides.slide import Slide

IMAGE_SUFFIXES = (
    *(".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".svslide", ".dcm", ".czi", ".zarr"),
    *(".tif", ".tiff", ".btf", ".tf2", ".tf8", ".qptiff", ".png", ".jpg", ".jpeg", ".bmp", ".webp"),
)
"""For picking images from a folder. An OME-Zarr is itself a folder."""

_CZI_SIGNATURE = b"ZISRAWFILE"
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


@contextmanager
def open_slide(path: str | PathLike[str]) -> Iterator[Slide]:
    """A scanner's file, a folder that is one DICOM or OME-Zarr slide, a TIFF, or a camera picture."""
    path = Path(path)
    with ExitStack() as handles:
        with reading(path.name):
            slide = _open(path, handles)
        yield slide


def _open(path: Path, handles: ExitStack) -> Slide:
    if not path.exists():
        raise AllredError(f"{path} does not exist. Check the path.")
    if path.is_dir():
        return (
            ome_zarr.open_ome_zarr(path)
            if ome_zarr.is_zarr(path)
            else scanner.open_dicom_folder(path, handles)
        )
    with path.open("rb") as file:
        signature = file.read(len(_CZI_SIGNATURE))
    if not signature:
        raise AllredError(f"{path.name} is empty. Copy or export it again.")

    if signature == _CZI_SIGNATURE:
        return czi.open_czi(path, handles)
    # It would open as a TIFF, and show only its small preview.
    if path.suffix.lower() == ".vsi":
        raise unsupported(path.name, "Olympus VSI")

    vendor = scanner.vendor_of(path)
    if signature.startswith(_TIFF_SIGNATURES):
        return _open_tiff(path, vendor, handles)
    if vendor:
        return scanner.open_scan(path, path.name, handles)

    from allred.slides.readers.picture import open_picture

    return open_picture(path)


def _open_tiff(path: Path, vendor: str | None, handles: ExitStack) -> Slide:
    from allred.slides.readers import tiff

    # Aperio's JPEG 2000 has colour conventions of its own, which OpenSlide knows.
    if vendor in (None, "generic-tiff") or (vendor == "aperio" and tiff.holds_jpeg(path)):
        return tiff.open_tiff(path, handles)
    try:
        return scanner.open_scan(path, path.name, handles)
    except OpenSlideError as error:
        raise (unsupported if tiff.is_whole(path) else damaged)(path.name, error) from error
