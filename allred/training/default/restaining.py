"""Crops as other laboratories might have stained them, with the truth about each."""

from dataclasses import dataclass

import torch
from torch import Tensor

from allred.slides.stains import DAB, HAEMATOXYLIN
from allred.training.default.crops import Crops
from allred.training.default.dice import Dice
from allred.training.default.planes import Plane

_SKY_BLUE = (0.86, 0.47, 0.19)
_AMBER = (0.16, 0.38, 0.91)
_GREY_BROWN = (0.46, 0.58, 0.67)


@dataclass(frozen=True)
class Stained:
    density: Tensor
    centre: Tensor
    nucleus: Tensor
    stained: Tensor
    """1 in a nucleus that holds DAB."""
    tumor: Tensor
    centre_weight: Tensor
    stained_weight: Tensor
    tumor_weight: Tensor


def restain(crops: Crops, artefacts: Tensor, dice: Dice, favours_tumor: bool) -> Stained:
    """With `favours_tumor`, other nuclei take DAB less often, as in the breast."""
    nucleus_id = crops[Plane.NUCLEUS_ID].long() % 1024
    is_restained = dice.chance(crops.restained_share)
    had_own_dab = crops.has_nuclear_dab * (1 - is_restained)
    is_bleached = had_own_dab * dice.chance(0.35)
    keeps_own_dab = had_own_dab - is_bleached
    own_nucleus = torch.sigmoid(1.6 * crops[Plane.DEPTH])
    blue_colour, dab_colour = colours = _stain_colours(dice)

    scanned, own_dab = _scanned_stains(crops, colours, dice)
    scanned = torch.lerp(scanned, _bleached(scanned, blue_colour, dice), is_bleached)
    counterstain, legibility = _counterstain(crops, own_nucleus, nucleus_id, blue_colour, dice)
    density = torch.lerp(scanned, counterstain, is_restained)

    stands_in = dice.chance(crops.stand_in_share)
    shares = _breast_shares(crops, stands_in, dice) if favours_tumor else dice.uniform(-0.3, 1.1)
    painted, amount, texture = _nuclear_dab(crops, nucleus_id, shares, dice)
    painted = painted * (1 - keeps_own_dab)
    # Now and then the paint is blue, so that a dark nucleus is not always a lymphocyte.
    is_blue = dice.chance(0.08)
    blue = is_blue * (painted * amount * texture).clamp(max=1) * dice.uniform(0.2, 1)
    amount = amount * (1 - is_blue)
    cytoplasmic = _cytoplasmic_dab(crops, own_nucleus, nucleus_id, dice) * (1 - had_own_dab)
    dab = painted * amount * texture + _diffuse_dab(crops, own_nucleus, dice) + cytoplasmic
    leaked = _leaked_dab(painted * amount, dice)
    dab = dab + leaked * (1 - painted * dice.uniform())
    displaced = painted * dice.uniform(0, 0.8) * amount.clamp(max=1)
    blackening = dab.square() * dice.uniform(0, 0.25)
    density = density * (1 - displaced) + blue * blue_colour + dab * dab_colour + blackening

    dirt = _dirt(artefacts, dab_colour, dice)
    clear = 1 - torch.sigmoid(8 * (dirt.mean(dim=1, keepdim=True) - 0.6))
    density = (density + dirt) * _fold(dice)

    nucleus = torch.maximum(own_nucleus, painted)
    own_stained = keeps_own_dab * own_nucleus * (own_dab > 0.3)
    is_unsure = keeps_own_dab * (crops[Plane.DEPTH] > -2) * (own_dab > 0.08) * (own_dab <= 0.3)
    shown = crops.visible * clear
    tumor = torch.where(stands_in > 0, 1, crops[Plane.TUMOR])
    # A faint counterstain shows little of a cell's kind. There, doubt should keep a nucleus as tumour.
    class_weight = torch.where(tumor > 0, 1, legibility**is_restained) * (tumor >= 0)
    # A false positive costs far more than a missed nucleus, so junk weighs more.
    junk = torch.maximum(crops[Plane.JUNK] * (1 - is_restained) * (1 - painted), 1 - clear) * crops.visible
    brown_cytoplasm = (cytoplasmic > 0.25) * (1 - nucleus)
    return Stained(
        density=density * crops.visible,
        centre=crops[Plane.CENTRE] * shown * (1 - junk),
        tumor=(tumor > 0) * shown,
        nucleus=nucleus * shown,
        stained=torch.maximum(painted * (amount / 0.15).clamp(max=1), own_stained) * shown,
        centre_weight=torch.maximum(crops[Plane.ANNOTATED], torch.maximum(painted, 1 - crops.visible))
        + 1.5 * junk
        + brown_cytoplasm,
        stained_weight=1
        - torch.maximum(is_unsure, keeps_own_dab * (1 - crops[Plane.ANNOTATED]))
        + 6 * junk
        + 2 * brown_cytoplasm,
        tumor_weight=class_weight * crops.visible * (0.25 + own_nucleus),
    )


