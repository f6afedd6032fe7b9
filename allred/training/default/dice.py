"""Random numbers for a batch of crops, made on the device that trains."""

from dataclasses import dataclass
from math import log

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Dice:
    """Each draw has one value for each crop, shaped to broadcast over N x channels x rows x columns."""

    crops: int
    side_px: int
    device: torch.device
    reduction: int = 1
    """Pixels of the fields in one of a crop. Lengths are given in the fields' pixels."""

    def uniform(self, low: float = 0.0, high: float = 1.0, channels: int = 1) -> Tensor:
        return torch.empty(self.crops, channels, 1, 1, device=self.device).uniform_(low, high)

    def log_uniform(self, low: float, high: float) -> Tensor:
        return self.uniform(log(low), log(high)).exp()

    def chance(self, probability: float | Tensor) -> Tensor:
        return (self.uniform() < probability).float()

    def noise(self, grain_px: float, channels: int = 1) -> Tensor:
        """A smooth field for each crop, with a standard deviation near 1."""
        knots = round(self.side_px / max(1, grain_px / self.reduction)) + 1
        coarse = torch.randn(self.crops, channels, knots, knots, device=self.device) * 1.4
        return functional.interpolate(coarse, size=self.side_px, mode="bilinear")

    def for_each_nucleus(self, nucleus_id: Tensor) -> Tensor:
        """A value from 0 to 1 that is constant over each nucleus."""
        table = torch.rand(self.crops, 1024, device=self.device)
        return table.gather(1, nucleus_id.flatten(1)).view_as(nucleus_id)

    def blurred(self, images: Tensor, sigma_px: Tensor, reach_px: int = 5) -> Tensor:
        return _blurred(images, sigma_px / self.reduction, -(-reach_px // self.reduction))


def _blurred(images: Tensor, sigma_px: Tensor, reach_px: int) -> Tensor:
    """A Gaussian blur with its own width for each crop."""
    crops, channels, rows, columns = images.shape
    taps = torch.arange(-reach_px, reach_px + 1, device=images.device)
    kernels = torch.softmax(-0.5 * (taps / sigma_px.view(-1, 1).clamp(min=0.05)) ** 2, dim=1)
    kernels = kernels.repeat_interleave(channels, dim=0)
    stacked = functional.pad(images, (reach_px,) * 4, mode="replicate").flatten(0, 1)[None]
    for kernel in kernels[:, None, None, :], kernels[:, None, :, None]:
        stacked = functional.conv2d(stacked, kernel, groups=crops * channels)
    return stacked.view(crops, channels, rows, columns)
