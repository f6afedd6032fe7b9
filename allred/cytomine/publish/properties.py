"""A result in Cytomine's words: properties, each short since the viewer does not wrap, and paragraphs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from allred.display import counts_text, percent_text, status_text
from allred.regions.areas import Role
from allred.report.wording import sentence
from allred.result import Correction, Reading, RegionReading, Summary
from allred.settings import MethodName

SCORE = "Allred score"
RUN = "Allred run"
DOTS = "Allred dots"
CORRECTIONS = "Allred corrections"
_OVERRIDE = "Allred override"
_STATUS, _PERCENT, _CONTROL = "Receptor status", "Percent positive", "Allred control"
_PROPORTION, _INTENSITY, _H_SCORE = "Allred proportion", "Allred intensity", "H-score"
_COUNTS, _FLAGS, _REGION = "Cell counts", "Allred flags", "Allred region"
_CORE, _PATIENT, _ARRAY = "Allred core", "Allred patient", "Allred array"
_OF_A_CORRECTION = SCORE, _STATUS, _PERCENT, _CONTROL, _OVERRIDE, CORRECTIONS
_OF_AN_ARRAY = _CORE, _PATIENT, _ARRAY
_DETAILS = _PROPORTION, _INTENSITY, _H_SCORE, _COUNTS, _REGION, RUN, DOTS
_IN_ORDER = *_OF_A_CORRECTION, *_OF_AN_ARRAY, _FLAGS, *_DETAILS
_REGION_CHARACTERS = 24
_RESEARCH_USE = "For research use."


@dataclass(frozen=True)
class Edition:
    """Each method's score, and the correction of each, has keys and files of its own."""

    method: MethodName
    is_corrected: bool = False

    @property
    def keys(self) -> list[str]:
        return list(map(self.key, _IN_ORDER))

    @property
    def title(self) -> str:
        """Of its paragraph in a description."""
        return f"{self.key('Allred')}:"

    def key(self, name: str) -> str:
        return f"{name} ({', '.join(self._words)})" if self._words else name

    def file(self, name: str) -> str:
        return "-".join([*self._words, name])

    def kind(self, name: str) -> str:
        """Of its marks in the ledger."""
        return " ".join([*self._words, name])

    def properties(self, reading: Reading | None, label: str, extras: Mapping[str, str]) -> dict[str, str]:
        """In the order to show them. `label` starts with the marker and ends with the time."""
        parts = label.split(", ")
        values = (_of_reading(reading) if reading else {}) | {RUN: f"{parts[0]}, {parts[-1]}", **extras}
        names = _OF_A_CORRECTION if self.is_corrected else _IN_ORDER
        return {self.key(name): values[name] for name in names if name in values}

    def of_core(self, reading: Reading, core: str, patient: str) -> dict[str, str]:
        """Few, since there may be hundreds of cores. With no time among them, a rerun rewrites none."""
        values = _of_reading(reading) | {_CORE: core, _PATIENT: patient}
        names = SCORE, _STATUS, _PERCENT, _CORE, _PATIENT
        return {self.key(name): values[name] for name in names if values.get(name)}

    @property
    def _words(self) -> list[str]:
        return [self.method] * (self.method is not MethodName.DEFAULT) + ["corrected"] * self.is_corrected


def dots_shown(shown: int, scored: int) -> dict[str, str]:
    return {DOTS: f"{shown} of {scored}"}


def array_size(cores: int) -> dict[str, str]:
    return {_ARRAY: f"{cores} cores"}


def override_made(summary: Summary) -> dict[str, str]:
    return {_OVERRIDE: summary.override.kind.replace("_", " ").capitalize()} if summary.override else {}


def _of_reading(reading: Reading) -> dict[str, str]:
    values = {_COUNTS: counts_text(reading.counts)}
    if isinstance(reading, RegionReading):
        # The end of a name is the outline's number.
        cut = reading.name[-_REGION_CHARACTERS:]
        values[_REGION] = cut if cut == reading.name else f"…{cut}"
        if reading.role is Role.CONTROL:
            return values | {_CONTROL: reading.control.capitalize()}
    values[_STATUS] = status_text(reading.status)
    values[_FLAGS] = "See the description" if reading.flags else "None"
    if reading.allred and reading.percent_positive is not None:
        values |= {
            SCORE: str(reading.allred.total),
            _PERCENT: percent_text(reading.percent_positive),
            _PROPORTION: str(reading.allred.proportion),
            _INTENSITY: str(reading.allred.intensity),
        }
    if reading.h_score is not None:
        values[_H_SCORE] = str(round(reading.h_score))
    return values


def image_paragraph(summary: Summary, warnings: Sequence[str], notes: Sequence[str], label: str) -> str:
    return _of_a_run(_reading(summary, summary, warnings), notes, label)


def array_paragraph(opening: Sequence[str], cautions: Sequence[str], notes: Sequence[str], label: str) -> str:
    return _of_a_run([*opening, *_cautioned(cautions)], notes, label)


def region_paragraph(
    region: RegionReading, summary: Summary, warnings: Sequence[str], notes: Sequence[str]
) -> str:
    if region.role is Role.CONTROL:
        return f"This control is {region.control}. It is not counted in the score."
    count = sum(each.role is Role.INCLUDE for each in summary.regions)
    if count == 1:
        return _joined(*_reading(summary, summary, warnings), *notes, _RESEARCH_USE)
    # What was seen in the pixels concerns each outline; the other pooled cautions concern the pooled counts.
    of_image = [flag.message for flag in summary.flags if flag.from_image and not flag.declines]
    own = _reading(region, summary, warnings, of_image)
    pooled = f"All {count} outlines together: {sentence(summary, summary.run)}"
    return _joined(*own, pooled, *cautions_of(summary), *notes, _RESEARCH_USE)


def core_paragraph(opening: str, summary: Summary, warnings: Sequence[str]) -> str:
    sentences = _reading(summary, summary, warnings)
    if summary.correction:
        sentences.append(f"{corrections_text(summary.correction)}.")
    return _joined(opening, *sentences, _RESEARCH_USE)


def corrections_text(edits: Correction) -> str:
    return f"Corrections: {edits.relabelled} relabelled, {edits.added} added, {edits.deleted} deleted"


def _reading(
    reading: Reading, summary: Summary, warnings: Sequence[str], further: Sequence[str] = ()
) -> list[str]:
    return [sentence(reading, summary.run), *_cautioned([*warnings, *cautions_of(reading), *further])]


def _cautioned(cautions: Sequence[str]) -> list[str]:
    return ["Caution:", *cautions] if cautions else []


def _of_a_run(sentences: Sequence[str], notes: Sequence[str], label: str) -> str:
    return _joined(*sentences, *notes, _RESEARCH_USE, f"Run: {label}.")


def cautions_of(reading: Reading) -> list[str]:
    return [flag.message for flag in reading.flags if not flag.declines]


def _joined(*sentences: str) -> str:
    return " ".join(dict.fromkeys(sentences))
