"""What a label means for the score, in a file or in Cytomine. An unknown label is refused, not guessed at."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from enum import Enum

import shapely
from shapely.geometry.base import BaseGeometry

from allred.errors import AllredError
from allred.regions.areas import Role, is_own_output, lies_inside
from allred.regions.descriptions import Labels
from allred.regions.outlines import RegionFileError
from allred.tables.labels import parse_label


class NoRole(Enum):
    UNSPECIFIED = "says nothing of what is inside"
    NOTE = "has no bearing on the score"


Meaning = Role | NoRole

# Normal glands are a control only when someone says so; a negative control is no check of the stain.
_PHRASES: dict[Meaning, str] = {
    Role.INCLUDE: "tumor, include",
    Role.CONTROL: "control, internal control, external control, positive control, on slide control, "
    "normal control",
    Role.EXCLUDE: "ignore, exclude, excluded, exclusion, stroma, immune cell, lymphocyte, necrosis, dcis, "
    "lcis, in situ, carcinoma in situ, ductal carcinoma in situ, lobular carcinoma in situ, normal, benign, "
    "non tumor, fat, artefact, artifact, fold, background, other, negative control, missing",
    Role.TUMOR_EXAMPLE: "tumor example",
    Role.STROMA_EXAMPLE: "stroma example",
    NoRole.NOTE: "note",
}
_MEANINGS = {phrase: meaning for meaning, phrases in _PHRASES.items() for phrase in phrases.split(", ")}
# Any of these together are tumour. A ductal or lobular carcinoma may be in situ, unless it says otherwise.
_TUMOR_WORD = "(tumor|invasive|carcinoma|cancer|idc|ilc|metastas[ie]s)s?"
_TUMOR = re.compile(
    rf"(?=.*\b{_TUMOR_WORD}\b)(?!(?!.*invasive).*(ductal|lobular))"
    rf"(({_TUMOR_WORD}|breast|ductal|lobular|nst|cells?|nests?|component|whole|main|primary|viable)\b ?)+"
)
# What programs call an outline by default, and words that only say which one it is.
_FILLER = re.compile(
    r"\b((region|area)s? of interest"
    r"|(region|roi|area|field|core|block|fragment|biopsy|section|hot ?spot|annotation|outline)s?( [a-z]\b)?"
    r"|annotation group|group|layer|default|unclassified|unnamed|untitled|none|null|feature|shape|selection"
    r"|(multi)?polygon|polyline|rectangle|ellipse|circle|freehand|spline"
    r"|left|right|top|bottom|upper|lower|middle)\b"
)
# In free text these overrule nothing, but they put a class of Tumor in doubt.
_NOT_TUMOR = re.compile(
    rf"\b({_PHRASES[Role.EXCLUDE].replace(', ', '|')}|not|non|ctrl|c?cis|adh|skip|omit)s?\b"
    r"|\b(no (tumor|invas|cancer|carcin)|[ck]ontrol|temoin|ne[ck]ro|normal|benign|e?strom|exclu|ignor"
    r"|intraduct|tonsil|aus(ge)?schl|kein|nicht|контрол)|対照|对照|대조"
)
# A question mark, a minus that joins no words, or a symbol such as a cross, can reverse a label.
_DOUBT = re.compile(r"[?!¬≠×\u2600-\u27bf\U0001f300-\U0001faff]|^\W*[-\u2212]|[-\u2212]\W*$")
FIRST_WINS = Role.CONTROL, Role.EXCLUDE, Role.STROMA_EXAMPLE, Role.TUMOR_EXAMPLE, Role.INCLUDE, NoRole.NOTE
_CHOICES = "Tumor, Exclude, Control or Note"


class Vocabulary:
    """The table above, after a user's own entries such as `Tumeur=Tumor`."""

    def __init__(self, entries: Iterable[str] = (), option: str = "--meaning") -> None:
        self._option = option
        self._own: dict[str, Meaning] = {}
        for entry in filter(str.strip, ";".join(entries).split(";")):
            label, _, class_name = entry.rpartition("=")
            meaning = _listed(_words(class_name))
            if not label.strip() or meaning is None or self._own.setdefault(_key(label), meaning) != meaning:
                raise AllredError(
                    f"{option} cannot be {entry.strip()!r}. Give each label once, as LABEL=CLASS, where the "
                    f"class is {_CHOICES}."
                )

    def meaning(self, label: str) -> Meaning | None:
        """None if it is unknown."""
        words = _words(label)
        if own := self._own.get(_key(label)) or self._own.get(words):
            return own
        if is_own_output(label):
            return NoRole.NOTE
        # QuPath derives classes such as "Tumor: Positive", and marks those to ignore with a star.
        if ":" in label:
            base, *derived = label.split(":")
            meanings = [self.meaning(part) for part in [base, *(d for d in derived if not is_stain(d))]]
            first = next((each for each in FIRST_WINS if each in meanings), NoRole.UNSPECIFIED)
            return None if None in meanings and first not in (Role.CONTROL, Role.EXCLUDE) else first
        if not words or _DOUBT.search(label):
            return None
        if not (phrase := " ".join(_FILLER.sub("", words).split())):
            return NoRole.UNSPECIFIED
        if known := _listed(phrase):
            return known
        if (spaced := re.sub("(?<=[a-z])(?=[A-Z])", " ", label)) != label:
            return self.meaning(spaced)
        return Role.EXCLUDE if label.endswith("*") else None

    def meaning_of(self, labels: Labels) -> Meaning:
        """What all the labels of one outline say together."""
        asides = (text for text in labels.asides if _NOT_TUMOR.search(_words(text)))
        said = {text: self.meaning(text) for text in (*labels.classes, *labels.remarks, *asides)}
        meaning = next((each for each in FIRST_WINS if each in said.values()), NoRole.UNSPECIFIED)
        tumor = next((text for text in said if said[text] is Role.INCLUDE), None)
        is_classed = any(said[text] is meaning for text in labels.classes)
        if meaning in (Role.CONTROL, Role.EXCLUDE):
            if tumor in labels.classes and not is_classed:
                raise self._contradiction(tumor, next(text for text in said if said[text] is meaning))
            return meaning
        for text in (text for text in said if said[text] is None):
            if text in labels.classes or not is_classed or meaning is NoRole.UNSPECIFIED:
                raise self.unknown(text)
            if tumor and _NOT_TUMOR.search(_words(text)):
                raise self._contradiction(tumor, text)
        return meaning

    def meanings_of(self, all_labels: Sequence[Labels]) -> list[Meaning]:
        """Where only colours, layers or codes tell some outlines apart, those are their labels."""
        meanings = list(map(self.meaning_of, all_labels))
        bare = {index for index, meaning in enumerate(meanings) if meaning is NoRole.UNSPECIFIED}
        marks = {frozenset(all_labels[index].marks) for index in bare}
        telling = frozenset.union(*marks) - frozenset.intersection(*marks) if marks else frozenset()
        for index in sorted(bare):
            own = all_labels[index].marks
            if given := next(filter(None, (self._own.get(_key(mark)) for mark in own)), None):
                meanings[index] = given
            elif unknown := telling.intersection(own):
                raise self.unknown(min(unknown), "an outline that is told from others only by")
        return meanings

    def unknown(self, label: str, what: str = "an outline with the label") -> RegionFileError:
        label = " ".join(label.split())[:200]
        return RegionFileError(
            f"has {what} {label!r}, and it is not clear whether that is to be scored. Class the outline as "
            f'{_CHOICES}, or say which of those it means, as in {self._option} "{label}=Exclude".'
        )

    def _contradiction(self, tumor: str, other: str) -> RegionFileError:
        return RegionFileError(
            f"has an outline labelled both {tumor!r} and {other[:200]!r}. Remove one of the labels, or say "
            f'that the second is no class, with {self._option} "{other[:200]}=Note".'
        )


