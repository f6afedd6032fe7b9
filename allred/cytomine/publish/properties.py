"""A result in the words of Cytomine's properties."""

from dataclasses import dataclass

from allred.display import counts_text, percent_text, status_text
from allred.regions import Role
from allred.result import Correction, Reading, RegionReading
from allred.settings import MethodName

SCORE = "Allred score"
RUN = "Allred run"
DOTS = "Allred dots"
CORRECTIONS = "Allred corrections"
_FIGURES = SCORE, "Allred proportion", "Allred intensity", "Percent positive", "H-score"
_STATUS, _COUNTS, _FLAGS = "Receptor status", "Cell counts", "Allred flags"
_CONTROL, _REGION = "Allred control", "Allred region"
_STAGES = (RUN, _REGION, _FLAGS, _COUNTS, DOTS, CORRECTIONS), (*_FIGURES, _STATUS, _CONTROL)


@dataclass(frozen=True)
class Edition:
    """Each method's score, and the correction of each, has keys and files of its own."""

    method: MethodName
    is_corrected: bool = False

    @property
    def stages(self) -> list[list[str]]:
        """All its keys: first those that qualify the score, then the score's."""
        return [[self.key(name) for name in stage] for stage in _STAGES]

    def key(self, name: str) -> str:
        return f"{name} ({', '.join(self._words)})" if self._words else name

    def file(self, name: str) -> str:
        return "-".join([*self._words, name])

    def group(self, kind: str) -> str:
        return " ".join([*self._words, kind])

    @property
    def _words(self) -> list[str]:
        return [self.method] * (self.method is not MethodName.DEFAULT) + ["corrected"] * self.is_corrected


def reading_properties(reading: Reading, label: str) -> dict[str, str]:
    values = {_COUNTS: counts_text(reading.counts), RUN: label}
    if isinstance(reading, RegionReading):
        values[_REGION] = reading.name
        if reading.role is Role.CONTROL:
            return values | {_CONTROL: reading.control.capitalize()}
    values[_STATUS] = status_text(reading.status)
    values[_FLAGS] = " ".join(flag.message for flag in reading.flags) or "None"
    if (allred := reading.allred) is not None:
        percent, h_score = percent_text(reading.counts.percent_positive), round(reading.counts.h_score)
        figures = allred.total, allred.proportion, allred.intensity, percent, h_score
        values |= dict(zip(_FIGURES, map(str, figures), strict=True))
    return values


def corrections_text(correction: Correction) -> str:
    return (
        f"{correction.relabelled} relabelled, {correction.added} added, {correction.deleted} deleted; "
        f"{percent_text(correction.shown_percent)}% of the tumour nuclei were shown as dots"
    )
