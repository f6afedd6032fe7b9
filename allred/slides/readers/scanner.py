"""Scanners' own formats, read through OpenSlide."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from openslide import OpenSlide

from allred.errors import AllredError
from allred.slides.readers.pixel_formats import PROFILE_NOT_APPLIED, on_white
from allred.slides.readers.pyramid import PlainLevel, Pyramid
from allred.slides.readers.resolution import stated_size
from allred.slides.slide import CENTRE_NM, Box, Rgb

_MAX_FOLDER_FILES = 200


def vendor_of(path: Path) -> str | None:
    vendor = OpenSlide.detect_format(path)
    # Alone, the file would open as the small JPEG preview that it is.
    if vendor is None and path.suffix.lower() == ".mrxs":
        raise AllredError(
            f"{path.name} is only the preview of an MRXS slide. "
            f"Put its folder {path.stem!r}, with Slidedat.ini and every data file, beside it."
        )
    return vendor


def open_scan(path: Path, name: str, handles: ExitStack) -> Pyramid:
    scan = handles.enter_context(OpenSlide(path))
    properties = scan.properties
    vendor = properties["openslide.vendor"]
    steps = scan.level_downsamples

    def pixels_in(index: int, box: Box) -> Rgb:
        corner_px = round(box.left * steps[index]), round(box.top * steps[index])
        return on_white(np.asarray(scan.read_region(corner_px, index, (box.width, box.height))))

    levels = [PlainLevel(w, h, partial(pixels_in, i)) for i, (w, h) in enumerate(scan.level_dimensions)]
    notes = {"reader": f"OpenSlide ({vendor})"}
    if "openslide.icc-size" in properties:
        notes["colour profile"] = PROFILE_NOT_APPLIED
    if all(offset_nm := [properties.get(f"hamamatsu.{axis}OffsetFromSlideCentre", "") for axis in "XY"]):
        notes[CENTRE_NM] = ", ".join(offset_nm)
    size_um = properties.get("openslide.mpp-x"), properties.get("openslide.mpp-y")
    origin_px = int(properties.get("openslide.bounds-x", 0)), int(properties.get("openslide.bounds-y", 0))
    # OpenSlide interpolates a level of any other step, differently for each box.
    binned = {int(step): level for step, level in zip(steps, levels, strict=True) if step.is_integer()}
    return Pyramid(name, levels, stated_size(*size_um, f"{vendor} metadata"), notes, binned, origin_px)


def open_dicom_folder(folder: Path, handles: ExitStack) -> Pyramid:
    """OpenSlide finds the other levels of a series from any one of its files."""
    file_of_series: dict[str | None, Path] = {}
    for count, path in enumerate(folder.rglob("*")):
        if count == _MAX_FOLDER_FILES:
            raise AllredError(
                f"The folder {folder.name} holds more than {_MAX_FOLDER_FILES} files, so it is not one DICOM "
                "slide. Name a slide file instead."
            )
        if path.is_file() and OpenSlide.detect_format(path) == "dicom":
            with OpenSlide(path) as scan:
                file_of_series.setdefault(scan.properties.get("dicom.SeriesInstanceUID"), path)
    if len(file_of_series) != 1:
        raise AllredError(
            f"{folder.name} is a folder with {len(file_of_series) or 'no'} DICOM slides in it. "
            f"Name the images, as in {folder / '*.svs'}, or a folder that holds one DICOM slide."
        )
    return open_scan(file_of_series.popitem()[1], folder.name, handles)
