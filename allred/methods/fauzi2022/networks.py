"""The two networks. Both take bytes shaped N x rows x columns x RGB."""

from itertools import pairwise

import torch
from torch import nn

from allred.methods.fauzi2022.parameters import BLOCK_PX


class Regressor(nn.Module):
    """One 64 x 64 patch gives the score at its centre.

    Nothing is padded, so a larger image gives exactly the scores of its patches, one every four pixels.
    """

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = [nn.Conv2d(3, 16, 6, stride=2), nn.ReLU(), nn.MaxPool2d(2)]
        for widths, dilation in zip(pairwise((16, 32, 48, 48, 48, 48)), (1, 1, 2, 2, 1), strict=True):
            layers += [nn.Conv2d(*widths, 3, dilation=dilation), nn.ReLU()]
        self.layers = nn.Sequential(*layers, nn.Conv2d(48, 1, 1))
        _draw_weights(self.layers)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.layers(pixels.permute(0, 3, 1, 2).float() * (1 / 64) - 2.5)[:, 0]


class Grader(nn.Module):
    """A 32 x 32 block gives the logits of weak, moderate and strong: eight convolutions and a full layer."""

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(3))
        self.register_buffer("deviation", torch.ones(3))
        layers: list[nn.Module] = []
        for before, width in pairwise((3, 8, 16, 32, 32)):
            layers += [nn.Conv2d(before, width, 3, padding=1), nn.ReLU()]
            layers += [nn.Conv2d(width, width, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
        full = nn.Linear(32 * (BLOCK_PX // 16) ** 2, 3)
        self.layers = nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.5), full)
        _draw_weights(self.layers)

    def forward(self, blocks: torch.Tensor) -> torch.Tensor:
        return self.layers(((blocks.float() - self.mean) / self.deviation).permute(0, 3, 1, 2))


def _draw_weights(layers: nn.Sequential) -> None:
    """Zero-mean Gaussians: He's deviation keeps the signal alive, and the last layer starts near zero."""
    for layer in layers:
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
            if layer is layers[-1]:
                nn.init.normal_(layer.weight, std=0.01)
            else:
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            nn.init.zeros_(layer.bias)
