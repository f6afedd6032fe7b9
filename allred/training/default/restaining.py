"""Crops as other laboratories might have stained them, with the truth about each.

DAB is painted into nuclei whatever their class, so that it says nothing about tumour.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from allred.stains import DAB, HAEMATOXYLIN
from allred.training.default.crops import Crops
from allred.training.default.dice import Dice
from allred.training.default.fields import Plane

_SKY_BLUE = (0.86, 0.47, 0.19)
_GREY_BROWN = (0.46, 0.58, 0.67)


@dataclass(frozen=True)
class Stained:
    density: Tensor
    centre: Tensor
    nucleus: Tensor
    stained: Tensor
    """1 in a nucleus that holds DAB."""
    tumor: Tensor
    """The part of `tumor_weight` that speaks for tumour."""
    centre_weight: Tensor
    stained_weight: Tensor
    tumor_weight: Tensor


def restain(crops: Crops, artefacts: Tensor, dice: Dice) -> Stained:
    nucleus_id = crops[Plane.NUCLEUS_ID].long() % 1024
    is_restained = dice.chance(crops.restained_share)
    keeps_own_dab = crops.has_nuclear_dab * (1 - is_restained)
    own_nucleus = torch.sigmoid(1.6 * crops[Plane.DEPTH])
    colours = _stain_colours(dice)

    scanned, own_dab = _scanned_stains(crops, colours, dice)
    counterstain, strength = _counterstain(crops, own_nucleus, nucleus_id, colours[0], dice)
    painted, amount, texture = _nuclear_dab(crops, nucleus_id, dice)
    painted = painted * (1 - keeps_own_dab)
    dab = painted * amount * texture + _diffuse_dab(crops, own_nucleus, dice)
    cytoplasmic = _cytoplasmic_dab(crops, own_nucleus, nucleus_id, dice) * (1 - keeps_own_dab)
    dab = dab + cytoplasmic
    dab_colour = colours[1]
    density = torch.lerp(scanned, counterstain, is_restained)
    density = density * (
        1 - painted * dice.uniform(0, 0.8) * amount.clamp(max=1)
    )  # DAB displaces haematoxylin
    density = density + dab * dab_colour + dab.square() * dice.uniform(0, 0.25)  # thick DAB turns black

    dirt = _dirt(artefacts, dab_colour, dice)
    clear = 1 - torch.sigmoid(8 * (dirt.mean(dim=1, keepdim=True) - 0.6))
    density = (density + dirt) * _fold(dice)

    nucleus = torch.maximum(own_nucleus, painted)
    own_stained = keeps_own_dab * own_nucleus * (own_dab > 0.3)
    is_unsure = keeps_own_dab * (crops[Plane.DEPTH] > -2) * (own_dab > 0.08) * (own_dab <= 0.3)
    shown = crops.visible * clear
    tumor = crops[Plane.TUMOR]
    # A faint counterstain shows little of a cell's kind. There, doubt should keep a nucleus as tumour.
    legibility = torch.lerp(torch.ones_like(strength), (12 * strength - 1).clamp(0.4, 3), crops.is_eosin)
    class_weight = torch.where(tumor > 0, crops.tumor_weight, crops.other_weight * legibility) * (tumor >= 0)
    on_nuclei = class_weight * crops[Plane.CENTRE] * shown
    # A false positive costs far more than a missed nucleus, so junk weighs more.
    junk = torch.maximum(crops[Plane.JUNK] * (1 - is_restained) * (1 - painted), 1 - clear) * crops.visible
    brown_cytoplasm = (cytoplasmic > 0.25) * (1 - nucleus)
    return Stained(
        density=density * crops.visible,
        centre=crops[Plane.CENTRE] * shown * (1 - junk),
        tumor=on_nuclei * (tumor > 0),
        nucleus=nucleus * shown,
        stained=torch.maximum(painted * (amount / 0.15).clamp(max=1), own_stained) * shown,
        centre_weight=torch.maximum(crops[Plane.ANNOTATED], torch.maximum(painted, 1 - crops.visible))
        + 3 * junk
        + brown_cytoplasm,
        stained_weight=1
        - torch.maximum(is_unsure, keeps_own_dab * (1 - crops[Plane.ANNOTATED]))
        + 6 * junk
        + 2 * brown_cytoplasm,
        tumor_weight=on_nuclei + 0.25 * junk,
    )


def _stain_colours(dice: Dice) -> tuple[Tensor, Tensor]:
    def between(first: tuple[float, ...], second: tuple[float, ...], low: float, high: float) -> Tensor:
        share = dice.uniform(low, high)
        colour = torch.cat([a + (b - a) * share for a, b in zip(first, second, strict=True)], dim=1)
        colour = (colour + dice.uniform(-0.06, 0.06, 3)).clamp(min=0.02)
        return colour / colour.norm(dim=1, keepdim=True)

    haematoxylin = between(HAEMATOXYLIN, _SKY_BLUE, -0.1, 1.2) + dice.uniform(0, 0.3) * dice.chance(0.3)
    return haematoxylin / haematoxylin.norm(dim=1, keepdim=True), between(DAB, _GREY_BROWN, -0.4, 1.0)


def _scanned_stains(crops: Crops, colours: tuple[Tensor, Tensor], dice: Dice) -> tuple[Tensor, Tensor]:
    """The crop's own stains in other strengths and colours, and its amount of DAB."""
    standard = torch.tensor([HAEMATOXYLIN, DAB])
    unmixing = torch.linalg.pinv(standard).tolist()
    density = crops.density * dice.log_uniform(0.42, 1.3)
    shifted = density
    amounts = []
    for stain, (own_colour, colour) in enumerate(zip(standard.tolist(), colours, strict=True)):
        amounts.append(torch.stack([density[:, c : c + 1] * unmixing[c][stain] for c in range(3)]).sum(0))
        own = torch.cat([amounts[-1] * channel for channel in own_colour], dim=1)
        shifted = shifted - own + amounts[-1] * colour * dice.log_uniform(0.6, 1.3)
    return torch.lerp(density, shifted.clamp(min=0), dice.uniform(0, 1.4).clamp(max=1)), amounts[1]


