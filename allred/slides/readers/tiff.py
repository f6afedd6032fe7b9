"""TIFF in its plain, OME, ImageJ and Aperio forms. tifffile reads the tags; pixels are decoded on demand."""

import logging
import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT, TIFF, TiffFile

from allred.errors import AllredError
from allred.slides.readers.picture import TURNED_ORIENTATIONS, upright
from allred.slides.readers.pixel_formats import PixelFormat, Space, bits_in_use
from allred.slides.readers.pyramid import Pyramid
from allred.slides.readers.resolution import size_from_density, stated_size
from allred.slides.readers.scenes import scenes_among
from allred.slides.readers.segments import Segments, is_plain_jpeg, planes_of
from allred.slides.readers.series import Picked, pick
from allred.slides.readers.tiled import TiledLevel, sampled_segments
from allred.slides.readers.unreadable import (
    MAX_WHOLE_PIXELS,
    SAVE_AS_TILES,
    check_slide_size,
    damaged,
    not_brightfield,
    several_images,
    too_large_in_one_piece,
    unsupported,
)
from allred.slides.slide import Box, PixelSize

MAX_STRIP_WIDTH_PX = 65_536

_SPACES = {
    PHOTOMETRIC.RGB: Space.RGB,
    PHOTOMETRIC.MINISBLACK: Space.GREY,
    PHOTOMETRIC.MINISWHITE: Space.INVERTED_GREY,
    PHOTOMETRIC.PALETTE: Space.PALETTE,
    PHOTOMETRIC.SEPARATED: Space.CMYK,
}

# What it complains of is either harmless or raised here as an error.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def holds_jpeg(path: Path) -> bool:
    with TiffFile(path) as tiff:
        return is_plain_jpeg(tiff.pages.first)


def is_whole(path: Path) -> bool:
    """Its chain of pages comes to a proper end, and all their pixels lie inside the file."""
    with TiffFile(path) as tiff:
        ends = [max(np.add(page.dataoffsets, page.databytecounts)) for page in tiff.pages]
        if not ends or max(ends) > tiff.filehandle.size:
            return False
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
        return tiff.filehandle.read(tiff.tiff.offsetsize) == bytes(tiff.tiff.offsetsize)


def open_tiff(path: Path, handles: ExitStack) -> Pyramid:
    name = path.name
    tiff = handles.enter_context(TiffFile(path))
    if not tiff.pages or tiff.is_ndpi or tiff.is_scn or tiff.is_bif or tiff.is_philips:
        if is_whole(path):
            raise unsupported(name, "a variant of its scanner's format that OpenSlide does not know")
        raise damaged(name, "its table of images cannot be read")
    picked = pick(tiff, name)
    tags = picked.levels[0][0].keyframe
    check_slide_size(name, tags.imagewidth, tags.imagelength)
    scan = _level(name, picked.levels[0])
    # One format for all levels, or the overview's white would not be the white of the pixels.
    levels = [scan, *(_level(name, pages, scan.pixel_format) for pages in picked.levels[1:])]
    if scenes := scenes_among([_level(name, pages) for pages in picked.unexplained], scan):
        raise several_images(name, scenes + 1)
    pixel_size = _pixel_size(tiff, picked)
    notes = {"reader": "OME-TIFF" if tiff.is_ome else "TIFF", **scan.pixel_format.notes, **picked.notes}

    orientation = tags.tags.valueof("Orientation", 1)
    # Slide viewers show a tiled image as it is stored, whatever the tag says.
    if orientation in TURNED_ORIENTATIONS and not tags.is_tiled:
        if tags.imagewidth * tags.imagelength > MAX_WHOLE_PIXELS:
            raise too_large_in_one_piece(name)
        pixels = scan.read(Box(0, 0, tags.imagewidth, tags.imagelength), 1)
        return upright(name, pixels, int(orientation), pixel_size, notes)
    return Pyramid(name, levels, pixel_size, notes)


def _level(name: str, pages: list[Any], pixel_format: PixelFormat | None = None) -> TiledLevel:
    tags = pages[0].keyframe
    if (compression := tags.compression) not in TIFF.DECOMPRESSORS:
        raise unsupported(name, f"TIFF compression {getattr(compression, 'name', compression)}")
    planes = [plane for page in pages for plane in planes_of(page)]
    if planes[0].width_px * planes[0].height_px > MAX_WHOLE_PIXELS:
        raise too_large_in_one_piece(name)
    if planes[0].width_px > MAX_STRIP_WIDTH_PX:
        raise AllredError(f"{name} is stored in strips wider than {MAX_STRIP_WIDTH_PX:,} px. {SAVE_AS_TILES}")
    pixel_format = pixel_format or _pixel_format(name, pages, planes)
    return TiledLevel(planes, tags.imagewidth, tags.imagelength, pixel_format)


def _pixel_format(name: str, pages: list[Any], planes: list[Segments]) -> PixelFormat:
    tags = pages[0].keyframe
    channels = len(pages) * tags.samplesperpixel
    extra = tags.extrasamples[0] if tags.extrasamples else EXTRASAMPLE.UNSPECIFIED
    has_alpha = extra != EXTRASAMPLE.UNSPECIFIED
    is_decoded_to_rgb = tags.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG) and len(planes) == 1
    space = _SPACES.get(tags.photometric)
    if channels == 3 and (space is Space.GREY or is_decoded_to_rgb):
        space, has_alpha = Space.RGB, False
    if space is None or tags.dtype is None or tags.dtype.kind not in "ub" or tags.dtype.itemsize > 2:
        kind = f"{getattr(tags.photometric, 'name', 'unknown')} pixels of type {tags.dtype}"
        raise AllredError(f"{name} holds {kind}, which are unsupported. Save it as 8-bit or 16-bit RGB.")
    if space is not Space.RGB and channels != space.channels + has_alpha:
        raise not_brightfield(name, f"{channels} channels")

    pixel_format = PixelFormat(
        space, tags.bitspersample, has_alpha, extra == EXTRASAMPLE.ASSOCALPHA, profile=tags.iccprofile
    )
    if space is Space.PALETTE:
        # The standard asks for 16-bit entries; some writers give 8.
        palette = tags.colormap.T >> (8 if tags.colormap.max() > 255 else 0)
        return replace(pixel_format, palette=palette.astype(np.uint8))
    if tags.bitspersample == 16 and space in (Space.RGB, Space.GREY):
        colours = (samples[..., : space.channels] for samples in sampled_segments(planes))
        return replace(pixel_format, bits=bits_in_use(colours))
    return pixel_format


def _pixel_size(tiff: TiffFile, picked: Picked) -> PixelSize | None:
    tags = picked.levels[0][0].keyframe
    if picked.pixel_size:
        return picked.pixel_size
    # Motic, KFBio and other makers write Aperio's header under their own names.
    if stated := re.search(r"\|\s*MPP\s*=\s*([^|]+)", tags.description, re.IGNORECASE):
        return stated_size(stated[1], None, "aperio metadata" if tiff.is_svs else "MPP in the header")
    unit = getattr(tags.resolutionunit, "name", "")
    if tags.resolutionunit == RESUNIT.NONE and tiff.imagej_metadata:
        unit = str(tiff.imagej_metadata.get("unit"))
    (across, per_across), (down, per_down) = (
        tags.tags.valueof(tag, (0, 1)) for tag in ("XResolution", "YResolution")
    )
    if not (per_across and per_down):
        return None
    return size_from_density(across / per_across, down / per_down, unit, "TIFF resolution tags")
