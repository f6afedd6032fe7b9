"""Which receptor an image shows, by what its user and its name say."""

import re
from pathlib import PurePath

from allred.result import Flag
from allred.settings import Marker

_WORDS = {Marker.ER: "er|era|esr1?|o?estrogen", Marker.PR: "pr|pgr|progesterone?"}
_OTHER_STAINS = r"her.?2|erbb2|ki.?67|mib.?1|h&e|he"


def markers_in(text: str) -> list[Marker]:
    return [marker for marker, words in _WORDS.items() if _word(words, text)]


def choose_marker(stated: Marker | None, image: PurePath) -> tuple[Marker, tuple[Flag, ...]]:
    """The stated marker, or else the one in the name of the image or of its folder, or else ER."""
    name = image.name
    named = markers_in(name) or [marker for marker in Marker if image.parent.name.upper() == marker]
    marker = stated or (named[0] if len(named) == 1 else Marker.ER)
    other = " and ".join(named) or _word(_OTHER_STAINS, name)
    if other and marker not in named:
        message = f"The image's name says {other}, but it was scored as {marker}. Check which stain it is."
        return marker, (Flag("marker_mismatch", message, from_image=True),)
    if stated is None and Marker.PR in named:
        message = f"No marker was given. The image's name says {other}, and it was scored as {marker}."
        code = "marker_from_name" if len(named) == 1 else "marker_mismatch"
        return marker, (Flag(code, message, from_image=True),)
    return marker, ()


def _word(pattern: str, text: str) -> str:
    # A capital after a small letter starts a word, as in "casePR".
    match = re.search(rf"(?:(?<![^\W\d_])|(?<=[a-z])(?=[A-Z]{{2}}))(?i:{pattern})(?![^\W\d_])", text)
    return match[0].upper() if match else ""
