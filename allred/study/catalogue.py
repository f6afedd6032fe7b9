"""What a study's folder holds, and its tables and index. Commands that share the folder take turns here."""

import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import structs

from allred.errors import AllredError
from allred.report.atomic import write_atomically
from allred.report.files import CELLS_GEOJSON, RESULT_JSON, read_summary
from allred.settings import Marker
from allred.slides.opening import open_slide
from allred.study import summary_tables
from allred.study.arrays.names import natural_order
from allred.study.entry import Entry
from allred.study.folders import counted_cells, earlier_receipts, locked, set_aside
from allred.study.index import INDEX_HTML, index_html
from allred.study.receipt import Receipt
from allred.study.samples import Sample
from allred.study.thumbnails import THUMBNAIL_JPG, thumbnail

_FILE = ".study.json"


def read_entries(out: Path) -> list[Entry]:
    """The images and cores in a study's folder, with their results as they are now."""
    return [entry for entry in _current(out, _recorded(out)) if entry.kind != "array"]


def as_known(images: Sequence[Path], out: Path, keeps_marker: bool) -> list[Sample]:
    """An image that is scored again without its sheet is still the same patient's, with the same marker."""
    known = {entry.path: entry for entry in _recorded(out) if entry.patient and not entry.core}
    return [
        Sample(image, entry.patient, Marker(entry.marker) if keeps_marker else None)
        if (entry := known.get(str(image)))
        else Sample(image)
        for image in images
    ]


def publish(out: Path, new: Sequence[Entry] = (), with_patients: bool = False) -> list[str]:
    """Add entries, and write the tables and the index of the whole folder. Returns notes for the user."""
    with locked(out):
        replaced = {entry.image for entry in new} | {entry.path for entry in new}
        kept = [
            entry
            for entry in _recorded(out)
            if not replaced & {entry.image, entry.path}
            if (out / entry.image).is_dir() or (entry.error and (entry.patient or Path(entry.path).exists()))
        ]
        kept.sort(key=lambda entry: natural_order(entry.image))
        recorded = [structs.replace(entry, summary=None) for entry in (*new, *kept)]
        write_atomically(out / _FILE, msgspec.json.encode(recorded))

        entries = _current(out, recorded)
        for entry in entries:
            _refresh_thumbnail(entry, out / entry.folder)
        written = Receipt.read(out).checksums
        files = {
            summary_tables.SUMMARY_CSV: summary_tables.summary_csv(entries),
            INDEX_HTML: index_html(entries, out.resolve().name),
        }
        if summary_tables.CORES_CSV in written or any(entry.core for entry in entries):
            files[summary_tables.CORES_CSV] = summary_tables.cores_csv(entries)
        if summary_tables.PATIENTS_CSV in written or with_patients or any(entry.patient for entry in entries):
            files[summary_tables.PATIENTS_CSV] = summary_tables.patients_csv(entries)
        return _write_keeping_edits(out, files)


def refresh_around(folder: Path) -> list[str]:
    """Bring up to date the study, if any, that holds this result's folder. Returns notes for the user."""
    for out in folder.resolve().parents[:2]:
        if (out / _FILE).is_file() or summary_tables.SUMMARY_CSV in Receipt.read(out).checksums:
            return [*publish(out), f"The tables and {INDEX_HTML} in {out} are up to date."]
    return []


def _recorded(out: Path) -> list[Entry]:
    """With the images that only their receipts tell of: a killed command's, or an earlier release's."""
    entries = []
    with suppress(OSError, msgspec.DecodeError):
        entries = msgspec.json.decode((out / _FILE).read_bytes(), type=list[Entry])
    known = {entry.image for entry in entries}
    return entries + [
        Entry(image=folder.name, folder=folder.name, path=receipt.source)
        for folder, receipt in earlier_receipts(out).items()
        if receipt.finished_with and folder.name not in known
    ]


def _current(out: Path, entries: Sequence[Entry]) -> list[Entry]:
    def read(entry: Entry) -> Entry:
        if entry.error or entry.kind != "result":
            return entry
        try:
            summary = read_summary(out / entry.folder / RESULT_JSON)
        except AllredError as error:
            return structs.replace(entry, error=str(error))
        return structs.replace(entry, summary=summary, marker=summary.run.marker.value)

    return list(map(read, entries))


def _refresh_thumbnail(entry: Entry, folder: Path) -> None:
    """After a rescore, the picture must show the corrected dots."""
    picture = folder / THUMBNAIL_JPG
    if not entry.summary or (
        picture.exists() and picture.stat().st_mtime >= (folder / RESULT_JSON).stat().st_mtime
    ):
        return
    with suppress(AllredError):
        if (cells := counted_cells(folder / CELLS_GEOJSON, entry.summary)) is not None:
            with open_slide(entry.path) as slide:
                write_atomically(picture, thumbnail(entry.summary, cells, slide))
            return
    if entry.summary.correction:
        picture.unlink(missing_ok=True)


def _write_keeping_edits(out: Path, files: dict[str, bytes]) -> list[str]:
    """A person may have added a column, for instance of manual scores."""
    receipt = Receipt.read(out)
    edited = [name for name in receipt.changed(out, *files) if (out / name).read_bytes() != files[name]]
    kept = set_aside(out, *edited) if edited else out
    for name, content in files.items():
        write_atomically(out / name, content)
    checksums = receipt.checksums | {name: zlib.crc32(content) for name, content in files.items()}
    structs.replace(receipt, checksums=checksums).write(out)
    return [f"{name} had been edited; that version is kept as {kept / name}." for name in edited]
