"""Rebuilds the shipped weights: python -m allred.training.default DATA --out DIR"""

from pathlib import Path
from typing import Annotated

import torch
import typer
from rich.progress import track

from allred.methods.default.method import NETWORK
from allred.methods.default.network import NucleusNetwork
from allred.methods.default.parameters import Parameters
from allred.methods.model_folder import ModelFolder
from allred.methods.runtime import trained_module
from allred.settings import MethodName
from allred.training.default.crops import Atlas
from allred.training.default.fields import planes_of
from allred.training.default.fitting import CROP_PX, device, model_files, train
from allred.training.default.learning import batches
from allred.training.default.open_sets import open_examples
from allred.training.default.replay import replayed

_FRESH_PAIRS = 3
_SHOWINGS = 4


def rebuild(
    data: Annotated[Path, typer.Argument(help="The folder that holds the open sets.")],
    out: Annotated[Path, typer.Option(help="The model folder to write.")],
    steps: int = 25_000,
    start: Annotated[Path | None, typer.Option(help="A model folder to go on from.")] = None,
    seed: int = 0,
) -> None:
    torch.manual_seed(seed)
    fields = [(planes_of(example, source), source) for example, source in open_examples(data)]
    stream = replayed(batches(Atlas(fields, device()), _FRESH_PAIRS, CROP_PX, device()), _SHOWINGS, seed)
    network = NucleusNetwork()
    if start:
        trained_module(ModelFolder.open(start, MethodName.DEFAULT), NETWORK, network).train()
    trained = train(network, iter(track(stream, "Training", total=steps)), steps, 0.008 if start else 0.02)
    ModelFolder.write(out, MethodName.DEFAULT, Parameters(), model_files(trained, stream))


if __name__ == "__main__":
    typer.run(rebuild)
