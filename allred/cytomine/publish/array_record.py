"""A scored array as one attached file, and the pages made from it.

Its cores share the image's cell table, one after the other.
"""

import base64
import dataclasses
import gzip
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec
import numpy as np
import shapely
from msgspec import Struct
from msgspec.structs import asdict, replace

from allred.assessment import declined_reading
from allred.cells import Cells
from allred.cytomine.publish.attachments import ARRAY_FILE, Files, attached_file, save_files, viewer_url
from allred.cytomine.publish.board import Board
from allred.cytomine.publish.posting import CORE_MARKS
from allred.cytomine.publish.properties import Edition
from allred.cytomine.server.annotations import Annotation
from allred.cytomine.server.metadata import download
from allred.display import names_text
from allred.errors import AllredError
from allred.flags import Code, Flag
from allred.regions.areas import Membership
from allred.result import Result, Run, Summary
from allred.scoring import Control, Counts, Status
from allred.settings import MethodName
from allred.slides.slide import Slide
from allred.study import catalogue, summary_tables
from allred.study.arrays.core_map import Orientation
from allred.study.entry import Entry
from allred.study.index import INDEX_HTML, index_html
from allred.study.thumbnails import ARRAY_JPG, THUMBNAIL_JPG

_LOCATOR_PX = 600
_NO_COUNTS = Counts(0, 0, 0, 0)
_IS_ARRAY = Flag(Code.IS_ARRAY, "Each core of an array has its own score.", declines=True, from_image=True)


class StoredCore(Struct, frozen=True, kw_only=True):
    automatic: Entry
    outline_xy: tuple[float, ...] = ()
    """As it is drawn. Empty for a missing core."""
    cell_count: int = 0
    picture: bytes = b""
    corrected: Summary | None = None

    @property
    def entry(self) -> Entry:
        """With the final result."""
        return replace(self.automatic, summary=self.corrected or self.automatic.summary)

    @property
    def summary(self) -> Summary:
        """The automatic result of a core that was found."""
        assert self.automatic.summary
        return self.automatic.summary

    @property
    def name(self) -> str:
        return self.automatic.core

    @property
    def outline(self) -> shapely.Polygon:
        return shapely.Polygon(np.reshape(self.outline_xy, (-1, 2)))


class ArrayRecord(Struct, frozen=True, kw_only=True):
    array: Entry
    cores: list[StoredCore]
    run: Run
    picture: bytes
    map_name: str
    outlines_id: int
    """Of the people's outlines that it was scored with."""
    bare_outlines: tuple[int, ...] = ()
    """Those among them that were tumour for having no term."""
    given_orientation: tuple[int, Orientation] | None = None
    """The checksum of the map, and the orientation that the command line gave for it."""

    @classmethod
    def decode(cls, content: bytes) -> Self:
        try:
            return msgspec.json.decode(gzip.decompress(content), type=cls)
        except (OSError, EOFError, zlib.error, msgspec.DecodeError):
            raise AllredError("The record of its cores is damaged. Score the array again.") from None

    def encode(self) -> bytes:
        return gzip.compress(msgspec.json.encode(self), compresslevel=1, mtime=0)

    @property
    def found(self) -> list[StoredCore]:
        return [core for core in self.cores if core.outline_xy]

    def entries(self, image: str) -> list[Entry]:
        """The array's, then the cores' final ones. `image` is also the name of their folder."""
        return [
            replace(
                entry, image=image, folder=f"{image}/{entry.core}".rstrip("/") * (entry.kind != "missing")
            )
            for entry in (self.array, *(core.entry for core in self.cores))
        ]

    def sentence(self) -> str:
        tally = Counter(core.entry.status for core in self.found)
        statuses = ", ".join(f"{tally[s]} {s.replace('_', ' ')}" for s in reversed(Status) if tally[s])
        missing = names_text([core.name for core in self.cores if not core.outline_xy])
        patients = {core.entry.patient.casefold() for core in self.cores} - {""}
        return (
            f"{self.run.marker} array of {len(self.found)} cores: {statuses}."
            + f" Missing: {missing}." * bool(missing)
            + (
                f" Patients: {len(patients)}, from {self.map_name}."
                if self.map_name
                else " No map was given."
            )
        )

    def as_one(self, cells: Cells) -> Result:
        """For the dots, which belong to the image. It has no counts and no score."""
        regions = [
            each if each.name == f"Core {core.name}" else replace(each, name=f"Core {core.name}: {each.name}")
            for core in self.found
            for each in core.summary.regions
        ]
        reading = declined_reading(_NO_COUNTS, _NO_COUNTS, Control.NOT_MARKED, [_IS_ARRAY])
        return Result(**asdict(reading), regions=tuple(regions), run=self.run, cells=cells)

    def joined(self, tables: Sequence[Cells]) -> Result:
        """The inverse of `results`."""
        firsts = np.cumsum([0, *self.region_counts()])
        moved = (
            dataclasses.replace(cells, region=(cells.region + first).astype(np.int32))
            for cells, first in zip(tables, firsts, strict=False)
        )
        return self.as_one(Cells.concatenate(*moved))

    def region_counts(self) -> list[int]:
        return [len(core.summary.regions) for core in self.found]

    def results(self, cells: Cells) -> dict[str, Result]:
        """Each core's automatic result, from the image's cell table."""
        results, start = {}, 0
        for core in self.found:
            own, summary = cells[start : (start := start + core.cell_count)], core.summary
            region = Membership(summary.outlines(), own.x_px, own.y_px).first
            results[core.name] = Result(**asdict(summary), cells=dataclasses.replace(own, region=region))
        return results


