"""Time `allred rescore`, `allred compare` and the report on a million synthetic cells.

    python benchmarks/million_cells.py [CELLS]

The commands are timed as whole processes. Exits with 1 if any step takes ten seconds or more.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from allred import __version__
from allred.assessment import assess
from allred.cells import Cells
from allred.evaluation.matching import match_points
from allred.regions.areas import Region
from allred.report import files
from allred.report.page import render_report
from allred.result import Result, Run
from allred.settings import Marker, MethodName
from allred.slides.slide import Box, Rgb
from allred.slides.synthetic import draw_slide

TARGET_S = 10
PIXEL_UM = 0.25
SPACING_UM = 5  # packed lymphocytes: the hardest case for matching


class RepeatedField:
    """A slide of any size for the report's pictures: one drawn field, over and over. It costs no decoding."""

    name, pixel_size, bounds_origin_px, waiting_readers = "synthetic", None, (0, 0), 0

    def __init__(self, side_px: int) -> None:
        self.width_px = self.height_px = side_px
        self.notes: dict[str, str] = {}
        self._pixels = draw_slide().pixels

    def read(self, box: Box, reduction: int) -> Rgb:
        rows, columns = np.ogrid[box.top : box.bottom : reduction, box.left : box.right : reduction]
        return self._pixels[rows % self._pixels.shape[0], columns % self._pixels.shape[1]]

    def overview(self, max_side_px: int) -> Rgb:
        return self.read(Box(0, 0, max_side_px, max_side_px), 1)


def synthetic_result(count: int, random: np.random.Generator) -> Result:
    side = int(np.ceil(count**0.5))
    y_px, x_px = (
        (np.divmod(np.arange(count), side) + random.uniform(0.3, 0.7, (2, count))) * SPACING_UM / PIXEL_UM
    )
    dab_od = random.uniform(0, 0.8, count)
    cells = Cells.of(x_px.round(1), y_px.round(1), dab_od // 0.2, random.random(count) < 0.8, dab_od)
    width_px = int(side * SPACING_UM / PIXEL_UM)
    halves = [shapely.box(left, 0, left + width_px / 2, width_px) for left in (0, width_px / 2)]
    run = Run(
        marker=Marker.ER,
        method=MethodName.DEFAULT,
        software_version=__version__,
        grade_limits_od=(0.2, 0.4, 0.6),
        image="synthetic",
        width_px=width_px,
        height_px=width_px,
        pixel_size_um=PIXEL_UM,
    )
    return assess(cells, [Region(half, f"Half {n}") for n, half in enumerate(halves, 1)], run)


def second_reader(cells: Cells, random: np.random.Generator) -> Cells:
    """Misses 5% of the nuclei, and marks the others about 1 um off."""
    x_px, y_px = (np.array([cells.x_px, cells.y_px]) + random.normal(0, 1 / PIXEL_UM, (2, len(cells)))).round(
        1
    )
    return replace(cells, x_px=x_px, y_px=y_px)[random.random(len(cells)) < 0.95]


def write_table(cells: Cells, path: Path) -> None:
    grade = np.array(list("NWMS"))[cells.grade]
    rows = zip(cells.x_px.tolist(), cells.y_px.tolist(), cells.tumor.tolist(), grade.tolist(), strict=True)
    path.write_text("x,y,tumor,grade\n" + "".join(f"{x},{y},{tumor},{g}\n" for x, y, tumor, g in rows))


def timed(label: str, step: Callable[[], object]) -> float:
    start_s, start_cpu_s = time.perf_counter(), sum(os.times()[:4])
    step()
    wall_s = time.perf_counter() - start_s
    print(f"{label:<10}{wall_s:6.1f} s  {sum(os.times()[:4]) - start_cpu_s:6.1f} CPU s", flush=True)
    return wall_s


def command(*arguments: object) -> Callable[[], object]:
    line = [sys.executable, "-m", "allred", *map(str, arguments)]
    return lambda: subprocess.run(line, check=True, stdout=subprocess.DEVNULL)


def main(count: int) -> int:
    random = np.random.default_rng(0)
    result = synthetic_result(count, random)
    cells, truth = result.cells, second_reader(result.cells, random)
    edited = replace(cells, grade=np.where(random.random(len(cells)) < 0.01, 0, cells.grade))
    both_um = [np.column_stack([side.x_px, side.y_px]) * PIXEL_UM for side in (cells, truth)]
    slide = RepeatedField(result.run.width_px or 0)
    print(f"{len(cells):,} cells")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files.write_result(result, folder)
        write_table(truth, folder / "truth.csv")
        write_table(edited[random.random(len(cells)) < 0.99], folder / files.CELLS_CSV)
        times_s = [
            timed("matching", lambda: match_points(*both_um, 3)),
            timed("report", lambda: render_report(result, slide)),
            timed("compare", command("compare", folder, folder / "truth.csv", "--all-nuclei")),
            timed("rescore", command("rescore", folder / files.CELLS_CSV, "--out", folder / "new")),
        ]
    return int(max(times_s) >= TARGET_S)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000))
