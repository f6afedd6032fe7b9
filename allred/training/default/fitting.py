"""Training the network from nothing, and fine-tuning it on a laboratory's own dots."""

import copy
from collections.abc import Iterator, Sequence
from itertools import islice

import torch
from torch.optim.swa_utils import AveragedModel, update_bn

from allred.methods import shipped_model
from allred.methods.default.method import NETWORK
from allred.methods.default.network import NucleusNetwork
from allred.methods.default.parameters import Parameters
from allred.methods.model_folder import ModelFolder
from allred.methods.runtime import trained_module
from allred.settings import MethodName
from allred.training.default.crops import Atlas
from allred.training.default.fields import Source, planes_of
from allred.training.default.learning import Batch, batches, logits_of, loss_of, stepper
from allred.training.default.quantizing import quantized
from allred.training.examples import Example, Fitted
from allred.training.export import network_files

CROP_PX = 128
_LABORATORY = Source(1, restained_share=0.1, has_nuclear_dab=True)
_FINE_TUNING_STEPS = 250
_NORMALISING_BATCHES = 100


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fit(examples: Sequence[Example], start: ModelFolder | None, seed: int) -> Fitted:
    """Fine-tune gently. The starting network stays on as a guide, so that what it knows is not lost."""
    torch.manual_seed(seed)
    start = start or ModelFolder.open(shipped_model(MethodName.DEFAULT))
    guide = trained_module(start, NETWORK, NucleusNetwork()).to(device())
    network = copy.deepcopy(guide)  # left in eval mode: batches this small would spoil its normalisation
    atlas = Atlas([(planes_of(example, _LABORATORY), _LABORATORY) for example in examples], device())
    stream = batches(atlas, 4, CROP_PX, device())
    step = stepper(network, _FINE_TUNING_STEPS, 1e-3)
    for batch in islice(stream, _FINE_TUNING_STEPS):
        with torch.no_grad():
            guessed = logits_of(guide, batch)
        step(loss_of(logits_of(network, batch), batch, guessed))
    return Fitted(start.parameters(Parameters), model_files(network, stream))


def train(
    network: NucleusNetwork, stream: Iterator[Batch], steps: int, learning_rate: float
) -> torch.nn.Module:
    """The mean of the weights over the second half, which does better on real slides than any one step's."""
    network.to(device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    mean = AveragedModel(network)
    step = stepper(network, steps, learning_rate)
    for done, batch in enumerate(islice(stream, steps)):
        step(loss_of(logits_of(network, batch), batch))
        if done >= steps // 2:
            mean.update_parameters(network)
    update_bn((batch.codes for batch in islice(stream, _NORMALISING_BATCHES)), mean.module)
    return mean.module


def model_files(network: torch.nn.Module, stream: Iterator[Batch]) -> dict[str, bytes]:
    codes = [next(stream).codes[:16].to(torch.uint8).contiguous().cpu() for _ in range(12)]
    files = network_files(NETWORK, network, codes[0])
    exported = f"{NETWORK}.onnx"
    return files | {exported: quantized(files[exported], [batch.numpy() for batch in codes])}
