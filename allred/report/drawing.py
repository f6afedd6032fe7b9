"""What the report's figures share: pictures inside the page, the dots' shapes, scale bars."""

import base64
import math
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from allred.cells import Cells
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
    Mark("O", "Not counted", "#C8CCD2", "m-.8-3h1.6v2.2h2.2v1.6h-2.2v2.2h-1.6v-2.2h-2.2v-1.6h2.2z"),
)


class ScaleBar(NamedTuple):
    length_px: float
    label: str


def mark_indices(cells: Cells) -> NDArray[np.uint8]:
    """Into `MARKS`."""
    return np.where(cells.tumor, cells.grade, np.uint8(len(Grade)))


def jpeg_url(rgb: NDArray[np.uint8], quality: int = 88) -> str:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    # Stain is read by its colour, so colour is stored at full resolution.
    sampling = cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444
    return _url("jpeg", cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality, *sampling])[1])


def png_url(rgba: NDArray[np.uint8]) -> str:
    return _url("png", cv2.imencode(".png", cv2.cvtColor(rgba, cv2.COLOR_RGBA2BGRA))[1])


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


def _url(kind: str, encoded: NDArray[np.uint8]) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(encoded.tobytes()).decode()}"
