"""How far percent positive moves when a real field is scanned differently, or its nuclei differ in size."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

import allred
from allred.slides.opening import open_slide
from allred.slides.slide import Box
from allred.slides.synthetic import DrawnSlide
from benchmarks.measures import rows

SETS = ("outlined", "shidc", "bcdata")


def _saturated(factor: float) -> Callable[[np.ndarray], np.ndarray]:
    return lambda light: factor * light + (1 - factor) * light.mean(axis=2, keepdims=True)


# What is done to the light, and the factor on the pixel size.
CHANGES = {
    "gamma 0.75": (lambda light: light**0.75, 1),
    "gamma 1.3": (lambda light: light**1.3, 1),
    "saturation 0.75": (_saturated(0.75), 1),
    "saturation 1.35": (_saturated(1.35), 1),
    "warm lamp": (lambda light: light * np.float32([1, 0.95, 0.82]), 1),
    "smaller nuclei": (lambda light: light, 0.85),
    "larger nuclei": (lambda light: light, 1.15),
}


def moves(data: Path, sets: tuple[str, ...] = SETS) -> dict:
    """Over the fields that have a score as they are. Too few cells after a change is not a refusal."""
    moved, declined = {}, []
    for name in sets:
        for row in rows(data / name / "images.csv"):
            with open_slide(data / name / row["image"]) as slide:
                pixels = slide.read(Box(0, 0, slide.width_px, slide.height_px), 1)
            plain = allred.analyze(DrawnSlide(pixels, None, float(row["mpp"])))
            if plain.percent_positive is None:
                continue
            for change, (relight, scale) in CHANGES.items():
                changed = (255 * relight(pixels / np.float32(255))).round().clip(0, 255).astype(np.uint8)
                result = allred.analyze(DrawnSlide(changed, None, scale * float(row["mpp"])))
                case = f"{row['image']}, {change}"
                moved[case] = abs(result.counts.percent_positive - plain.percent_positive)
                declined += [f"{case}: {f.code}" for f in result.flags if f.declines and f.from_image]
    return {
        "cases": len(moved),
        "median": round(float(np.median(list(moved.values()))), 1),
        "largest": {case: round(moved[case], 1) for case in sorted(moved, key=moved.get)[-3:]},
        "declined": declined,
    }
