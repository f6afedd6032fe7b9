"""The stored tiles or strips of one TIFF plane, decoded one at a time from any thread."""

import os
from typing import Any

import numpy as np
import simplejpeg
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG

from allred.slides.readers.pixel_formats import Samples
from allred.slides.slide import EXACT_UP_TO_PX

_START_OF_IMAGE = b"\xff\xd8"
# Adobe's marker with no colour transform. libjpeg would take Aperio's unmarked RGB for YCbCr; a JFIF marker
# overrules it, which suits Bio-Formats' YCbCr tiles under an RGB tag.
_RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
_LARGEST_DCT_REDUCTION = 8
_RAW_STRIP_ROWS = 64


class Segments:
    """Any compression that tifffile decodes."""

    largest_reduction = 1
    """That `decode` can apply by itself."""

    def __init__(self, page: Any, plane: int) -> None:
        self._tags = tags = page.keyframe
        self._file = page.parent.filehandle
        self.width_px: int = tags.tilewidth or tags.imagewidth
        self.height_px: int = tags.tilelength or min(tags.rowsperstrip, tags.imagelength)
        self.columns: int = -(-tags.imagewidth // self.width_px)
        count = self.columns * -(-tags.imagelength // self.height_px)
        self._first = plane * count
        self.offsets = np.array(page.dataoffsets[self._first : self._first + count], np.int64)
        self.sizes = np.array(page.databytecounts[self._first : self._first + count], np.int64)
        """In bytes; 0 where nothing was scanned."""
        if not len(self.offsets) == len(self.sizes) == count:
            raise ValueError("its index of tiles is too short")
        if (self.offsets + self.sizes).max() > page.parent.filehandle.size:
            raise ValueError("the file ends before its last pixels")
        if (
            not (self.sizes.any() if tags.is_tiled else self.sizes.all())
            or not self.offsets[self.sizes > 0].all()
        ):
            raise ValueError("some of its pixels were never written")

    def decode(self, index: int, reduction: int) -> Samples:
        segment = self._tags.decode(self._stored(index), self._first + index)[0][0]
        return segment.view(np.uint8) if segment.dtype == bool else segment

    def _stored(self, index: int) -> bytes:
        return os.pread(self._file.fileno(), self.sizes[index], self.offsets[index])


class JpegSegments(Segments):
    """Straight through libjpeg-turbo, which reduces while it decodes and reports any damage."""

    largest_reduction = _LARGEST_DCT_REDUCTION

    def __init__(self, page: Any, plane: int) -> None:
        super().__init__(page, plane)
        tags = self._tags
        # Reducing in the decoder rounds differently and tips a few nuclei, which shows in a small count.
        if not tags.is_reduced and tags.imagewidth * tags.imagelength <= EXACT_UP_TO_PX:
            self.largest_reduction = 1
        self._colours = "RGB" if _samples_in_segment(tags) == 3 else "GRAY"
        self._tables = (tags.jpegtables or b"")[2:-2]
        if tags.photometric == PHOTOMETRIC.RGB and self._colours == "RGB":
            first = self._stream(int(self.sizes.argmax()))
            # Only YCbCr is ever subsampled, whatever the tag says.
            if _is_unsubsampled(first) and not _is_luma_and_chroma(first):
                self._tables = _RGB_MARKER + self._tables

    def decode(self, index: int, reduction: int) -> Samples:
        stream = self._stream(index)
        if reduction == 1:
            return simplejpeg.decode_jpeg(stream, self._colours)
        height, width, *_ = simplejpeg.decode_jpeg_header(stream)
        least = {"min_height": -(-height // reduction), "min_width": -(-width // reduction)}
        return simplejpeg.decode_jpeg(stream, self._colours, **least)

    def _stream(self, index: int) -> bytes:
        stored = self._stored(index)
        return b"".join((_START_OF_IMAGE, self._tables, memoryview(stored)[2:])) if self._tables else stored


class RawStrips(Segments):
    """One uncompressed strip, however large, read a few rows at a time."""

    def __init__(self, page: Any, plane: int) -> None:
        super().__init__(page, plane)
        tags = self._tags
        self._dtype = tags.dtype.newbyteorder(page.parent.byteorder)
        self._row_shape = self.width_px, _samples_in_segment(tags)
        row_bytes = self.width_px * _samples_in_segment(tags) * self._dtype.itemsize
        if self.sizes[0] < tags.imagelength * row_bytes:
            raise ValueError("it has too few pixels")
        tops = np.arange(0, tags.imagelength, _RAW_STRIP_ROWS)
        self.height_px = _RAW_STRIP_ROWS
        self.offsets = self.offsets[0] + tops * row_bytes
        self.sizes = np.minimum(_RAW_STRIP_ROWS, tags.imagelength - tops) * row_bytes

    def decode(self, index: int, reduction: int) -> Samples:
        rows = np.frombuffer(self._stored(index), self._dtype).reshape(-1, *self._row_shape)
        return rows.astype(self._tags.dtype, copy=False)


def planes_of(page: Any) -> list[Segments]:
    """One plane for interleaved samples, else one for each."""
    tags = page.keyframe
    kind = Segments
    if is_plain_jpeg(tags):
        kind = JpegSegments
    elif tags.is_final and not tags.is_tiled and tags.rowsperstrip >= tags.imagelength:
        kind = RawStrips if tags.bitspersample % 8 == 0 else Segments
    return [kind(page, plane) for plane in range(tags.samplesperpixel // _samples_in_segment(tags))]


def is_plain_jpeg(tags: Any) -> bool:
    return (
        tags.compression == COMPRESSION.JPEG
        and tags.bitspersample == 8
        and _samples_in_segment(tags) in (1, 3)
    )


def _samples_in_segment(tags: Any) -> int:
    return 1 if tags.planarconfig == PLANARCONFIG.SEPARATE else tags.samplesperpixel


def _is_luma_and_chroma(stream: bytes) -> bool:
    """libvips 8.15 writes YCbCr under an RGB tag, unmarked. Green and blue never keep so near mid-grey."""
    stored = simplejpeg.decode_jpeg(_START_OF_IMAGE + _RGB_MARKER + stream[2:])[::4, ::4].reshape(-1, 3)
    first, *others = stored.std(axis=0)
    return bool(max(others) < first / 2 and (abs(np.median(stored[:, 1:], axis=0) - 128) < 30).all())


def _is_unsubsampled(stream: bytes) -> bool:
    return simplejpeg.decode_jpeg_header(stream)[3] == "444"