def _stain_colours(dice: Dice) -> tuple[Tensor, Tensor]:
    def between(first: tuple[float, ...], second: tuple[float, ...], low: float, high: float) -> Tensor:
        share = dice.uniform(low, high)
        colour = torch.cat([a + (b - a) * share for a, b in zip(first, second, strict=True)], dim=1)
        colour = (colour + dice.uniform(-0.06, 0.06, 3)).clamp(min=0.02)
        return colour / colour.norm(dim=1, keepdim=True)

    haematoxylin = between(HAEMATOXYLIN, _SKY_BLUE, -0.45, 1.2) + dice.uniform(0, 0.3) * dice.chance(0.3)
    dab = torch.lerp(between(DAB, _GREY_BROWN, -0.5, 1.1), between(DAB, _AMBER, 0.3, 1.1), dice.chance(0.25))
    return haematoxylin / haematoxylin.norm(dim=1, keepdim=True), dab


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


def _bleached(density: Tensor, colour: Tensor, dice: Dice) -> Tensor:
    """Real DAB turned into haematoxylin, in several ways."""
    red, blue = density[:, :1].clamp(min=0), density[:, 2:]
    amount = (red - dice.uniform(0, 0.25) * dice.chance(0.5) * blue).clamp(min=0)
    ceiling = dice.log_uniform(0.2, 1.8)
    evened = amount / (dice.blurred(amount, dice.uniform(2.5, 4), 8) * dice.uniform(1, 1.5) / ceiling).clamp(
        min=1
    )
    amount = torch.lerp(
        ceiling * torch.tanh(amount / ceiling), evened, dice.chance(0.4) * dice.uniform(0.5, 1)
    )
    brownness = ((blue - 0.6 * red - dice.uniform(0, 0.15)) / 0.1).clamp(0, 1)
    return torch.lerp(density, amount * colour / colour[:, :1], torch.maximum(brownness, dice.chance(0.4)))


def _counterstain(
    crops: Crops, nucleus: Tensor, nucleus_id: Tensor, colour: Tensor, dice: Dice
) -> tuple[Tensor, Tensor]:
    """Its density, and how well it shows the kinds of cell.

    There are three styles: faint nuclei on nearly bare glass, hollow nuclei in blue cytoplasm, and the
    tissue's own.
    """
    style = dice.uniform()
    is_bare, is_flooded = (style < 0.27).float(), (style > 0.52).float()
    floor = dice.uniform(0, 0.45) * dice.chance(0.6) * (1 - is_flooded)
    # Taking out a nucleus's bulk leaves its rim and its nucleolus, as in real vesicular nuclei.
    structure = crops[Plane.STRUCTURE]
    bulk = dice.blurred(structure, dice.uniform(2, 4), 8) - structure.mean(dim=(2, 3), keepdim=True).clamp(
        min=0.5
    )
    structure = structure - bulk.clamp(min=0) * dice.uniform() * is_flooded
    structure = (structure - floor).clamp(min=0) / (1 - floor)
    structure = (structure ** (dice.log_uniform(0.8, 1.6) * (1 - 0.35 * is_flooded))).clamp(max=2.5)

    outside = structure * dice.uniform(0.1, 0.7)
    inside = torch.lerp(structure, torch.ones_like(structure), dice.uniform(0, 0.7) * dice.chance(0.4))
    inside = inside * (1 - dice.uniform(0, 0.8) * dice.chance(0.7) * dice.for_each_nucleus(nucleus_id))
    cytoplasm = dice.uniform(0, 0.3) * dice.chance(0.5) * (1 - 0.6 * is_bare) + is_flooded * dice.uniform(
        0, 0.7
    )
    # Retouching leaves the fitted outline as a clue that no real slide has, so most crops go without.
    is_retouched = dice.chance(0.35 * is_bare)
    nucleus = torch.lerp(structure.clamp(max=1), nucleus, is_retouched)
    stain = torch.lerp(structure, torch.lerp(outside, inside, nucleus), is_retouched)
    if dice.reduction > 1:
        # In many laboratories only the nuclei take the counterstain. At this scale it leaves no outline.
        near_nucleus = torch.sigmoid(crops[Plane.DEPTH] + 1 + dice.noise(6))
        stain = stain * (1 - (1 - near_nucleus) * dice.chance(0.25) * dice.uniform(0.5, 1))
    stain = stain + crops[Plane.CYTOPLASM] * cytoplasm * (1 - 0.5 * nucleus)
    strength = dice.log_uniform(0.09, 0.85) ** (1 - 0.3 * is_flooded) * (
        1 - 0.3 * is_flooded - 0.35 * is_bare
    )
    # Tissue scatters light even where it takes no stain, so the faint parts are greyer than the nuclei.
    greyness = dice.uniform(0, 0.9) * dice.chance(0.6) * (1 - 0.5 * is_flooded)
    greyness = greyness * (1 - torch.lerp(structure.clamp(max=1), nucleus, dice.uniform()))
    density = stain * strength * torch.lerp(colour, torch.full_like(colour, 0.5), greyness)
    return density, (strength / 0.2).clamp(0.3, 1.8)


