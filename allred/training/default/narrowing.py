"""A narrow tissue network that answers like a wide one, in under half the time.

Each layer keeps the channels that best stand for the rest, and is solved by least squares to give what they
gave. So it keeps what pretraining taught, which a narrow network trained from nothing does not learn.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import torch
from rich.progress import track
from torch import Tensor, nn
from torch.nn import functional

from allred.methods.default.tissue_network import Block, Shape, TissueNetwork
from allred.training.default.learning import Batch, muon_stepper, outputs_of

# The first level is the one that cannot be halved: small-celled tumour is lost with it.
NARROW = Shape(5, (48, 64, 64), (32, 32, 64, 64, 64))
_SOLVING_BATCHES = 40
_RIDGE = 1e-4
_LEARNING_RATE = 0.0007
# Cells of the map that see the padding, as none does on a slide.
_EDGE = 3

Kept = dict[nn.Module, list[int]]
"""For a layer of the wide network, the channels of its output that stay."""


def narrowed(wide: TissueNetwork, stream: Iterator[Batch], steps: int) -> TissueNetwork:
    codes = torch.cat([batch.codes for batch in islice(stream, _SOLVING_BATCHES)])
    narrow = _solved(wide.eval(), codes).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    step = muon_stepper(narrow, steps, _LEARNING_RATE)
    for batch in track(islice(stream, steps), "Narrowing", total=steps):
        with torch.no_grad():
            wanted = outputs_of(wide, batch)[..., _EDGE:-_EDGE, _EDGE:-_EDGE]
        given = outputs_of(narrow, batch)[..., _EDGE:-_EDGE, _EDGE:-_EDGE]
        # The features count too, since examples and lessons refit the call from them.
        step(
            4 * functional.binary_cross_entropy_with_logits(given[:, 0], wanted[:, 0].sigmoid())
            + functional.smooth_l1_loss(given[:, 0], wanted[:, 0]) / 2
            + functional.mse_loss(given[:, 1:], wanted[:, 1:]) / wanted[:, 1:].var()
        )
    return narrow


@torch.no_grad()
def _solved(wide: TissueNetwork, codes: Tensor) -> TissueNetwork:
    """Layer by layer, each from the narrow layers before it, so that it makes up for their errors."""
    narrow, kept = TissueNetwork(NARROW).to(codes.device).eval(), _kept_channels(wide, codes)
    pixels = codes.permute(0, 3, 1, 2)
    _solve(narrow.conv1, narrow.bn1, pixels, wide.bn1(wide.conv1(pixels))[:, kept[wide.layer1]])
    wide_maps, maps = wide.stem(codes), narrow.stem(codes)
    for wide_level, level, wide_side, side in zip(
        _levels(wide), _levels(narrow), wide.sides, narrow.sides, strict=True
    ):
        for old, new in zip(_blocks(wide_level), _blocks(level), strict=True):
            inner, shortcut = old.bn1(old.conv1(wide_maps)), old.downsample(wide_maps)
            total = old.bn2(old.conv2(inner.relu())) + shortcut
            _solve(new.conv1, new.bn1, maps, inner[:, kept[old.bn1]])
            if new.downsample:
                _solve(new.downsample[0], new.downsample[1], maps, shortcut[:, kept[wide_level]])
            change = total[:, kept[wide_level]] - new.downsample(maps)
            _solve(new.conv2, new.bn2, new.bn1(new.conv1(maps)).relu(), change)
            wide_maps, maps = total.relu(), new(maps)
        _solve(side, None, maps, wide_side(wide_maps))
    narrow.head.load_state_dict(wide.head.state_dict())
    return narrow


@torch.enable_grad()
def _kept_channels(wide: TissueNetwork, codes: Tensor) -> Kept:
    """The blocks of a level add to the same channels, so they choose together."""
    blocks = [block for level in _levels(wide) for block in _blocks(level)]
    layers, outputs = [*blocks, *(block.bn1 for block in blocks), wide.bn1], dict[nn.Module, Tensor]()
    hooks = [layer.register_forward_hook(lambda at, _, out: outputs.update({at: out})) for layer in layers]
    logits = wide(codes[: len(codes) // 4])[:, :1]
    for hook in hooks:
        hook.remove()
    # With random signs, the gradients of different places do not cancel or add up.
    signs = functional.interpolate(torch.randn_like(logits[..., ::4, ::4]), scale_factor=4.0)
    gradients = torch.autograd.grad((logits * signs).sum(), [outputs[layer] for layer in layers])
    weighed = {}
    for layer, gradient in zip(layers, gradients, strict=True):
        maps = outputs[layer].detach().relu()
        # Over the places where the channel is on, since the gradient is zero elsewhere.
        effect = (gradient * (maps > 0)).square().sum((0, 2, 3)) / (maps > 0).sum((0, 2, 3)).clamp(min=1)
        weighed[layer] = maps.movedim(1, -1).flatten(0, 2) * effect.sqrt()

    kept: Kept = {
        block.bn1: _telling([weighed[block.bn1]], width)
        for block, width in zip(blocks, NARROW.inner_widths, strict=True)
    }
    for level, width in zip(_levels(wide), NARROW.widths, strict=True):
        sharing = [*level, *[wide.bn1] * (level is wide.layer1)]
        kept[level] = _telling([weighed[layer] for layer in sharing], width)
    return kept


def _telling(samples: Sequence[Tensor], count: int) -> list[int]:
    """Channels, each the one that explains most of what those before it leave unexplained."""
    covariance, chosen = sum(each.T.double().cov() for each in samples), list[int]()
    assert isinstance(covariance, Tensor)
    for _ in range(count):
        variance = covariance.diag() + 1e-6 * covariance.diag().max()
        explained = covariance.square().sum(0) / variance
        explained[chosen] = -1
        chosen.append(best := int(explained.argmax()))
        covariance = covariance - covariance[best].outer(covariance[best]) / variance[best]
    return chosen


def _solve(convolution: nn.Module, norm: nn.Module | None, inputs: Tensor, wanted: Tensor) -> None:
    assert isinstance(convolution, nn.Conv2d)
    size, stride = convolution.kernel_size[0], convolution.stride
    products = torch.zeros((), dtype=torch.float64, device=inputs.device)
    for given, target in zip(inputs.split(4), wanted.split(4), strict=True):
        patches = functional.unfold(given, size, padding=size // 2, stride=stride)
        rows = torch.cat([patches, torch.ones_like(patches[:, :1]), target.flatten(2)], 1).mT.flatten(0, 1)
        products = products + (rows[:, : -wanted.shape[1]].T @ rows).double()
    gram, moments = products.tensor_split([len(products)], dim=1)
    gram.diagonal()[:-1] += _RIDGE * gram.diagonal().mean()
    solution = torch.linalg.solve(gram, moments).float()
    weights, bias = solution[:-1].T, solution[-1]
    if convolution.bias is not None:
        convolution.bias.copy_(bias)
    # Kernels of one length learn at one pace. The normalisation puts their scale back.
    lengths = weights.norm(dim=1).clamp(min=1e-9) if norm else torch.ones_like(bias)
    convolution.weight.copy_((weights / lengths[:, None]).view_as(convolution.weight))
    if isinstance(norm, nn.BatchNorm2d):
        variance, mean = torch.var_mean(convolution(inputs), dim=(0, 2, 3))
        norm.running_mean, norm.running_var = mean, variance
        norm.weight.copy_(lengths * (variance + norm.eps).sqrt())
        norm.bias.copy_(bias + lengths * mean)


def _levels(network: TissueNetwork) -> list[nn.Sequential]:
    return [network.layer1, network.layer2, network.layer3]


def _blocks(level: nn.Sequential) -> list[Block]:
    return [block for block in level if isinstance(block, Block)]
