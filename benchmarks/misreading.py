"""How often wrong pixel sizes and wrong colours are declined, and right ones are not, on real tissue.

python -m benchmarks.misreading DATA
"""

import csv
import json
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np

from allred.methods.nuclear_size import size_flags
from allred.slides.opening import open_slide
from allred.slides.pixel_size import COARSEST_UM, FINEST_UM
from allred.slides.scaled import ScaledSlide
from allred.slides.slide import Box, PixelSize, Slide
from allred.slides.survey import Survey
from allred.slides.synthetic import DrawnSlide
from benchmarks.robustness import CHANGES

DAB_SETS = ("bcdata", "shidc", "outlined", "cores", "two-readers", "endonuke", "endonuke-40x")
EOSIN_SETS_UM = {"brca-m2c": 0.5, "tnbc": 0.25, "brecahad": 0.5, "bcss": 0.5}
FACTORS = {"0.25": 1 / 4, "1/2.54": 1 / 2.54, "0.5": 1 / 2, "2": 2, "2.54": 2.54, "4": 4}
SAMPLE_UM = 0.5
# So that the 241 tiles of one set do not decide the rates of what is wrong.
MOST_SPOILT_OF_A_SET = 13


def _cast(*gains: float) -> Callable[[np.ndarray], np.ndarray]:
    return lambda rgb: (rgb * np.float32(gains)).astype(np.uint8)


DAMAGE = {
    "red and blue exchanged": lambda rgb: rgb[..., [2, 1, 0]],
    "red and green exchanged": lambda rgb: rgb[..., [1, 0, 2]],
    "green and blue exchanged": lambda rgb: rgb[..., [0, 2, 1]],
    "channels rotated left": lambda rgb: rgb[..., [1, 2, 0]],
    "channels rotated right": lambda rgb: rgb[..., [2, 0, 1]],
    "YCbCr read as RGB": lambda rgb: cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]],
    "RGB read as YCbCr": lambda rgb: cv2.cvtColor(rgb[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB),
    "inverted": lambda rgb: ~rgb,
    "green cast": _cast(0.7, 1, 0.7),
    "magenta cast": _cast(1, 0.7, 1),
    "blue cast": _cast(0.6, 0.8, 1),
    "half the light": _cast(0.5, 0.5, 0.5),
}


def images(data: Path) -> Iterator[tuple[str, Path, float | None]]:
    for name in DAB_SETS:
        for row in csv.DictReader((data / name / "images.csv").read_text().splitlines()):
            yield name, data / name / row["image"], float(row["mpp"])
            if name == "shidc":  # its size is an estimate
                yield "shidc at 0.16", data / name / row["image"], 0.16
    for name, size_um in EOSIN_SETS_UM.items():
        yield from ((name, path, size_um) for path in sorted((data / name).glob("*.jpg")))
    yield from (("slides", path, None) for path in sorted((data / "slides").iterdir()))


def surveyed(slide: Slide, size_um: float) -> tuple[ScaledSlide, Survey, PixelSize]:
    size = PixelSize(size_um, size_um, "")
    view = ScaledSlide(slide, size, SAMPLE_UM)
    return view, Survey.of(view, size), size


def doubts_size(slide: Slide, size_um: float) -> bool:
    return any(flag.declines for flag in size_flags(*surveyed(slide, size_um)))


def doubts_colour(pixels: np.ndarray, size_um: float) -> bool:
    _, survey, _ = surveyed(DrawnSlide(np.ascontiguousarray(pixels), None, size_um), size_um)
    return any(flag.declines for flag in survey.flags)


def trials(slide: Slide, size_um: float, is_dab: bool, is_spoilt: bool) -> Iterator[tuple[str, bool]]:
    yield "sound: size", doubts_size(slide, size_um)
    for name, factor in FACTORS.items() if is_spoilt else ():
        if FINEST_UM <= factor * size_um <= COARSEST_UM:
            yield f"size times {name}", doubts_size(slide, factor * size_um)
    if not is_dab:
        return
    pixels = slide.read(Box(0, 0, slide.width_px, slide.height_px), 1)
    yield "sound: colour", doubts_colour(pixels, size_um)
    for name, spoil in DAMAGE.items() if is_spoilt else ():
        yield name, doubts_colour(spoil(pixels), size_um)
    for relight, scale in CHANGES.values() if is_spoilt else ():
        changed = (255 * relight(pixels / np.float32(255))).round().clip(0, 255).astype(np.uint8)
        yield "sound, scanned otherwise: colour", doubts_colour(changed, size_um)
        yield (
            "sound, scanned otherwise: size",
            doubts_size(DrawnSlide(changed, None, size_um), scale * size_um),
        )


def rates(data: Path) -> dict:
    declined, seen, wrongly = defaultdict(list), defaultdict(int), []
    for name, path, size_um in images(data):
        seen[name] += 1
        with open_slide(path) as slide:
            is_spoilt = seen[name] <= MOST_SPOILT_OF_A_SET
            for trial, outcome in trials(
                slide, size_um or slide.pixel_size.x_um, name in DAB_SETS, is_spoilt
            ):
                declined[trial].append(outcome)
                wrongly += [f"{name}/{path.name}, {trial}"] * (outcome and trial.startswith("sound"))
    return {trial: f"{sum(each)} of {len(each)}" for trial, each in declined.items()} | {"wrongly": wrongly}


if __name__ == "__main__":
    cv2.setNumThreads(1)
    print(json.dumps(rates(Path(sys.argv[1])), indent=2))
