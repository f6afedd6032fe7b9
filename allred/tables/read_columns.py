"""What a column's name, or a property's key, says: which figure, of which marker, by whom."""

import re
from typing import NamedTuple

from allred.settings import Marker
from allred.tables.reads import Field
from allred.tables.table import key_of

_MARKERS = {Marker.ER: r"er|o?estrogen", Marker.PR: r"pg?r|progesterone?"}
# The first that fits counts: `Allred intensity` is an intensity, and `Proportion (%)` a percentage.
_FIELDS = {
    Field.H_SCORE: r"h ?score|histo ?score",
    Field.INTENSITY: r"intensity|is",
    Field.PERCENT: r"percent(age)?|pct|perc|fraction|positivity|range|bin",
    Field.PROPORTION: r"proportion|ps",
    Field.ALLRED: r"allred|ts|total score",
    Field.STATUS: r"status|category|interpretation",
}
_RESULT = r"score|result|read|reading|total"
_STAINED = r"positive|pos|stained|staining"
_FILLER = r"of|the|with|cells?|nuclei|nuclear|average|mean|receptor|ihc|asco|cap|\d \d+|exact|estimated?"
_PERSON = r"manual|pathologist|reference|visual|human|truth|consensus|expert|observer|reader|rater|dr|lab"
_OF_ANOTHER_THING = (
    r"her ?2|ki ?67|ar|p53|pd ?l1|control|tumou?r|node|cellularity|stroma|necrosis|tils?|dcis|normal|negative"
)


class Heading(NamedTuple):
    field: Field | None
    marker: Marker | None
    owner: str
    """The words that are left: a reader (`dr a`), or what else the column is about (`her2`)."""
    names_a_result: bool

    @property
    def is_a_persons(self) -> bool:
        """`Dr A` is; `Manual Ki67` is of something else."""
        return _has(_PERSON, self.owner) and not _has(_OF_ANOTHER_THING, self.owner)


def heading(name: str) -> Heading:
    words = key_of(re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).replace("%", " percent "))
    markers = [marker for marker, pattern in _MARKERS.items() if _has(pattern, words)]
    field = next((field for field, pattern in _FIELDS.items() if _has(pattern, words)), None)
    known = [*_FIELDS.values(), _RESULT, _STAINED, _FILLER]
    if len(markers) == 1:
        known.append(_MARKERS[markers[0]])
    if markers or _has(_STAINED, words):  # `% tumour` alone is the tumour's share of the tissue
        known.append("tumou?r")
    owner = " ".join(re.sub(rf"\b({'|'.join(known)})\b", "", words).split())
    marker = markers[0] if len(markers) == 1 else None
    return Heading(field, marker, owner, bool(field or marker or _has(_RESULT, words)))


def marker_named(text: str) -> Marker | None:
    named = heading(text)
    return None if named.owner else named.marker


def _has(pattern: str, words: str) -> bool:
    return bool(re.search(rf"\b({pattern})\b", words))
