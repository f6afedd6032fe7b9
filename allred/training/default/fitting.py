"""Training the networks, and fine-tuning them on a laboratory's own dots."""

import copy
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import cast

import numpy as np
import torch
from msgspec.structs import replace
from rich.progress import track
from torch import nn
from torch.optim.swa_utils import AveragedModel, update_bn

from allred.methods import shipped_model
from allred.methods.default.method import NUCLEI, TISSUE, completed
from allred.methods.default.network import NucleusNetwork
from allred.methods.default.parameters import Parameters
from allred.methods.default.tissue_network import TissueNetwork
from allred.methods.model_folder import ModelFolder
from allred.methods.runtime import Module, trained_module
from allred.settings import MethodName
from allred.training.default import learning
from allred.training.default.crops import Atlas
from allred.training.default.learning import Batch, Step, logits_of, loss_of
from allred.training.default.planes import Source, halved, planes_of
from allred.training.default.quantizing import quantized
from allred.training.examples import Example, Fitted
from allred.training.export import network_files

_LABORATORY = Source("laboratory", 1, restained_share=0.1, has_nuclear_dab=True)
_NUCLEUS_TUNING_STEPS = 250
_TISSUE_TUNING_STEPS = 100
_NORMALISING_BATCHES = 100


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fit(examples: Sequence[Example], start: ModelFolder | None, seed: int) -> Fitted:
    """Fine-tune gently. The tissue network learns only from dots that show both tumour and other nuclei."""
    torch.manual_seed(seed)
    start = completed(start or ModelFolder.open(shipped_model(MethodName.DEFAULT)))
    fields = [planes_of(example, _LABORATORY) for example in examples]
    files, parameters = start.files(), start.parameters(Parameters)

    network = trained_module(start, NUCLEI, NucleusNetwork()).to(device())
    stream = learning.nucleus_batches(Atlas([(f, _LABORATORY) for f in fields], device()), 8, device())
    _tune(network, stream, learning.muon_stepper(network, _NUCLEUS_TUNING_STEPS, 1e-3), _NUCLEUS_TUNING_STEPS)
    files |= model_files(NUCLEI, network, stream)

    if {0, 1} <= set(np.concatenate([example.tumor for example in examples]).tolist()):
        tissue = trained_module(start, TISSUE, TissueNetwork()).to(device())
        atlas = Atlas([(halved(planes), _LABORATORY) for planes in fields], device())
        stream = learning.tissue_batches(atlas, 6, device())
        step = learning.adam_stepper(tissue, _TISSUE_TUNING_STEPS, 1e-4)
        _tune(tissue, stream, step, _TISSUE_TUNING_STEPS)
        files |= model_files(TISSUE, tissue, stream)
        parameters = replace(parameters, tumor_weights=())  # they were for the old network's features
    return Fitted(parameters, files)


def _tune(network: nn.Module, stream: Iterator[Batch], step: Step, steps: int) -> None:
    """The starting weights stay on as a guide, so that what they know is not lost."""
    guide = copy.deepcopy(network)  # both in eval mode: batches this small would spoil the normalisation
    for batch in islice(stream, steps):
        with torch.no_grad():
            guessed = logits_of(guide, batch)
        step(loss_of(logits_of(network, batch), batch, guessed))


def train(network: Module, stream: Iterator[Batch], step: Step, steps: int) -> Module:
    """The mean of the weights over the second half, which does better on real slides than any one step's."""
    network.train().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    mean = AveragedModel(network)
    for done, batch in enumerate(track(islice(stream, steps), "Training", total=steps), 1):
        step(loss_of(logits_of(network, batch), batch))
        if done > steps // 2 and (steps - done) % 5 == 0:
            mean.update_parameters(network)
    update_bn((batch.codes for batch in islice(stream, _NORMALISING_BATCHES)), mean.module)
    return cast(Module, mean.module)


def model_files(name: str, network: nn.Module, stream: Iterator[Batch]) -> dict[str, bytes]:
    codes = [next(stream).codes[:16].to(torch.uint8).contiguous().cpu() for _ in range(12)]
    files = network_files(name, network, codes[0])
    exported = f"{name}.onnx"
    return files | {exported: quantized(files[exported], [batch.numpy() for batch in codes])}
