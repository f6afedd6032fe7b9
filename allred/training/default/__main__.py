"""Rebuilds the shipped weights: python -m allred.training.default DATA --out DIR"""

from pathlib import Path
from typing import Annotated

import torch
import typer

from allred.methods.default.method import NUCLEI, TISSUE, completed
from allred.methods.default.network import NucleusNetwork
from allred.methods.default.parameters import Parameters
from allred.methods.default.tissue_network import TissueNetwork
from allred.methods.model_folder import ModelFolder
from allred.methods.runtime import onnx_network, trained_module
from allred.settings import MethodName
from allred.training.default.crops import Atlas
from allred.training.default.fitting import device, model_files, train
from allred.training.default.learning import adam_stepper, muon_stepper, nucleus_batches, tissue_batches
from allred.training.default.narrowing import NARROW, narrowed
from allred.training.default.open_sets import nucleus_examples
from allred.training.default.planes import halved, planes_of
from allred.training.default.replay import replayed
from allred.training.default.tissue_sets import tissue_examples

_BACKBONE = "timm/resnet18.a1_in1k"
Files = dict[str, bytes]


def rebuild(
    data: Annotated[Path, typer.Argument(help="The folder that holds the open sets.")],
    out: Annotated[Path, typer.Option(help="The model folder to write.")],
    nucleus_steps: Annotated[int, typer.Option(min=0)] = 25_000,
    tissue_steps: Annotated[int, typer.Option(min=0)] = 4000,
    narrowing_steps: Annotated[int, typer.Option(min=1)] = 10_000,
    start: Annotated[
        Path | None,
        typer.Option(help="A model folder to go on from. With 0 steps, a network learns no more."),
    ] = None,
    seed: int = 0,
) -> None:
    if not (start or (nucleus_steps and tissue_steps)):
        raise typer.BadParameter("A network with 0 steps must come from --start.")
    earlier = ModelFolder.open(start, MethodName.DEFAULT) if start else None
    files = completed(earlier).files() if earlier else {}
    torch.manual_seed(seed)
    if nucleus_steps:
        files |= _nuclei(data, earlier, nucleus_steps, seed)
    files |= _tissue(data, earlier, files[f"{NUCLEI}.onnx"], tissue_steps, narrowing_steps, seed)
    ModelFolder.write(out, MethodName.DEFAULT, Parameters(), files)


def _nuclei(data: Path, start: ModelFolder | None, steps: int, seed: int) -> Files:
    atlas = Atlas([(planes_of(*each), each[1]) for each in nucleus_examples(data)], device())
    stream = replayed(nucleus_batches(atlas, 6, device()), 4, seed)
    network = trained_module(start, NUCLEI, NucleusNetwork()) if start else NucleusNetwork()
    step = muon_stepper(network.to(device()), steps, 0.008 if start else 0.02)
    return model_files(NUCLEI, train(network, stream, step, steps), stream)


def _tissue(
    data: Path, start: ModelFolder | None, nuclei: bytes, steps: int, narrowing_steps: int, seed: int
) -> Files:
    has_one = start and (not steps or f"{TISSUE}.safetensors" in start.manifest.sha256)
    network = (
        trained_module(completed(start), TISSUE, TissueNetwork()) if start and has_one else _pretrained()
    )
    if not steps and network.shape == NARROW:
        return {}
    examples = tissue_examples(data, onnx_network(nuclei))
    atlas = Atlas([(halved(planes_of(*each)), each[1]) for each in examples], device())
    stream, network = replayed(tissue_batches(atlas, 4, device()), 3, seed), network.to(device())
    if steps:
        network = train(network, stream, adam_stepper(network, steps, 0.003), steps)
    if network.shape != NARROW:
        # Larger crops, so that the two agree where they see no edge.
        stream = replayed(tissue_batches(atlas, 1, device(), side_px=160), 4, seed)
        network = narrowed(network, stream, narrowing_steps)
    return model_files(TISSUE, network, stream)


def _pretrained() -> TissueNetwork:
    import huggingface_hub
    import safetensors.torch

    weights = safetensors.torch.load_file(huggingface_hub.hf_hub_download(_BACKBONE, "model.safetensors"))
    weights["conv1.weight"] *= -1  # it was trained on light, and is given density
    network = TissueNetwork()
    network.load_state_dict(weights, strict=False)
    return network


if __name__ == "__main__":
    typer.run(rebuild)
