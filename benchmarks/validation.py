"""CPU time of `allred validate` on a small and a large study, without the imports."""

import tempfile
import time
from pathlib import Path

import numpy as np

from allred.assessment import assess
from allred.cells import Cells
from allred.evaluation.study_cases import validate_folder
from allred.evaluation.validation_files import validation_files
from allred.report.files import RESULT_JSON, result_json
from allred.result import Run
from allred.settings import Marker, MethodName

RUN = Run(marker=Marker.ER, method=MethodName.DEFAULT, software_version="0", width_px=200, height_px=1)


def main() -> None:
    x_px, random = np.arange(200), np.random.default_rng(0)
    results = [result_json(assess(Cells.of(x_px, 0 * x_px, x_px < 2 * n), [], RUN)) for n in range(101)]
    for cases in 40, 2000, 10_000:
        with tempfile.TemporaryDirectory() as scratch:
            folder, lines = Path(scratch), ["image,percent,intensity"]
            for case, percent in enumerate(random.integers(0, 101, cases)):
                (folder / f"{case}.svs").mkdir()
                (folder / f"{case}.svs" / RESULT_JSON).write_bytes(results[percent])
                lines.append(f"{case},{np.clip(percent + random.integers(-9, 10), 0, 100)},weak")
            (folder / "manual.csv").write_text("\n".join(lines))
            start = time.process_time()
            validation_files(validate_folder(folder, folder / "manual.csv", folder))
            print(f"{cases:>6} cases: {time.process_time() - start:.2f} s")


if __name__ == "__main__":
    main()
