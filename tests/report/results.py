"""Results made from known cells, so that no test of the outputs depends on a network's weights."""

import subprocess
import sys
from dataclasses import replace

import numpy as np

from allred.assessment import assess
from allred.cells import Cells
from allred.result import Run
from allred.settings import Marker, MethodName


def run_of(width_px=768, height_px=576, **changes):
    record = {
        "marker": Marker.ER,
        "method": MethodName.DEFAULT,
        "software_version": "0.1.0",
        "grade_limits_od": (0.2, 0.4, 0.6),
        "image": "case.tif",
        "width_px": width_px,
        "height_px": height_px,
        "pixel_size_um": 0.5,
        "pixel_size_source": "as drawn",
    }
    return Run(**record | changes)


def result_of(drawn, regions=(), **run):
    """What a perfect detector would say of a drawn slide."""
    cells = replace(drawn.truth, dab_od=np.float32([0.03, 0.3, 0.5, 0.85])[drawn.truth.grade])
    return assess(cells, regions, run_of(drawn.width_px, drawn.height_px, **run))


def counted_result(counts, regions=(), side_px=700, **run):
    """Tumour nuclei at random places, so many of each grade."""
    rng = np.random.default_rng(0)
    grade = rng.permutation(np.repeat(range(4), counts))
    x_px, y_px = (rng.random((2, len(grade))) * side_px).round(1)
    cells = Cells.of(x_px, y_px, grade, dab_od=0.2 * (grade + 0.01 + 0.98 * rng.random(len(grade))))
    return assess(cells, regions, run_of(side_px, side_px, **run))


class EndlessSlide:
    """One picture over and over, to any size. It keeps the boxes that were read."""

    name, pixel_size, bounds_origin_px = "endless", None, (0, 0)

    def __init__(self, pixels, side_px, waiting_readers=0):
        self.pixels, self.waiting_readers, self.notes, self.reads = pixels, waiting_readers, {}, []
        self.width_px = self.height_px = side_px

    def read(self, box, reduction):
        self.reads.append(box)
        return self._sampled(range(box.top, box.bottom, reduction), range(box.left, box.right, reduction))

    def overview(self, max_side_px):
        return self._sampled(*[np.arange(max_side_px) * self.width_px // max_side_px] * 2)

    def _sampled(self, rows, columns):
        return self.pixels.take(rows, 0, mode="wrap").take(columns, 1, mode="wrap")


def allred_command(*arguments):
    return [sys.executable, "-m", "allred", *map(str, arguments)]


def run_allred(*arguments, **options):
    return subprocess.run(allred_command(*arguments), capture_output=True, text=True, timeout=300, **options)
