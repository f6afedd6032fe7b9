"""One run of the task."""

import re
import sys
import traceback
from pathlib import Path

from allred.app_engine.inputs import IMAGE, Choices, read_outlines
from allred.app_engine.outputs import Outputs, choose_dots, of_failure, of_result, write_outputs
from allred.errors import AllredError, PixelSizeError, unexpected
from allred.pipeline import analyze
from allred.report.atomic import check_writable
from allred.report.wording import CONTROL_TEXTS, record, sentence
from allred.slides.opening import open_slide


def run_task(inputs: Path, outputs: Path) -> int:
    """Write every output, whatever happens to the analysis, and return the exit code."""
    try:
        if not inputs.is_dir():
            raise AllredError(
                f"There is no folder {inputs}. With no argument this is the App Engine task, "
                "which reads its inputs there."
            )
        check_writable(outputs)
        try:
            write_outputs(_scored(inputs), outputs)
        except Exception as error:
            # The engine's errors call a slide by its file's name, and the reader knows only the form's.
            message = re.sub(f"^{IMAGE} ", '"Image" ', _explained(error))
            print(f"Failed. {message}", file=sys.stderr)
            write_outputs(of_failure(message), outputs)
            return 1
    except AllredError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    return 0


def _scored(inputs: Path) -> Outputs:
    choices = Choices.read(inputs)
    with open_slide(inputs / IMAGE) as slide:
        regions = read_outlines(inputs, slide, choices.score_all_tissue)
        result = analyze(slide, regions, choices.settings())
        dots, notes = choose_dots(result, slide, choices)
    cautions = [*(flag.message for flag in result.flags), *notes]
    # The log is the one place that Cytomine shows in order, and at any length.
    print(sentence(result, result.run))
    for caution in cautions:
        print(f"Caution: {caution}")
    for label, value in ("Control", CONTROL_TEXTS[result.control]), *record(result.run):
        print(f"{label}: {value}")
    return of_result(result, dots, cautions)


def _explained(error: Exception) -> str:
    if isinstance(error, PixelSizeError):
        return f'{error.problem} Copy the resolution from the image\'s details into "Pixel size (µm)".'
    if isinstance(error, AllredError | OSError):
        return str(error)
    traceback.print_exception(error)
    return unexpected(error)
