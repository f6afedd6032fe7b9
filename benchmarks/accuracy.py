"""Every figure in docs/accuracy.md: python -m benchmarks.accuracy ../shared [--method NAME]"""

import argparse
import csv
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import shapely

import allred
from benchmarks import restained, simulated

SETS = ("endonuke", "endonuke-40x", "two-readers", "bcdata", "cores")
LYMPH_NODE_TEST_ROWS = allred.Region(shapely.box(0, 6000, 18743, 15077), "Rows from 6000 down")


def referee(shared: Path, name: str, *options: str) -> dict[str, float]:
    """Run `allred score` on a set's test images, and hand its tables to the referee."""
    folder = shared / "data" / name
    images = [row for row in _rows(folder / "images.csv") if row["split"] != "train"]
    with TemporaryDirectory() as scratch:
        out, pooled = Path(scratch), Path(scratch, "pooled.csv")
        for mpp in {row["mpp"] for row in images}:
            files = [folder / row["image"] for row in images if row["mpp"] == mpp]
            _run("-m", "allred", "score", *files, "--mpp", mpp, "--out", out, *options)
        declined = 0
        with pooled.open("w", newline="") as file:
            writer = csv.DictWriter(file, ["image", "x", "y", "tumor", "grade"], extrasaction="ignore")
            writer.writeheader()
            for row in images:
                writer.writerows(cell | row for cell in _rows(out / row["image"] / "cells.csv"))
                flags = json.loads((out / row["image"] / "result.json").read_text())["flags"]
                declined += any(flag["declines"] and flag["code"] != "too_few_cells" for flag in flags)
        return json.loads(_run(shared / "tools" / "referee.py", folder, pooled)) | {"declined": declined}


def lymph_node(data: Path, **settings) -> dict:
    slide = data / "slides" / "lymph-node-keratin.tif"
    result = allred.analyze(slide, [LYMPH_NODE_TEST_ROWS], allred.Settings(**settings))
    found = result.counts_all_nuclei
    return {
        "nuclei": found.total,
        "percent_called_positive": round(found.percent_positive, 3),
        "percent_called_tumor": round(100 * result.counts.total / found.total, 2),
        "tumor_positive": result.counts.positive,
        "status": result.status.value,
        "allred": result.allred and result.allred.total,
    }


def two_scanners(data: Path, **settings) -> dict:
    first, second = (
        allred.analyze(data / "slides" / f"OS-2-{name}.ome.tif", settings=allred.Settings(**settings)).counts
        for name in ("ndpi", "vsi")
    )

    def relative(a: float, b: float) -> float:
        return round(200 * abs(a - b) / (a + b), 1)

    return {
        "percent_positive": [round(first.percent_positive, 1), round(second.percent_positive, 1)],
        "points_apart": round(abs(first.percent_positive - second.percent_positive), 1),
        "count_percent_apart": relative(first.total, second.total),
        "h_score_percent_apart": relative(first.h_score, second.h_score),
    }


def print_series(name: str, cases: list[simulated.Case]) -> None:
    print(
        f"simulated {name}: {len(cases)} cases of {min(c.result.counts.total for c in cases)} nuclei or more"
    )
    statuses = Counter((str(case.true_status), str(case.result.status)) for case in cases)
    totals = Counter((case.true_allred, case.result.allred and case.result.allred.total) for case in cases)
    for title, table in ("status", statuses), ("Allred", totals):
        print(
            f"  {title}, true>found:",
            ", ".join(f"{t}>{f} {n}" for (t, f), n in sorted(table.items(), key=str)),
        )
    for case in cases:
        found, codes = case.result, [flag.code for flag in case.result.flags]
        if found.status != case.true_status or not found.allred or found.allred.total != case.true_allred:
            print(f"  {case.percent}% grade {case.grade} cast {case.cast_od}: {found.counts}", *codes)


def _rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines()))


def _run(*arguments) -> str:
    return subprocess.run(
        [sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True
    ).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder that holds data/ and tools/referee.py")
    parser.add_argument("--method", default="default")
    arguments = parser.parse_args()
    data, method = arguments.shared / "data", arguments.method

    for name in SETS:
        print(name, referee(arguments.shared, name, "--method", method), flush=True)
    print("two scanners", two_scanners(data, method=method))
    print("lymph node", lymph_node(data, method=method), flush=True)
    if method == "default":
        print("lymph node, all nuclei", lymph_node(data, all_nuclei=True))
        for name in "bcdata", "two-readers", "endonuke":
            print(f"tumour call changed in {name}", simulated.tumor_call_changes(data / name), flush=True)
        for source in restained.breast, restained.prostate:
            for name, result in simulated.under_artefacts(source(data)).items():
                percent, total = result.counts.percent_positive, result.allred and result.allred.total
                print(f"unstained {source.__name__}, {name}: {result.status}, {percent:.2f}%, Allred {total}")
        print_series("breast", simulated.graded_series(restained.breast(data)))
        print_series("prostate", simulated.graded_series(restained.prostate(data)))
        print_series("breast, tumour only", simulated.graded_series(restained.breast(data), tumor_only=True))


if __name__ == "__main__":
    main()