def _counterstain(
    crops: Crops, nucleus: Tensor, nucleus_id: Tensor, colour: Tensor, dice: Dice
) -> tuple[Tensor, Tensor]:
    """Its density, and that of a typical nucleus.

    There are three styles: faint nuclei on nearly bare glass, hollow nuclei in blue cytoplasm, and the
    tissue's own.
    """
    style = dice.uniform()
    is_bare, is_flooded = (style < 0.4).float(), (style > 0.68).float()
    floor = dice.uniform(0, 0.45) * dice.chance(0.6) * (1 - is_flooded)
    structure = (crops[Plane.STRUCTURE] - floor).clamp(min=0) / (1 - floor)
    structure = (structure ** (dice.log_uniform(0.8, 1.6) * (1 - 0.35 * is_flooded))).clamp(max=2.5)

    outside = structure * (1 - is_bare * dice.uniform(0.3, 0.9))
    inside = torch.lerp(structure, torch.ones_like(structure), dice.uniform(0, 0.7) * dice.chance(0.4))
    inside = inside * (
        1 - dice.uniform(0, 0.4) * (1 + is_bare) * dice.chance(0.7) * dice.for_each_nucleus(nucleus_id)
    )
    hollow = torch.sigmoid(2 * (crops[Plane.DEPTH] - dice.uniform(1.2, 2.6))) * dice.for_each_nucleus(
        nucleus_id
    )
    inside = inside * (1 - hollow * dice.uniform(0.2, 0.75) * dice.chance(0.12 + 0.5 * is_flooded))
    cytoplasm = dice.uniform(0, 0.3) * dice.chance(0.5) * (1 - 0.6 * is_bare) + is_flooded * dice.uniform(
        0, 0.8
    )
    # Retouching leaves the fitted outline as a clue that no real slide has, so many crops go without.
    is_retouched = dice.chance(0.35 + 0.65 * is_bare)
    nucleus = torch.lerp(structure.clamp(max=1), nucleus, is_retouched)
    stain = torch.lerp(structure, torch.lerp(outside, inside, nucleus), is_retouched)
    stain = stain + crops[Plane.CYTOPLASM] * cytoplasm * (1 - 0.5 * nucleus)
    strength = dice.log_uniform(0.09, 0.85) ** (1 - 0.3 * is_flooded) * (
        1 - 0.3 * is_flooded - 0.35 * is_bare
    )
    # Tissue scatters light even where it takes no stain, so the faint parts are greyer than the nuclei.
    greyness = dice.uniform(0, 0.9) * dice.chance(0.6) * (1 - 0.5 * is_flooded)
    greyness = greyness * (1 - torch.lerp(structure.clamp(max=1), nucleus, dice.uniform()))
    return stain * strength * torch.lerp(colour, torch.full_like(colour, 0.5), greyness), strength


