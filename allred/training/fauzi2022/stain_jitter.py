"""Random changes of stain, so that the regression network learns nuclei and not one laboratory's colours."""

import torch
from torch.nn import functional

from allred.slides.stains import DAB, HAEMATOXYLIN

_RESTAINED_SHARE = 0.6


def jittered(pixels: torch.Tensor) -> torch.Tensor:
    """N x rows x columns x RGB, from 0 to 255, in and out."""
    count, device = len(pixels), pixels.device

    def uniform(low: float, high: float, channels: int = 1) -> torch.Tensor:
        return torch.empty(count, 1, 1, channels, device=device).uniform_(low, high)

    density = torch.log10(255 / pixels.clamp(min=2))
    # Eosin lets red light through and both nuclear stains absorb it, so red shows the nuclei in any stain.
    nuclear = (density[..., :1] - 0.03).clamp(min=0)
    colours = torch.tensor([HAEMATOXYLIN, DAB]).to(device, non_blocking=True)
    patches = functional.interpolate(
        torch.randn(count, 1, 7, 7, device=device), pixels.shape[1:3], mode="bilinear"
    )
    # Dense cores turn brown before the paler cytoplasm does, as in a real nuclear stain.
    brown = torch.sigmoid(6 * patches.permute(0, 2, 3, 1) + uniform(-9, 4) + 4 * nuclear.clamp(max=1))
    restained = nuclear * (
        (1 - brown) * uniform(0.3, 1.4) * colours[0] * uniform(0.8, 1.2, 3)
        + brown * uniform(0.6, 2.4) * colours[1]
    )
    cast = density[..., 1:2].clamp(max=0.4) * uniform(-0.5, 0.6).clamp(min=0) * colours[1]
    density = torch.where(uniform(0, 1) < _RESTAINED_SHARE, restained + cast, density * uniform(0.7, 1.2))
    density = density * uniform(0.9, 1.1, 3) + uniform(-0.01, 0.07) + uniform(-0.015, 0.015, 3)
    return (255 * 10**-density + uniform(0, 3) * torch.randn_like(pixels)).clamp(0, 255)
