"""Whatever a person may have said of an outline, under any property or column and however deeply nested."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from operator import add
from typing import Any, Self


def _any_of(words: str) -> str:
    return rf"\b({words.replace(' ', '|')})s?\b"


# Each is matched against the words of a key: "isLocked" is "is locked".
_CLASS_KEY = re.compile(
    _any_of("class classname classification label group category categories term tag role diagnosis subtype")
)
_COLOUR_KEY = re.compile(_any_of("color colour stroke fill linecolor fillcolor"))
_NUMBERING = "id n no nr number order row column area length x y z t c level"
_NUMBERING_KEY = re.compile(_any_of(_NUMBERING))
# Programs write these, and none says what is inside an outline.
_MAKERS = "user username author creator annotator owner reader pathologist source tool"
_BOOKKEEPING = (
    f"{_MAKERS} email login measurement bbox crs plane created updated modified date time timestamp version "
    "software image slide file filename path url project case patient uuid guid fid index locked closed "
    "visible selected editable hidden ellipse width height rotation radius opacity font style unit perimeter "
    "centroid confidence"
)
_MAKER_KEY = re.compile(_any_of(_MAKERS))
_CODE_KEY = re.compile(_any_of("code type kind"))
_QUALIFIER = _any_of(f"{_BOOKKEEPING} {_NUMBERING} is by at on first last line name type size object")
_BOOKKEEPING_KEY = re.compile(rf"(?=.*{_any_of(_BOOKKEEPING)})({_QUALIFIER} ?)+")
_TUMOR_KEY = re.compile(f"(is )?{_any_of('tumor tumour invasive include included cancer carcinoma scored')}")
_KEPT_KEY = re.compile(f"(is )?{_any_of('score use analyse analyze valid keep evaluable')}")
_LEFT_OUT_KEY = re.compile(f"(is )?{_any_of('exclude excluded ignore ignored control missing dcis normal')}")
_IDENTIFIER = re.compile(
    r"(?i)[\d\s.,:#()+/_-]*(\d[et][\d:.+z-]+)?|(?=.*\d)[\da-f-]{16,}|path\w+object|tma_?core\w*"
)
_YES_NO = dict.fromkeys(("true", "yes", "x"), True) | dict.fromkeys(("false", "no"), False)


@dataclass(frozen=True)
class Labels:
    classes: tuple[str, ...] = ()
    """Given as what the outline is."""
    remarks: tuple[str, ...] = ()
    """Names, comments and any other text, which stand in for a class where there is none."""
    marks: tuple[str, ...] = ()
    """Colours, layers and codes. They say something only by differing from those of other outlines."""
    asides: tuple[str, ...] = ()
    """Probably no label, such as an author or a key that holds 1. They count if they speak against tumour."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(add, vars(self).values(), vars(other).values()))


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
        # A column may be named after its reader, and HistomicsUI keeps a person's own keys under `user`.
        if _MAKER_KEY.search(words) and isinstance(value, dict):
            yield labels_in({f"{key} {inner_key}": inner for inner_key, inner in value.items()})
        elif _MAKER_KEY.search(words):
            yield Labels(asides=(str(value),))
    elif isinstance(value, dict):
        if isinstance(value.get("names"), list):  # the parts of one of QuPath's derived classes
            value = value | {"names": ": ".join(map(str, value["names"]))}
        # A class that has a name needs no number.
        is_named = any(isinstance(value.get(name), str) for name in ("name", "names", "value"))
        for inner_key, inner in value.items():
            if not (is_named and inner_key.lower() == "id"):
                yield from _found(inner_key, inner, is_class or is_in_class)
    elif isinstance(value, list):
        # Such as the `normal` of HistomicsUI's rectangles.
        is_vector = len(value) > 1 and all(type(inner) in (int, float) for inner in value)
        for inner in () if is_vector and not is_class else value:
            yield from _found(key, inner, is_in_class)
    elif text := str(value).strip():
        yield _said(key, words, text, is_class or is_in_class)


def _said(key: str, words: str, text: str, is_class: bool) -> Labels:
    text = re.sub(r"(?<=^\d)\.0$", "", text)  # from a table's column with gaps
    is_true = _YES_NO.get(text.lower())
    if _TUMOR_KEY.fullmatch(words) or _LEFT_OUT_KEY.fullmatch(words):
        is_true = {"1": True, "y": True, "0": False, "n": False}.get(text, is_true)
    if is_true is not None and words not in ("name", "comment") and not is_class:
        return _flagged(words, is_true)
    if is_class:
        return Labels((text,))
    if not _IDENTIFIER.fullmatch(text):
        return Labels(remarks=(text,))
    if _CODE_KEY.search(words) and text[0].isdigit():
        return Labels(remarks=(text,))
    if re.fullmatch(r"-?\d\d?", text) and words not in ("", "name") and not _NUMBERING_KEY.search(words):
        return Labels(marks=(f"{key} {text}",), asides=(words,) if text == "1" else ())
    return Labels()


def _flagged(words: str, is_true: bool) -> Labels:
    if _KEPT_KEY.fullmatch(words):
        return Labels(() if is_true else ("Exclude",))
    if is_true:
        return Labels((re.sub("^(is|has) ", "", words),))
    if _TUMOR_KEY.fullmatch(words):
        return Labels(("Non-tumor",))
    # The key may be another word for tumour.
    return Labels(remarks=() if _LEFT_OUT_KEY.fullmatch(words) else (f"{words} false",))
