"""The loss and the optimisation loop."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.lr_scheduler import LambdaLR

from allred.methods.default import maps
from allred.training.default.crops import Atlas
from allred.training.default.dice import Dice
from allred.training.default.muon import ConvolutionMuon
from allred.training.default.restaining import restain
from allred.training.default.scanning import scan

_TUMOR_WEIGHT = 2.0
_CONSISTENCY = 2.0


@dataclass(frozen=True)
class Batch:
    """Its two halves show the same tissue with different DAB. Targets are laid out like the output."""

    codes: Tensor
    targets: Tensor
    weights: Tensor


def batches(atlas: Atlas, pairs: int, side_px: int, device: torch.device) -> Iterator[Batch]:
    def quarters(plane: Tensor) -> Tensor:
        return functional.pixel_unshuffle(functional.avg_pool2d(plane, 2), 2)

    def whole(plane: Tensor) -> Tensor:
        return functional.avg_pool2d(plane, 4)

    once = Dice(pairs, side_px, device)
    dice, apart = replace(once, copies=2), replace(once, crops=2 * pairs)
    while True:
        crops = atlas.crops(once).twice()
        truth = restain(crops, atlas.artefacts(once).repeat(2, 1, 1, 1), dice, apart)
        tumor_weight = whole(truth.tumor_weight)
        tumor = whole(truth.tumor) / tumor_weight.clamp(min=1e-6)
        annotated = quarters(truth.centre_weight)
        targets = [quarters(truth.centre), quarters(truth.nucleus), tumor, whole(truth.stained)]
        weights = [
            annotated,
            0.1 * annotated,
            _TUMOR_WEIGHT * tumor_weight,
            0.5 * whole(truth.stained_weight),
        ]
        yield Batch(
            scan(truth.density, crops.defocused_share, dice),
            torch.cat(targets, 1).clamp(0, 1),
            torch.cat(weights, 1),
        )


def loss_of(logits: Tensor, batch: Batch, guide: Tensor | None = None) -> Tensor:
    """`guide` is another network's output. It counts like the labels, and alone where there are none."""
    targets, weights = batch.targets, batch.weights
    if guide is not None:
        guessed = guide.sigmoid()
        guide_weights = torch.full_like(weights, 0.5)
        guide_weights[:, maps.NUCLEUS] = 0.1
        guide_weights[:, maps.CENTRE] = 1
        guide_weights[:, maps.TUMOR] = _TUMOR_WEIGHT * guessed[:, maps.CENTRE].mean(dim=1, keepdim=True)
        labelled, guided = weights / 2, guide_weights / 2
        weights = labelled + guided
        targets = (labelled * targets + guided * guessed) / weights.clamp(min=1e-9)
    errors = functional.binary_cross_entropy_with_logits(logits, targets, weights)
    first, second = logits[:, maps.TUMOR].chunk(2)
    on_nuclei = batch.targets[:, maps.CENTRE].mean(dim=1, keepdim=True).chunk(2)[0]
    # The symmetric Kullback-Leibler divergence of the twins' calls.
    wavering = (on_nuclei * (first - second) * (first.sigmoid() - second.sigmoid())).mean()
    return maps.CHANNELS * errors.mean() + _CONSISTENCY * wavering


def logits_of(network: nn.Module, batch: Batch) -> Tensor:
    with torch.autocast("cuda", torch.bfloat16, enabled=batch.codes.is_cuda):
        return network(batch.codes).float()


def stepper(network: nn.Module, steps: int, learning_rate: float) -> Callable[[Tensor], None]:
    """A function that takes one step of `steps` down a loss."""
    *kernels, head = (parameter for parameter in network.parameters() if parameter.ndim == 4)
    others = [head, *(parameter for parameter in network.parameters() if parameter.ndim != 4)]
    optimizers = [
        ConvolutionMuon(kernels, learning_rate, weight_decay=0.02),
        torch.optim.AdamW(others, learning_rate / 2, weight_decay=0, fused=True),
    ]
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
