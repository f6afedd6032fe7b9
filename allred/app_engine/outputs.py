"""The output folder. The App Engine fails a run that lacks an output, leaves one blank or adds a file."""

from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from textwrap import wrap

import msgspec
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from allred.app_engine.inputs import Choices, flipped
from allred.display import counts_text, status_text
from allred.report import wording
from allred.report.atomic import write_together
from allred.report.files import cells_csv, result_json
from allred.report.page import render_report
from allred.report.sample_fields import choose_shown
from allred.result import Result
from allred.scoring import Grade
from allred.slides.slide import Slide

Outputs = Mapping[str, str | bytes | Sequence[str]]

_NO_SCORE = dict.fromkeys(("allred_score", "percent_positive", "h_score"), "No score")
# The engine keeps texts in its database, where a column has 255 characters unless declared otherwise.
_TEXT_CHARACTERS = 255


def of_result(result: Result, slide: Slide, choices: Choices) -> Outputs:
    dots, notes = _dots(result, slide, choices)
    figures = _NO_SCORE
    if result.allred is not None:
        figures = {
            "allred_score": wording.allred(result),
            "percent_positive": wording.percent(result.percent_positive),
            "h_score": f"{wording.h_score(result)} of 300",
        }
    return {
        "status": status_text(result.status),
        **figures,
        "cell_counts": counts_text(result.counts),
        "flags": _lines([*(flag.message for flag in result.flags), *notes] or ["None"]),
        "report_html": render_report(result, slide),
        "cells_csv": cells_csv(result),
        "result_json": result_json(result),
        "dots": [shapely.to_geojson(geometry) for geometry in dots],
    }


def of_failure(message: str) -> Outputs:
    """Cytomine shows a task's outputs but not its log, so the outputs must say what went wrong."""
    return {
        "status": "Failed",
        **_NO_SCORE,
        "cell_counts": "Not counted",
        "flags": _lines([message]),
        "report_html": f'<!doctype html><meta charset="utf-8"><title>Failed</title><p>{escape(message)}</p>',
        "cells_csv": "The run failed, so there is no cell table.",
        "result_json": msgspec.json.encode({"error": message}),
        "dots": [shapely.to_geojson(shapely.MultiPoint())] * len(Grade),
    }


def write_outputs(outputs: Outputs, folder: Path) -> None:
    files: dict[Path, str | bytes] = {}
    for key, value in outputs.items():
        if isinstance(value, str | bytes):
            files[folder / key] = value
        else:
            files[folder / key / "array.yml"] = f"size: {len(value)}"
            files |= {folder / key / str(index): item for index, item in enumerate(value)}
    write_together({path: item.encode() if isinstance(item, str) else item for path, item in files.items()})
    # Items of an earlier run, when the task is tried by hand.
    for key in outputs:
        for stale in {*(folder / key).glob("[0-9]*")} - files.keys():
            stale.unlink()


def _dots(result: Result, slide: Slide, choices: Choices) -> tuple[list[BaseGeometry], list[str]]:
    """A MultiPoint for each grade, then any sample fields; and what to say about those left out."""
    due, notes = result.cells[result.cells.tumor], []
    if choices.show_positive_only:
        due = due[due.grade != Grade.N]
        notes.append("Only positive nuclei have dots.")
    size_px = slide.width_px, slide.height_px
    cells, fields = choose_shown(due, choices.show_at_most, result.run.pixel_size_um or 1.0, size_px)
    xy = np.column_stack([cells.x_px, cells.y_px])
    geometries = [shapely.MultiPoint(xy[cells.grade == grade]) for grade in Grade]
    if fields:
        # United, because a MultiPolygon whose parts share an edge is not valid.
        geometries.append(shapely.union_all([shapely.box(*field) for field in fields]))
        notes.append(
            f"{len(cells):,} of {len(due):,} dots are shown, in outlined fields. Every nucleus was scored."
        )
    y_up = [flipped(geometry, slide.height_px) for geometry in geometries]
    return [shapely.transform(geometry, lambda xy: xy.round(2)) for geometry in y_up], notes


def _lines(messages: Sequence[str]) -> list[str]:
    return [line for message in messages for line in wrap(message, _TEXT_CHARACTERS)]
