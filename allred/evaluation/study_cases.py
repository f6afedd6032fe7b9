"""The images, cores and patients in a folder from `allred score`, as cases to validate."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from msgspec.structs import replace

from allred.errors import AllredError
from allred.evaluation.cases import Case, Unit, own_reading, paired_by_name, refusal
from allred.evaluation.validation import Validation, validate
from allred.report.files import REPORT_HTML, RESULT_JSON, read_summary
from allred.settings import Marker
from allred.study.catalogue import read_entries
from allred.study.entry import Entry
from allred.study.patients import patient_results
from allred.tables.manual import read_manual
from allred.tables.reads import Read

_NO_SCORE = Read(is_declined=True)


def validate_folder(
    results: Path, manual: Path, out: Path, reader: str | None = None, marker: Marker | None = None
) -> Validation:
    """`out` is where the page will lie, and so where its links start."""
    reads = read_manual(manual, reader, marker)
    cases = list(cases_of(_entries(results), Path(os.path.relpath(results.resolve(), out.resolve()))))
    return validate(paired_by_name(cases, reads, str(results), marker), reads, str(results))


def _entries(results: Path) -> list[Entry]:
    entries = read_entries(results) if results.is_dir() else []
    # A copy of the folder may have lost its hidden files, and a rescore's folder never had them.
    known = {entry.image for entry in entries}
    for file in sorted(results.glob(f"*/{RESULT_JSON}")):
        if (name := file.parent.name) not in known:
            summary = read_summary(file)
            entries.append(Entry(image=name, folder=name, summary=summary, marker=summary.run.marker))
    if not entries:
        raise AllredError(
            f"{results} holds no results. Give the whole folder that `allred score --out` wrote."
        )
    return entries


def cases_of(stored: Sequence[Entry], results_from_page: Path) -> Iterator[Case]:
    entries = list(map(_as_the_app_left_it, stored))
    changed = {e.title for e in stored if e.summary and (e.summary.correction or e.summary.override)}

    def case(unit: Unit, name: str, core: str, parts: Sequence[Entry], read: Read, reason: str) -> Case:
        scored = [part for part in parts if part.summary]
        return Case(
            unit=unit,
            name=name,
            core=core,
            patient=parts[0].patient,
            marker=Marker(parts[0].marker) if parts[0].marker else None,
            read=read,
            reason=reason if read.is_empty else "",
            sources=[part.summary for part in scored if part.summary],
            cautions=[flag.message for part in parts for flag in part.study_flags if not flag.declines],
            was_changed=any(part.title in changed for part in parts),
            reports=[quote((results_from_page / part.folder / REPORT_HTML).as_posix()) for part in scored],
        )

    for entry in entries:
        read = Read.of(entry.score) if entry.score else _NO_SCORE
        unit = Unit.CORE if entry.core else Unit.IMAGE
        yield case(unit, entry.image, entry.core, [entry], read, _why(entry))
    for patient, by_marker in patient_results(entries).items():
        for result in by_marker.values():
            reason = " ".join(dict.fromkeys(map(_why, result.entries)))
            if any(entry.score for entry in result.entries):
                reason = "Their slides or cores disagree too far to be pooled."
            yield case(Unit.PATIENT, patient, "", result.entries, Read.of(result), reason)


def _as_the_app_left_it(entry: Entry) -> Entry:
    if entry.summary is None:
        return entry
    if entry.summary.run.width_px is None:
        return replace(entry, summary=None, error="It was counted from a table of dots, not read by the app.")
    return replace(entry, summary=own_reading(entry.summary))


def _why(entry: Entry) -> str:
    return "No tissue was found there." if entry.kind == "missing" else entry.error or refusal(entry.flags)
