"""The command line. Command modules import the engine inside their functions, to keep `--help` quick."""

import atexit
import gc
import os
import sys

import typer

from allred.cli import bundle, compare, cytomine, demo, override, rescore, score, validate
from allred.cli.train import train
from allred.errors import AllredError

app = typer.Typer(
    help="Allred scoring of ER and PR slides. For research use; not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, keys among them
    rich_markup_mode=None,
)
app.command()(demo.demo)
app.command()(score.score)
app.command()(rescore.rescore)
app.command()(override.override)
app.command()(compare.compare)
app.command()(compare.agreement)
app.command()(validate.validate)
app.command()(train)
app.command()(bundle.bundle)
app.add_typer(cytomine.app)


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle ones spin, on the cores of the tile loop
    atexit.register(gc.freeze)  # a last collection over the libraries' objects takes a tenth of a second
    try:
        app()
    except (AllredError, OSError) as error:
        sys.exit(f"Error: {error}")
