"""What teaching gains on `shidc`, and what it costs: python -m benchmarks.training FOLDER"""

import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import allred
from allred.tables.points import Points
from allred.training.labelled import LabelledSlide
from allred.training.options import TrainingOptions
from allred.training.sets import read_sets
from allred.training.trainer import train

_LEAST_TUMOR_DOTS = 50


def patients(folder: Path) -> list[LabelledSlide]:
    return [replace(s, patient=Path(s.name).name.split("_")[1], is_test=False) for s in read_sets([folder])]


def three_and_three(
    folder: Path, scratch: Path, from_percent: bool = False
) -> Iterator[tuple[tuple[str, ...], float, float]]:
    """For each three patients taught, the others' mean error in percent positive: before, and after."""
    slides = patients(folder)
    judged = [slide for slide in slides if (slide.dots.positive >= 0).sum() >= _LEAST_TUMOR_DOTS]
    shipped = {slide: _error(slide, None) for slide in judged}
    for taught in combinations(sorted({slide.patient for slide in slides}), 3):
        lessons = [slide for slide in slides if slide.patient in taught]
        if from_percent:
            lessons = [replace(s, dots=Points.of([], []), percent_positive=_percent(s)) for s in lessons]
        train(lessons, scratch / "model", TrainingOptions(overwrite=True))
        others = [slide for slide in judged if slide.patient not in taught]
        errors = [(shipped[slide], _error(slide, scratch / "model")) for slide in others]
        before, after = np.mean(errors, axis=0).tolist()
        yield taught, before, after


def _percent(slide: LabelledSlide) -> float:
    return 100 * float(slide.dots.positive[slide.dots.positive >= 0].mean())


def _error(slide: LabelledSlide, model: Path | None) -> float:
    result = allred.analyze(
        slide.slide, settings=allred.Settings(model=model, pixel_size_um=slide.pixel_size_um)
    )
    return abs(result.counts.percent_positive - _percent(slide))


def main(shared: Path) -> None:
    folder = shared / "data" / "shidc"
    with TemporaryDirectory() as scratch:
        started = time.process_time()
        train(patients(folder)[:10], Path(scratch, "timed"))
        print(f"Ten fields: {time.process_time() - started:.1f} s of CPU")
        for from_percent in False, True:
            rows = list(three_and_three(folder, Path(scratch), from_percent))
            for taught, before, after in rows:
                print(*taught, f"{before:5.1f} {after:5.1f}")
            errors = np.array([row[1:] for row in rows])
            print(
                f"From {'percentages' if from_percent else 'dots'}, before and after: mean "
                f"{errors.mean(axis=0).round(2)}, median {np.median(errors, axis=0).round(2)}, "
                f"splits at 3 or less {(errors <= 3).sum(axis=0)}"
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
