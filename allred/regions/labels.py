"""Whatever a person may have said of an outline, under any property or column and however deeply nested."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self


def _any_of(words: str) -> str:
    return rf"\b({words.replace(' ', '|')})s?\b"


# Each is matched against the words of a key: "isLocked" is "is locked".
_CLASS_KEY = re.compile(
    _any_of("class classname classification label group category categories term tag role")
)
_COLOUR_KEY = re.compile(_any_of("color colour stroke fill linecolor fillcolor"))
_NUMBERING = "id n no nr number order row column area length x y z t c level"
_NUMBERING_KEY = re.compile(_any_of(_NUMBERING))
# Programs write these, and none says what is inside an outline.
_BOOKKEEPING = (
    "measurement bbox crs plane user username author creator annotator owner reader pathologist created "
    "updated modified date time timestamp version software image slide file filename path url project case "
    "patient uuid guid fid index object objecttype locked closed visible selected editable hidden ellipse "
    "width opacity font style unit perimeter centroid"
)
_QUALIFIER = _any_of(f"{_BOOKKEEPING} {_NUMBERING} is by at on last line name type size")
_BOOKKEEPING_KEY = re.compile(rf"(?=.*{_any_of(_BOOKKEEPING)})({_QUALIFIER} ?)+")
_TUMOR_KEY = re.compile(f"(is )?{_any_of('tumor tumour invasive include included cancer carcinoma scored')}")
_LEFT_OUT_KEY = re.compile(f"(is )?{_any_of('exclude excluded ignore ignored control missing dcis normal')}")
_IDENTIFIER = re.compile(r"(?i)[\d\s.,:#()+/_-]*(\d[et][\d:.+z-]+)?|(?=.*\d)[\da-f-]{16,}|path\w+object")
_YES_NO = dict.fromkeys(("true", "yes", "x"), True) | dict.fromkeys(("false", "no"), False)


@dataclass(frozen=True)
class Labels:
    classes: tuple[str, ...] = ()
    """Given as what the outline is."""
    remarks: tuple[str, ...] = ()
    """Names, comments and any other text, which stand in for a class where there is none."""
    marks: tuple[str, ...] = ()
    """Colours, layers and codes. They say something only by differing from those of other outlines."""

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.classes + other.classes, self.remarks + other.remarks, self.marks + other.marks
        )


def labels_in(properties: Mapping[str, Any]) -> Labels:
    return sum(
        (labels for key, value in properties.items() for labels in _found(key, value, False)), Labels()
    )


def _found(key: str, value: Any, is_in_class: bool) -> Iterator[Labels]:
    words = " ".join(re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", key).lower()))
    is_class = bool(_CLASS_KEY.search(words))
    if value is None or value == "":
        return
    if _COLOUR_KEY.search(words):
        yield Labels(marks=(f"colour {value}",))
    elif _BOOKKEEPING_KEY.fullmatch(words):
        return
    elif isinstance(value, dict):
        if isinstance(value.get("names"), list):  # the parts of one of QuPath's derived classes
            value = value | {"names": ": ".join(map(str, value["names"]))}
        # A class that has a name needs no number.
        is_named = any(isinstance(value.get(name), str) for name in ("name", "names", "value"))
        for inner_key, inner in value.items():
            if not (is_named and inner_key.lower() == "id"):
                yield from _found(inner_key, inner, is_class or is_in_class)
    elif isinstance(value, list):
        for inner in value:
            yield from _found(key, inner, is_in_class)
    elif text := str(value).strip():
        yield _said(key, words, text, is_class or is_in_class)


def _said(key: str, words: str, text: str, is_class: bool) -> Labels:
    is_true = _YES_NO.get(text.lower())
    if _TUMOR_KEY.fullmatch(words) or _LEFT_OUT_KEY.fullmatch(words):
        is_true = {"1": True, "y": True, "0": False, "n": False}.get(text, is_true)
    if is_true is not None and words not in ("name", "comment") and not is_class:
        if is_true:
            return Labels((re.sub("^(is|has) ", "", words),))
        return Labels(("Non-tumor",) if _TUMOR_KEY.fullmatch(words) else ())
    if is_class:
        return Labels((text,))
    if not _IDENTIFIER.fullmatch(text):
        return Labels(remarks=(text,))
    is_code = (
        re.fullmatch(r"-?\d\d?", text) and words not in ("", "name") and not _NUMBERING_KEY.search(words)
    )
    return Labels(marks=(f"{key} {text}",) if is_code else ())
