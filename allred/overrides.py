"""A person's last word on a result: a refusal lifted, or a score of their own.

An override is about the result that the person saw. It stands for as long as that result does.
"""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from fractions import Fraction
from typing import Self, TypeVar

from msgspec.structs import asdict, replace

from allred import quality, scoring
from allred.display import percent_text, status_text
from allred.errors import AllredError
from allred.flags import NAME_DOUBTS, Code, Flag
from allred.regions.areas import Role
from allred.result import Override, Reading, Run, Summary
from allred.scoring import GRADE_NAMES, Counts, Grade
from allred.settings import MethodName

S = TypeVar("S", bound=Summary)
R = TypeVar("R", bound=Reading)

IT_SAID = " It said: "
MOST_CHARACTERS = 500
_NOT_OF_THE_COUNT = Code.NO_RECORD, Code.SYNTHETIC, Code.CONTROL_UNSTAINED, "marker_", *NAME_DOUBTS
_INTENSITIES = {"none": Grade.N, "0": Grade.N} | {
    word: grade for grade, name in GRADE_NAMES.items() for word in (name, f"{grade:d}", f"{grade:d}+")
}


@dataclass(frozen=True)
class OwnScore:
    percent: Fraction
    intensity: Grade

    @classmethod
    def parse(cls, percent: str, intensity: str | None) -> Self:
        number = re.fullmatch(r"(\d{1,3}(?:[.,]\d{1,4})?)\s*%?", percent.strip())
        if not number or (value := Fraction(number[1].replace(",", "."))) > 100:
            raise AllredError(
                f"{percent[:40]!r} is not a percentage. Give one number from 0 to 100, with no range or "
                "sign: for under 1%, a number such as 0.5."
            )
        grade = _INTENSITIES.get((intensity or "none").strip().casefold())
        if grade is None or (grade is Grade.N) != (value == 0):
            fitting = "weak, moderate or strong (or 1, 2, 3)" if value else "none"
            given = f"not {intensity[:40]!r}" if intensity else "and it is missing"
            raise AllredError(f"The intensity of {number[1]}% positive nuclei must be {fitting}, {given}.")
        return cls(value, grade)

    def counts(self) -> Counts:
        """Nuclei that give exactly this score, so that the rules are written once."""
        positive, total = self.percent.numerator, 100 * self.percent.denominator
        return Counts(total - positive, *(positive * (grade is self.intensity) for grade in list(Grade)[1:]))


class Step(StrEnum):
    LIFT = "lift"
    UNDO = "undo"


@dataclass(frozen=True)
class Decision:
    what: Step | OwnScore
    by: str
    reason: str = ""

    def __post_init__(self) -> None:
        if not self.by.strip():
            raise AllredError("An override needs the name of whoever decides. Give it with --by.")
        if len(self.by + self.reason) > MOST_CHARACTERS:
            raise AllredError(f"The name and the reason are over {MOST_CHARACTERS} characters. Shorten them.")

    def applied_to(self, result: S) -> S:
        """It replaces any earlier override, which a flag then records."""
        by, reason = (" ".join(text.split()) for text in (self.by, self.reason))
        if self.what is Step.UNDO:
            if not result.override:
                raise AllredError("The result has no override to undo.")
            return withdrawn(result, f"it was undone by {by}" + f" ({reason})" * bool(reason))
        at = datetime.now(UTC).isoformat(timespec="seconds")
        own = self.what if isinstance(self.what, OwnScore) else None
        return _overridden(withdrawn(result, "a newer one replaces it"), own, by, at, reason)


def carried(earlier: Summary | None, result: S) -> S:
    """A new result for the same image. It keeps the earlier override if nothing changed, or says so."""
    if earlier is None:
        return result
    result = _with_history(result, earlier)
    override = earlier.override
    if override is None or override == result.override:
        return result
    if result.override or _essence(without_override(earlier)) != _essence(result):
        return _with_history(result, withdrawn(earlier, "the result has changed"))
    own = None
    if override.kind == "own_score" and earlier.allred:
        own = OwnScore(Fraction(f"{earlier.percent_positive:.4f}"), Grade(earlier.allred.intensity))
    return _overridden(result, own, override.by, override.at, override.reason)


def without_override(result: S) -> S:
    if not (override := result.override):
        return result
    readings = override.automatic_regions or result.regions
    regions = tuple(_reading_as(*pair) for pair in zip(result.regions, readings, strict=True))
    plain = replace(_reading_as(result, override.automatic), regions=regions, override=None)
    return _with_history(plain, result)


def withdrawn(result: S, cause: str) -> S:
    """The result as it was before any override, with a flag that keeps the record of it."""
    if not result.override:
        return result
    message = f"An override no longer holds, since {cause}.{IT_SAID}{told(result)}"
    plain = without_override(result)
    return replace(plain, flags=(*plain.flags, Flag(Code.OVERRIDE_WITHDRAWN, message)))


