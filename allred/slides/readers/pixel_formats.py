"""Stored samples to 8-bit RGB on a white ground."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from allred.slides.slide import UNSCANNED, Rgb

Samples = NDArray[np.unsignedinteger[Any]]
"""Rows x columns x channels, as decoded."""

# The grade limits and the network's training images are stored values too, as QuPath's are by default.
PROFILE_NOT_APPLIED = "present, not applied: the stored colours are measured"

_CAMERA_BITS = (8, 10, 12, 14, 16)
_COLOUR_NAMES = ("red", "green", "blue")
_COLOUR_CODES = (0xFF0000, 0x00FF00, 0x0000FF)


class Space(Enum):
    RGB = auto()
    GREY = auto()
    INVERTED_GREY = auto()
    PALETTE = auto()
    CMYK = auto()

    @property
    def channels(self) -> int:
        return {Space.RGB: 3, Space.CMYK: 4}.get(self, 1)


@dataclass(frozen=True, eq=False)
class PixelFormat:
    space: Space
    bits: int = 8
    """Those in use, which may be fewer than are stored."""
    has_alpha: bool = False
    """In the channel after the colours."""
    is_premultiplied: bool = False
    palette: NDArray[np.uint8] | None = None
    profile: bytes | None = None

    def to_rgb(self, samples: Samples) -> Rgb:
        if self.palette is not None:
            return self.palette[samples[..., 0]]
        colours = self._eight_bit(samples[..., : self.space.channels], self.bits)
        if self.space is Space.CMYK:
            colours = _from_cmyk(colours, self.profile)
        elif self.space is not Space.RGB:
            colours = np.repeat(~colours if self.space is Space.INVERTED_GREY else colours, 3, axis=2)
        if not self.has_alpha:
            return colours
        alpha = samples[..., self.space.channels, None]
        alpha = self._eight_bit(alpha, 8 * alpha.itemsize)
        if self.is_premultiplied:
            return np.minimum(colours, alpha) + ~alpha
        return on_white(np.concatenate([colours, alpha], axis=2))

    @property
    def notes(self) -> dict[str, str]:
        notes = {}
        if self.space is not Space.RGB:
            notes["colours"] = f"{self.space.name.lower().replace('_', ' ')}, converted to RGB"
        if self.bits != 8 and self.palette is None:
            notes["bit depth"] = f"{self.bits} bits in use, scaled to 8"
        if self.has_alpha:
            notes["transparency"] = "transparent areas count as unscanned"
        if self.profile:
            # Amounts of ink mean nothing without their profile.
            is_applied = self.space is Space.CMYK
            notes["colour profile"] = "applied once, from CMYK to sRGB" if is_applied else PROFILE_NOT_APPLIED
        return notes

    @staticmethod
    def _eight_bit(samples: Samples, bits: int) -> NDArray[np.uint8]:
        if bits == 8 and samples.itemsize == 1:
            return samples.view(np.uint8)
        scaled = cv2.convertScaleAbs(samples.astype(np.uint16, copy=False), alpha=255 / (2**bits - 1))
        return np.asarray(scaled, np.uint8).reshape(samples.shape)


def bits_in_use(parts: Iterable[Samples]) -> int:
    """Cameras put 10, 12 or 14 bits into 16 and seldom say so; in brightfield, the glass gives it away."""
    # Not the maximum, which one hot pixel would set.
    brightest = max((np.percentile(part[::4, ::4], 99) for part in parts), default=0)
    return next(bits for bits in _CAMERA_BITS if brightest < 2**bits)


def colour_order(names: list[str], codes: list[int]) -> list[int]:
    """Which of three separate channels are red, green and blue."""
    names = [name.strip().lower() for name in names]
    if sorted(names) == sorted(_COLOUR_NAMES):
        return [names.index(colour) for colour in _COLOUR_NAMES]
    if sorted(codes) == sorted(_COLOUR_CODES):
        return [codes.index(colour) for colour in _COLOUR_CODES]
    return [0, 1, 2]


def on_white(rgba: NDArray[np.uint8]) -> Rgb:
    if rgba[..., 3].min() < 255:
        layer = Image.fromarray(rgba)
        ground = Image.new("RGBA", layer.size, (UNSCANNED,) * 3)
        rgba = np.asarray(Image.alpha_composite(ground, layer))
    return np.asarray(cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB), np.uint8)


def _from_cmyk(inks: NDArray[np.uint8], profile: bytes | None) -> Rgb:
    from PIL import ImageCms

    image = Image.frombytes("CMYK", inks.shape[1::-1], inks.tobytes())
    if not profile:
        return np.asarray(image.convert("RGB"))
    srgb = ImageCms.createProfile("sRGB")
    intent = ImageCms.Intent.RELATIVE_COLORIMETRIC  # bare paper stays white
    return np.asarray(ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, intent, "RGB"))
