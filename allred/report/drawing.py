"""What the report's figures share: pictures inside the page, the dots' shapes, scale bars."""

import base64
import math
from typing import NamedTuple

import cv2
import numpy as np
import shapely
import simplejpeg
from numpy.typing import NDArray

from allred.scoring import GRADE_COLOURS, GRADE_NAMES, Grade


class Mark(NamedTuple):
    """How one class of nuclei is drawn."""

    key: str
    name: str
    colour: str
    shape: str
    """An SVG path from the nucleus's centre."""


_SHAPES = {
    Grade.N: "m-2.7 0a2.7 2.7 0 1 0 5.4 0a2.7 2.7 0 1 0-5.4 0z",
    Grade.W: "m0-3.9 3.6 6.2h-7.2z",
    Grade.M: "m-2.6-2.6h5.2v5.2h-5.2z",
    Grade.S: "m0-4 3.6 4-3.6 4-3.6-4z",
}
MARKS = (
    *(
        Mark(grade.name, GRADE_NAMES[grade].capitalize(), GRADE_COLOURS[grade], _SHAPES[grade])
        for grade in Grade
    ),
    Mark("O", "Left out as stroma", "#30343B", "m-.7-2.8h1.4v2.1h2.1v1.4h-2.1v2.1h-1.4v-2.1h-2.1v-1.4h2.1z"),
    Mark("C", "In a control", "#8A2BE2", "m-3-1h6v2h-6z"),
)


class ScaleBar(NamedTuple):
    length_px: float
    label: str


def jpeg_url(rgb: NDArray[np.uint8], quality: int = 88) -> str:
    return _url(
        "jpeg",
        simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), quality, colorsubsampling="420", fastdct=True),
    )


def png_url(rgba: NDArray[np.uint8]) -> str:
    return _url("png", cv2.imencode(".png", cv2.cvtColor(rgba, cv2.COLOR_RGBA2BGRA))[1].tobytes())


def svg_path(lines: shapely.Geometry) -> str:
    parts = (shapely.get_coordinates(line).tolist() for line in shapely.get_parts(lines))
    return "".join("M" + " ".join(f"{x:.0f},{y:.0f}" for x, y in part) for part in parts)


def scale_bar(width_px: float, pixel_um: float) -> ScaleBar:
    """A round length, up to a quarter of a picture's width."""
    longest_um = width_px * pixel_um / 4
    unit_um = 10 ** math.floor(math.log10(longest_um))
    length_um = max((step * unit_um for step in (2, 5) if step * unit_um <= longest_um), default=unit_um)
    return ScaleBar(length_um / pixel_um, length_text(length_um))


def length_text(length_um: float) -> str:
    return f"{length_um / 1000:.3g} mm" if length_um >= 1000 else f"{length_um:.3g} µm"


def _url(kind: str, encoded: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(encoded).decode()}"
