"""What the app said of an image, a core or a patient, and which manual read belongs to it."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import PureWindowsPath
from typing import Self

from msgspec import Struct, structs

from allred.display import names_text
from allred.errors import AllredError
from allred.flags import Flag
from allred.result import Run, Summary
from allred.settings import Marker, MethodName
from allred.tables.manual import ManualReads
from allred.tables.reads import Read
from allred.tables.table import key_of

_CHANGE_NO_SCORE = "workers", "tile_px"
_EXTENSION = re.compile(r"(\.ome)?\.[a-z][a-z0-9]{1,4}$", re.IGNORECASE)


class Unit(StrEnum):
    IMAGE = "image"
    CORE = "core"
    PATIENT = "patient"


class Setup(Struct, frozen=True):
    """What a validation holds for. Results that differ in any of it are validated apart."""

    method: MethodName
    model_hash: str | None
    software_version: str
    grade_limits_od: tuple[float, float, float] | None
    settings: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, run: Run) -> Self:
        settings = sorted((k, str(value)) for k, value in run.settings.items() if k not in _CHANGE_NO_SCORE)
        return cls(run.method, run.model_hash, run.software_version, run.grade_limits_od, tuple(settings))


@dataclass(frozen=True, eq=False, kw_only=True)
class Case:
    unit: Unit
    name: str
    """Of the patient, or of the image. A core's is its array's."""
    core: str = ""
    patient: str = ""
    """Whose image or core the study takes it for."""
    marker: Marker | None
    """None if it failed before that was recorded."""
    read: Read
    """The app's own, before any person changed it."""
    reason: str = ""
    """Why it has no score."""
    sources: Sequence[Summary] = ()
    """The results that it comes from."""
    was_changed: bool = False
    """A person has corrected or overridden one of them."""
    reports: Sequence[str] = ()
    """Links, from the validation's folder."""
    viewer: str = ""
    cautions: Sequence[str] = ()
    """Doubts about whose tissue it is."""

    @property
    def title(self) -> str:
        return f"{self.name} {self.core}".strip()

    @property
    def setups(self) -> tuple[Setup, ...]:
        return tuple(sorted({Setup.of(source.run) for source in self.sources}, key=repr))


def own_reading(summary: Summary) -> Summary:
    """The result as the app gave it, before a person corrected its dots or overrode it."""
    # A correction withdraws an override, so where there are both the correction came first.
    if not (change := summary.correction or summary.override):
        return summary
    return structs.replace(summary, **structs.asdict(change.automatic), correction=None, override=None)


def refusal(flags: Sequence[Flag]) -> str:
    return " ".join(flag.message for flag in flags if flag.declines)


@dataclass
class Pairing:
    reads: dict[Case, Read] = field(default_factory=dict)
    without_result: list[str] = field(default_factory=list)
    without_read: list[str] = field(default_factory=list)


class _Index:
    """Finds cases by name: as written, else whatever its letter case, punctuation, zeros and extension."""

    def __init__(self, cases: Sequence[Case], knows_bare_cores: bool = False) -> None:
        self.cases = cases
        self._by_key: dict[Hashable, list[Case]] = defaultdict(list)
        for case in cases:
            names = {case.name}
            if case.unit is not Unit.PATIENT:
                # Two files of one name get different folders, and a read of that name fits both.
                names |= {source.run.image or case.name for source in case.sources}
                names |= {_EXTENSION.sub("", name) for name in names}
            keys = {case.title, *(_loose(f"{name} {case.core}") for name in names)}
            for key in keys | ({_loose(case.core)} if case.core and knows_bare_cores else set()):
                self._by_key[key].append(case)

    def find(self, name: str, marker: Marker | None) -> list[Case]:
        file = PureWindowsPath(name).name if re.search(r"[\\/].*\.[A-Za-z]", name) else name
        for key in name, _loose(name), _loose(file):
            found = self._by_key.get(key, ()) if key else ()
            if fitting := [case for case in found if None in (marker, case.marker) or case.marker is marker]:
                return fitting
        return []


def _loose(name: str) -> tuple[str, ...]:
    """A spreadsheet drops leading zeros, and people write a core as A1, A01 or a-1."""
    return tuple(part.lstrip("0") or "0" for part in re.findall(r"\d+|[^\d ]+", key_of(name)))


