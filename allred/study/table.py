"""summary.csv: a row for each image."""

import csv
import io
import zlib
from collections.abc import Iterable
from pathlib import Path

from allred.display import percent_text
from allred.report.atomic import write_atomically
from allred.report.text import spreadsheet_text
from allred.study.folders import SUMMARY_CSV, set_aside
from allred.study.receipt import Receipt
from allred.study.task import Outcome

COLUMNS = (
    *("image", "marker", "method", "status", "percent_positive"),
    *("allred_proportion", "allred_intensity", "allred_total", "h_score", "N", "W", "M", "S"),
    *("percent_positive_all_nuclei", "control", "corrected", "flags", "error", "path"),
)


def write_summary(outcomes: Iterable[Outcome], out: Path) -> Path | None:
    """Returns where the earlier table went, if a person had edited it, for instance to add manual scores."""
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS, lineterminator="\n")
    writer.writeheader()
    writer.writerows(map(_row, outcomes))
    content = text.getvalue().encode(errors="backslashreplace")

    table = out / SUMMARY_CSV
    is_edited = Receipt.read(out).changed(out, SUMMARY_CSV) and table.read_bytes() != content
    kept = set_aside(out, SUMMARY_CSV) / SUMMARY_CSV if is_edited else None
    write_atomically(table, content)
    Receipt(checksums={SUMMARY_CSV: zlib.crc32(content)}).write(out)
    return kept


def _row(outcome: Outcome) -> dict[str, object]:
    texts = {"image": outcome.folder.name, "path": str(outcome.image), "error": outcome.error or ""}
    row: dict[str, object] = {column: spreadsheet_text(text) for column, text in texts.items()}
    if (summary := outcome.summary) is None:
        return row | {"status": "failed"}
    row |= {grade.name: count for grade, count in summary.counts.by_grade.items()}
    row |= {
        "marker": summary.run.marker,
        "method": summary.run.method,
        "status": summary.status,
        "control": summary.control,
        "corrected": "yes" if summary.correction else "no",
        "flags": spreadsheet_text(" ".join(flag.code for flag in summary.flags)),
    }
    if summary.allred:
        row |= {
            "percent_positive": percent_text(summary.counts.percent_positive),
            "allred_proportion": summary.allred.proportion,
            "allred_intensity": summary.allred.intensity,
            "allred_total": summary.allred.total,
            "h_score": f"{summary.h_score:.1f}",
            "percent_positive_all_nuclei": percent_text(summary.counts_all_nuclei.percent_positive),
        }
    return row
