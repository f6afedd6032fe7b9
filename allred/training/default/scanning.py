"""What a scanner or camera does to the light, and the network's input that results."""

import torch
from torch import Tensor

from allred.methods.default.maps import encode
from allred.training.default.dice import Dice


def scan(density: Tensor, defocused_share: Tensor, dice: Dice) -> Tensor:
    """N x rows x columns x 3 codes."""
    return encode(-scanned_light(density, defocused_share, dice).log10()).permute(0, 2, 3, 1)


def scanned_light(density: Tensor, defocused_share: Tensor, dice: Dice) -> Tensor:
    """As a share of the light through glass."""
    light = torch.pow(10.0, -density)
    is_defocused = dice.chance(defocused_share)
    is_sharpened = dice.chance(0.6) * (1 - is_defocused)  # warping has softened every crop
    width_px = dice.uniform(0.3, 0.65) + dice.uniform(0.5, 2.2) * is_defocused
    light = torch.lerp(dice.blurred(light, width_px), light, is_sharpened * dice.uniform(1, 2.2))
    # A microscope's lens seldom has blue in focus with the other colours.
    blue = dice.blurred(light[:, 2:], dice.uniform(0.5, 2.5) * dice.chance(0.2))
    light = torch.cat([light[:, :2], blue], dim=1)

    # Flare lifts the blacks, often towards blue; some scanners crush them instead.
    black = dice.uniform(-0.2, 0.25) * dice.uniform(0.3, 1) * dice.chance(0.75)
    black = black + dice.uniform(-0.015, 0.015, 3)
    light = black + (1 - black) * light
    grain = dice.noise(1) * dice.uniform(0, 0.008) + dice.noise(3, 3) * dice.uniform(0, 0.004)
    grey = light.mean(dim=1, keepdim=True)
    light = torch.lerp(grey, light, dice.log_uniform(0.6, 1.5) ** dice.chance(0.6))
    light = light.clamp(min=0) ** (dice.log_uniform(0.7, 1.6) ** dice.chance(0.5))
    # The white point is only estimated, least well in a field without glass.
    white = dice.uniform(0.975, 1.025, 3) * (1 + dice.uniform(-0.12, 0.05) * dice.chance(0.4))
    return ((light + grain) * white).clamp(min=1 / 240)
