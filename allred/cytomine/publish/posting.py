"""Putting a score on an image and its regions, and taking it off."""

import math
from collections.abc import Iterable, Mapping

import shapely
from msgspec.structs import replace

from allred.cytomine.publish.board import Board
from allred.cytomine.publish.ledger import Mark
from allred.cytomine.publish.properties import RUN, Edition, reading_properties
from allred.cytomine.server.annotations import Bounds
from allred.cytomine.server.records import Domain
from allred.regions import Role, polygons_of
from allred.report.wording import sentence
from allred.result import Flag, RegionReading, Summary

RESTRICTED_NOTE = (
    "The project is restricted, so scores that may not go on the image or a region are on a rectangle "
    "drawn around it."
)
_UNFINISHED = "No score: the last run did not finish."


class Posting:
    """Made before the board announces its plan, since it may add rectangles to that plan."""

    def __init__(
        self, board: Board, edition: Edition, summary: Summary, label: str, annotations: Mapping[str, int]
    ) -> None:
        self._board, self._edition, self._summary, self._label = board, edition, summary, label
        self.group = edition.group("holders")
        self.extras: dict[str, str] = {}
        """Further properties of the image."""
        self._outlines = {a.id: a for a in (*board.drawn, *board.reviewed) if a.dimensions == 2}
        self._direct: list[tuple[Domain, RegionReading]] = []
        self._held: dict[Bounds, RegionReading] = {}
        self._is_first = not board.ledger.revision
        changed = []
        for region in summary.regions:
            if region.name not in annotations:
                continue
            outline = self._outlines.get(annotations[region.name])
            if outline is None or not _is_same_area(outline.geometry, shapely.from_wkt(region.outline_wkt)):
                changed.append(region.name)
            elif region.role is Role.EXCLUDE:
                continue
            elif board.workspace.may_write_on(outline.user):
                self._direct.append((outline, region))
            else:
                self._held[self._free_rectangle(outline.bounds)] = region
        board.plan(self.group, [Mark(self.group, board.user, bounds) for bounds in self._held])

        self.notes = [RESTRICTED_NOTE] if self._held or board.has_own_home else []
        on_the_image = board.metadata(board.image).properties() if board.has_own_home else []
        if any(each.key == edition.key(RUN) for each in on_the_image):
            self.notes.append(
                "The score on the image itself is an earlier one. Only a manager can replace it."
            )
        if changed:
            message = (
                f"Redrawn or deleted since the analysis: {', '.join(changed)}. "
                "This score is for the outlines as they were, so score the image again."
            )
            self._summary = replace(summary, flags=(*summary.flags, Flag("outline_changed", message)))
            self.notes.append(message)

    def preview(self) -> list[str]:
        values = reading_properties(self._summary, self._label) | self.extras
        return [
            "Would write these properties on the image, and their like on each region:",
            *(f"  {self._edition.key(key)}: {value}" for key, value in values.items()),
        ]

    def adopt_if_ledger_is_lost(self) -> bool:
        """A score of ours with no ledger means that somebody deleted the ledger."""
        board = self._board
        hosts = [] if board.ledger.revision else [board.home.of, *(outline for outline, _ in self._direct)]
        for host in hosts:
            values = {(each.key, each.value or "") for each in board.metadata(host).properties()}
            if any(key == self._edition.key(RUN) for key, _ in values):
                board.ledger.values[host.id] = values
        if is_lost := bool(hosts and board.ledger.values):
            self.notes.append("The ledger was missing, so dots that people had deleted are back.")
        return is_lost

    def withdraw(self) -> None:
        """Take the earlier score off, before the dots that it describes are changed."""
        for host in self._board.home.of, *self._earlier_hosts():
            self._write(host, {})
        self._board.home.describe(self._title, _UNFINISHED, may_add=False)

    def record(self) -> None:
        """Note the values in the ledger, which must be stored before they are."""
        for host, values in self._wanted():
            self._board.ledger.values.setdefault(host.id, set()).update(values.items())

    def post(self, file_names: Iterable[str]) -> None:
        wanted = self._wanted()
        scored = {host.id for host, _ in wanted}
        if not self._is_first:  # whatever fails below, no old paragraph may stand beside new values
            self._board.home.describe(self._title, _UNFINISHED, may_add=False)
        for host in self._earlier_hosts():
            if host.id not in scored:
                self._write(host, {})
                self._board.metadata(host).describe(self._title, "See the image's score.", may_add=False)
        for host, values in wanted:
            self._write(host, values)
        cautions = [flag.message for flag in self._summary.flags if not flag.declines]
        extras = [f"{text}." for text in self.extras.values()]
        text = [
            sentence(self._summary, self._summary.run),
            *cautions,
            *extras,
            f"For research use. Run: {self._label}.",
        ]
        self._board.home.describe(self._title, " ".join(text))
        if shared := self._board.namesakes(file_names):
            self.notes.append(f"Older files are also named {', '.join(shared)}. The newest are this run's.")

    @property
    def _title(self) -> str:
        return f"{self._edition.key('Allred')}:"

    def _wanted(self) -> list[tuple[Domain, dict[str, str]]]:
        board = self._board
        holders = [
            (board.present[mark.id], self._held[mark.bounds])
            for mark in board.ledger.of(self.group, board.user)
            if mark.id and mark.bounds in self._held
        ]
        wanted = [
            (host, reading_properties(region, self._label)) for host, region in (*self._direct, *holders)
        ]
        wanted.append((board.home.of, reading_properties(self._summary, self._label) | self.extras))
        return [(host, {self._edition.key(k): v for k, v in values.items()}) for host, values in wanted]

    def _earlier_hosts(self) -> list[Domain]:
        board, run_key = self._board, self._edition.key(RUN)
        known = self._outlines | board.present
        return [
            known[host]
            for host, values in board.ledger.values.items()
            if host in known
            and host != board.home.of.id
            and any(key == run_key for key, _ in values)
            and board.workspace.may_write_on(known[host].user)
        ]

    def _write(self, host: Domain, values: Mapping[str, str]) -> None:
        ours = self._board.ledger.values.get(host.id, set())
        self._board.metadata(host).set_properties(self._edition.stages, values, ours)

    def _free_rectangle(self, around: Bounds) -> Bounds:
        width_px, height_px = self._board.image.size_px
        left, top = (float(max(0, math.floor(side))) for side in around[:2])
        right, bottom = (
            float(min(width_px, math.ceil(around[2]))),
            float(min(height_px, math.ceil(around[3]))),
        )
        while (left, top, right, bottom) in self._held:
            left += 0.25
        return left, top, right, bottom


def _is_same_area(drawn: shapely.Geometry, scored: shapely.Geometry) -> bool:
    return (polygons_of(drawn) ^ polygons_of(scored)).area <= 1e-6 * scored.area
