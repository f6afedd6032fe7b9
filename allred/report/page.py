"""report.html: one file, with every picture inside it."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from allred import scoring
from allred.display import status_text
from allred.errors import AllredError
from allred.overrides import overruled
from allred.report import drawing, overlays, wording
from allred.report.closeups import CROP_PX, take_closeups
from allred.report.evidence import SYNTHETIC as SYNTHETIC
from allred.report.evidence import Evidence, reasons
from allred.report.histogram import dab_histogram
from allred.report.links import script_json
from allred.report.pictures import Backdrop
from allred.report.scene import Scene
from allred.report.statement import LOW_POSITIVE_COMMENT, cap_statement
from allred.report.templates import environment_beside
from allred.report.viewer import packed_dots, viewer_data
from allred.result import Result
from allred.slides.slide import Slide

if TYPE_CHECKING:
    import jinja2

_ASSETS = Path(__file__).with_name("assets")
_READERS = 2
_MAX_REGION_ROWS = 500
# For pictures and dots. With the outlines, the text and the scripts, the page stays under 15 MB.
_ROOM_BYTES = 13_650_000


def render_report(result: Result, slide: Slide | None = None) -> str:
    """Without the slide, or if it can no longer be read, the page has everything but close pictures."""
    evidence, day = Evidence.of(result), date.today()
    with ThreadPoolExecutor(1) as background:
        figures = background.submit(_figures, result, slide, evidence)
        template, histogram = load_template(), dab_histogram(result) if evidence.is_scored else None
    return template.render(
        result=result,
        run=result.run,
        evidence=evidence,
        day=day,
        statement=cap_statement(result, evidence, day),
        regions=result.regions[:_MAX_REGION_ROWS],
        histogram=histogram,
        **figures.result(),
    )


def _figures(result: Result, slide: Slide | None, evidence: Evidence) -> dict[str, Any]:
    run, problem, closeups, backdrop = result.run, "This report was made without the image", None, None
    if not (scene := Scene.of(result, slide)):
        return {"scene": None, "closeups": None, "problem": problem}
    dots = packed_dots(scene, evidence)
    rings = overlays.rings(scene) if evidence.is_low else ""
    if slide:
        taken_bytes = len(script_json(dots)) + len(rings)
        try:
            with ThreadPoolExecutor(_READERS + slide.waiting_readers) as pool:
                closeups = take_closeups(result, slide, scene, evidence, _ROOM_BYTES - taken_bytes, pool.map)
            backdrop = closeups.backdrop
        except AllredError:
            # The error's own text may hold a file name, which a blinded project must not see.
            problem = "The image could not be read again after it was scored"
    if not backdrop and result.overview is not None and run.width_px and run.height_px:
        coarse = Backdrop(scene, result.overview, (run.width_px, run.height_px))
        backdrop = coarse.url(), coarse.extent_px
    return {
        "scene": scene,
        "closeups": closeups,
        "problem": problem,
        "backdrop": backdrop,
        "locator": overlays.locator(result, scene),
        "outlines": overlays.outlines(result, scene, evidence.has_dots),
        "positivity": overlays.positivity(scene) if evidence.is_scored else None,
        "rings": rings,
        "viewer": script_json(viewer_data(scene, evidence, closeups, dots)),
    }


@cache
def load_template() -> "jinja2.Template":
    """Takes as long as rendering does, so a caller with an idle thread may call it early."""
    environment = environment_beside(__file__)
    environment.filters |= {"count": "{:,}".format, "n": "{:.6g}".format, "css_text": _css_text}
    environment.filters["overruled"] = overruled
    environment.globals |= {
        "words": wording,
        "status_text": status_text,
        "reasons": reasons,
        "marks": drawing.MARKS,
        "scale_bar": drawing.scale_bar,
        "crop_px": CROP_PX,
        "positivity_colours": overlays.POSITIVITY_COLOURS,
        "treatment_allred": scoring.TREATMENT_ALLRED,
        "low_positive_comment": LOW_POSITIVE_COMMENT,
        "asset": cache(lambda name: (_ASSETS / name).read_text("utf-8")),
    }
    for part in "parts.html", "result.html", "slide.html", "counts.html", "nuclei.html":
        environment.get_template(part)
    return environment.get_template("report.html")


def _css_text(text: str) -> str:
    """For a string in a style sheet, where HTML's escapes mean nothing."""
    return "".join(f"\\{ord(character):06x}" for character in text)
