"""The parts of a reading in words, the same in the report and in the terminal."""

import math
from datetime import UTC, datetime

from allred import scoring
from allred.display import percent_text, status_text
from allred.regions.areas import Role
from allred.result import Override, Reading, Run, Summary
from allred.scoring import GRADE_NAMES, Control, Counts, Grade
from allred.settings import MethodName

MISSING = "–"

CONTROL_TEXTS = {
    Control.STAINED: "Present and stained",
    Control.UNSTAINED: "Present, not stained",
    Control.NOT_MARKED: "Not marked",
}
ROLE_TEXTS = {
    Role.INCLUDE: "Outlined for scoring",
    Role.EXCLUDE: "Left out",
    Role.CONTROL: "Control",
    Role.PIECE: "Piece of tissue",
    Role.TUMOR_EXAMPLE: "Tumour example",
    Role.STROMA_EXAMPLE: "Stroma example",
}


def percent(value: float | None) -> str:
    return MISSING if value is None else f"{percent_text(value)}%"


def interval(counts: Counts) -> str:
    low, high = scoring.percent_interval(counts)
    # The formula leaves a trace of rounding error at either end of the scale.
    return f"{percent(round(low, 9))} to {percent(round(high, 9))}"


def cap_bin(percent_positive: float) -> str:
    """The range of the CAP template, closed at its top: 10.4% is in 11–20%."""
    if percent_positive < 1:
        return "under 1%"
    top = 10 * math.ceil(percent_positive / 10)
    return f"{top - 9}–{top}%"


def intensity(reading: Reading) -> str:
    if reading.allred is None:
        return MISSING
    if reading.allred.intensity:
        return GRADE_NAMES[Grade(reading.allred.intensity)].capitalize()
    # Under the noise floor some nuclei were graded, so "None" would be untrue.
    return "Not scored" if reading.h_score else "None"


def intensity_rule(result: Summary) -> str:
    is_own = result.override and result.override.kind == "own_score"
    return "Commonest" if result.run.method is MethodName.FAUZI2022 and not is_own else "Average"


def override(given: Override) -> str:
    """Who, when and why."""
    deed = (
        "This score was entered"
        if given.kind == "own_score"
        else "The software's refusal to score was lifted"
    )
    when = f"{datetime.fromisoformat(given.at).astimezone(UTC):%Y-%m-%d %H:%M} UTC"
    reason = f" Reason: {given.reason.rstrip('.')}." if given.reason else ""
    return f"{deed} by {given.by} on {when}.{reason}"


def allred(reading: Reading) -> str:
    score = reading.allred
    return MISSING if score is None else f"{score.total} ({score.proportion} + {score.intensity})"


def h_score(reading: Reading) -> str:
    return MISSING if reading.h_score is None else f"{reading.h_score:.1f}"


def treatment_rule(reading: Reading) -> str:
    if reading.allred is None:
        return MISSING
    return "Met" if reading.allred.total >= scoring.TREATMENT_ALLRED else "Not met"


def headline(reading: Reading) -> str:
    status = status_text(reading.status)
    if reading.allred is None:
        return status
    return f"{status}, {percent(reading.percent_positive)}, Allred {allred(reading)}"


def slide_name(run: Run) -> str:
    """Empty if it is not known."""
    core = run.reader_notes.get("core")
    return ", ".join(filter(None, [run.image, core and f"core {core}"]))


def pixel_size(run: Run) -> str:
    sides = dict.fromkeys(f"{side:.4g}" for side in (run.pixel_size_um, run.pixel_height_um) if side)
    return f"{' × '.join(sides)} µm ({run.pixel_size_source})"


def record(run: Run) -> list[tuple[str, str]]:
    """What is known of how a result was made, as labels and values."""
    rule = "commonest grade" if run.method is MethodName.FAUZI2022 else "mean grade, cut at 5/3 and 7/3"
    facts = [
        ("Software", f"allred {run.software_version}"),
        ("Method", run.method + (f", model {run.model_hash}" if run.model_hash else "")),
        ("Intensity rule", rule),
    ]
    if run.grade_limits_od:
        facts.append(("Grade limits (DAB density)", ", ".join(f"{limit:g}" for limit in run.grade_limits_od)))
    if run.width_px:
        facts.append(("Image size", f"{run.width_px:,} × {run.height_px:,} px"))
    if run.pixel_size_um:
        facts.append(("Pixel size", pixel_size(run)))
    if run.analyzed_area_mm2 is not None:
        facts.append(("Area searched", f"{run.analyzed_area_mm2:.2f} mm²"))
    if run.white_point_rgb:
        facts.append(("White point (RGB)", ", ".join(map(str, run.white_point_rgb))))
    return facts + [(name.replace("_", " ").capitalize(), note) for name, note in run.reader_notes.items()]


def sentence(reading: Reading, run: Run) -> str:
    """The whole score or, where there is none, the reason."""
    start = f"{run.marker} {status_text(reading.status).lower()}"
    if (score := reading.allred) is None:
        return f"{start}. {' '.join(flag.message for flag in reading.flags if flag.declines)}"
    share = f"{start}: {percent(reading.percent_positive)}"
    total = f"Allred {score.proportion} + {score.intensity} = {score.total}"
    if reading.h_score is None:  # a person's own score, which the counts do not bear on
        return f"{share}, {total}."
    return f"{share} of {reading.counts.total} tumour nuclei, {total}, H-score {reading.h_score:.0f}."
