"""Random warped crops of all the labelled fields."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import pi
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from allred.training.default.dice import Dice
from allred.training.default.planes import Plane, Source

# Every source shows a camera field's edge equally often, so that the edge tells nothing of the tissue.
_WINDOW_SIDES = 1.56
_WINDOWED_SHARE = 0.35


class Sizes(NamedTuple):
    """Ranges of the factor by which a crop shrinks its tissue."""

    scale: tuple[float, float]
    eosin_scale: tuple[float, float]
    pleomorphic_share: float
    """Of the crops, those that are magnified further."""


ANY_SIZE = Sizes((0.78, 1.25), (0.9, 1.5), 0.15)
# Size is much of what tells a lymphocyte from a tumour cell.
TRUE_SIZE = Sizes((0.87, 1.15), (0.95, 1.3), 0)


@dataclass(frozen=True)
class Crops:
    planes: Tensor
    visible: Tensor
    """0 past the edge of a simulated camera field."""
    restained_share: Tensor
    defocused_share: Tensor
    is_eosin: Tensor
    has_nuclear_dab: Tensor
    stand_in_share: Tensor

    def __getitem__(self, plane: Plane) -> Tensor:
        return self.planes[:, plane : plane + 1]

    @property
    def density(self) -> Tensor:
        return self.planes[:, : Plane.BLUE + 1]


class Atlas:
    """The fields packed into one tensor, so that a whole batch is cut with one call."""

    def __init__(self, fields: Sequence[tuple[NDArray[np.float32], Source]], device: torch.device) -> None:
        width = max(2048, *(planes.shape[2] for planes, _ in fields))
        boxes, left, top, bottom = [], 0, 0, 0
        for planes, _ in fields:
            rows, columns = planes.shape[1:]
            if left + columns > width:
                left, top = 0, bottom
            boxes.append((left, top, columns, rows))
            left, bottom = left + columns, max(bottom, top + rows)
        self._planes = torch.zeros(1, len(Plane), bottom, width, device=device)
        for (planes, _), (left, top, columns, rows) in zip(fields, boxes, strict=True):
            self._planes[0, :, top : top + rows, left : left + columns] = torch.from_numpy(planes)

        def table(rows: Sequence[object]) -> Tensor:
            return torch.tensor(rows, dtype=torch.float32, device=device)

        sources = [source for _, source in fields]
        sizes = Counter(sources)
        self._size = table([width, bottom]).view(1, 2, 1, 1)
        self._boxes = table(boxes)
        self._odds = table([source.share / sizes[source] for source in sources])
        self._artefact_odds = table([source.is_artefact for source in sources])
        self._is_eosin = table([source.is_eosin for source in sources]).view(-1, 1, 1, 1)
        self._traits = table(
            [
                (s.restained_share, s.defocused_share, s.is_eosin, s.has_nuclear_dab, s.stand_in_share)
                for s in sources
            ]
        )
        self._has_artefacts = any(source.is_artefact for source in sources)

    def crops(self, dice: Dice, sizes: Sizes) -> Crops:
        chosen = torch.multinomial(self._odds, dice.crops, replacement=True)
        grid, inside, from_edge_px = self._grid(chosen, dice, sizes)
        planes = torch.cat(
            [
                self._sample(slice(0, Plane.NUCLEUS_ID), grid, "bilinear"),
                self._sample(slice(Plane.NUCLEUS_ID, None), grid, "nearest"),
            ],
            dim=1,
        )
        is_windowed = dice.chance(_WINDOWED_SHARE)
        # A nucleus on a mirror line is doubled, and its points with it.
        planes[:, Plane.ANNOTATED : Plane.ANNOTATED + 1] *= torch.maximum(
            is_windowed, (from_edge_px > 5).float()
        )
        traits = self._traits[chosen].T[..., None, None, None]
        return Crops(planes, torch.maximum(inside, 1 - is_windowed), *traits)

    def artefacts(self, dice: Dice) -> Tensor:
        """The optical density of crops of ink and debris."""
        if not self._has_artefacts:
            return torch.zeros(dice.crops, 3, dice.side_px, dice.side_px, device=dice.device)
        chosen = torch.multinomial(self._artefact_odds, dice.crops, replacement=True)
        return self._sample(slice(0, 3), self._grid(chosen, dice, ANY_SIZE)[0], "bilinear")

    def _grid(self, chosen: Tensor, dice: Dice, sizes: Sizes) -> tuple[Tensor, Tensor, Tensor]:
        """Where each pixel comes from, whether that is in the window, and how far from the field's edge."""
        corner, size = self._boxes[chosen][..., None, None].split(2, dim=1)
        window = size.clamp(max=_WINDOW_SIDES * dice.side_px)
        window_centre = window / 2 + (size - window) * dice.uniform(channels=2)

        steps = torch.arange(dice.side_px, device=dice.device) - (dice.side_px - 1) / 2
        scale, stretch = dice.log_uniform(*sizes.scale), dice.log_uniform(0.88, 1.14)
        # Nuclei on immunostained slides are often smaller than in the H&E sets.
        scale = scale * dice.log_uniform(*sizes.eosin_scale) ** self._is_eosin[chosen]
        scale = scale * dice.uniform(0.65, 1) ** dice.chance(sizes.pleomorphic_share)
        across = steps.view(1, 1, 1, -1) * scale * stretch * (2 * dice.chance(0.5) - 1)
        down = steps.view(1, 1, -1, 1) * scale / stretch
        angle = dice.uniform(0, 4).floor() * pi / 2 + dice.chance(0.6) * dice.uniform(0, pi / 2)
        offset = torch.cat(
            [across * angle.cos() - down * angle.sin(), across * angle.sin() + down * angle.cos()], 1
        )
        offset = (
            offset + dice.uniform(-45, 45, 2) + dice.noise(14, 2) * dice.uniform(0, 1.6) * dice.chance(0.5)
        )

        inside = (offset.abs() < window / 2).all(dim=1, keepdim=True).float()
        mirrored = size - ((window_centre + offset).remainder(2 * size) - size).abs()
        from_edge_px = torch.minimum(mirrored, size - mirrored).amin(dim=1, keepdim=True)
        position = corner + torch.minimum(mirrored.clamp(min=0.5), size - 0.5)
        return (2 * position / self._size - 1).permute(0, 2, 3, 1), inside, from_edge_px

    def _sample(self, planes: slice, grid: Tensor, mode: str) -> Tensor:
        stacked = functional.grid_sample(
            self._planes[:, planes], grid.flatten(0, 1)[None], mode, align_corners=False
        )
        return stacked[0].unflatten(1, grid.shape[:2]).transpose(0, 1)
