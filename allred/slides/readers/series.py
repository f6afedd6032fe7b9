"""Which pages of a TIFF are the slide: one scan, one focal plane, and red, green and blue in that order."""

import math
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from tifffile import TiffFile

from allred.errors import AllredError
from allred.slides.readers.pixel_formats import colour_order
from allred.slides.readers.resolution import in_um, stated_size
from allred.slides.readers.scenes import is_overview, is_side_image, middle_plane_note
from allred.slides.readers.unreadable import damaged, not_brightfield, several_images
from allred.slides.slide import PixelSize


@dataclass(frozen=True)
class Picked:
    levels: list[list[Any]]
    """For each level, finest first, its one page or a page for each colour."""
    pixel_size: PixelSize | None
    """As the OME metadata states it."""
    notes: dict[str, str]
    unexplained: list[list[Any]]
    """The pages of each smaller image that nothing in the file calls a level, a label or an overview."""


def pick(tiff: TiffFile, name: str) -> Picked:
    described = ElementTree.fromstring(tiff.ome_metadata or "<none/>").findall("{*}Image/{*}Pixels")
    scans = [series for series in tiff.series if not is_side_image(_title(series))] or tiff.series
    scan = max(scans, key=lambda series: math.prod(_size_px(series)))
    pixels = _description(described, scan)
    size = _pixel_size(pixels)
    others = [
        other
        for other in scans
        if other is not scan and not other.keyframe.is_reduced
        if not is_overview(_pixel_size(_description(described, other)), size)
    ]
    if any(_size_px(other) == _size_px(scan) for other in others):
        raise several_images(name, len(others) + 1)
    # tifffile takes any page of a fitting size for a level, unless the format says which are.
    if not (tiff.is_svs or tiff.is_qpi):
        others += [
            each for each in scan.levels[1:] if not (each.keyframe.is_reduced or each.keyframe.is_subifd)
        ]

    notes = middle_plane_note(scan.sizes.get("depth", 1))
    if len(tiff.series) > 1:
        notes["other images"] = f"{len(tiff.series) - 1} passed over, as labels, overviews or smaller copies"
    levels = [_pages(level, name, tiff) for level in scan.levels]
    if len(levels[0]) == 3:
        order = _colour_order(pixels.findall("{*}Channel"), name)
        levels = [[pages[channel] for channel in order] for pages in levels]
        notes["channels"] = f"{', '.join(str(channel + 1) for channel in order)} as red, green and blue"
    return Picked(levels, size, notes, [_pages(other, name, tiff) for other in others])


def _title(series: Any) -> str:
    """Scanners that follow Aperio name a label or a macro image at the start of its description."""
    return series.name if series.parent.is_ome else f"{series.name} {series.keyframe.description[:60]}"


def _size_px(series: Any) -> tuple[int, int]:
    return series.keyframe.imagewidth, series.keyframe.imagelength


def _description(described: list[ElementTree.Element], series: Any) -> ElementTree.Element:
    """The OME `Pixels` element of a series, or an empty one."""
    size = tuple(map(str, _size_px(series)))
    matching = (pixels for pixels in described if (pixels.get("SizeX"), pixels.get("SizeY")) == size)
    return next(matching, ElementTree.Element("Pixels"))


def _pixel_size(pixels: ElementTree.Element) -> PixelSize | None:
    x_um, y_um = (
        in_um(pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "µm")) for axis in "XY"
    )
    return stated_size(x_um, y_um, "OME metadata")


def _pages(level: Any, name: str, tiff: TiffFile) -> list[Any]:
    """The pages of the middle focal plane."""
    numbers: NDArray[np.intp] = np.arange(len(level.pages))
    if level.size != len(numbers) * level.keyframe.size or level.keyframe.imagedepth > 1:
        raise AllredError(f"{name} is a stack of images. Export the one to score as a file of its own.")
    # The leading axes run over pages; the rest lie within a page.
    for axis, length in zip(level.axes, level.shape, strict=True):
        if numbers.shape[-1] == 1:
            break
        numbers = numbers.reshape(*numbers.shape[:-1], length, -1)
        if axis == "Z" or length == 1:
            numbers = numbers[..., length // 2, :]
        elif axis not in "CS":
            raise several_images(name, length)
    pages = [level.pages[number] for number in numbers.ravel().tolist()]
    if len(pages) > 1 and (len(pages) != 3 or level.keyframe.samplesperpixel > 1):
        raise not_brightfield(name, f"{len(pages)} channels")
    if any(page is None or page.parent is not tiff for page in pages):
        raise damaged(name, "some of its planes are missing, or lie in other files")
    return pages


def _colour_order(channels: list[ElementTree.Element], name: str) -> list[int]:
    for channel in channels:
        if "fluorescence" in f"{channel.get('ContrastMethod')} {channel.get('IlluminationType')}".lower():
            raise not_brightfield(name, "fluorescence channels")
    names = [channel.get("Name", "") for channel in channels]
    codes = [int(channel.get("Color", "-1")) >> 8 & 0xFFFFFF for channel in channels]
    return colour_order(names, codes)
