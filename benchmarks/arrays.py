"""Microarrays built from real cores: their scores, the time that they take, and the index of a large study.

Usage: python benchmarks/arrays.py DATA/cores OUT [scores] [speed] [index]
"""

import resource
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import tifffile
from msgspec.structs import replace
from PIL import Image

from allred import Settings, analyze
from allred.study.catalogue import publish, read_entries

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.study.arrays import build_array, in_fragments

GLASS = (233, 233, 235)
CORE_PIXEL_UM = 0.23


def save_slide(pixels: np.ndarray, path: Path, pixel_um: float) -> Path:
    """A JPEG pyramid, as a scanner writes it."""
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for level in range(3):
            per_cm = (1e4 / pixel_um / 4**level,) * 2
            options = {"tile": (256, 256), "compression": "jpeg", "subfiletype": int(level > 0)}
            file.write(pixels, resolution=per_cm, resolutionunit="CENTIMETER", **options)
            pixels = cv2.resize(pixels, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    return path


def cpu_seconds(*arguments: object) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(
        [sys.executable, "-m", "allred", "score", *map(str, arguments)], stdout=subprocess.DEVNULL, check=True
    )
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def scores(files: list[Path], out: Path) -> None:
    """Eleven cores on a tilted grid of 3 by 4, with touching ones, and two in fragments."""
    rng, cores, alone = np.random.default_rng(0), {}, []
    for number, place in enumerate(place for place in np.ndindex(3, 4) if place != (1, 1)):
        pixels = np.rot90(np.asarray(Image.open(files[number % len(files)])), number // len(files)).copy()
        cores[place] = in_fragments(pixels, rng, GLASS) if number in (3, 9) else pixels
        Image.fromarray(cores[place]).save(out / "alone.png", compress_level=0)
        alone.append(analyze(out / "alone.png", settings=Settings(pixel_size_um=CORE_PIXEL_UM)))
    slide, _ = build_array(cores, pitch=1.0, tilt=4, jitter=0.05, pixel_um=CORE_PIXEL_UM, white=GLASS)
    cpu_seconds(slide.save(out / "real.tif"), "--tma", "--out", out / "scores")
    print("core  alone  in the array")
    for entry, own in zip(read_entries(out / "scores"), alone, strict=True):
        assert entry.summary
        percents = own.counts.percent_positive, entry.summary.counts.percent_positive
        print(
            f"{entry.core:4} {percents[0]:6.1f} {percents[1]:6.1f}",
            own.status,
            entry.status,
            *(f.code for f in entry.flags),
        )


def speed(files: list[Path], out: Path) -> None:
    """300 cores of 0.6 mm, with their reports, against plain tissue."""
    side_px, pixel_um, pitch = 1300, 0.5, 1.15
    real = [np.asarray(Image.open(file).resize((side_px,) * 2, Image.Resampling.BOX)) for file in files]
    cores = {place: real[number % len(real)] for number, place in enumerate(np.ndindex(15, 20))}
    array = save_slide(
        build_array(cores, pitch=pitch, tilt=1, white=GLASS)[0].pixels, out / "array.tif", pixel_um
    )
    seconds = cpu_seconds(array, "--tma", "--out", out / "array")
    entries = read_entries(out / "array")
    area_px = sum(entry.summary.outlines()[0].geometry.area for entry in entries if entry.summary)
    print(f"{len(entries)} cores, {area_px * pixel_um**2 / 1e6:.0f} mm2: {seconds:.1f} s of CPU")

    middles = np.hstack([core[250:-250, 250:-250] for core in real])

    def section(name: str, area_px: float) -> Path:
        side = round(area_px**0.5)
        pixels = np.tile(middles, (side // len(middles) + 1, side // middles.shape[1] + 1, 1))[:side, :side]
        pixels = cv2.copyMakeBorder(pixels, *[500] * 4, cv2.BORDER_CONSTANT, value=GLASS)
        return save_slide(pixels, out / name, pixel_um)

    for label, image in {
        "The same slide without --tma": array,
        "A section with as much tissue": section("tissue.tif", area_px),
        "A section on as much ground": section("ground.tif", len(cores) * (pitch * side_px) ** 2),
    }.items():
        plain = cpu_seconds(image, "--out", out / "plain")
        print(f"{label}: {plain:.1f} s. Ratio {seconds / plain:.2f}")


def index(_files: list[Path], out: Path) -> None:
    """2,000 rows, as copies of what `scores` wrote."""
    from playwright.sync_api import sync_playwright

    study, cores = out / "large", read_entries(out / "scores")
    entries = []
    for number in range(2000):
        core, name = cores[number % len(cores)], f"case-{number}.svs"
        (study / name).mkdir(parents=True)
        for file in "result.json", "thumbnail.jpg":
            (study / name / file).hardlink_to(out / "scores" / core.folder / file)
        entries.append(replace(core, image=name, folder=name, core="", patient=f"P{number // 2}"))
    start = time.process_time()
    publish(study, entries)
    print(f"Tables and index: {time.process_time() - start:.2f} s of CPU")
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path="/usr/bin/chromium").new_page()
        frame = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
        for label, step in {
            "Open": lambda: page.goto((study / "index.html").absolute().as_uri()),
            "Jump to the end": lambda: page.evaluate("scrollTo(0, document.body.scrollHeight)"),
            "Filter": lambda: page.fill("#filter", "P77"),
        }.items():
            start = time.perf_counter()
            step()
            page.evaluate(frame)
            print(f"{label}: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    data, folder = map(Path, sys.argv[1:3])
    folder.mkdir(parents=True, exist_ok=True)
    for measure in scores, speed, index:
        if measure.__name__ in sys.argv[3:] or len(sys.argv) == 3:
            measure(sorted(data.glob("*.jpg")), folder)
