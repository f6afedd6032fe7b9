"""One read of one case, in as much detail as it was given, and the ways in which people write one."""

import re
import unicodedata
from collections.abc import Callable
from enum import StrEnum
from typing import Any, Protocol, Self

from msgspec import Struct
from msgspec.structs import asdict, replace

from allred.display import percent_text
from allred.errors import AllredError
from allred.scoring import GRADE_NAMES, Allred, Grade, Status
from allred.tables.labels import plain_number
from allred.tables.table import MISSING, key_of

Statuses = frozenset[Status]
STATUSES = Status.NEGATIVE, Status.LOW_POSITIVE, Status.POSITIVE
ANY_POSITIVE = frozenset(STATUSES[1:])
NOT_SCORED = (
    *("indeterminate", "missing", "failed", "error", "nd", "not scored", "uninterpretable"),
    *("cannot be determined", "not assessable", "not evaluable", "ne", "insufficient"),
    *("no tumor", "no tumour"),
)

# Moves an open end of a range off the cut-off that it names.
_JUST = 1e-6
_PROPORTION_TOPS_PERCENT = 0, 1 - _JUST, 10, 100 / 3, 200 / 3, 100
_NUMBER = r"(\d+(?:[.,]\d*)?(?:e[+-]?\d+)?|[.,]\d+)"
_ALLRED = re.compile(r"(?:([02-8])(?:/8)?[=(])?([0-5])\+([0-3])\)?(?:=([02-8])(?:/8)?)?")
_STATUS_WORDS = {
    r"neg(ative?|ativo|atif)?|-": frozenset(STATUSES[:1]),
    r"low([ _-]?pos(itive)?)?": frozenset(STATUSES[1:2]),
    r"pos(itive?|itivo|itif)?|\+": ANY_POSITIVE,
}
_INTENSITIES = {
    spelling: int(grade)
    for grade, name in GRADE_NAMES.items()
    for spelling in (name, name[0], f"{grade:d}", f"{grade:d}+", "+" * grade)
} | {"none": 0, "absent": 0, "neg": 0, "mild": 1, "faint": 1, "mod": 2, "intermediate": 2}


class Field(StrEnum):
    STATUS = "status"
    PERCENT = "percentage"
    INTENSITY = "intensity"
    PROPORTION = "proportion score"
    ALLRED = "Allred score"
    H_SCORE = "H-score"


class Scored(Protocol):
    """The app's result for an image or a patient."""

    @property
    def percent_positive(self) -> float | None: ...
    @property
    def allred(self) -> Allred | None: ...
    @property
    def h_score(self) -> float | None: ...


class Span(Struct, frozen=True):
    """A percentage, or a range of them."""

    low: float
    high: float

    @property
    def middle(self) -> float:
        return round((self.low + self.high) / 2, 5) if self.low < self.high else self.low

    @property
    def proportions(self) -> range:
        """The Allred proportion scores that it reaches."""
        first, last = (sum(end > top for top in _PROPORTION_TOPS_PERCENT) for end in (self.low, self.high))
        return range(first, last + 1)

    def text(self) -> str:
        low, high = (f"{round(end, 4):g}" for end in (self.low, self.high))
        if self.low == self.high:
            return f"{percent_text(self.low).removesuffix('.0')}%"
        if self.low == 0:
            return f"{'≤' if self.high == float(high) else '<'}{high}%"
        if self.high == 100 and self.low != float(low):
            return f">{low}%"
        return f"{low}–{high}%"


