"""Every figure in docs/accuracy.md: python -m benchmarks.accuracy FOLDER [--method NAME]"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
import shapely

import allred
from benchmarks import examples, measures, restained, robustness, simulated

SETS = ("outlined", "shidc", "bcdata", "cores", "endonuke", "endonuke-40x", "two-readers")
STAIN_CASES = (
    "data/outlined/pr-strong.tif",
    "data/outlined/camera-ki67.tif",
    "cases/all-strong.tif",
    "cases/all-strong-some-blue.tif",
    "cases/scanner-a.tif",
    "cases/scanner-b.tif",
    "cases/plain.tif",
    "cases/vivid.tif",
    "cases/small-cells.tif",
    "cases/carbon.tif",
    "data/slides/pancreas-cytoplasm.tif",
    "data/slides/stomach-bacteria.tif",
)
LYMPH_NODE_TEST_ROWS = allred.Region(shapely.box(0, 6000, 18743, 15077), "Rows from 6000 down")


def on_set(data: Path, name: str, **settings) -> dict[str, float]:
    return measures.figures(data / name, measures.scored_fields(data / name, **settings))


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


def print_series(cases: list[simulated.Case]) -> None:
    ratios = sorted(case.result.counts.percent_positive / case.percent for case in cases if case.percent)
    print(
        f"simulated series: {len(cases)} cases; percent found over true {ratios[0]:.2f} to {ratios[-1]:.2f}"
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder that holds data/ and cases/")
    parser.add_argument("--method", default="default")
    arguments = parser.parse_args()
    data, method = arguments.shared / "data", arguments.method

    for name in SETS:
        print(name, on_set(data, name, method=method), flush=True)
    print("two scanners", two_scanners(data, method=method))
    print("lymph node", lymph_node(data, method=method), flush=True)
    if method == "default":
        print("lymph node, all nuclei", lymph_node(data, all_nuclei=True))
        print("shidc at 0.16 um", on_set(data, "shidc", pixel_size_um=0.16))
        for path in STAIN_CASES:
            result = allred.analyze(arguments.shared / path)
            print(path, result.status, result.counts, result.allred, *(flag.code for flag in result.flags))
        print(
            "examples",
            {k: np.nanmean(v, axis=0).round(3).tolist() for k, v in examples.kept_shares(data).items()},
        )
        print("changed scans", robustness.moves(data), flush=True)
        for source in restained.breast, restained.prostate:
            for name, result in simulated.under_artefacts(source(data)).items():
                percent, total = result.counts.percent_positive, result.allred and result.allred.total
                print(f"unstained {source.__name__}, {name}: {result.status}, {percent:.2f}%, Allred {total}")
        print_series(simulated.graded_series(restained.breast(data)))


if __name__ == "__main__":
    main()
