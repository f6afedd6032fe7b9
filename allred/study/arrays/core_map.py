"""A laboratory's map of an array: which patient or control lies at each place.

The command line imports this, so it loads no numerical library.
"""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Self

from allred.tables.spreadsheet import plain_text

_BLANK = re.compile(
    r"[\W_]*(n/?a|nan|none|null|x+|empty|blank|gap|spacer?|missing|lost|no (core|tissue)|unused)?[\W_]*",
    re.IGNORECASE,
)
_CONTROL = r"control|ctrl|ctl|marker|orientation|normal|benign|cell line|mcf.?7|ink"
_ORGAN = r"tonsil|liver|kidney|placenta|spleen|appendix|colon|cervix|endometrium|myometrium|muscle|stroma"
_TUMOR = r"tumou?r|carcinoma|cancer|ca|metasta\w+|met"


class Slot(NamedTuple):
    """One place of the map. With neither a patient nor a control, it is meant to be empty."""

    name: str
    patient: str = ""
    control: str = ""

    @classmethod
    def of(cls, name: str, text: str, kind: str = "") -> Self:
        text = " ".join(plain_text(text).split())
        text = "" if _BLANK.fullmatch(text) else text
        # An organ named beside a patient may be the site of their metastasis.
        is_organ = _says(_ORGAN, text) or (_says(_ORGAN, kind) and not _says(_TUMOR, kind))
        if is_organ or _says(_CONTROL, f"{text} {kind}"):
            return cls(name, control=f"{text} {kind}".strip())
        return cls(name, text)

    @property
    def is_filled(self) -> bool:
        return bool(self.patient or self.control)


def _says(words: str, text: str) -> bool:
    return bool(re.search(rf"(?<![a-z])({words})s?(?![a-z])", text, re.IGNORECASE))


@dataclass(frozen=True)
class CoreMap:
    name: str
    rows: list[list[Slot]]
    """All of one length, as the array lies when it is upright."""


class Orientation(StrEnum):
    """What to do to the map, as it is written, so that it lies like the image. Turns are clockwise."""

    UPRIGHT = "upright"
    TURNED_90 = "turned-90"
    TURNED_180 = "turned-180"
    TURNED_270 = "turned-270"
    MIRRORED = "mirrored"
    """Left to right, before any turn."""
    MIRRORED_90 = "mirrored-90"
    MIRRORED_180 = "mirrored-180"
    MIRRORED_270 = "mirrored-270"

    @property
    def is_mirrored(self) -> bool:
        return self.startswith("mirrored")

    @property
    def quarter_turns(self) -> int:
        return list(Orientation).index(self) % 4
