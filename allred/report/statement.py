"""The result as text for the laboratory's own report, in the fields and order of CAP's biomarker template."""

from datetime import date

from allred.display import status_text
from allred.overrides import IT_SAID, overruled
from allred.report import wording
from allred.report.evidence import Evidence, reasons
from allred.result import Summary
from allred.scoring import Control, Status
from allred.settings import Marker

LOW_POSITIVE_COMMENT = (
    "Between 1% and 10% of the tumour nuclei are stained. The patient remains a candidate for endocrine "
    "therapy, but there is little evidence of how much it helps in this range, and such cancers often behave "
    "like ER-negative ones."
)
_RECEPTORS = {Marker.ER: "Estrogen receptor (ER)", Marker.PR: "Progesterone receptor (PgR)"}
_CONTROLS = {
    Control.STAINED: "present and stained as expected",
    Control.UNSTAINED: "present, not stained",
    Control.NOT_MARKED: "none marked",
}


def cap_statement(result: Summary, evidence: Evidence, day: date) -> str:
    run = result.run
    sentences = [
        f"Slide {wording.slide_name(run) or 'not recorded'}.",
        f"{_RECEPTORS[run.marker]} status: {'; '.join(_findings(result))}.",
        *(flag.message for flag in evidence.reasons),
        f"Control: {_CONTROLS[result.control]}.",
    ]
    if result.status is Status.LOW_POSITIVE:
        sentences.append(f"Comment: {LOW_POSITIVE_COMMENT}")
    # The figures of a withdrawn override must not reach a patient's report.
    if cautions := [flag.message.partition(IT_SAID)[0] for flag in (*evidence.banners, *evidence.cautions)]:
        sentences += ["Cautions:", *cautions]
    if result.override:
        automatic = wording.headline(result.override.automatic)
        sentences += [wording.override(result.override), f"The automatic result was: {automatic}."]
        sentences += map(overruled, reasons(evidence.counted))
    made = result.correction
    aids = ["tumour and stroma examples"] * any(region.role.is_example for region in result.regions)
    aids += ["a person's corrections"] * bool(
        made and (made.relabelled, made.added, made.deleted) != (0, 0, 0)
    )
    aided = f", with {' and '.join(aids)}" if aids and not evidence.is_own_score else ""
    sentences.append(f"Image analysis by allred {run.software_version}{aided}, for research use; {day}.")
    return " ".join(sentences)


def _findings(result: Summary) -> list[str]:
    if result.percent_positive is None:
        return ["cannot be determined (indeterminate)"]
    status, percent = status_text(result.status).title(), wording.percent(result.percent_positive)
    if result.status is Status.NEGATIVE:
        # The template gives a negative result no intensity and no score.
        return [f"{status} (less than 1%)", f"cells with nuclear positivity: {percent}"]
    findings = [
        status,
        f"cells with nuclear positivity: {percent} ({wording.cap_bin(result.percent_positive)})",
    ]
    if score := result.allred:
        findings += [
            f"{wording.intensity_rule(result)} intensity of staining: {wording.intensity(result)}".lower(),
            f"Allred score: {score.total} (proportion {score.proportion} + intensity {score.intensity})",
        ]
    return findings
