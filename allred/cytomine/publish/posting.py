"""Putting a score on an image and its regions, and taking it off."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import shapely
from msgspec.structs import replace

from allred.cytomine.publish.board import ALL_IN_THE_LEDGER, DESCRIPTION, MARKS, PROPERTIES, Board
from allred.cytomine.publish.marks import Mark
from allred.cytomine.publish.properties import RUN, Edition, image_paragraph, override_made, region_paragraph
from allred.cytomine.server.annotations import Annotation, Bounds
from allred.cytomine.server.faults import Broken, Refused
from allred.cytomine.server.records import Domain
from allred.display import names_text
from allred.errors import AllredError
from allred.flags import Code, Flag
from allred.regions.areas import Role, polygons_of
from allred.result import RegionReading, Summary

CORE_MARKS = "cores"
FILES_DUE = "The files are not all stored yet. If this sentence stays, ask for the same again."
RESTRICTED_NOTE = (
    "The project is restricted, so scores that may not go on the image or a region are on a rectangle "
    "drawn around it."
)


class Posting:
    """Making one only plans. `automatic` is the score, label and extras that a correction goes above."""

    def __init__(
        self,
        board: Board,
        edition: Edition,
        summary: Summary,
        label: str,
        annotations: Mapping[str, int],
        automatic: tuple[Summary, str, Mapping[str, str]] | None = None,
    ) -> None:
        self.board, self._edition, self._label, self._automatic = board, edition, label, automatic
        self.summary = summary
        self.kind = edition.kind("holders")
        self.extras: dict[str, str] = {}
        """Further properties of the image."""
        self.is_below = False
        """A corrected score stands, and stays above this one."""
        self._outlines = {a.id: a for a in (*board.drawn, *board.reviewed) if a.dimensions == 2}
        self._direct: list[tuple[Annotation, RegionReading]] = []
        self._held: dict[Bounds, RegionReading] = {}
        changed, left_out = [], []
        tumor = shapely.union_all([r.geometry for r in summary.outlines() if r.role is Role.INCLUDE])
        for region in summary.regions:
            if region.name not in annotations:
                continue
            outline = self._outlines.get(annotations[region.name])
            if outline is None or _is_redrawn(outline, region, summary):
                changed.append(region.name)
            elif region.role.is_example:
                continue
            elif region.role is Role.EXCLUDE:
                left_out += [region.name] * ((tumor & shapely.from_wkt(region.outline_wkt)).area > 1)
            elif board.workspace.may_write_on(outline.user):
                self._direct.append((outline, region))
            else:
                self._held[self._free_rectangle(outline.bounds)] = region
        board.plan(self.kind, [Mark(self.kind, board.user, bounds) for bounds in self._held])

        self.notes = [RESTRICTED_NOTE] if self._held or board.has_own_home else []
        """What the reader is told besides the result's own cautions."""
        on_the_image = board.metadata(board.image).properties() if board.has_own_home else []
        if any(each.key in edition.keys for each in on_the_image):
            self.notes.append(
                "The score on the image itself is an earlier one. Only a manager can replace it."
            )
        if left_out:
            self.notes.append(f"Left out: {names_text(left_out)}.")
        if changed:
            message = (
                f"Redrawn or deleted since the analysis: {', '.join(changed)}. "
                "This score is for the outlines as they were, so score the image again."
            )
            self.summary = replace(summary, flags=(*summary.flags, Flag(Code.OUTLINE_CHANGED, message)))
            self.notes.append(message)

    @property
    def outline_ids(self) -> set[int]:
        """Those that carry their own score."""
        return {outline.id for outline, _ in self._direct}

    def preview(self) -> list[str]:
        return [
            "Would write these properties on the image, and their like on each region:",
            *(f"  {key}: {value}" for key, value in self._values(None).items()),
        ]

    def prepare(self) -> None:
        """Draw the rectangles, and note the values in the ledger, which is stored before they are."""
        board, ledger = self.board, self.board.ledger
        with board.doing_without(PROPERTIES):
            self._adopt_unrecorded()
        with board.doing_without(ALL_IN_THE_LEDGER):
            if board.has_ledger:
                with board.doing_without(MARKS):
                    board.draw()
            for host, values in self._due_values():
                ledger.values.setdefault(host.id, set()).update(values.items())
            board.save()

    def hosts_of(self, edition: Edition) -> list[Domain]:
        """What may carry an earlier score of that edition, and may be written on."""
        board = self.board
        known = {copy.id: copy for copy in board.reviewed} | board.present
        ids = [host for host, values in board.ledger.values.items() if dict(values).keys() & edition.keys]
        hosts = [known[host] for host in ids if host in known]
        writable: list[Domain] = [host for host in hosts if board.workspace.may_write_on(host.user)]
        return [*writable, board.image] if board.image.id in ids and not board.has_own_home else writable

    def withdraw(self, edition: Edition, reason: str, spared: frozenset[int] = frozenset()) -> None:
        board = self.board
        for host in self.hosts_of(edition):
            if host.id in spared:
                continue
            ours = board.ledger.values[host.id]
            with board.doing_without(DESCRIPTION):
                board.metadata(host).describe(edition.title, reason, may_add=False)
            with board.doing_without(PROPERTIES):
                board.metadata(host).set_properties(edition.keys, {}, ours)
                ours -= {(key, value) for key, value in ours if key in edition.keys}

    def post(self, warning: str = "") -> None:
        """Old values go first, so that neither they nor an old paragraph stand beside the new."""
        due = [(host, self._values(region)) for host, region in self._hosts()]
        self.withdraw(self._edition, "See the image's score.", frozenset(host.id for host, _ in due))
        for may_add in False, True:
            if may_add:
                self.describe(warning)
            with self.board.doing_without(PROPERTIES):
                for host, values in due:
                    self._write(host, values, may_add)

    def describe(self, warning: str = "") -> None:
        board = self.board
        with board.doing_without(DESCRIPTION):
            for host, text in self._paragraphs([*board.losses.values(), *filter(None, [warning])]):
                board.metadata(host).describe(self._edition.title, text, goes_first=not self.is_below)

    @contextmanager
    def explaining_failure(self) -> Iterator[None]:
        """Unless the server is away, it can still take a last word on a failure."""
        try:
            yield
        except (Broken, Refused) as fault:
            with suppress(AllredError):
                self.describe(f"The dots and files could not all be stored. {fault}")
            raise

    def _write(self, host: Domain, values: Mapping[str, str], may_add: bool) -> None:
        metadata, keys = self.board.metadata(host), self._edition.keys
        ours = {*self.board.ledger.values.get(host.id, ()), *values.items()}
        if self.is_below:
            present = {each.key: each.value or "" for each in metadata.properties()}
            corrected = Edition(self._edition.method, is_corrected=True).keys
            values = {key: present[key] for key in corrected if (key, present.get(key)) in ours} | {**values}
        metadata.set_properties(keys, values, ours, may_add=may_add)
        # They can straddle two of the database's pages, the later part on the earlier page.
        if may_add and not metadata.is_listed_first(next(iter(values)), values):
            metadata.set_properties(values, {}, ours)
            metadata.set_properties(keys, values, ours)

    def _due_values(self) -> list[tuple[Domain, dict[str, str]]]:
        return [(host, self._values(region)) for host, region in self._hosts()]

    def _paragraphs(self, warnings: Sequence[str]) -> Iterator[tuple[Domain, str]]:
        for host, region in self._hosts():
            if region is None:
                yield host, image_paragraph(self.summary, warnings, self.notes, self._label)
            else:
                yield host, region_paragraph(region, self.summary, warnings, self.notes)

    def _hosts(self) -> list[tuple[Domain, RegionReading | None]]:
        board = self.board
        holders = [
            (board.present[mark.id], self._held[mark.bounds])
            for mark in board.ledger.of(self.kind, board.user)
            if mark.id in board.present and mark.bounds in self._held
        ]
        return [*self._direct, *holders, (board.home.of, None)]

    def _values(self, region: RegionReading | None) -> dict[str, str]:
        def of(edition: Edition, summary: Summary, label: str, extras: Mapping[str, str]) -> dict[str, str]:
            if region is None:
                return edition.properties(summary, label, {**extras, **override_made(summary)})
            [own] = [each for each in summary.regions if each.name == region.name]
            if [each for each in summary.regions if each.role is Role.INCLUDE] == [own] and summary.override:
                return edition.properties(summary, label, override_made(summary))
            # Its description gives the image's cautions too.
            return edition.properties(replace(own, flags=own.flags + summary.flags), label, {})

        values = of(self._edition, self.summary, self._label, self.extras)
        return values | of(Edition(self._edition.method), *self._automatic) if self._automatic else values

    def _adopt_unrecorded(self) -> None:
        """Nobody types the record of a run, so one that the ledger lacks means that the ledger was lost."""
        board, run_key = self.board, Edition(self._edition.method).key(RUN)
        for host, _ in self._hosts():
            values = {(each.key, each.value or "") for each in board.metadata(host).properties()}
            if any(key == run_key for key, _ in values - board.ledger.values.get(host.id, set())):
                board.ledger.values.setdefault(host.id, set()).update(values)
                board.adopts_lookalikes = not board.ledger.revision
        if board.adopts_lookalikes and board.has_ledger:
            self.notes.append("The ledger was missing, so dots that people had deleted are back.")

    def _free_rectangle(self, around: Bounds) -> Bounds:
        width_px, height_px = self.board.image.size_px
        left, top = (float(max(0, math.floor(side))) for side in around[:2])
        right, bottom = (
            float(min(width_px, math.ceil(around[2]))),
            float(min(height_px, math.ceil(around[3]))),
        )
        while (left, top, right, bottom) in self._held:
            left += 0.25
        return left, top, right, bottom


def _is_redrawn(outline: Annotation, region: RegionReading, summary: Summary) -> bool:
    scored = shapely.from_wkt(region.outline_wkt)
    difference = polygons_of(outline.geometry) ^ polygons_of(scored)
    if difference.area and region.role is not Role.INCLUDE:  # an outline inside it was cut out of it
        for island in summary.outlines():
            if island.role is not Role.PIECE and (island.geometry & scored).area <= 1e-6 * scored.area:
                difference -= island.geometry
    return difference.area > 1e-6 * scored.area