def told(result: Summary) -> str:
    """Who overrode this result, when, how and why."""
    override = result.override
    assert override
    who = f"{override.by}, {datetime.fromisoformat(override.at).astimezone(UTC):%Y-%m-%d %H:%M} UTC"
    reason = f" Reason: {override.reason.rstrip('.')}." if override.reason else ""
    if override.kind == "refusal_lifted":
        return f"The refusal to score was lifted by {who}, which gives {_in_brief(result)}.{reason}"
    return (
        f"The score was entered by {who}: {_in_brief(result)}.{reason} "
        f"The count gave {_in_brief(override.automatic)}."
    )


def refusals_of(reading: Reading) -> list[Flag]:
    return [flag for flag in reading.flags if flag.declines]


def overruled(refusal: Flag) -> str:
    """Its message, without the advice to overrule it."""
    return re.sub(r" [^.]*lift the refusal[^.]*\.", "", refusal.message)


def bare_reading(reading: Reading) -> Reading:
    return Reading(**{name: getattr(reading, name) for name in Reading.__struct_fields__})


def _overridden(plain: S, own: OwnScore | None, by: str, at: str, reason: str) -> S:
    if own:
        counts = own.counts()
        result = replace(
            plain,
            status=scoring.status(counts, plain.run.marker),
            percent_positive=float(own.percent),
            # A person's count has no noise floor, which only the default method's rules apply.
            allred=scoring.allred_score(counts, MethodName.FAUZI2022),
            h_score=None,
            percent_positive_all_nuclei=None,
            flags=tuple(
                replace(f, declines=False) for f in plain.flags if f.code.startswith(_NOT_OF_THE_COUNT)
            ),
        )
    else:
        result = _lifted(plain)
    override = Override(
        kind="own_score" if own else "refusal_lifted",
        by=by,
        at=at,
        reason=reason,
        automatic=bare_reading(plain),
        automatic_regions=() if result.regions == plain.regions else tuple(map(bare_reading, plain.regions)),
    )
    result = replace(result, override=override)
    return _with_history(replace(result, flags=(Flag(Code.OVERRIDE, told(result)), *result.flags)), plain)


def _lifted(plain: S) -> S:
    """A region that was declined for the same reasons as the image is lifted with it."""
    codes = {flag.code for flag in refusals_of(plain)}
    if not codes:
        raise AllredError(
            "The result was not declined, so there is no refusal to lift. Enter your own score."
        )
    if not plain.counts.total:
        raise AllredError(
            "No tumour nucleus was counted, so there is no score to show. Enter your own score."
        )
    regions = tuple(
        _scored_anyway(region, plain.run)
        if region.role in (Role.INCLUDE, Role.PIECE)
        and region.counts.total
        and region.allred is None
        and codes.issuperset(flag.code for flag in refusals_of(region))
        else region
        for region in plain.regions
    )
    return replace(_scored_anyway(plain, plain.run), regions=regions)


def _scored_anyway(reading: R, run: Run) -> R:
    counts, all_nuclei = reading.counts, reading.counts_all_nuclei
    # A refusal that was seen in the image hides those that follow from the counts.
    refusals = {
        flag.code: flag for flag in (*quality.refusals(counts, reading.control), *refusals_of(reading))
    }
    flags = [
        replace(f, declines=False, message=f"Declined at first: {overruled(f)}") for f in refusals.values()
    ]
    flags += [f for f in quality.cautions(counts, all_nuclei, reading.control, run) if f.code not in refusals]
    flags += [flag for flag in reading.flags if not flag.declines]
    in_proportion = Counts(*(scoring.MIN_NUCLEI * count for count in counts.by_grade.values()))
    return replace(
        reading,
        status=scoring.status(in_proportion, run.marker),
        percent_positive=counts.percent_positive,
        allred=scoring.allred_score(counts, run.method),
        h_score=counts.h_score,
        percent_positive_all_nuclei=all_nuclei.percent_positive,
        flags=tuple(flags),
    )


def _reading_as(holder: R, reading: Reading) -> R:
    return replace(holder, **asdict(bare_reading(reading)))


def _with_history(result: S, earlier: Summary) -> S:
    history = [
        flag for flag in earlier.flags if flag.code == Code.OVERRIDE_WITHDRAWN and flag not in result.flags
    ]
    return replace(result, flags=(*result.flags, *history))


def _essence(result: Summary) -> object:
    run, refusals = result.run, {flag.code for flag in refusals_of(result)}
    # Two images in which nothing was found have the same counts.
    return run.marker, run.width_px, run.height_px, result.counts, result.control, refusals


def _in_brief(reading: Reading) -> str:
    if reading.allred is None or reading.percent_positive is None:
        return "no score"
    percent = percent_text(reading.percent_positive)
    return f"{status_text(reading.status).lower()}, {percent}%, Allred {reading.allred.total}"
