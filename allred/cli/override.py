"""`allred override`, and the options that `allred cytomine override` shares with it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from allred.cli.rescore import ImageOption
from allred.errors import AllredError

if TYPE_CHECKING:
    from allred.overrides import OwnScore, Step

Lift = Annotated[bool, Option("--lift", help="Lift the refusal, and give the score of the counted nuclei.")]
Percent = Annotated[
    str | None, Option("--percent", metavar="NUMBER", help="Your own percentage of positive tumour nuclei.")
]
Intensity = Annotated[
    str | None, Option("--intensity", metavar="WORD", help="Their intensity: weak, moderate or strong.")
]
Undo = Annotated[bool, Option("--undo", help="Take an override back.")]
Reason = Annotated[str, Option("--reason", metavar="TEXT", help="Why; it goes into the record.")]


def chosen(lift: bool, percent: str | None, intensity: str | None, undo: bool) -> "Step | OwnScore":
    from allred.overrides import OwnScore, Step

    if lift + undo + (percent is not None) != 1 or (intensity and percent is None):
        raise AllredError("Choose one of: --lift; --percent with --intensity; --undo.")
    if percent is not None:
        return OwnScore.parse(percent, intensity)
    return Step.LIFT if lift else Step.UNDO


def override(
    result: Annotated[Path, Argument(metavar="RESULT", help="The folder of one image's result.")],
    by: Annotated[str, Option("--by", metavar="NAME", help="Who decides.")],
    lift: Lift = False,
    percent: Percent = None,
    intensity: Intensity = None,
    undo: Undo = False,
    reason: Reason = "",
    image: ImageOption = None,
) -> None:
    """Lift a refusal, or enter your own final score.

    The result and its report are changed in place, and keep who decided, when, and what was counted.

    Example: allred override results/slide.svs --by "A. Reader" --percent 80 --intensity strong
    """
    from allred.cli.readout import say, summary_text
    from allred.overrides import Decision
    from allred.report import files
    from allred.review.stored import check_is_scored_image, scored_slide, stored_result
    from allred.study.catalogue import refresh_around

    decision = Decision(chosen(lift, percent, intensity, undo), by, reason)
    folder = result.parent if result.is_file() else result
    decided = decision.applied_to(stored_result(folder))
    with scored_slide(folder, image) as slide:
        check_is_scored_image(slide, decided.run)
        files.write_record(decided, folder, slide)
    say(f"{decided.run.image or folder.name}\n{summary_text(decided)}\nReport: {folder / files.REPORT_HTML}")
    for note in refresh_around(folder):
        say(note)
