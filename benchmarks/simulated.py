"""Checks on re-stained real tissue: graded series with known truth, and the tumour call under DAB."""

import csv
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

import allred
from allred import scoring
from allred.cells import count_grades
from allred.evaluation.matching import match_points
from allred.stains import DAB
from benchmarks.artefacts import artefacts
from benchmarks.restained import PIXEL_SIZE_UM, Tissue, brown_turned_blue, read_field, without_dab

PERCENTAGES = (0.5, 2, 5, 15, 50, 95)
DAB_RANGES_OD = {1: (0.22, 0.30), 2: (0.45, 0.55), 3: (0.7, 1.2)}
CASTS_OD = (0, 0.15)


@dataclass(frozen=True)
class Case:
    percent: float
    grade: int
    cast_od: float
    true_allred: int
    true_status: str
    result: allred.Result


def analyze_pixels(rgb: np.ndarray, **settings) -> allred.Result:
    with TemporaryDirectory() as folder:
        path = Path(folder, "field.jpg")
        Image.fromarray(rgb).save(path, quality=92)
        return allred.analyze(path, settings=allred.Settings(pixel_size_um=PIXEL_SIZE_UM, **settings))


def graded_series(tissue: Tissue, tumor_only: bool = False) -> list[Case]:
    """Nuclei of every kind are painted alike, which tests the reading of the stain.

    With `tumor_only`, as in a real ER stain, every other nucleus that is taken for tumour dilutes the result.
    """
    random, cases = np.random.default_rng(0), []
    tumor = np.flatnonzero(tissue.tumor | (not tumor_only))
    for (percent, grade), cast_od in product([(0, 1), *product(PERCENTAGES, DAB_RANGES_OD)], CASTS_OD):
        positive = random.choice(tumor, round(len(tumor) * percent / 100), replace=False)
        dab_od, grades = np.zeros(len(tissue.tumor)), np.zeros(len(tissue.tumor), np.uint8)
        dab_od[positive], grades[positive] = random.uniform(*DAB_RANGES_OD[grade], len(positive)), grade
        result = analyze_pixels(tissue.stained(dab_od, cast_od))
        truth = count_grades(grades[tumor])
        true_allred = scoring.allred_score(truth, result.run.method).total
        cases.append(
            Case(percent, grade, cast_od, true_allred, scoring.status(truth, result.run.marker), result)
        )
    return cases


def under_artefacts(tissue: Tissue) -> dict[str, allred.Result]:
    unstained = np.zeros(len(tissue.tumor))
    return {
        name: analyze_pixels(tissue.stained(unstained, 0, density)) for name, density in artefacts(tissue)
    }


def tumor_call_changes(folder: Path) -> dict[str, float]:
    """The share of nuclei whose call changes when their DAB is removed, and when all are then given some."""
    random, changed = np.random.default_rng(0), {"removing": [], "adding": []}
    for row in csv.DictReader((folder / "images.csv").read_text().splitlines()):
        if row["split"] == "train":
            continue
        rgb = read_field(folder / row["image"], float(row["mpp"]))
        scanned = analyze_pixels(rgb).cells
        blue_rgb = brown_turned_blue(rgb)
        nuclei = Tissue.of(without_dab(rgb), scanned.x_px, scanned.y_px, scanned.tumor)
        dab = nuclei.painted(random.uniform(0.22, 1.2, len(scanned)))
        brown_rgb = (blue_rgb * 10 ** -(dab[..., None] * DAB)).round().astype(np.uint8)
        blue, brown = analyze_pixels(blue_rgb).cells, analyze_pixels(brown_rgb).cells
        for change, (before, after) in {"removing": (scanned, blue), "adding": (blue, brown)}.items():
            first, second = match_points(*(np.c_[c.x_px, c.y_px] for c in (before, after)), 3 / PIXEL_SIZE_UM)
            changed[change].extend(before.tumor[first] != after.tumor[second])
    return {change: float(np.mean(values)) for change, values in changed.items()}
