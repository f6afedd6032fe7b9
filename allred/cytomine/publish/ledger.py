"""The record, attached to each image, of what this program put there.

Dots can land in a person's own layer, and Cytomine keeps no trace of a deletion. The ledger is what
tells our work from theirs. It is stored before the first write as well as after the last, so it holds
even when a run is killed.
"""

import gzip
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Self

import msgspec
import shapely
from msgspec import Struct
from msgspec.structs import replace

from allred.cytomine.publish.marks import Mark
from allred.cytomine.server.annotations import Annotation, Bounds
from allred.errors import AllredError
from allred.regions.areas import Role
from allred.result import Result, Summary

FORMAT_VERSION = 3
LEDGER_FILE = "allred-ledger.json.gz"
EVERYONE = 0

Dot = tuple[float, float, int, int]
"""x, y, grade and whether it is tumour, as in `Points`."""


class Published(Struct, frozen=True, kw_only=True):
    """How a run was made, and where its files are once they are stored."""

    label: str
    user: int
    is_job: bool
    grade_terms: list[int]
    result_file: int = 0
    cells_file: int = 0
    region_annotations: dict[str, int]
    has_all_dots: bool = True
    region_terms: dict[int, Role] | None = None
    """What each term was taken to mean."""
    meanings: tuple[str, ...] = ()
    max_points: int | None = None
    is_array: bool = False
    """Then `result_file` is the record of its cores."""


class _Versioned(Struct):
    format_version: int


class Ledger(Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    revision: int = 0
    marks: list[Mark] = []
    lookalikes: set[int] = set()
    """Annotations that already lay exactly where a pending mark is due."""
    runs: dict[str, Published] = {}
    """The latest of each method."""
    first_dot_ms: dict[str, float] = {}
    """By method, on the server's clock. A person's earlier points cannot be corrections."""
    editable_wkt: dict[str, list[str]] = {}
    """By method: the areas in which people have asked for single points."""
    inherited: dict[str, tuple[int, list[Dot]]] = {}
    """By method: a layer, and the edits that it took over from the dots of another."""
    readers: dict[str, int] = {}
    """By method: whose points the last rescore counted, or `EVERYONE`."""
    last_words: dict[str, Summary] = {}
    """By method: the last result with an override, or with the record of one that was withdrawn."""
    values: dict[int, set[tuple[str, str]]] = {}
    """The properties that we have written, by the id of what carries them."""
    files: set[int] = set()
    foreign_files: set[int] = set()
    is_attaching: bool = False
    """While it is set, a file that is neither ours nor foreign is ours."""

    @classmethod
    def decode(cls, content: bytes) -> Self:
        try:
            text = gzip.decompress(content)
            if msgspec.json.decode(text, type=_Versioned).format_version > FORMAT_VERSION:
                raise AllredError("It was scored by a newer release. Upgrade allred to work on it.")
            return msgspec.json.decode(text, type=cls)
        except (OSError, EOFError, zlib.error, msgspec.DecodeError) as error:
            raise AllredError(
                f"Its attached file {LEDGER_FILE} is damaged ({error}). Delete that file, and score it again."
            ) from None

    def encode(self) -> bytes:
        self.format_version = FORMAT_VERSION
        return gzip.compress(msgspec.json.encode(self), compresslevel=3)

    def keep_last_word(self, method: str, result: Summary) -> None:
        if result.override or method in self.last_words:
            summary = result.summary() if isinstance(result, Result) else result
            override = summary.override and replace(summary.override, automatic_regions=())
            self.last_words[method] = replace(summary, regions=(), override=override)

    def editable_areas(self, method: str) -> list[shapely.Geometry]:
        return list(map(shapely.from_wkt, self.editable_wkt.get(method, ())))

    def of(self, kind: str, user: int) -> list[Mark]:
        return [mark for mark in self.marks if mark.kind == kind and mark.user == user]

    def resume(self, present: Mapping[int, Annotation]) -> None:
        """Keep what an interrupted run has done, and drop the rest of its plan.

        A mark that it did not get to delete is judged afresh, since a person may have edited it since.
        """
        self.claim(present.values(), [mark for mark in self.marks if mark.id is None])
        self.marks = [mark for mark in self.marks if mark.id and (mark.id in present or not mark.is_retired)]
        for mark in self.marks:
            mark.is_retired = False

    def absorb(
        self, other: Self, own_layers: Collection[tuple[str, int]], own_methods: Collection[str]
    ) -> None:
        """Take in what a run beside ours has recorded, such as a job with another method."""
        self.revision = max(self.revision, other.revision)
        self.marks = [
            *(mark for mark in self.marks if (mark.kind, mark.user) in own_layers),
            *(mark for mark in other.marks if (mark.kind, mark.user) not in own_layers),
        ]
        self.runs = {method: run for method, run in self.runs.items() if method in own_methods} | {
            method: run for method, run in other.runs.items() if method not in own_methods
        }
        self.first_dot_ms |= other.first_dot_ms
        self.editable_wkt = other.editable_wkt | self.editable_wkt
        self.inherited = other.inherited | self.inherited
        self.readers = other.readers | self.readers
        self.last_words = other.last_words | self.last_words
        self.files |= other.files
        for host, values in other.values.items():
            self.values.setdefault(host, set()).update(values)

    def claim(self, annotations: Iterable[Annotation], pending: Iterable[Mark]) -> None:
        """Give pending marks the ids of their annotations. A copy that was stored twice is retired."""
        due: dict[tuple[int, Bounds, bool], list[Mark]] = defaultdict(list)
        for mark in pending:
            due[mark.user, mark.bounds, mark.is_area].append(mark)
        found = [each for each in annotations if (each.user, each.bounds, each.dimensions == 2) in due]
        if not found:
            return
        taken = self.lookalikes | {mark.id for mark in self.marks}
        for annotation in found:
            if annotation.id in taken:
                continue
            marks = due[annotation.user, annotation.bounds, annotation.dimensions == 2]
            free = [mark for mark in marks if mark.id is None and bool(mark.term) == bool(annotation.terms)]
            if free:
                min(free, key=lambda mark: mark.term not in annotation.terms).id = annotation.id
            elif not annotation.is_discussed:
                self.marks.append(replace(marks[0], id=annotation.id, is_retired=True))
