"""The score that a person has typed on an outline, in its description or as a property."""

import re
from collections.abc import Iterable, Iterator

from allred.cytomine.request import Ask
from allred.cytomine.server.metadata import Metadata
from allred.errors import AllredError
from allred.overrides import OwnScore

_WORD = r"none|negative|weak|moderate|strong|[0-3]\+?"
_PERCENT = r"\d[\d.,]*\s*%"
# The whole line, up to a reason: "not 80% strong" and "80% weak to moderate" are no score.
_LINES = [
    re.compile(rf"(?:own score\W*)?{score}\s*(?:[.;:]\s*(?P<reason>.*))?", re.IGNORECASE)
    for score in (
        rf"(?P<percent>{_PERCENT})(?:[\s,]*(?P<intensity>{_WORD}))?",
        rf"(?P<intensity>{_WORD})[\s,]+(?P<percent>{_PERCENT})",
    )
]
_HOW = (
    "Type one percentage and one intensity on a line of this outline's description, such as: 80% strong. "
    "A reason may follow the full stop."
)


def typed_score(outlines: Iterable[Metadata]) -> tuple[OwnScore, str]:
    """The score, and any reason after it."""
    found: dict[OwnScore, str] = {}
    for line in (line for outline in outlines for line in _typed_lines(outline)):
        for match in filter(None, (pattern.fullmatch(line) for pattern in _LINES)):
            score = OwnScore.parse(match["percent"], match["intensity"])
            found[score] = match["reason"] or found.get(score, "")
    if len(found) != 1:
        problem = "Several different scores are typed here; keep one." if found else "No score was found."
        raise AllredError(f"{problem} {_HOW}")
    return found.popitem()


def _typed_lines(outline: Metadata) -> Iterator[str]:
    for each in outline.properties():
        if each.key.strip().casefold() == Ask.OWN_SCORE.casefold():
            yield (each.value or "").strip()
    yield from outline.typed_lines()
