"""`allred train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from allred.cli import common
from allred.cli.validate import ReaderOption
from allred.settings import MethodName
from allred.training.options import TrainingOptions, parse_grade_limits

_SETS_HELP = (
    "Folders with an images.csv, tables of images with a pathologist's percent and intensity, or results of "
    "`allred score` with corrected cells.csv or example outlines."
)
GradeLimits = Annotated[
    str | None,
    Option("--grade-limits", metavar="W,M,S", help="Set the DAB limits by hand, as in 0.12,0.4,0.6."),
]
StartModel = Annotated[
    Path | None, Option("--model", metavar="DIR", help="Start from this model, not the shipped one.")
]
FineTune = Annotated[
    bool, Option("--fine-tune", help="Default method: train its networks too, which takes minutes.")
]
FromScratch = Annotated[
    bool, Option("--from-scratch", help="A paper's method: ignore the starting model's weights.")
]
GradesFromDab = Annotated[
    bool, Option("--grades-from-dab", help="Give ungraded dots model-labelled grades from measured DAB.")
]
Seed = Annotated[int, Option("--seed", metavar="N", min=0, help="Of the split and the fitting.")]


def train(
    out: Annotated[Path, Option("--out", metavar="MODEL_DIR", help="Folder for the new model.")],
    sets: Annotated[list[Path] | None, Argument(metavar="SET...", help=_SETS_HELP)] = None,
    grade_limits: GradeLimits = None,
    method: common.MethodOption = MethodName.DEFAULT,
    model: StartModel = None,
    fine_tune: FineTune = False,
    from_scratch: FromScratch = False,
    grades_from_dab: GradesFromDab = False,
    mpp: Annotated[
        float | None, Option("--mpp", metavar="UM", help="Pixel size where images.csv gives none.")
    ] = None,
    images: Annotated[
        Path | None,
        Option("--images", metavar="DIR", help="Where the scored images are, if they have moved."),
    ] = None,
    reader: ReaderOption = None,
    meaning: common.MeaningOption = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the model in MODEL_DIR.")] = False,
    seed: Seed = 0,
    workers: common.WorkersOption = None,
) -> None:
    """Make a model folder from your dots, example outlines, or pathologist's scores.

    It is compared with the model it started from, on images that the fit has not seen.

    Example: allred train our-dots --out our-model
    """
    chosen = TrainingOptions(
        method=method,
        start=model,
        fine_tune=fine_tune,
        from_scratch=from_scratch,
        grades_from_dab=grades_from_dab,
        grade_limits_od=parse_grade_limits(grade_limits),
        overwrite=overwrite,
        seed=seed,
        workers=workers,
    )
    if not (sets or grade_limits):
        raise BadParameter("Name what to learn from, or give --grade-limits.", param_hint="SET")
    from allred.cli.readout import say
    from allred.training import trainer
    from allred.training.sets import read_sets

    slides = read_sets(sets or [], mpp, images, meaning or (), reader)
    record = trainer.train(slides, out, chosen, lambda step: say(step, is_error=True))
    say(record.text())
    if record.reports:
        say(f"Reports in {out}: {', '.join(record.reports)}")
    method_option = "" if method is MethodName.DEFAULT else f"--method {method} "
    say(f"Wrote {out}. To score with it, add: {method_option}--model {out}")
