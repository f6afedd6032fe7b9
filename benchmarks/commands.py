"""CPU time of the commands that work on results and cohorts, as whole processes, on small and large inputs.

Usage: python benchmarks/commands.py [cells] [cases] [images]
"""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from allred import __version__
from allred.assessment import assess
from allred.cells import Cells
from allred.regions.areas import Region
from allred.report import files
from allred.result import Result, Run
from allred.settings import Marker, MethodName
from allred.slides.synthetic import draw_slide

PIXEL_UM = 0.25
SPACING_UM = 5  # packed lymphocytes: the hardest case for matching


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
    x_px, y_px = random.normal([cells.x_px, cells.y_px], 1 / PIXEL_UM).round(1)
    return replace(cells, x_px=x_px, y_px=y_px)[random.random(len(cells)) < 0.95]


def write_table(cells: Cells, path: Path) -> None:
    grade = np.array(list("NWMS"))[cells.grade]
    rows = zip(cells.x_px.tolist(), cells.y_px.tolist(), cells.tumor.tolist(), grade.tolist(), strict=True)
    path.write_text("x,y,tumor,grade\n" + "".join(f"{x},{y},{tumor},{g}\n" for x, y, tumor, g in rows))


def timed(label: str, *arguments: object) -> None:
    before_s = sum(os.times()[2:4])
    subprocess.run(
        [sys.executable, "-m", "allred", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL
    )
    print(f"  {label:<26}{sum(os.times()[2:4]) - before_s:6.1f} s", flush=True)


def cells(count: int, folder: Path, random: np.random.Generator) -> None:
    result = synthetic_result(count, random)
    files.write_result(result, folder)
    write_table(second_reader(result.cells, random), folder / "truth.csv")
    timed("compare", "compare", folder, folder / "truth.csv", "--all-nuclei")
    timed("override", "override", folder, "--by", "A", "--percent", 80, "--intensity", "weak")
    edited = replace(result.cells, grade=np.where(random.random(count) < 0.01, 0, result.cells.grade))
    write_table(edited[random.random(count) < 0.99], folder / files.CELLS_CSV)
    timed("rescore", "rescore", folder / files.CELLS_CSV, "--out", folder / "new")


def cases(count: int, folder: Path, random: np.random.Generator) -> None:
    """Results of 200 nuclei each. The person's files name the images without their extension."""
    result = synthetic_result(200, random)
    record, table = files.result_json(result), files.cells_csv(result)
    reads, points = ["image,percent,first Allred,second Allred"], ["image,x,y"]
    for case in range(count):
        (folder / f"{case}.svs").mkdir()
        (folder / f"{case}.svs" / files.RESULT_JSON).write_bytes(record)
        (folder / f"{case}.svs" / files.CELLS_CSV).write_bytes(table)
        reads.append(f"{case},{random.integers(70, 100)},{random.integers(6, 9)},{random.integers(6, 9)}")
        points += [f"{case},{x},{y}" for x, y in zip(result.cells.x_px, result.cells.y_px, strict=True)]
    (folder / "reads.csv").write_text("\n".join(reads))
    (folder / "points.csv").write_text("\n".join(points))
    timed("validate", "validate", folder, folder / "reads.csv", "--reader", "first", "--out", folder / "page")
    timed("agreement", "agreement", folder / "reads.csv", "--plot", folder / "plot.png")
    timed("compare", "compare", folder, folder / "points.csv")


def images(count: int, folder: Path, random: np.random.Generator) -> None:
    """Drawn fields of 0.1 mm2."""
    slides, sheet = folder / "slides", folder / "sheet.csv"
    slides.mkdir()
    field = draw_slide(640, 640).save(folder / "field.tif")
    for number in range(count):
        (slides / f"{number}.tif").hardlink_to(field)
    sheet.write_text("image,patient\n" + "".join(f"{n},P{n // 2}\n" for n in range(count)))
    timed("score FOLDER", "score", slides, "--out", folder / "plain")
    timed("score --sheet", "score", slides, "--sheet", sheet, "--out", folder / "study")
    timed("again, all finished", "score", slides, "--sheet", sheet, "--out", folder / "study")
    timed("override, with the tables", "override", folder / "study/0.tif", "--by", "A", "--percent", 0)


if __name__ == "__main__":
    for measure, counts in {cells: (1000, 1_000_000), cases: (40, 2000), images: (2, 100)}.items():
        for size in counts if measure.__name__ in sys.argv or len(sys.argv) == 1 else ():
            print(f"{size:,} {measure.__name__}")
            with tempfile.TemporaryDirectory() as scratch:
                measure(size, Path(scratch), np.random.default_rng(0))
