"""The nucleus network: a small U that maps encoded pixels to centres, nuclei and nuclear stain."""

import torch
from torch import nn
from torch.nn import functional

from allred.methods.default.maps import CHANNELS

_WIDTHS = (32, 48, 64)


class NucleusNetwork(nn.Module):
    """N x rows x columns x 3 codes in, N x `CHANNELS` x rows/4 x columns/4 logits out."""

    def __init__(self) -> None:
        super().__init__()
        fine, middle, coarse = _WIDTHS

        def level(width: int) -> nn.Sequential:
            return nn.Sequential(_layer(width, width))

        # Nuclei are 12 px wide or more, so the stem can halve twice at once. That is most of the speed.
        stem = nn.Sequential(_layer(3, fine // 2, kernel=4, stride=2), _layer(fine // 2, fine, stride=2))
        self.fine = nn.Sequential(stem, level(fine))
        self.middle = nn.Sequential(_layer(fine, middle, stride=2), level(middle))
        self.coarse = nn.Sequential(
            _layer(middle, coarse, stride=2), level(coarse), _layer(coarse, middle, 1)
        )
        self.middle_up = nn.Sequential(level(middle), _layer(middle, fine, 1))
        self.fine_up = nn.Sequential(level(fine), nn.Conv2d(fine, CHANNELS, 1))
        self.fine_up[-1].register_load_state_dict_pre_hook(_drop_tumor_map)

    def forward(self, codes: torch.Tensor) -> torch.Tensor:
        fine = self.fine(codes.permute(0, 3, 1, 2).float())
        middle = self.middle(fine)
        middle = self.middle_up(middle + functional.interpolate(self.coarse(middle), scale_factor=2.0))
        return self.fine_up(fine + functional.interpolate(middle, scale_factor=2.0))


def _drop_tumor_map(_: nn.Module, weights: dict[str, torch.Tensor], prefix: str, *__: object) -> None:
    """A model of release 0.2 has a map of tumour before its last one."""
    for name in f"{prefix}weight", f"{prefix}bias":
        weights[name] = torch.cat([weights[name][: CHANNELS - 1], weights[name][-1:]])


def _layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    padding = (kernel - stride + 1) // 2
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())
