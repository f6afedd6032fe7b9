"""Checks on re-stained real tissue: a graded series with known truth, and artefacts."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

import allred
from allred import scoring
from allred.cells import count_grades
from benchmarks.artefacts import artefacts
from benchmarks.restained import PIXEL_SIZE_UM, Tissue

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


def graded_series(tissue: Tissue) -> list[Case]:
    """Only tumour nuclei are painted, as in a real ER stain, so any other nucleus in the count dilutes it."""
    random, cases = np.random.default_rng(0), []
    tumor = np.flatnonzero(tissue.tumor)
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
