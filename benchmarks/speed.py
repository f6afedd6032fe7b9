"""Whole-process times against a yardstick from the same run: python -m benchmarks.speed FOLDER

The yardstick is one thread of OpenSlide reading all of the lymph-node slide in 2048 px squares.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import cv2
import numpy as np
import openslide
import simplejpeg
import tifffile

LARGE_SHAPE_PX = (80_000, 200_000)
LARGE_PIXEL_UM = 0.243
STORED_TILE_PX = 512


class Measured(NamedTuple):
    seconds: float
    peak_mb: float


def yardstick_seconds(slide_path: Path) -> float:
    started = time.perf_counter()
    with openslide.OpenSlide(slide_path) as slide:
        width, height = slide.dimensions
        for top in range(0, height, 2048):
            for left in range(0, width, 2048):
                slide.read_region((left, top), 0, (min(2048, width - left), min(2048, height - top)))
    return time.perf_counter() - started


def measure(*arguments) -> Measured:
    """The command runs in one process, so its peak is the whole of its memory."""
    # GNU time is small, whereas a child forked from here would inherit this process's peak.
    command = ["/usr/bin/time", "-f", "%M", sys.executable, "-m", "allred", *map(str, arguments)]
    started = time.perf_counter()
    finished = subprocess.run(command, check=True, capture_output=True, text=True)
    return Measured(time.perf_counter() - started, int(finished.stderr.split()[-1]) / 1000)


def score(image: Path, *options, repeats: int = 1) -> tuple[Measured, dict]:
    runs = []
    for _ in range(repeats):
        with TemporaryDirectory() as out:
            runs.append(measure("score", image, "--out", out, *options))
            result = json.loads(Path(out, image.name, "result.json").read_text())
    return statistics.median_low(runs), result


def write_large_slide(path: Path, tissue: np.ndarray, tissue_mm2: float, pixel_um: float) -> None:
    """A JPEG pyramid of glass, with a square of real tissue repeated over one part of it."""
    tissue = cv2.resize(tissue, None, fx=LARGE_PIXEL_UM / pixel_um, fy=LARGE_PIXEL_UM / pixel_um)
    tissue = cv2.copyMakeBorder(tissue, *[0, 2048 - len(tissue)] * 2, cv2.BORDER_REFLECT)
    repeat = tissue.shape[0] // STORED_TILE_PX
    side_px = round(1000 * tissue_mm2**0.5 / pixel_um / 8192) * 8192
    rows_px = round(tissue_mm2 * 1e6 / pixel_um**2 / side_px)
    left_px = top_px = 8192
    glass_rgb = np.percentile(tissue.reshape(-1, 3), 99, axis=0).astype(np.uint8)

    def tiles(reduction: int):
        period = cv2.resize(tissue, None, fx=1 / reduction, fy=1 / reduction, interpolation=cv2.INTER_AREA)
        encoded, steps = {}, np.arange(STORED_TILE_PX)
        for top in range(0, LARGE_SHAPE_PX[0] // reduction, STORED_TILE_PX):
            on_rows = ((top + steps) * reduction - top_px) // rows_px == 0
            for left in range(0, LARGE_SHAPE_PX[1] // reduction, STORED_TILE_PX):
                on_columns = ((left + steps) * reduction - left_px) // side_px == 0
                phase = top // STORED_TILE_PX % repeat, left // STORED_TILE_PX % repeat
                key = (*phase, on_rows.tobytes(), on_columns.tobytes())
                if key not in encoded:
                    pixels = period[(top + steps) % len(period)][:, (left + steps) % len(period)]
                    pixels = np.where((on_rows[:, None] & on_columns)[..., None], pixels, glass_rgb)
                    encoded[key] = simplejpeg.encode_jpeg(
                        np.ascontiguousarray(pixels), 80, colorsubsampling="420"
                    )
                yield encoded[key]

    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for reduction in 1, 4, 16, 32:
            tiff.write(
                tiles(reduction),
                shape=(*(side // reduction for side in LARGE_SHAPE_PX), 3),
                dtype=np.uint8,
                tile=(STORED_TILE_PX,) * 2,
                compression="jpeg",
                photometric="ycbcr",
                subfiletype=int(reduction > 1),
                resolution=(1e4 / pixel_um / reduction,) * 2,
                resolutionunit="centimeter",
                metadata=None,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder that holds data/")
    parser.add_argument("--papers", action="store_true", help="time the papers' methods too")
    arguments = parser.parse_args()
    data = arguments.shared / "data"
    lymph_node = data / "slides" / "lymph-node-keratin.tif"

    yardstick = statistics.median(yardstick_seconds(lymph_node) for _ in range(3))
    print(f"{len(os.sched_getaffinity(0))} cores; yardstick {yardstick:.2f} s")

    def report(name: str, run: Measured, more: str = "") -> None:
        ratio = run.seconds / yardstick
        print(f"{name}: {ratio:.2f} yardsticks, {run.seconds:.2f} s, {run.peak_mb:.0f} MB {more}", flush=True)

    report("--help", statistics.median_low(measure("--help") for _ in range(5)))
    report("lymph node", score(lymph_node, repeats=5)[0])
    for method in ("fauzi2022", "sarikoc2013") if arguments.papers else ():
        report(f"lymph node, {method}", score(lymph_node, "--method", method)[0])

    core = cv2.imread(str(data / "cores" / "07.jpg"), cv2.IMREAD_COLOR_RGB)[526:2574, 526:2574]
    with TemporaryDirectory() as scratch:
        field = Path(scratch, "field.jpg")
        field.write_bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(core[:1536]), 90))
        report("2048 x 1536 field", score(field, "--mpp", LARGE_PIXEL_UM, repeats=5)[0])
        for tissue_mm2, pixel_um in (
            (20, LARGE_PIXEL_UM),
            *((200, um) for um in (LARGE_PIXEL_UM, 0.263, 0.345)),
        ):
            write_large_slide(Path(scratch, "large.tif"), core, tissue_mm2, pixel_um)
            run, result = score(Path(scratch, "large.tif"))
            nuclei = sum(result["counts_all_nuclei"].values())
            report(
                f"large slide, {tissue_mm2} mm2 at {pixel_um} um",
                run,
                f"{tissue_mm2 / run.seconds:.1f} mm2/s, {nuclei} nuclei",
            )


if __name__ == "__main__":
    main()
