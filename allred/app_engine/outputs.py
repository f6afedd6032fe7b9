"""The output folder. The App Engine loses a run that lacks an output, leaves one blank or adds a file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import wrap

import numpy as np
import shapely

from allred.app_engine.inputs import Choices, flipped
from allred.display import counts_text, status_text
from allred.report import wording
from allred.report.atomic import write_together
from allred.report.sample_fields import choose_shown
from allred.result import Result
from allred.scoring import Grade
from allred.slides.slide import Slide

Outputs = Mapping[str, str]

_NO_SCORE = dict.fromkeys(("allred_score", "percent_positive", "h_score"), "No score")
_CAUTION_KEYS = "cautions_1", "cautions_2", "cautions_3"
# A longer text does not fit the engine's database, and the run then never ends.
_TEXT_CHARACTERS = 255
_IN_LOG = " [More in the run's log: read it.]"


def of_result(result: Result, dots: shapely.MultiPoint, cautions: Sequence[str]) -> Outputs:
    figures = _NO_SCORE
    if result.allred is not None:
        figures = {
            "allred_score": wording.allred(result),
            "percent_positive": wording.percent(result.percent_positive),
            "h_score": f"{wording.h_score(result)} of 300",
        }
    return {
        **figures,
        "status": status_text(result.status),
        "cell_counts": counts_text(result.counts),
        **_in_parts(cautions),
        "dots": shapely.to_geojson(dots),
    }


def of_failure(message: str) -> Outputs:
    """Cytomine lists a failed run as finished, so the outputs must say what went wrong."""
    return {
        **_NO_SCORE,
        "status": "Failed",
        "cell_counts": "Not counted",
        **_in_parts([message]),
        "dots": shapely.to_geojson(shapely.MultiPoint()),
    }


def write_outputs(outputs: Outputs, folder: Path) -> None:
    write_together({folder / key: text.encode() for key, text in outputs.items()})


def choose_dots(result: Result, slide: Slide, choices: Choices) -> tuple[shapely.MultiPoint, list[str]]:
    """The dots, y up, and what to say about those left out."""
    due, notes = result.cells[result.cells.tumor], []
    if choices.show_positive_only:
        due = due[due.grade != Grade.N]
        notes.append("Only positive nuclei have dots.")
    size_px = slide.width_px, slide.height_px
    cells, fields = choose_shown(due, choices.show_at_most, result.run.pixel_size_um or 1.0, size_px)
    if fields:
        notes.append(
            f"{len(cells):,} of {len(due):,} dots are shown, in sample fields. Every nucleus was scored."
        )
    y_up = flipped(shapely.MultiPoint(np.column_stack([cells.x_px, cells.y_px])), slide.height_px)
    return shapely.transform(y_up, lambda xy: xy.round(2)), notes


def _in_parts(cautions: Sequence[str]) -> Outputs:
    """The server lists outputs in any order, so a part holds whole cautions where it can."""
    parts: list[str] = []
    for piece in (piece for caution in cautions for piece in _pieces(caution)):
        if parts and len(joined := f"{parts[-1]} {piece}") <= _TEXT_CHARACTERS:
            parts[-1] = joined
        else:
            parts.append(piece)
    parts, unshown = parts[: len(_CAUTION_KEYS)] or ["None"], parts[len(_CAUTION_KEYS) :]
    if unshown:
        parts[-1] = _pieces(parts[-1], _TEXT_CHARACTERS - len(_IN_LOG))[0] + _IN_LOG
    # Not "None", which would be read as "no cautions" if it came first.
    return dict.fromkeys(_CAUTION_KEYS, "-") | dict(zip(_CAUTION_KEYS, parts, strict=False))


def _pieces(text: str, characters: int = _TEXT_CHARACTERS) -> list[str]:
    if len(text) <= characters:
        return [text]
    *heads, last = wrap(text, characters - len(" …"))
    return [*(f"{head} …" for head in heads), last]
