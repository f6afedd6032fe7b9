"""The app's results against a laboratory's manual reads. `Validation` is the content of validation.json."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from msgspec import Struct

from allred import __version__
from allred.display import names_text
from allred.errors import AllredError
from allred.evaluation.agreement import PairAgreement, agreement
from allred.evaluation.cases import Case, Pairing, Setup, Unit
from allred.evaluation.rows import Row, row_of
from allred.evaluation.statistics import (
    OPEN,
    POSITIVE_OF_ANY_RANGE,
    Differences,
    Interval,
    Share,
    differences,
    is_above,
    share,
    weighted_kappa,
)
from allred.flags import Code
from allred.scoring import Grade, Status
from allred.settings import Marker
from allred.tables.manual import ManualReads
from allred.tables.reads import STATUSES, Read

_MIN_COPIES = 3


class Check(Struct, frozen=True):
    what: str
    asked: str
    source: str
    found: str
    is_met: bool


class Intensity(Struct, frozen=True):
    equal: Share
    kappa: float | None
    kappa_interval: Interval | None


class Group(Struct, frozen=True, kw_only=True):
    """The cases of one marker and one setup. Differences are the app's figure less the manual one."""

    marker: Marker
    setups: tuple[Setup, ...]
    """More than one for patients whose slides were scored in different ways."""
    pixel_size_range_um: Interval | None
    outlined: Share
    """Results that were scored inside a person's outlines."""
    taught: int
    """Results whose tumour call was taught by example outlines."""
    compared: int
    table: dict[str, dict[str, int]]
    """By manual status, then by the app's."""
    overall: Share
    positive: Share
    negative: Share
    """These three are at the 1% cut-off, so low positive is positive."""
    same_status: Share
    low_positive: Share | None
    percent: Differences | None
    allred: PairAgreement | None
    intensity: Intensity | None
    h_score: Differences | None
    guidance: list[Check]
    discordant: list[Row]
    far_apart: list[Row]
    declined: list[Row]
    """By the app. They are in no figure."""
    declined_by_reader: list[Row]
    cases: list[Row]

    @property
    def listed(self) -> list[Row]:
        return [*self.discordant, *self.far_apart, *self.declined, *self.declined_by_reader]


class Validation(Struct, frozen=True, kw_only=True):
    format_version: int = 1
    software_version: str
    created: str
    results: str
    manual: str
    manual_columns: list[str]
    manual_notes: list[str]
    units: list[Unit]
    notes: list[str]
    groups: list[Group]
    reads_without_result: list[str]
    results_without_read: list[str]


def validate(pairing: Pairing, manual: ManualReads, results: str) -> Validation:
    """`results` says where the app's results come from."""
    if not any(not case.read.is_empty and not read.is_empty for case, read in pairing.reads.items()):
        unmatched = f" No result was found for: {names_text(pairing.without_result)}."
        raise AllredError(
            f"No case has both a score in {results} and a read in {manual.sheet.name}."
            f"{unmatched * bool(pairing.without_result)} Score more cases, or fill in their reads."
        )
    _refuse_copies(pairing, manual)
    groups = [_group(marker, setups, reads) for (marker, setups), reads in _grouped(pairing).items()]
    return Validation(
        software_version=__version__,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        results=results,
        manual=manual.sheet.name,
        manual_columns=manual.columns,
        manual_notes=manual.notes,
        units=list(dict.fromkeys(case.unit for case in pairing.reads)),
        notes=[
            *_notes(groups),
            *dict.fromkeys(caution for case in pairing.reads for caution in case.cautions),
        ],
        groups=groups,
        reads_without_result=pairing.without_result,
        results_without_read=pairing.without_read,
    )


def _refuse_copies(pairing: Pairing, manual: ManualReads) -> None:
    """Nobody estimates to a decimal and hits the app's figure every time."""
    both = [
        (case.read.percent.low, read.percent)
        for case, read in pairing.reads.items()
        if case.read.percent and read.percent
    ]
    is_copy = all(own.low == own.high and abs(own.low - ours) < 0.051 for ours, own in both)
    if is_copy and sum(own.low % 1 > 0 for _, own in both) >= _MIN_COPIES:
        raise AllredError(
            f"The percentages in {manual.sheet.name} are the app's own, to the decimal. Give the manual "
            "reads, under names that start with Manual."
        )


def _grouped(pairing: Pairing) -> dict[tuple[Marker, tuple[Setup, ...]], dict[Case, Read]]:
    groups: dict[tuple[Marker, tuple[Setup, ...]], dict[Case, Read]] = {}
    for case, read in pairing.reads.items():
        if case.marker and case.sources:
            groups.setdefault((case.marker, case.setups), {})[case] = read
    groups = {key: groups[key] for key in sorted(groups, key=lambda key: (key[0], -len(groups[key])))}
    # A case that failed has no setup. It is counted with its marker's commonest.
    for case, read in pairing.reads.items():
        if not (case.marker and case.sources):
            keys = (key for key in groups if case.marker in (None, key[0]))
            groups.setdefault(next(keys, (case.marker or Marker.ER, ())), {})[case] = read
    return groups