def _nuclear_dab(crops: Crops, nucleus_id: Tensor, dice: Dice) -> tuple[Tensor, Tensor, Tensor]:
    """Where DAB is painted, how much each nucleus takes, and its texture."""
    positive_share = dice.uniform(-0.3, 1.1)
    is_positive = (dice.for_each_nucleus(nucleus_id) < positive_share) & (nucleus_id > 0)
    spread = dice.uniform(0.2, 4.5) * (dice.for_each_nucleus(nucleus_id) - 0.5)
    amount = (dice.log_uniform(0.15, 2.2) * spread.exp()).clamp(0.03, 3.2)

    # Strong DAB spills past the nuclear membrane.
    spill_px = amount.clamp(max=1.5) * dice.uniform(0, 1.2) + dice.noise(5) * dice.uniform(0, 0.9)
    painted = torch.sigmoid(dice.uniform(1.2, 3) * (crops[Plane.DEPTH] + spill_px)) * is_positive
    chromatin = crops[Plane.STRUCTURE].clamp(0.2, 1.8) ** dice.uniform(0, 1.3)
    speckle = torch.lerp(dice.noise(2), dice.noise(4), dice.uniform())
    speckle = (speckle * dice.uniform(0, 1) * dice.for_each_nucleus(nucleus_id)).exp()
    return painted, amount, chromatin * speckle


def _diffuse_dab(crops: Crops, nucleus: Tensor, dice: Dice) -> Tensor:
    """A cast over everything, and stained stroma."""
    tissue = _tissue_density(crops)
    cast = (
        dice.uniform(0, 0.25)
        * dice.chance(0.25)
        * torch.lerp(tissue, torch.ones_like(tissue), dice.uniform())
    )
    stroma = tissue * dice.log_uniform(0.04, 0.5) * dice.chance(0.25) * (dice.noise(40) * 0.4).exp()
    return cast + stroma * (1 - nucleus * dice.uniform(0.3, 1))


def _cytoplasmic_dab(crops: Crops, nucleus: Tensor, nucleus_id: Tensor, dice: Dice) -> Tensor:
    is_brown = dice.noise(45) + 2 * dice.for_each_nucleus(nucleus_id) > dice.uniform(0, 2.5)
    cell = torch.sigmoid(crops[Plane.DEPTH] + dice.uniform(2, 9) + dice.noise(6)) * is_brown
    amount = dice.log_uniform(0.2, 1.8) * dice.chance(0.15) * (0.5 + 0.6 * _tissue_density(crops))
    return (
        cell * amount * (dice.noise(4) * dice.uniform(0, 0.35)).exp() * (1 - nucleus * dice.uniform(0.5, 1))
    )


def _tissue_density(crops: Crops) -> Tensor:
    return (crops[Plane.STRUCTURE].clamp(max=0.7) + crops[Plane.CYTOPLASM]).clamp(max=1.5)


def _dirt(artefacts: Tensor, dab_colour: Tensor, dice: Dice) -> Tensor:
    """Real ink and debris, sometimes in another colour, and granules of pigment."""
    ink = artefacts * dice.chance(0.1) * (1 + dice.uniform(-0.7, 0.4, 3) * dice.chance(0.4))
    clusters = torch.sigmoid(3 * (dice.noise(16) - dice.uniform(0.8, 2.2)))
    granules = (dice.noise(2) + 2 * clusters - dice.uniform(2.2, 3.2)).clamp(0, 1)
    colour = torch.lerp(dab_colour, torch.full_like(dab_colour, 0.58), dice.uniform(-0.3, 1))
    return ink + granules * colour * dice.uniform(0.4, 2) * dice.chance(0.08)


def _fold(dice: Dice) -> Tensor:
    band = torch.sigmoid(20 * (dice.uniform(0.1, 0.35) - dice.noise(150).abs()))
    return 1 + band * dice.uniform(0.7, 2.5) * dice.chance(0.06)
