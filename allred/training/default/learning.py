"""The batches, the loss and the optimisation step, for both networks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.lr_scheduler import LambdaLR

from allred.training.default.crops import ANY_SIZE, TRUE_SIZE, Atlas
from allred.training.default.dice import Dice
from allred.training.default.muon import ConvolutionMuon
from allred.training.default.restaining import restain
from allred.training.default.scanning import scan

Step = Callable[[Tensor], None]
"""Takes one step down a loss."""


@dataclass(frozen=True)
class Batch:
    """Targets and their weights are laid out like the network's output."""

    codes: Tensor
    targets: Tensor
    weights: Tensor


def nucleus_batches(atlas: Atlas, crops: int, device: torch.device) -> Iterator[Batch]:
    dice = Dice(crops, 128, device)
    while True:
        cut = atlas.crops(dice, ANY_SIZE)
        truth = restain(cut, atlas.artefacts(dice), dice, favours_tumor=False)
        annotated = _quarters(truth.centre_weight)
        targets = [_quarters(truth.centre), _quarters(truth.nucleus), _whole(truth.stained)]
        weights = [annotated, 0.1 * annotated, 0.5 * _whole(truth.stained_weight)]
        codes = scan(truth.density, cut.defocused_share, dice)
        yield Batch(codes, torch.cat(targets, 1).clamp(0, 1), torch.cat(weights, 1))


def tissue_batches(atlas: Atlas, crops: int, device: torch.device, side_px: int = 96) -> Iterator[Batch]:
    """The atlas holds halved fields."""
    dice = Dice(crops, side_px, device, reduction=2)
    while True:
        cut = atlas.crops(dice, TRUE_SIZE)
        truth = restain(cut, atlas.artefacts(dice), dice, favours_tumor=True)
        weight = _whole(truth.tumor_weight)
        tumor = _whole(truth.tumor * truth.tumor_weight) / weight.clamp(min=1e-6)
        yield Batch(scan(truth.density, cut.defocused_share, dice), tumor.clamp(0, 1), weight)


def _quarters(plane: Tensor) -> Tensor:
    return functional.pixel_unshuffle(functional.avg_pool2d(plane, 2), 2)


def _whole(plane: Tensor) -> Tensor:
    return functional.avg_pool2d(plane, 4)


def loss_of(logits: Tensor, batch: Batch, guide: Tensor | None = None) -> Tensor:
    """`guide` is another network's output. It counts like the labels, and alone where there are none."""
    loss = functional.binary_cross_entropy_with_logits(logits, batch.targets, batch.weights)
    if guide is None:
        return loss
    usual_weights = batch.weights.mean(dim=(0, 2, 3), keepdim=True).clamp(min=0.1)
    return loss + functional.binary_cross_entropy_with_logits(logits, guide.sigmoid(), usual_weights)


def logits_of(network: nn.Module, batch: Batch) -> Tensor:
    return outputs_of(network, batch)[:, : batch.targets.shape[1]]


def outputs_of(network: nn.Module, batch: Batch) -> Tensor:
    # Half precision is slower than full on a processor without instructions for it.
    is_fast = batch.codes.is_cuda or torch.cpu._is_avx512_bf16_supported()
    with torch.autocast(batch.codes.device.type, torch.bfloat16, enabled=is_fast):
        return network(batch.codes).float()


def muon_stepper(network: nn.Module, steps: int, learning_rate: float) -> Step:
    *kernels, head = (parameter for parameter in network.parameters() if parameter.ndim == 4)
    others = [head, *(parameter for parameter in network.parameters() if parameter.ndim != 4)]
    optimizers = [
        ConvolutionMuon(kernels, learning_rate, weight_decay=0.02),
        torch.optim.AdamW(others, learning_rate / 2, weight_decay=0, fused=True),
    ]
    return _stepper(network, optimizers, steps)


def adam_stepper(network: nn.Module, steps: int, learning_rate: float) -> Step:
    """On the wide tissue network, Muon takes twice as long for the same result."""
    optimizer = torch.optim.AdamW(network.parameters(), learning_rate, weight_decay=0.02)
    return _stepper(network, [optimizer], steps)


def _stepper(network: nn.Module, optimizers: Sequence[torch.optim.Optimizer], steps: int) -> Step:
    schedules = [
        LambdaLR(o, lambda step: min((step + 1) / 30, 1, 1.5 * (1 - step / steps))) for o in optimizers
    ]

    def step(loss: Tensor) -> None:
        network.zero_grad()
        loss.backward()
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.step()
            schedule.step()

    return step
