"""One line of a study: an image, an array, or a core of an array."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct, structs

from allred.flags import Code, Flag
from allred.result import Summary
from allred.scoring import Status
from allred.study.arrays.layout import Core, Layout

CONTROL_FAILED = Flag(
    Code.CONTROL_UNSTAINED,
    "The array's positive controls are unstained, so a result of 10% or less may be a failed stain.",
    declines=True,
)


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    image: str
    """Unique in the study."""
    core: str = ""
    kind: Literal["result", "array", "missing"] = "result"
    patient: str = ""
    control: str = ""
    """What the map calls a core that is no patient's tumour."""
    marker: str = ""
    summary: Summary | None = None
    error: str = ""
    study_flags: tuple[Flag, ...] = ()
    """What the result itself cannot know, such as a doubt about the name of a core."""
    folder: str = ""
    """Of its files, from the study's folder."""
    path: str = ""
    centre_px: tuple[int, int] | None = None

    @property
    def title(self) -> str:
        return f"{self.image} {self.core}".strip()

    @property
    def flags(self) -> tuple[Flag, ...]:
        known = {flag.code for flag in self.study_flags}
        own = self.summary.flags if self.summary else ()
        return (*self.study_flags, *(flag for flag in own if flag.code not in known))

    @property
    def status(self) -> str:
        """A `Status`, or `failed`, `array` or `missing`."""
        if self.summary is None:
            return "failed" if self.error or self.kind == "result" else self.kind
        is_declined = any(flag.declines for flag in self.study_flags) and not self.summary.override
        return Status.INDETERMINATE if is_declined else self.summary.status

    @property
    def score(self) -> Summary | None:
        """The final result, if it is a score."""
        return None if self.status == Status.INDETERMINATE else self.summary


def array_entries(array: Entry, layout: Layout, outcomes: dict[str, Summary | str]) -> list[Entry]:
    """The array's own line, then its cores'. `outcomes` has each core's result, or why it has none."""

    def entry(core: Core) -> Entry:
        outcome, centre = outcomes.get(core.name, ""), core.outline and core.outline.centroid
        summary = outcome if isinstance(outcome, Summary) else None
        return structs.replace(
            array,
            core=core.name,
            kind="result" if core.outline else "missing",
            patient=core.patient,
            control=core.control,
            summary=summary,
            error="" if summary else str(outcome),
            study_flags=(*core.name_flags, *layout.flags),
            folder=f"{array.folder}/{core.name}" if summary else "",
            centre_px=(round(centre.x), round(centre.y)) if centre else None,
        )

    cores = _judged_by_controls([entry(core) for core in layout.cores])
    return [structs.replace(array, kind="array", patient="", study_flags=layout.flags), *cores]


def must_stain(control: str) -> bool:
    """Only a core that the map calls positive: liver, say, is there to be negative."""
    return bool(re.search(r"(?i)(?<![a-z])pos(itive)?(?![a-z])|\+", control))


def are_unstained(controls: Iterable[Summary | None]) -> bool:
    return {control.status for control in controls if control} - {Status.INDETERMINATE} == {Status.NEGATIVE}


def _judged_by_controls(cores: Sequence[Entry]) -> list[Entry]:
    if not are_unstained(core.summary for core in cores if must_stain(core.control)):
        return list(cores)
    return [
        structs.replace(core, study_flags=(CONTROL_FAILED, *core.study_flags))
        if core.score and not core.control and not core.score.counts.is_over_10_percent
        else core
        for core in cores
    ]
