"""The tissue network: the first layers of a ResNet-18, with their maps summed into one map of tumour."""

from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

_FEATURES = 48
_BLOCKS = "layer1.0", "layer1.1", "layer2.0", "layer2.1", "layer3.0"


class Shape(NamedTuple):
    stem_px: int
    widths: tuple[int, ...]
    """Of the three levels."""
    inner_widths: tuple[int, ...]
    """Inside each of the five blocks."""


RESNET = Shape(7, (64, 128, 256), (64, 64, 128, 128, 256))


class TissueNetwork(nn.Module):
    """N x rows x columns x 3 codes in, N x 49 x rows/4 x columns/4 out: a logit, and its features.

    Its weights have ResNet's names, so that pretrained ones load. It takes the shape of what it loads.
    """

    def __init__(self, shape: Shape = RESNET) -> None:
        super().__init__()
        self._build(shape)
        self.register_load_state_dict_pre_hook(TissueNetwork._build_for)

    def _build(self, shape: Shape) -> None:
        self.shape = stem_px, (fine, middle, coarse), inner = shape
        self.conv1, self.bn1 = nn.Conv2d(3, fine, stem_px, 2, stem_px // 2, bias=False), nn.BatchNorm2d(fine)
        self.layer1 = nn.Sequential(Block(fine, inner[0], fine), Block(fine, inner[1], fine))
        self.layer2 = nn.Sequential(Block(fine, inner[2], middle, 2), Block(middle, inner[3], middle))
        self.layer3 = nn.Sequential(Block(middle, inner[4], coarse, 2))
        self.sides = nn.ModuleList(nn.Conv2d(width, _FEATURES, 1) for width in shape.widths)
        self.head = nn.Conv2d(_FEATURES, 1, 1)

    def _build_for(self, weights: dict[str, torch.Tensor], *_: object) -> None:
        inner, outer = (tuple(len(weights[f"{b}.conv{n}.weight"]) for b in _BLOCKS) for n in (1, 2))
        self._build(Shape(weights["conv1.weight"].shape[-1], outer[::2], inner))

    def stem(self, codes: torch.Tensor) -> torch.Tensor:
        return functional.max_pool2d(self.bn1(self.conv1(codes.permute(0, 3, 1, 2).float())).relu(), 3, 2, 1)

    def forward(self, codes: torch.Tensor) -> torch.Tensor:
        fine = self.layer1(self.stem(codes))
        middle = self.layer2(fine)
        features = self.sides[2](self.layer3(middle))
        for side, finer in (self.sides[1], middle), (self.sides[0], fine):
            features = side(finer) + functional.interpolate(features, scale_factor=2.0)
        features = features.relu()
        return torch.cat([self.head(features), features], 1)


class Block(nn.Module):
    def __init__(self, inputs: int, inner: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, inner, 3, stride, 1, bias=False), nn.BatchNorm2d(inner)
        self.conv2, self.bn2 = nn.Conv2d(inner, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        halving = nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential(*halving if stride > 1 else ())

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu()))
        return (self.downsample(maps) + change).relu()
