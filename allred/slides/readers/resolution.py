"""The pixel size that a file states. Whether to believe it is decided in `pixel_size`."""

import math

from allred.slides.slide import PixelSize

_UM_PER_UNIT = {
    "m": 1e6,
    "meter": 1e6,
    "cm": 1e4,
    "centimeter": 1e4,
    "mm": 1e3,
    "millimeter": 1e3,
    "µm": 1.0,
    "μm": 1.0,
    "\\u00b5m": 1.0,  # as ImageJ writes it
    "um": 1.0,
    "micron": 1.0,
    "microns": 1.0,
    "micrometer": 1.0,
    "nm": 1e-3,
    "nanometer": 1e-3,
    "å": 1e-4,
    "in": 25_400.0,
    "inch": 25_400.0,
}
# 1,270 dpi. Programs write 72, 96, 300 or 1,200 dpi into any picture, whatever took it.
_PRINT_DOT_UM = 20.0


def in_um(length: str | float | None, unit: str = "µm") -> float | None:
    """None unless it is a positive length in a known unit."""
    try:
        length_um = float(str(length).replace(",", ".")) * _UM_PER_UNIT[unit.lower()]
    except (KeyError, ValueError):
        return None
    return length_um if 0 < length_um < math.inf else None


def stated_size(x_um: str | float | None, y_um: str | float | None, source: str) -> PixelSize | None:
    """Pixels are square where only their width is stated."""
    width_um = in_um(x_um)
    return PixelSize(width_um, in_um(y_um) or width_um, source) if width_um else None


def size_from_density(across: float, down: float, unit: str, source: str) -> PixelSize | None:
    """From pixels to the unit. A screen's or a printer's resolution is no pixel size."""
    if not (across > 0 and down > 0):
        return None
    size = stated_size(in_um(1 / across, unit), in_um(1 / down, unit), source)
    return size if size and size.x_um < _PRINT_DOT_UM else None
