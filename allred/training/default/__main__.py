"""Rebuilds the shipped weights: python -m allred.training.default DATA --out DIR"""

from pathlib import Path
from typing import Annotated

import torch
import typer
from rich.progress import track

from allred.methods.default.parameters import Parameters
from allred.methods.model_folder import ModelFolder
from allred.settings import MethodName
from allred.training.default.crops import Atlas
from allred.training.default.fields import planes_of
from allred.training.default.fitting import CROP_PX, device, model_files, train
from allred.training.default.learning import batches
from allred.training.default.open_sets import open_examples


def rebuild(
    data: Annotated[Path, typer.Argument(help="The folder that holds the open sets.")],
    out: Annotated[Path, typer.Option(help="The model folder to write.")],
    steps: int = 25_000,
    pairs: Annotated[int, typer.Option(help="Crops in a batch; each is stained twice.")] = 12,
    seed: int = 0,
) -> None:
    torch.manual_seed(seed)
    fields = [(planes_of(example, source), source) for example, source in open_examples(data)]
    stream = batches(Atlas(fields, device()), pairs, CROP_PX, device())
    network = train(track(stream, "Training", total=steps), steps)
    ModelFolder.write(out, MethodName.DEFAULT, Parameters(), model_files(network, stream))


if __name__ == "__main__":
    typer.run(rebuild)
