"""One line of a study: an image, an array, or a core of an array."""

from typing import Literal

from msgspec import Struct, structs

from allred.flags import Code, Flag
from allred.result import Summary
from allred.scoring import Counts, Status
from allred.study.arrays.layout import Core, Layout

_CONTROLS_FAILED = (
    "The array's positive controls are unstained, so a result of 10% or less may be a failed stain."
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

    return [
        structs.replace(array, kind="array", patient="", study_flags=layout.flags),
        *map(entry, layout.cores),
    ]


def failed_controls(counts: Counts) -> Flag:
    """Every patient's core of such an array carries it, since a correction may take one down to 10%."""
    return Flag(Code.CONTROL_UNSTAINED, _CONTROLS_FAILED, declines=not counts.is_over_10_percent)


def tells_of_failed_controls(flag: Flag) -> bool:
    return flag.message.endswith(_CONTROLS_FAILED)
