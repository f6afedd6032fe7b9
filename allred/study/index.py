"""index.html: every image or core of a study, those that need a look first."""

from collections import Counter
from collections.abc import Callable, Sequence
from urllib.parse import quote

from allred.flags import Code
from allred.report import wording
from allred.report.files import REPORT_HTML
from allred.report.templates import environment_beside
from allred.scoring import GRADE_COLOURS, GRADE_NAMES, Status
from allred.settings import Marker
from allred.study.entry import Entry
from allred.study.patients import patient_results
from allred.study.thumbnails import ARRAY_JPG, THUMBNAIL_JPG

INDEX_HTML = "index.html"

# Most results of a study have these, so they single none out.
_ROUTINE = (
    Code.NO_TUMOR_OUTLINED,
    Code.NO_CONTROL,
    Code.ALL_NUCLEI_COUNTED,
    Code.ORIENTATION_ASSUMED,
    Code.MARKER_FROM_NAME,
)


def _report_in_folder(entry: Entry) -> str:
    return f"./{quote(entry.folder)}/{REPORT_HTML}"


def _picture_in_folder(entry: Entry) -> str:
    return f"./{quote(entry.folder)}/{ARRAY_JPG if entry.kind == 'array' else THUMBNAIL_JPG}"


def index_html(
    entries: Sequence[Entry],
    title: str,
    report_url: Callable[[Entry], str] = _report_in_folder,
    picture_url: Callable[[Entry], str] = _picture_in_folder,
) -> bytes:
    """The two functions are asked about entries with a result, and the second about arrays too."""

    patients = patient_results(entries)
    disputed = {
        entry.title
        for results in patients.values()
        for result in results.values()
        if "results_disagree" in result.flags
        for entry in result.entries
    }

    def urgency(entry: Entry) -> int:
        if entry.kind == "missing":
            return 4
        if entry.score is None:
            return int(entry.summary is not None)
        is_flagged = entry.title in disputed or any(flag.code not in _ROUTINE for flag in entry.flags)
        return 2 if is_flagged and not entry.score.override else 3

    arrays = [entry for entry in entries if entry.kind == "array"]
    cards = sorted((entry for entry in entries if entry.kind != "array" or entry.error), key=urgency)
    environment = environment_beside(__file__)
    environment.filters["words"] = lambda code: code.replace("_", " ").replace("tumor", "tumour")
    page = environment.get_template(INDEX_HTML).render(
        title=title,
        groups={
            "Need a look": [entry for entry in cards if urgency(entry) < 3],
            "Others": [entry for entry in cards if urgency(entry) >= 3],
        },
        tally=Counter(entry.status for entry in cards),
        statuses=[*reversed(list(Status)[:3]), Status.INDETERMINATE, "failed", "missing"],
        arrays=arrays,
        of_array={entry.image: entry.study_flags for entry in arrays},
        patients=patients,
        markers=list(Marker),
        disputed=disputed,
        routine=_ROUTINE,
        grades={GRADE_NAMES[grade]: colour for grade, colour in GRADE_COLOURS.items()},
        report_url=report_url,
        picture_url=picture_url,
        wording=wording,
    )
    return page.encode(errors="replace")
