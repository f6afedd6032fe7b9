"""The tissue network: the first layers of a ResNet-18, with their maps summed into one map of tumour."""

import torch
from torch import nn
from torch.nn import functional

_FEATURES = 48


class TissueNetwork(nn.Module):
    """N x rows x columns x 3 codes in, N x 49 x rows/4 x columns/4 out: a logit, and its features.

    The trunk's weights have ResNet's names, so that pretrained ones load.
    """

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(_Block(64, 64), _Block(64, 64))
        self.layer2 = nn.Sequential(_Block(64, 128), _Block(128, 128))
        self.layer3 = nn.Sequential(_Block(128, 256))
        self.sides = nn.ModuleList(nn.Conv2d(width, _FEATURES, 1) for width in (64, 128, 256))
        self.head = nn.Conv2d(_FEATURES, 1, 1)

    def forward(self, codes: torch.Tensor) -> torch.Tensor:
        stem = self.bn1(self.conv1(codes.permute(0, 3, 1, 2).float())).relu()
        fine = self.layer1(functional.max_pool2d(stem, 3, 2, 1))
        middle = self.layer2(fine)
        features = self.sides[2](self.layer3(middle))
        for side, finer in (self.sides[1], middle), (self.sides[0], fine):
            features = side(finer) + functional.interpolate(features, scale_factor=2.0)
        features = features.relu()
        return torch.cat([self.head(features), features], 1)


class _Block(nn.Module):
    """One that widens also halves."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        halving = nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential(*halving) if stride > 1 else nn.Identity()

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu()))
        return (self.downsample(maps) + change).relu()