class Read(Struct, frozen=True, kw_only=True):
    """What was not given is None."""

    stated: Statuses = frozenset(STATUSES)
    """The statuses that a word allows. They are ER's, which divide the positives at 10%."""
    percent: Span | None = None
    intensity: int | None = None
    proportion: int | None = None
    allred: int | None = None
    h_score: float | None = None
    is_declined: bool = False
    """The reader looked, and gave no score."""

    @classmethod
    def of(cls, reading: Scored) -> Self:
        """The app's read. Its status follows from the percentage."""
        if reading.allred is None or reading.percent_positive is None:
            return cls(is_declined=True)
        return cls(
            percent=Span(reading.percent_positive, reading.percent_positive),
            intensity=reading.allred.intensity,
            proportion=reading.allred.proportion,
            allred=reading.allred.total,
            h_score=reading.h_score,
        )

    @property
    def is_empty(self) -> bool:
        return self in (_EMPTY, _DECLINED)

    @property
    def statuses(self) -> Statuses:
        """Every status that the read leaves possible. An Allred total of 4 allows all three."""
        possible = self.stated
        if self.percent:
            possible &= _statuses_of(self.percent.proportions)
            # Published tables put exactly 1% and 10% on either side of the proportion score's limits.
            if self.percent.low == self.percent.high and self.percent.low in (1, 10):
                return possible
        if self.proportion is not None:
            possible &= _statuses_of([self.proportion])
        elif self.allred is not None:
            possible &= _statuses_of(range(max(1, self.allred - 3), self.allred) if self.allred else [0])
        if len(possible) > 1 and self.h_score is not None:
            possible &= _statuses_of(Span(self.h_score / 3, min(100, self.h_score)).proportions)
        return possible

    def text(self) -> str:
        """Its figures, without the status."""
        parts = [self.percent.text()] if self.percent else []
        if self.allred is not None:
            has_parts = self.allred and self.proportion and self.intensity
            parts.append(f"Allred {self.allred}" + f" ({self.proportion}+{self.intensity})" * bool(has_parts))
        elif self.intensity:
            parts.append(GRADE_NAMES[Grade(self.intensity)])
        return ", ".join(parts + ([] if self.h_score is None else [f"H-score {self.h_score:.0f}"]))

    def joined(self, other: "Read") -> Self:
        """What both say."""
        parts: dict[str, Any] = {name: value for name, value in asdict(other).items() if value is not None}
        parts |= {"stated": self.stated & other.stated, "is_declined": self.is_declined or other.is_declined}
        if self.percent and other.percent:
            low, high = max(self.percent.low, other.percent.low), min(self.percent.high, other.percent.high)
            parts["percent"] = Span(low, high)
        both = replace(self, **parts)
        scores = "intensity", "proportion", "allred", "h_score"
        if (
            any(getattr(self, name) not in (None, getattr(both, name)) for name in scores)
            or (both.percent and both.percent.low > both.percent.high)
            or not both.statuses
        ):
            raise AllredError("contradicts the rest of that read. Correct one of them.")
        return both

    def completed(self) -> Self:
        """With the Allred score that its parts make, if they leave no doubt."""
        proportions = self.percent.proportions if self.percent else range(0)
        proportion = proportions[0] if self.proportion is None and len(proportions) == 1 else self.proportion
        if proportion == 0 and self.allred is None:
            return replace(self, allred=0)
        if not proportion or not self.intensity:
            return self
        if self.proportion is not None and self.allred not in (None, proportion + self.intensity):
            raise AllredError("is not the sum of its proportion score and its intensity. Correct one.")
        return replace(self, allred=proportion + self.intensity) if self.allred is None else self


_EMPTY, _DECLINED = Read(), Read(is_declined=True)


def _statuses_of(proportions: range | list[int]) -> Statuses:
    return frozenset(STATUSES[(proportion > 1) + (proportion > 2)] for proportion in proportions)


def parse_cell(text: str, field: Field | None, bare_scale: float = 1) -> Read:
    """A cell of no known field must say what it is. A percentage with no sign is times `bare_scale`.

    An error's message continues a sentence that starts with the cell.
    """
    text = re.sub("[–—\u2212]", "-", unicodedata.normalize("NFKC", text)).casefold().strip()
    if "e" in text:
        text = plain_number(text)
    if field is Field.INTENSITY and text == "none":
        return Read(intensity=0)
    if text in MISSING:
        return _EMPTY
    if key_of(text) in NOT_SCORED:
        return _DECLINED if field in (Field.STATUS, Field.PERCENT, Field.ALLRED, None) else _EMPTY
    if field is not Field.INTENSITY and (worded := _worded(text, field is Field.STATUS or field is None)):
        return worded
    if field is Field.PERCENT and (bare := bare_number(text)) is not None:
        text = f"{round(bare * bare_scale, 9):f}"
    parse, remedy = _PARSERS[field]
    if (read := parse(text)) is None:
        raise AllredError(remedy)
    return read


def bare_number(text: str) -> float | None:
    """A comma is a decimal mark, since no score runs into thousands."""
    return float(text.replace(",", ".")) if re.fullmatch(_NUMBER, text.strip(), re.IGNORECASE) else None


