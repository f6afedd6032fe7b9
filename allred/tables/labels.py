"""What a class name such as `Tumor: 2+` says about a nucleus."""

import re
import unicodedata
from typing import NamedTuple

from allred.scoring import GRADE_NAMES, Grade

UNKNOWN = -1


class Label(NamedTuple):
    """Each field is `UNKNOWN` where the name is silent about it."""

    grade: int = UNKNOWN
    positive: int = UNKNOWN
    tumor: int = UNKNOWN

    def joined(self, other: "Label") -> "Label | None":
        """What both say, or None if they contradict each other."""
        if any(UNKNOWN not in pair and pair[0] != pair[1] for pair in zip(self, other, strict=True)):
            return None
        return Label(*map(max, self, other))


def _graded(grade: Grade) -> Label:
    return Label(int(grade), int(grade is not Grade.N))


_SPELLINGS = {
    _graded(Grade.N): "neg unstained",
    _graded(Grade.W): "weakly",
    _graded(Grade.M): "mod moderately intermediate",
    _graded(Grade.S): "strongly",
    Label(positive=1): "positive pos",
    Label(tumor=1): "tumor tumour cancer carcinoma invasive malignant",
    Label(tumor=0): "nontumor other stroma stromal fibroblast endothelial lymphocyte lymphocytes immune "
    "inflammatory normal benign control necrosis ignore",
    # Epithelium may be benign or malignant.
    Label(): "epithelium epithelial nucleus nuclei cell cells er pr allred stained staining "
    "unclassified unlabelled unlabeled none null na annotation detection "
    "pathannotationobject pathcellobject pathdetectionobject",
}
_WORDS = {word: label for label, words in _SPELLINGS.items() for word in words.split()} | {
    word: _graded(grade) for grade, name in GRADE_NAMES.items() for word in (name, name[0], f"{grade:d}+")
}
_NUMBERS = {f"{grade:d}": _graded(grade) for grade in Grade}

ADVICE = (
    "Use negative, weak, moderate or strong (or N, W, M, S, 1+, 2+, 3+, or just positive), "
    "with tumor, stroma or other for the type."
)


def parse_label(name: str, *, numbers_are_grades: bool = False) -> Label | None:
    """None for a name with an unknown word or a contradiction. A bare number may be any class's index."""
    name = re.sub(r"\bno[nt][\s_-]*tumou?r", "nontumor", _plain(name))
    if numbers_are_grades:
        name = plain_number(name)
    known = _WORDS | _NUMBERS if numbers_are_grades else _WORDS
    label: Label | None = Label()
    for word in re.findall(r"[^\s:;,/()_*-]+|-\s*$|^-", name):
        if label is None or word not in known:
            return None
        label = label.joined(known[word])
    return label


def plain_number(text: str) -> str:
    """A whole number as its digits, however a spreadsheet spelt it: `2E+00`, `+2` or `2,0`. Else the text."""
    is_number = re.fullmatch(r"\+?\d{1,9}([.,]\d*)?([eE][+-]?\d\d?)?", text.strip())
    return f"{number:.0f}" if is_number and (number := float(text.replace(",", "."))).is_integer() else text


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().replace("n/a", "").rstrip(".")
