"""Line charts as PNG, PDF or SVG. A plotting library would be a tenth of the install."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageColor

RING = np.exp(1j * np.linspace(0, 2 * np.pi, 17)) * 6
CROSS = np.array([-1 - 1j, 1 + 1j, 0, 1 - 1j, -1 + 1j]) * 3.5

_LEFT_PX, _RIGHT_PX, _PLOT_HEIGHT_PX, _ROW_PX, _FONT_PX = 70, 30, 340, 20, 13
_RASTER_SCALE = 2

Points = NDArray[np.complex128]
"""Pixels: x is the real part, and y the imaginary."""


class Line(NamedTuple):
    label: str
    x: ArrayLike
    y: ArrayLike
    colour: str
    marker: Points | None = None


class Axis(NamedTuple):
    label: str
    limits: tuple[float, float]
    ticks: Mapping[float, str]


class Chart(NamedTuple):
    lines: Sequence[Line]
    x: Axis
    y: Axis


class _Stroke(NamedTuple):
    points: Points
    colour: str


class _Text(NamedTuple):
    at: complex
    text: str
    anchor: float
    """0 where `at` is its start, 0.5 its middle, 1 its end."""
    is_turned: bool = False


def drawn(charts: Sequence[Chart], width_px: int, image_format: str) -> bytes:
    """One chart below the other."""
    marks: list[_Stroke | _Text] = []
    height_px = 0
    for chart in charts:
        marks += _marks(chart, height_px, width_px)
        height_px = round(max(mark.at.imag for mark in marks if isinstance(mark, _Text))) + _ROW_PX
    if image_format == "svg":
        head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width_px}" height="{height_px}" '
        head += f'font-family="sans-serif" font-size="{_FONT_PX}" style="background:white">'
        return "\n".join([head, *map(_svg, marks), "</svg>"]).encode()
    pixels = np.full((height_px * _RASTER_SCALE, width_px * _RASTER_SCALE, 3), 255, np.uint8)
    for mark in marks:
        _paint(pixels, mark)
    Image.fromarray(pixels).save(
        file := io.BytesIO(), image_format, dpi=(96 * _RASTER_SCALE,) * 2, quality=95
    )
    return file.getvalue()


def _marks(chart: Chart, top_px: int, width_px: int) -> Iterator[_Stroke | _Text]:
    """The legend, the plot, and last the label of the x axis."""
    top, right = top_px + _ROW_PX * (len(chart.lines) + 1), width_px - _RIGHT_PX
    bottom = top + _PLOT_HEIGHT_PX

    def at(x: ArrayLike, y: ArrayLike) -> Points:
        across = np.interp(np.asarray(x, float), chart.x.limits, (_LEFT_PX, right))
        return across + 1j * np.interp(np.asarray(y, float), chart.y.limits, (bottom, top))

    for y, name in chart.y.ticks.items():
        yield _Stroke(level := at(chart.x.limits, y), "#e4e4e4")
        yield _Text(level[0] - 8, name, 1)
    yield _Stroke(np.array([_LEFT_PX + 1j * top, _LEFT_PX + 1j * bottom, right + 1j * bottom]), "#000000")
    yield _Text(20 + 0.5j * (top + bottom), chart.y.label, 0.5, True)
    for row, line in enumerate(chart.lines, 1):
        key, points = _LEFT_PX + 12 + 1j * (top_px + _ROW_PX * row), at(line.x, line.y)
        yield from (_Stroke(each, line.colour) for each in (points, key + np.array([-12, 12])))
        if line.marker is not None:
            yield from (_Stroke(point + line.marker, line.colour) for point in (key, *points))
        yield _Text(key + 20, line.label, 0)
    longest = max(map(len, chart.x.ticks.values()), default=0)
    is_turned = longest * 10 * len(chart.x.ticks) > right - _LEFT_PX
    for x, name in chart.x.ticks.items():
        yield _Text(complex(at(x, chart.y.limits[0])) + 12j, name, 1 if is_turned else 0.5, is_turned)
    yield _Text((_LEFT_PX + right) / 2 + 1j * (bottom + 36 + 8 * longest * is_turned), chart.x.label, 0.5)


def _svg(mark: _Stroke | _Text) -> str:
    if isinstance(mark, _Stroke):
        points = " ".join(f"{point.real:.1f},{point.imag:.1f}" for point in mark.points)
        return f'<polyline points="{points}" fill="none" stroke="{mark.colour}" stroke-width="1.5"/>'
    place = f"translate({mark.at.real:.1f} {mark.at.imag:.1f}) rotate({-90 * mark.is_turned})"
    anchor = {0: "start", 0.5: "middle", 1: "end"}[mark.anchor]
    text = escape(re.sub(r"[\0-\x1f]", " ", mark.text))  # XML cannot hold control characters
    return f'<text transform="{place}" dy=".35em" text-anchor="{anchor}">{text}</text>'


def _paint(pixels: NDArray[np.uint8], mark: _Stroke | _Text) -> None:
    if isinstance(mark, _Stroke):
        sixteenths = (np.c_[mark.points.real, mark.points.imag] * _RASTER_SCALE * 16).astype(np.int32)
        cv2.polylines(pixels, [sixteenths], False, ImageColor.getrgb(mark.colour), 2, cv2.LINE_AA, 4)
        return
    size = _FONT_PX * _RASTER_SCALE
    ink, text = np.zeros((2 * size, size * (len(mark.text) + 1)), np.uint8), " ".join(mark.text.split())
    (length, _), _ = cv2.putText(ink, text, (0, size * 4 // 3), (255,), cv2.FontFace("sans"), size, 400)
    along, across = np.nonzero(ink.T)
    offsets = (along - mark.anchor * length + 1j * (across - size)) * (-1j if mark.is_turned else 1)
    places = offsets + np.round(mark.at * _RASTER_SCALE)
    rows, columns = places.imag.astype(int), places.real.astype(int)
    pixels[rows.clip(0, len(pixels) - 1), columns.clip(0, pixels.shape[1] - 1)] = ~ink[across, along, None]
