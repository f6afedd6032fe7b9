"""`allred train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from allred.cli import options
from allred.settings import MethodName
from allred.training.options import TrainingOptions

_SETS_HELP = "Folders with images.csv and points.csv, or results of `allred score` with corrected cells.csv."


def train(
    sets: Annotated[list[Path], Argument(metavar="SET...", help=_SETS_HELP)],
    out: Annotated[Path, Option("--out", metavar="MODEL_DIR", help="Folder for the new model.")],
    method: options.MethodOption = MethodName.DEFAULT,
    model: Annotated[
        Path | None, Option("--model", metavar="DIR", help="Start from this model, not the shipped one.")
    ] = None,
    fine_tune: Annotated[
        bool, Option("--fine-tune", help="Default method: train its network too, not only the grade limits.")
    ] = False,
    from_scratch: Annotated[
        bool, Option("--from-scratch", help="A paper's method: ignore the starting model's weights.")
    ] = False,
    grades_from_dab: Annotated[
        bool, Option("--grades-from-dab", help="Give ungraded dots model-labelled grades from measured DAB.")
    ] = False,
    mpp: Annotated[
        float | None, Option("--mpp", metavar="UM", help="Pixel size where images.csv gives none.")
    ] = None,
    images: Annotated[
        Path | None,
        Option("--images", metavar="DIR", help="Where the scored images are, if they have moved."),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the model in MODEL_DIR.")] = False,
    seed: Annotated[int, Option("--seed", metavar="N", min=0, help="Of the split and the fitting.")] = 0,
    workers: options.WorkersOption = None,
) -> None:
    """Make a model folder from dots graded N, W, M or S.

    Some images are kept apart, and the model is compared on them with the one it started from.

    Example: allred train our-dots --out our-model
    """
    chosen = TrainingOptions(
        method=method,
        start=model,
        fine_tune=fine_tune,
        from_scratch=from_scratch,
        grades_from_dab=grades_from_dab,
        overwrite=overwrite,
        seed=seed,
        workers=workers,
    )
    from allred.cli.readout import say
    from allred.training import trainer
    from allred.training.sets import read_sets

    record = trainer.train(read_sets(sets, mpp, images), out, chosen, lambda step: say(step, is_error=True))
    say(record.text())
    if record.reports:
        say(f"Reports in {out}: {', '.join(record.reports)}")
    method_option = "" if method is MethodName.DEFAULT else f"--method {method} "
    say(f"Wrote {out}. To score with it, add: {method_option}--model {out}")
