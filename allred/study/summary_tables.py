"""The tables of a study: summary.csv, cores.csv and patients.csv."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence

from allred.display import percent_text
from allred.result import Summary
from allred.settings import Marker
from allred.study.entry import Entry
from allred.study.patients import PatientResult, patient_results
from allred.tables.spreadsheet import spreadsheet_text

SUMMARY_CSV, CORES_CSV, PATIENTS_CSV = "summary.csv", "cores.csv", "patients.csv"

_FIGURES = ("percent_positive", "allred_proportion", "allred_intensity", "allred_total", "h_score")
_COUNTS = (*"NWMS", "percent_positive_all_nuclei")
_RESULT = ("marker", "method", "status", *_FIGURES, *_COUNTS, "control", "corrected")
_IMAGE_COLUMNS = ("image", *_RESULT, "flags", "error", "path", "patient", "overridden", "folder")
_PLACE = ("x_px", "y_px", "map_note")
_CORE_COLUMNS = ("image", "core", "patient", *_RESULT, "overridden", "flags", "error", "folder", *_PLACE)
_OF_MARKER = ("status", *_FIGURES, "nuclei", "scored", "flags", "folders")
_PATIENT_COLUMNS = ("patient", *(f"{marker.lower()}_{name}" for marker in Marker for name in _OF_MARKER))

Row = Mapping[str, object]


def summary_csv(entries: Iterable[Entry]) -> bytes:
    return _csv(_IMAGE_COLUMNS, (_row(entry) for entry in entries if not entry.core))


def cores_csv(entries: Iterable[Entry]) -> bytes:
    return _csv(_CORE_COLUMNS, (_row(entry) for entry in entries if entry.core))


def patients_csv(entries: Iterable[Entry]) -> bytes:
    return _csv(_PATIENT_COLUMNS, (_patient_row(*each) for each in patient_results(entries).items()))


def _csv(columns: Sequence[str], rows: Iterable[Row]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    for row in rows:
        writer.writerow(
            spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in map(row.get, columns)
        )
    return text.getvalue().encode(errors="backslashreplace")


def _row(entry: Entry) -> Row:
    row: dict[str, object] = {
        name: getattr(entry, name)
        for name in ("image", "core", "patient", "marker", "status", "error", "path", "folder")
    }
    row |= {"flags": " ".join(flag.code for flag in entry.flags), "map_note": entry.control}
    row |= zip(("x_px", "y_px"), entry.centre_px or (), strict=False)
    if summary := entry.summary:
        row |= {grade.name: count for grade, count in summary.counts.by_grade.items()}
        row |= {
            "method": summary.run.method,
            "control": summary.control,
            "corrected": "yes" if summary.correction else "no",
            "overridden": "yes" if summary.override else "no",
        }
    if score := entry.score:
        row |= _figures(score) | {"percent_positive_all_nuclei": _percent(score.percent_positive_all_nuclei)}
    return row


def _patient_row(patient: str, results: Mapping[Marker, PatientResult]) -> Row:
    row: dict[str, object] = {"patient": patient}
    for marker, result in results.items():
        cells = _figures(result) | {
            "status": result.status,
            "nuclei": result.nuclei,
            "scored": result.scored,
            "flags": " ".join(result.flags),
            "folders": " | ".join(entry.folder for entry in result.entries if entry.summary),
        }
        row |= {f"{marker.lower()}_{name}": value for name, value in cells.items()}
    return row


def _figures(score: Summary | PatientResult) -> dict[str, object]:
    parts = ("proportion", "intensity", "total") if score.allred else ()
    return {
        "percent_positive": _percent(score.percent_positive),
        "h_score": None if score.h_score is None else f"{score.h_score:.1f}",
        **{f"allred_{part}": getattr(score.allred, part) for part in parts},
    }


def _percent(value: float | None) -> str | None:
    return None if value is None else percent_text(value)
