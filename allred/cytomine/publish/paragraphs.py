"""A result in the words of a description: the score, then what to know before using it."""

from collections.abc import Sequence

from allred.regions.areas import Role
from allred.report.wording import sentence
from allred.result import Correction, Reading, RegionReading, Summary

_RESEARCH_USE = "For research use."


def image_paragraph(summary: Summary, warnings: Sequence[str], notes: Sequence[str], label: str) -> str:
    return _joined(*_reading(summary, summary, warnings), *notes, _RESEARCH_USE, f"Run: {label}.")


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
    cautions = [*warnings, *cautions_of(reading), *further]
    return [sentence(reading, summary.run), *["Caution:"] * bool(cautions), *cautions]


def cautions_of(reading: Reading) -> list[str]:
    return [flag.message for flag in reading.flags if not flag.declines]


def _joined(*sentences: str) -> str:
    return " ".join(dict.fromkeys(sentences))
