"""report.html: one file, with every picture inside it."""

from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from allred import scoring
from allred.display import counts_text, status_text
from allred.errors import AllredError
from allred.report import maps, wording
from allred.report.closeups import Closeups, take_closeups
from allred.report.drawing import MARKS
from allred.report.histogram import dab_histogram
from allred.result import Flag, Result
from allred.slides.slide import PixelSize, Rgb, Slide

if TYPE_CHECKING:
    import jinja2

SYNTHETIC = Flag("synthetic", "The image is synthetic: it was drawn by a program.", from_image=True)
"""A result with this flag gets a banner."""

_ASSETS = Path(__file__).with_name("assets")
_READERS = 2
_MAX_REGION_ROWS = 500


def render_report(result: Result, slide: Slide | None = None) -> str:
    """Without the slide, or if it can no longer be read, the page has everything but pictures of tissue."""
    run = result.run
    size_px = (run.width_px, run.height_px) if run.width_px and run.height_px else None
    if slide:
        size_px = slide.width_px, slide.height_px
    with ThreadPoolExecutor(1 + _READERS + (slide.waiting_readers if slide else 0)) as pool:
        pictures = pool.submit(_pictures, result, slide, pool)
        template, histogram = load_template(), dab_histogram(result)
        overview, closeups, problem = pictures.result()
    return template.render(
        result=result,
        run=run,
        is_synthetic=any(flag.code == SYNTHETIC.code for flag in result.flags),
        flags=[flag for flag in result.flags if flag.code != SYNTHETIC.code],
        regions=result.regions[:_MAX_REGION_ROWS],
        maps=maps.draw_maps(result, overview, size_px),
        histogram=histogram,
        closeups=closeups,
        problem=problem,
    )


def _pictures(
    result: Result, slide: Slide | None, pool: Executor
) -> tuple[Rgb | None, Closeups | None, str | None]:
    run, overview = result.run, result.overview
    if slide is None:
        return overview, None, "This report was made without the image"
    pixel_size = slide.pixel_size
    if run.pixel_size_um:
        pixel_size = PixelSize(run.pixel_size_um, run.pixel_height_um or run.pixel_size_um, "the run")
    try:
        if overview is None:
            overview = slide.overview(min(maps.OVERVIEW_PX, max(slide.width_px, slide.height_px)))
        if pixel_size is None:
            return overview, None, "The image does not state its pixel size"
        return overview, take_closeups(result, slide, pixel_size, pool.map), None
    except AllredError:
        # The error's own text may hold a file name, which a blinded project must not see.
        return overview, None, "The image could not be read again after it was scored"


@cache
def load_template() -> "jinja2.Template":
    """Takes as long as rendering does, so a caller with an idle thread may call it early."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ASSETS),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # it takes longer than it saves on a page that is rendered once
    )
    environment.filters |= {"count": "{:,}".format, "n": "{:.6g}".format, "css_text": _css_text}
    environment.globals |= {
        "words": wording,
        "status_text": status_text,
        "counts_text": counts_text,
        "marks": MARKS,
        "positivity_colours": maps.POSITIVITY_COLOURS,
        "treatment_allred": scoring.TREATMENT_ALLRED,
        "style": (_ASSETS / "report.css").read_text("utf-8"),
        "script": (_ASSETS / "report.js").read_text("utf-8"),
    }
    return environment.get_template("report.html")


def _css_text(text: str) -> str:
    """For a string in a style sheet, where HTML's escapes mean nothing."""
    return "".join(f"\\{ord(character):06x}" for character in text)
