"""Microarrays put together from pictures of single cores, with the truth of where each lies."""

from functools import cache

import cv2
import numpy as np

from allred.cells import Cells
from allred.slides.synthetic import DrawnSlide, draw_slide

WHITE = (243, 242, 244)


def round_cut(pixels):
    side = len(pixels)
    inside = cv2.circle(np.zeros((side, side), np.uint8), (side // 2,) * 2, side // 2 - 1, 1, -1)
    return np.where(inside[..., None], pixels, np.uint8(WHITE))


@cache
def drawn_core(percent, side_px=480):
    return round_cut(draw_slide(side_px, side_px, percent_positive=percent, stroma_share=0.05).pixels)


def in_fragments(pixels, rng, white=WHITE):
    """Cracked in three or four."""
    pixels, side = pixels.copy(), len(pixels)
    for angle in rng.uniform(0, np.pi) + np.array([0, 1.3]):
        along, middle = side * np.array([np.cos(angle), np.sin(angle)]), side * rng.uniform(0.4, 0.6, 2)
        cv2.line(pixels, (middle - along).astype(int), (middle + along).astype(int), white, side // 7)
    return pixels


def build_array(cores, pitch=1.3, tilt=0.0, jitter=0.0, bow=0.0, pixel_um=0.5, white=WHITE, seed=0):
    """`cores` maps (row, column) to pixels. Returns the slide, and each core's centre.

    The pitch is in diameters; the places, the jitter and the bow of the rows are in pitches.
    """
    rng, side = np.random.default_rng(seed), max(map(len, cores.values()))
    rows, columns = np.array(list(cores), float).T
    rows += bow * np.interp(columns, [columns.min(), columns.max()], [-1, 1]) ** 2
    at = columns + 1j * rows + rng.uniform(-jitter, jitter, (len(cores), 2)) @ [1, 1j]
    at *= pitch * side * np.exp(1j * np.radians(tilt))
    centres = np.column_stack([at.real, at.imag])
    centres = (centres - centres.min(axis=0) + 0.75 * side).astype(int)
    width, height = centres.max(axis=0) + int(0.75 * side)
    canvas = np.full((height, width, 3), white, np.uint8)
    for (x, y), pixels in zip(centres, cores.values(), strict=True):
        patch = canvas[y - len(pixels) // 2 :, x - len(pixels) // 2 :][: len(pixels), : len(pixels)]
        np.minimum(patch, pixels, out=patch)
    slide = DrawnSlide(canvas, Cells.of([], [], []), pixel_um, "array.tif")
    return slide, dict(zip(cores, centres.tolist(), strict=True))
