"""Which receptor an image shows, by what its user and its name say."""

import re
from pathlib import PurePath

from allred.flags import Code, Flag
from allred.settings import Marker

_WORDS = {Marker.ER: "er|era|esr1?|o?estrogen", Marker.PR: "pr|pgr|progesterone?"}
_OTHER_STAINS = r"her.?2|erbb2|ki.?67|mib.?1|h&e|he"
_BOTH = r"(?i)(?<![^\W\d_])er[\W_]*(and[\W_]*)?pg?r(?![^\W\d_])"
_FOLDER = rf"(?i)({'|'.join(_WORDS.values())})([\W_]*(slides?|scans?|images?|stain(s|ed|ing)?|ihc))*"


def markers_in(text: str) -> list[Marker]:
    return [marker for marker, words in _WORDS.items() if _word(words, text)]


def choose_marker(stated: Marker | None, image: PurePath) -> tuple[Marker, tuple[Flag, ...]]:
    """The stated marker, or else the one in the name of the image or of its folder, or else ER."""
    # A study's name, as in ER-PR-12_PR.svs, says nothing of one slide.
    name, folder = (re.sub(_BOTH, " ", text) for text in (image.name, image.parent.name))
    is_own = bool(markers_in(name) or _word(_OTHER_STAINS, name))
    named = markers_in(name if is_own else folder)
    is_sure = len(named) == 1 and (is_own or re.fullmatch(_FOLDER, folder))
    marker = stated or (named[0] if is_sure else Marker.ER)
    said = " and ".join(named or markers_in(image.name)) or _word(_OTHER_STAINS, name)
    is_settled = stated and (stated in named or not (is_own or is_sure))
    if not said or said == marker == Marker.ER or is_settled:
        return marker, ()
    opening = f"The name of the {'image' if is_own or not named else 'folder'} says {said}"
    if said == marker:
        message = f"No marker was given. {opening}, so it was scored as {marker}."
        return marker, (Flag(Code.MARKER_FROM_NAME, message, from_image=True),)
    message = f"{opening}, but it was scored as {marker}. Check which stain it is."
    return marker, (Flag(Code.MARKER_MISMATCH, message, from_image=True),)


def _word(pattern: str, text: str) -> str:
    # A capital after a small letter starts a word, as in "casePR".
    match = re.search(rf"(?:(?<![^\W\d_])|(?<=[a-z])(?=[A-Z]{{2}}))(?i:{pattern})(?![^\W\d_])", text)
    return match[0].upper() if match else ""