def role_named(class_name: str) -> Role | None:
    meaning = Vocabulary().meaning(class_name)
    return meaning if isinstance(meaning, Role) else None


def check_none_is_around_tumor(outlines: Sequence[tuple[str, BaseGeometry, Meaning]]) -> None:
    """An outline with no class around one classed as tumour may be the tissue's, not more tumour."""
    tumors = shapely.STRtree([area for _, area, meaning in outlines if meaning is Role.INCLUDE])
    for title, area, meaning in outlines:
        if meaning is NoRole.UNSPECIFIED and lies_inside(tumors.geometries[tumors.query(area)], area).any():
            raise RegionFileError(
                f"has an outline, {title!r}, around another that is classed as tumour. "
                "Class it as Tumor too if all of it is to be scored; otherwise delete it."
            )


def is_stain(text: str) -> bool:
    """Such as Positive or 2+, which describes nuclei and does not doubt that they are tumour."""
    label = parse_label(text)
    return label is not None and label.positive >= 0 and label.tumor != 0


def _listed(phrase: str) -> Meaning | None:
    known = _MEANINGS.get(phrase) or _MEANINGS.get(phrase.removesuffix("s"))
    return known or (Role.INCLUDE if _TUMOR.fullmatch(phrase) else None)


def _key(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split())


def _words(text: str) -> str:
    """Without case, accents, numbers or punctuation, so that "Tumour_2" is "tumor"."""
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)).casefold()
    return " ".join(re.findall(r"[^\W\d_]+", letters)).replace("tumour", "tumor")
