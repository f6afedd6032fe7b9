"""What a scanner or camera does to the light, and the network's input that results."""

import torch
from torch import Tensor

from allred.methods.default.maps import encode
from allred.training.default.dice import Dice, blurred


def scan(density: Tensor, defocused_share: Tensor, dice: Dice) -> Tensor:
    """N x rows x columns x 3 codes."""
    light = torch.pow(10.0, -density)
    is_defocused = dice.chance(defocused_share)
    is_sharpened = dice.chance(0.6) * (1 - is_defocused)  # warping has softened every crop
    width_px = dice.uniform(0.3, 0.65) + dice.uniform(0.5, 2.2) * is_defocused
    light = torch.lerp(blurred(light, width_px), light, is_sharpened * dice.uniform(1, 2.2))

    # Flare lifts the blacks, often towards blue; some scanners crush them instead.
    black = dice.uniform(-0.07, 0.16) * dice.chance(0.7) + dice.uniform(-0.015, 0.015, 3)
    light = black + (1 - black) * light
    grain = dice.noise(1) * dice.uniform(0, 0.008) + dice.noise(3, 3) * dice.uniform(0, 0.004)
    # The white point is only estimated, least well in a field without glass.
    white = dice.uniform(0.975, 1.025, 3) * (1 + dice.uniform(-0.12, 0.05) * dice.chance(0.4))
    light = ((light + grain) * white).clamp(min=1 / 240)
    return encode(-light.log10()).permute(0, 2, 3, 1)
