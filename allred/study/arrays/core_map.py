"""A laboratory's map of an array: which patient or control lies at each place."""

import re
from dataclasses import dataclass
from typing import NamedTuple, Self

from allred.report.text import plain_text

_BLANK = (
    *"-–—?",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "none",
    "null",
    "x",
    "empty",
    "blank",
    "gap",
    "space",
    "spacer",
    "missing",
    "lost",
    "no core",
    "unused",
)
_CONTROL = re.compile(
    r"(?<![a-z])(control|ctrl|ctl|marker|orientation|normal|benign|cell line|mcf.?7|tonsil|liver|kidney|"
    r"placenta|spleen|appendix|colon|cervix|endometrium|myometrium|muscle|ink)s?(?![a-z])",
    re.IGNORECASE,
)


class Slot(NamedTuple):
    """One place of the map. With neither a patient nor a control, it is meant to be empty."""

    name: str
    patient: str = ""
    control: str = ""

    @classmethod
    def of(cls, name: str, text: str, kind: str = "") -> Self:
        text = " ".join(plain_text(text).split())
        text = "" if text.casefold() in _BLANK else text
        if _CONTROL.search(text) or _CONTROL.search(kind):
            return cls(name, control=f"{text} {kind}".strip())
        return cls(name, text)

    @property
    def is_filled(self) -> bool:
        return bool(self.patient or self.control)


@dataclass(frozen=True)
class CoreMap:
    name: str
    rows: list[list[Slot]]
    """All of one length, as the array lies when it is upright."""
