"""`python -m allred.app_engine [INPUTS OUTPUTS]`. The App Engine passes no argument."""

import argparse
import sys
from pathlib import Path

from allred.app_engine.task import run_task

parser = argparse.ArgumentParser(
    "python -m allred.app_engine", description="The App Engine task; descriptor.yml explains its files."
)
parser.add_argument("inputs", nargs="?", type=Path, default="/inputs")
parser.add_argument("outputs", nargs="?", type=Path, default="/outputs")
sys.exit(run_task(**vars(parser.parse_args())))