def _worded(text: str, allows_signs: bool) -> Read | None:
    """Such as `neg`, `ER+` or `Low positive (1-10%)`."""
    text = text.replace("é", "e")
    for word, stated in _STATUS_WORDS.items():
        found = re.fullmatch(rf"(?:(?:er|pg?r)\s*-?\s*)?(?:{word})\.?(?:[\s,:(]+(?P<rest>.*%)\)?)?", text)
        if found and (allows_signs or text != "+"):
            percent = _percent(found["rest"]) if found["rest"] else _EMPTY
            return percent and Read(stated=stated).joined(percent)
    return None


def _percent(text: str) -> Read | None:
    for words, sign in ("less than|under|below", "<"), ("more than|greater than|over|above", ">"):
        text = re.sub(words, sign, text)
    text = re.sub(r"\s*%\s*|^(~|about|approx\.?|ca\.?)\s*", "", text).replace("<=", "≤").replace(">=", "≥")
    found = re.fullmatch(rf"([<≤>≥]?)\s*{_NUMBER}(?:\s*(?:-|to)\s*{_NUMBER})?", text)
    if not found or (found[1] and found[3]):
        return None
    first, last = (float(number.replace(",", ".")) for number in (found[2], found[3] or found[2]))
    # 10-20% follows 1-10%, so 10 itself is not in it.
    plain = first + _JUST * (first == 10 < last), last
    ends = {"<": (0, first - _JUST), "≤": (0, first), ">": (first + _JUST, 100), "≥": (first, 100)}
    low, high = ends.get(found[1], plain)
    return Read(percent=Span(low, high)) if 0 <= low <= high <= 100 else None


def _allred(text: str) -> Read | None:
    if total := re.fullmatch(r"([02-8])(?:[.,]0+| ?/ ?8)?", text):
        return Read(allred=int(total[1]))
    if not (found := _ALLRED.fullmatch(text.replace(" ", ""))):
        return None
    proportion, intensity = int(found[2]), int(found[3])
    totals = {int(total) for total in (found[1], found[4]) if total} | {proportion + intensity}
    if len(totals) > 1 or bool(proportion) != bool(intensity):
        return None
    return Read(proportion=proportion, intensity=intensity, allred=totals.pop())


def _intensity(text: str) -> Read | None:
    """`Weak to moderate` is understood, but is no single intensity."""
    parts = [
        _INTENSITIES.get(re.sub(r"[.,]0+$", "", part)) for part in re.split(r"\s*(?:-|/|\bto\b)\s*", text)
    ]
    if None in parts or "" in re.split("[-/]", text):
        return None
    return Read(intensity=parts[0]) if len(parts) == 1 else _EMPTY


def _proportion(text: str) -> Read | None:
    number = bare_number(text)
    return Read(proportion=int(number)) if number is not None and number in range(6) else None


def _h_score(text: str) -> Read | None:
    number = bare_number(re.sub(r"\s*/\s*300$", "", text))
    return Read(h_score=number) if number is not None and number <= 300 else None


def _self_explaining(text: str) -> Read | None:
    if "%" in text or bare_number(text) == 0:
        return _percent(text)
    return _allred(text) if bare_number(text) is None else None


_DATES = "If a spreadsheet made a date of it, type it again with a % sign."
_PARSERS: dict[Field | None, tuple[Callable[[str], Read | None], str]] = {
    Field.STATUS: (lambda _: None, "is not a status. Use negative, low positive, positive or indeterminate."),
    Field.PERCENT: (_percent, f"is not a percentage such as 80, <1% or 11-20%. {_DATES}"),
    Field.INTENSITY: (_intensity, "is not an intensity. Use none, weak, moderate or strong, or 0 to 3."),
    Field.PROPORTION: (_proportion, "is not a proportion score. Use 0 to 5, or put % in the name."),
    Field.ALLRED: (_allred, "is not an Allred score. Use 0, 2 to 8, or proportion + intensity, as in 5+3."),
    Field.H_SCORE: (_h_score, "is not an H-score. Use 0 to 300."),
    None: (
        _self_explaining,
        "does not say what it measures. Add status, percent, intensity, Allred or H-score to the name.",
    ),
}
