"""A scored array as one attached file. Its cores share the image's cell table, one after the other."""

import dataclasses
import gzip
import zlib
from collections import Counter
from collections.abc import Sequence
from typing import Self

import msgspec
import numpy as np
import shapely
from msgspec import Struct
from msgspec.structs import asdict, replace

from allred.cells import Cells
from allred.display import names_text
from allred.errors import AllredError
from allred.flags import Code, Flag
from allred.regions.areas import Membership
from allred.result import Result, Run, Summary
from allred.scoring import Control, Counts, Status
from allred.study.entry import Entry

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
        summaries = [(core.name, core.automatic.summary) for core in self.found]
        regions = [
            replace(
                region, name=region.name if region.name == f"Core {name}" else f"Core {name}: {region.name}"
            )
            for name, summary in summaries
            if summary
            for region in summary.regions
        ]
        return Result(
            status=Status.INDETERMINATE,
            percent_positive=None,
            allred=None,
            h_score=None,
            counts=_NO_COUNTS,
            percent_positive_all_nuclei=None,
            counts_all_nuclei=_NO_COUNTS,
            control=Control.NOT_MARKED,
            flags=(_IS_ARRAY,),
            regions=tuple(regions),
            run=self.run,
            cells=cells,
        )

    def joined(self, tables: Sequence[Cells]) -> Result:
        """The inverse of `results`."""
        firsts = np.cumsum([0, *self.region_counts()])
        moved = (
            dataclasses.replace(cells, region=(cells.region + first).astype(np.int32))
            for cells, first in zip(tables, firsts, strict=False)
        )
        return self.as_one(Cells.concatenate(*moved))

    def region_counts(self) -> list[int]:
        return [len(core.automatic.summary.regions) for core in self.found if core.automatic.summary]

    def results(self, cells: Cells) -> dict[str, Result]:
        """Each core's automatic result, from the image's cell table."""
        results, start = {}, 0
        for core in self.found:
            own, summary = cells[start : (start := start + core.cell_count)], core.automatic.summary
            assert summary
            region = Membership(summary.outlines(), own.x_px, own.y_px).first
            results[core.name] = Result(**asdict(summary), cells=dataclasses.replace(own, region=region))
        return results