def paired_by_name(cases: Sequence[Case], manual: ManualReads, source: str, only: Marker | None) -> Pairing:
    """The reads are of images and cores, or of patients: by the most specific column that fits any."""

    def fit(way: tuple[list[str], _Index]) -> int:
        names, index = way
        return len({names[read.row] for read in manual.reads if index.find(names[read.row], None)})

    best = [max(ways, key=fit) for ways in _ways_to_pair(cases, manual)]
    names, index = next(filter(fit, best), best[0])
    if not fit((names, index)):
        raise AllredError(
            f"No names match: {manual.sheet.name} has {names_text([*filter(None, dict.fromkeys(names))])}, "
            f"and {source} has {names_text([*dict.fromkeys(case.title for case in cases)])}. "
            "Give the reads a column image, core or patient with the same names."
        )
    said = next((own for kind, own in manual.names() if kind == Unit.PATIENT), names)
    known = {_loose(case.patient) for case in cases if case.patient}

    def find(row: int, marker: Marker | None) -> list[Case]:
        found = index.find(names[row], marker)
        owners = {_loose(case.patient) for case in found if case.patient}
        # A name that the study does not know may be of another series, such as the hospital's.
        if owners and said[row] != names[row] and _loose(said[row]) in known - owners:
            raise AllredError(
                f"{manual.sheet.places[row]} gives {names[row]} to patient {said[row]}, but {source} gives "
                f"it to {found[0].patient}. Correct the reads, or the map or sheet."
            )
        return found

    return paired(index.cases, manual, names, find, only)


def _ways_to_pair(cases: Sequence[Case], manual: ManualReads) -> Iterator[list[tuple[list[str], _Index]]]:
    """For each column, the rows' names with each set of cases that they may mean."""
    columns = manual.names()
    of_kind = {kind: [names for own, names in columns if own == kind] for kind in (*Unit, "case", "id")}
    pieces = [case for case in cases if case.unit is not Unit.PATIENT]
    any_piece, patients = _Index(pieces, True), _Index([case for case in cases if case.unit is Unit.PATIENT])
    for cores in of_kind[Unit.CORE]:
        for images in of_kind[Unit.IMAGE] or [[""] * len(cores)]:
            titles = [f"{image} {core}".strip() for image, core in zip(images, cores, strict=True)]
            yield [(titles, any_piece)]
    yield from ([(names, any_piece)] for names in of_kind[Unit.IMAGE])
    # Files are often named after patients, but a patient A1 is not the core A1.
    yield from ([(names, patients), (names, _Index(pieces))] for names in of_kind[Unit.PATIENT])
    yield from ([(names, patients), (names, any_piece)] for names in of_kind["case"] + of_kind["id"])


def paired(
    cases: Sequence[Case],
    manual: ManualReads,
    names: Sequence[str],
    find: Callable[[int, Marker | None], Sequence[Case]],
    only: Marker | None,
) -> Pairing:
    """`find` gives the cases that a row may mean, of one marker or of any. `only` leaves the other out."""
    pairing, places, first_rows = Pairing(), manual.sheet.places, dict[Case, int]()
    for row, marker, read in manual.reads:
        if (read.is_empty and not read.is_declined) or only not in (None, marker):
            continue
        found = find(row, marker)
        if len(found) > 1:
            if len({case.title for case in found}) == 1 and len({case.marker for case in found}) > 1:
                raise AllredError(
                    f"{places[row]}: {names[row]} has an ER and a PR result, and the read names neither. "
                    "Put ER or PR in the columns' names, add a column marker, or give --marker."
                )
            raise AllredError(
                f"{places[row]}: {names[row]!r} fits {names_text([case.title for case in found])}. "
                "Write the whole name as it stands there; for a core, add a column image or marker."
            )
        if not found:
            other = next((f"; scored as {case.marker}" for case in find(row, None)), "")
            pairing.without_result.append((names[row] or places[row]) + f" ({marker}{other})" * bool(marker))
        elif pairing.reads.setdefault(found[0], read) != read:
            raise AllredError(
                f"{places[first_rows[found[0]]]} and {places[row]} give different reads of {found[0].title}. "
                f"Keep one, or name each row's reader in a column reader and choose with --reader."
            )
        else:
            first_rows.setdefault(found[0], row)
    pairing.without_read = [
        case.title + f" ({case.marker})" * bool(case.marker)
        for case in cases
        if case not in pairing.reads and (only is None or case.marker in (None, only))
    ]
    return pairing
