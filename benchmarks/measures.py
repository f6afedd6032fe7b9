"""A method's figures on one public set, by whatever its labels allow."""

import csv
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

import allred
from allred.cells import Cells
from allred.evaluation.matching import match_points
from allred.flags import Code

_MATCH_UM = 3.0
# A labelled percentage of fewer nuclei says too little.
_LEAST_LABELS = 50


class Field(NamedTuple):
    listed: dict[str, str]
    """Its row of images.csv."""
    result: allred.Result


def rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines()))


def outlined_areas(folder: Path, image: str) -> dict[str, shapely.Geometry]:
    own = [row for row in rows(folder / "outlines.csv") if row["image"] == image]
    return {
        kind: shapely.union_all(
            [shapely.make_valid(shapely.from_wkt(row["wkt"])) for row in own if row["kind"] == kind]
        )
        for kind in ("tumor", "other")
    }


def scored_fields(folder: Path, pixel_size_um: float | None = None, **settings) -> list[Field]:
    def score(row):
        chosen = allred.Settings(pixel_size_um=pixel_size_um or float(row["mpp"]), **settings)
        return Field(row, allred.analyze(folder / row["image"], settings=chosen))

    return [score(row) for row in rows(folder / "images.csv") if row["split"] != "train"]


def figures(folder: Path, fields: list[Field]) -> dict[str, float]:
    """The nuclei of a declined field count like any others."""
    if (folder / "outlines.csv").exists():
        found = _against_outlines(folder, fields)
    elif (folder / "points.csv").exists():
        found = _against_dots(folder, fields)
    else:
        errors = [_percent(f.result.cells) - float(f.listed["percent_positive"]) for f in fields]
        found = {"percent_error": np.abs(errors).mean()}
    declined = sum(any(f.declines and f.code != Code.TOO_FEW_CELLS for f in r.flags) for _, r in fields)
    return {name: round(float(value), 3) for name, value in found.items()} | {"declined": declined}


def _percent(cells: Cells) -> float:
    return 100 * np.count_nonzero(cells.grade[cells.tumor]) / max(1, cells.tumor.sum())


def _against_outlines(folder: Path, fields: list[Field]) -> dict[str, float]:
    tumor_kept, other_kept, errors = [], [], []
    for listed, result in fields:
        cells, areas = result.cells, outlined_areas(folder, listed["image"])
        in_tumor, in_other = (shapely.contains_xy(area, cells.x_px, cells.y_px) for area in areas.values())
        tumor_kept.append(cells.tumor[in_tumor].sum() / max(1, in_tumor.sum()))
        other_kept.append(cells.tumor[in_other].sum() / max(1, in_other.sum()))
        errors.append(_percent(cells[in_tumor | in_other]) - 100 * np.mean(cells.grade[in_tumor] > 0))
    return {
        "tumor_kept": np.mean(tumor_kept),
        "least_tumor_kept": min(tumor_kept),
        "other_kept": np.mean(other_kept),
        "percent_error": np.abs(errors).mean(),
    }


def _against_dots(folder: Path, fields: list[Field]) -> dict[str, float]:
    """A set that says which nuclei are stained marks the tumour alone, and is set against what was kept."""
    dots, total, errors = rows(folder / "points.csv"), Counter(), []
    has_stain = any(dot["stain"] for dot in dots)
    for listed, result in fields:
        own = [dot for dot in dots if dot["image"] == listed["image"] and (dot["stain"] or not has_stain)]
        labels_um = np.array([(dot["x"], dot["y"]) for dot in own], float).reshape(-1, 2) * float(
            listed["mpp"]
        )
        is_positive = np.array([dot["stain"] == "positive" for dot in own], bool)
        cells = result.cells
        cells_um = np.c_[cells.x_px, cells.y_px] * float(listed["mpp"])
        counted = np.flatnonzero(cells.tumor | (not has_stain))

        labels, found = match_points(labels_um, cells_um[counted], _MATCH_UM)
        agreed = np.sum(is_positive[labels] == (cells.grade[counted[found]] > 0))
        total.update(labels=len(own), found=len(counted), pairs=len(labels), agreed=agreed)
        labels, found = match_points(labels_um, cells_um, _MATCH_UM)
        total.update(zip(is_positive[labels].tolist(), cells.tumor[found].tolist(), strict=True))
        if len(own) >= _LEAST_LABELS:
            errors.append(_percent(cells) - 100 * is_positive.mean())

    detection = {
        "f1": 2 * total["pairs"] / (total["labels"] + total["found"]),
        "precision": total["pairs"] / total["found"],
        "recall": total["pairs"] / total["labels"],
    }
    if not has_stain:
        return detection
    kept = {stain: total[stain, True] / (total[stain, True] + total[stain, False]) for stain in (True, False)}
    return detection | {
        "stain_accuracy": total["agreed"] / total["pairs"],
        "percent_error": np.abs(errors).mean(),
        "kept_as_tumor_positive": kept[True],
        "kept_as_tumor_negative": kept[False],
    }