def _group(marker: Marker, setups: tuple[Setup, ...], reads: dict[Case, Read]) -> Group:
    rows = [row_of(case, read, marker) for case, read in reads.items()]
    pairs = [(read, case.read) for case, read in reads.items() if not (read.is_empty or case.read.is_empty)]
    compared = [row for row in rows if Status.INDETERMINATE not in (row.manual_status, row.app_status)]
    statuses = [status for status in STATUSES if marker is Marker.ER or status is not Status.LOW_POSITIVE]
    tally = Counter((row.manual_status, row.app_status) for row in rows)
    others = [name for name in (POSITIVE_OF_ANY_RANGE, OPEN) if any(manual == name for manual, _ in tally)]

    sides = [(is_above(manual.statuses, 1), is_above(app.statuses, 1)) for manual, app in pairs]
    overall, positive, negative = (
        share(manual == app for manual, app in sides if manual in counted)
        for counted in ((True, False), (True,), (False,))
    )
    low = share(r.app_status == r.manual_status for r in compared if r.manual_status == Status.LOW_POSITIVE)
    low_positive = low if marker is Marker.ER else None
    # A read that says only "positive" cannot agree in three categories, but it can disagree.
    told = [
        r for r in compared if r.manual_status in statuses or (r.is_discordant and r.manual_status != OPEN)
    ]
    percents = [(row.manual_percent, row.app_percent) for row in rows]
    sources = [source for case in reads for source in case.sources]
    sizes_um = [source.run.pixel_size_um for source in sources if source.run.pixel_size_um]
    return Group(
        marker=marker,
        setups=setups,
        pixel_size_range_um=(min(sizes_um), max(sizes_um)) if sizes_um else None,
        outlined=share(Code.NO_TUMOR_OUTLINED not in {flag.code for flag in s.flags} for s in sources),
        taught=sum(any(region.role.is_example for region in source.regions) for source in sources),
        compared=len(compared),
        table={
            manual: {app: tally[manual, app] for app in (*statuses, Status.INDETERMINATE)}
            for manual in (*statuses, *others)
        },
        overall=overall,
        positive=positive,
        negative=negative,
        same_status=share(row.manual_status == row.app_status for row in told),
        low_positive=low_positive,
        percent=differences([app - own for own, app in percents if own is not None and app is not None]),
        allred=_allred(pairs),
        intensity=_intensity(pairs),
        h_score=differences(
            [(app.h_score or 0) - own.h_score for own, app in pairs if own.h_score is not None]
        ),
        guidance=list(_guidance(overall, positive, negative, low_positive)),
        discordant=[row for row in rows if row.is_discordant],
        far_apart=[row for row in rows if row.finding and not row.is_discordant],
        declined=[row for row in rows if row.app_status == Status.INDETERMINATE],
        declined_by_reader=[r for r in rows if r.manual_status == Status.INDETERMINATE != r.app_status],
        cases=rows,
    )


def _allred(pairs: Sequence[tuple[Read, Read]]) -> PairAgreement | None:
    if not (both := [(manual, app) for manual, app in pairs if manual.allred is not None]):
        return None
    reads = dict(zip(("manual", "app"), zip(*both, strict=True), strict=True))
    return agreement({name: [read.allred for read in own] for name, own in reads.items()}, reads)[0]


def _intensity(pairs: Sequence[tuple[Read, Read]]) -> Intensity | None:
    both = [(manual.intensity, app.intensity) for manual, app in pairs if manual.intensity is not None]
    if not both:
        return None
    manual, app = zip(*both, strict=True)
    return Intensity(share(a == b for a, b in both), *weighted_kappa(manual, app, list(Grade)))


def _guidance(overall: Share, positive: Share, negative: Share, low: Share | None) -> Iterator[Check]:
    for what, cases in ("Positive cases", positive), ("Negative cases", negative):
        yield Check(what, "≥ 20", "CAP checklist", str(cases.of), cases.of >= 20)
    if low:
        yield Check("Low positive cases", "some", "for the 10% cut-off", str(low.of), low.of > 0)
    for what, agreed, percent, source in (
        ("Overall agreement", overall, 90, "CAP 2024"),
        ("Positive agreement", positive, 90, "ASCO/CAP 2010"),
        ("Negative agreement", negative, 95, "ASCO/CAP 2010"),
    ):
        is_met = agreed.of > 0 and 100 * agreed.count >= percent * agreed.of
        found = f"{agreed.count} of {agreed.of}" if agreed.of else "no cases"
        yield Check(what, f"≥ {percent}%", source, found, is_met)


def _notes(groups: Sequence[Group]) -> Iterator[str]:
    for marker in Marker:
        own = [group for group in groups if group.marker is marker]
        if (setups := len({setup for group in own for setup in group.setups})) > 1:
            yield (
                f"The {marker} results mix {setups} models or sets of settings, which are validated apart. "
                "Score every case in the same way to validate them as one."
            )
        rows = [row for group in own for row in group.cases]
        if changed := [row.case for row in rows if row.was_changed]:
            yield (
                f"A person corrected or overrode {len(changed)} of the {marker} results: "
                f"{names_text(changed)}. The app's own reading, from before that, is the one validated."
            )
        if still_open := sum(row.manual_status == OPEN for row in rows):
            yield (
                f"Of the {marker} reads, {still_open} allow both sides of 1%, as Allred 3 and 4 do. They are "
                "in no agreement on status, which may look the better for it. Add their percentages."
            )
        if wide := sum(row.is_range and row.manual_percent is None for row in rows):
            yield f"Of the {marker} reads, {wide} give a range too wide for the bias and its plot."