def for_reports(results: Mapping[str, Result], slide: Slide) -> dict[str, Result]:
    """With an overview to find each core in, and the image's name now: it may have been blinded since."""
    overview = slide.overview(_LOCATOR_PX)
    return {
        core: replace(each, overview=overview, run=replace(each.run, image=slide.name))
        for core, each in results.items()
    }


def stored_array(board: Board, method: MethodName) -> ArrayRecord | None:
    """The latest, even of a run that did not finish; None if it is damaged."""
    if file := attached_file(board, Edition(method).file(ARRAY_FILE)):
        content = download(board.gateway, file)
        with suppress(AllredError):
            return ArrayRecord.decode(content)
    return None


def tables(record: ArrayRecord, image: str) -> Files:
    entries = record.entries(image)
    patients = {summary_tables.PATIENTS_CSV: summary_tables.patients_csv(entries)} if record.map_name else {}
    return {summary_tables.CORES_CSV: summary_tables.cores_csv(entries), **patients}


def core_outlines(board: Board, record: ArrayRecord, user: int) -> dict[str, Annotation]:
    """By name: those that are present in that layer."""
    marks = board.ledger.of(Edition(record.run.method).kind(CORE_MARKS), user)
    present = {mark.line_xy: board.present[mark.id] for mark in marks if mark.id in board.present}
    return {core.name: present[core.outline_xy] for core in record.found if core.outline_xy in present}


def core_urls(board: Board, record: ArrayRecord, user: int) -> dict[str, str]:
    image, outlines = viewer_url(board), core_outlines(board, record, user)
    own = {name: f"{image}/annotation/{outline.id}" for name, outline in outlines.items()}
    return {core.name: own.get(core.name, image) for core in record.cores}


def attached_pages(board: Board, record: ArrayRecord, user: int) -> Files:
    """An attached page can reach no other file, so the index holds its pictures and links to the viewer."""
    name, urls = board.name, core_urls(board, record, user)
    pictures = {core.name: core.picture for core in record.cores}

    def picture(entry: Entry) -> str:
        return f"data:image/jpeg;base64,{base64.b64encode(pictures.get(entry.core, record.picture)).decode()}"

    index = index_html(record.entries(name), name, lambda entry: urls[entry.core], picture)
    return tables(record, name) | {INDEX_HTML: index}


def save_array(out: Path, image: int, record: ArrayRecord, of_cores: Mapping[str, Files]) -> list[str]:
    """As `allred score` would, so that the tables take in the folder's other arrays. Returns notes."""
    method = record.run.method
    study = out if method is MethodName.DEFAULT else out / method
    save_files(study / str(image), {ARRAY_JPG: record.picture})
    for core in record.found:
        save_files(study / str(image) / core.name, of_cores[core.name] | {THUMBNAIL_JPG: core.picture})
    return catalogue.publish(study, record.entries(str(image)))