def _breast_shares(crops: Crops, stands_in: Tensor, dice: Dice) -> Tensor:
    """The share of nuclei that take DAB. The stain is evidence of tumour, but must never be all of it."""
    in_tumor = dice.uniform(-0.3, 1.1).clamp(min=0) ** dice.uniform(1, 2)
    in_other = dice.chance(0.4) * dice.uniform(0, 0.3).minimum(in_tumor + 0.03)
    shares = torch.where((crops[Plane.TUMOR] == 0) & (dice.uniform() > 0.2), in_other, in_tumor)
    return torch.lerp(shares, dice.uniform(0.6, 1.1), stands_in)


def _nuclear_dab(
    crops: Crops, nucleus_id: Tensor, positive_share: Tensor, dice: Dice
) -> tuple[Tensor, Tensor, Tensor]:
    """Where DAB is painted, how much each nucleus takes, and its texture."""
    is_positive = (dice.for_each_nucleus(nucleus_id) < positive_share) & (nucleus_id > 0)
    spread = dice.uniform(0.2, 4.5) * (dice.for_each_nucleus(nucleus_id) - 0.5)
    amount = (dice.log_uniform(0.15, 2.2) * spread.exp()).clamp(0.03, 3.2)

    # Strong DAB spills past the nuclear membrane.
    spill_px = amount.clamp(max=1.5) * dice.uniform(0, 1.2) + dice.noise(5) * dice.uniform(0, 1.3)
    painted = torch.sigmoid(dice.uniform(1.2, 3) * (crops[Plane.DEPTH] + spill_px)) * is_positive
    chromatin = crops[Plane.STRUCTURE].clamp(0.2, 1.8) ** dice.uniform(0, 1.3)
    speckle = torch.lerp(dice.noise(2), dice.noise(4), dice.uniform())
    speckle = (speckle * dice.uniform(0, 1) * dice.for_each_nucleus(nucleus_id)).exp()
    return painted, amount, chromatin * speckle


def _leaked_dab(nuclear: Tensor, dice: Dice) -> Tensor:
    """The cytoplasm of strongly positive cells is often brown too, but less so than their nuclei."""
    nearby = dice.blurred(nuclear.clamp(max=2), dice.uniform(4, 8), 14)
    strongest = nearby.amax(dim=(2, 3), keepdim=True).clamp(min=0.01)
    level = strongest * torch.tanh(nearby / strongest * dice.uniform(2, 6))
    return level * dice.uniform(0.1, 0.7) * dice.chance(0.25) * (0.15 * dice.noise(5)).exp()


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
    amount = dice.log_uniform(0.2, 1.8) * dice.chance(0.1) * (0.5 + 0.6 * _tissue_density(crops))
    return (
        cell * amount * (dice.noise(4) * dice.uniform(0, 0.35)).exp() * (1 - nucleus * dice.uniform(0.5, 1))
    )


def _tissue_density(crops: Crops) -> Tensor:
    return (crops[Plane.STRUCTURE].clamp(max=0.7) + crops[Plane.CYTOPLASM]).clamp(max=1.5)


def _dirt(artefacts: Tensor, dab_colour: Tensor, dice: Dice) -> Tensor:
    """Real ink and debris, sometimes in another colour, and granules of pigment.

    Smooth black blots are left out: they teach the network to reject real saturated nuclei.
    """
    ink = artefacts * dice.chance(0.05) * (1 + dice.uniform(-0.7, 0.4, 3) * dice.chance(0.4))
    clusters = torch.sigmoid(3 * (dice.noise(16) - dice.uniform(0.8, 2.2)))
    granules = (dice.noise(2) + 2 * clusters - dice.uniform(2.2, 3.2)).clamp(0, 1)
    macrophages = torch.sigmoid(6 * (dice.noise(13) - dice.uniform(1.3, 1.9)))
    speckle = torch.sigmoid(5 * (dice.noise(2.5) - dice.uniform(-0.2, 0.8)))
    granules = torch.lerp(granules, macrophages * speckle, dice.chance(0.4))
    grains = torch.sigmoid(8 * (dice.noise(3) + 3 * macrophages - dice.uniform(2.4, 3.1))) * macrophages
    granules = torch.lerp(granules, grains, dice.chance(0.35))
    colour = torch.lerp(dab_colour, torch.full_like(dab_colour, 0.58), dice.uniform(-0.3, 1.5).clamp(max=1))
    return ink + granules * colour * dice.uniform(0.6, 2.6) * dice.chance(0.1)


def _fold(dice: Dice) -> Tensor:
    band = torch.sigmoid(20 * (dice.uniform(0.1, 0.35) - dice.noise(150).abs()))
    return 1 + band * dice.uniform(0.7, 2.5) * dice.chance(0.03)
