"""Trains the network that regresses the score map (section 2.1)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from allred.methods.fauzi2022.networks import Regressor
from allred.methods.fauzi2022.parameters import PATCH_PX, SCORE_RADIUS_PX, STRIDE_PX
from allred.training.examples import Example
from allred.training.fauzi2022.padding import padded_rgb
from allred.training.fauzi2022.stain_jitter import jittered


class Schedule(NamedTuple):
    steps: int
    crops: int
    """In each step."""
    rate: float


FROM_SCRATCH = Schedule(steps=4000, crops=8, rate=2e-3)
CONTINUED = Schedule(steps=400, crops=12, rate=3e-4)

# A crop is a batch of 33 x 33 overlapping patches that share their convolutions.
_CROP_PX = 192
_ZOOM_RANGE = (0.8, 1.3)
_MARGIN_PX = 64
_SHARPNESS = 3.0
_DISTANCE_STEPS = 4
"""To a pixel, so that a distance fits in a byte."""
_NOT_ANNOTATED = 255


def score_of(distance_px: torch.Tensor) -> torch.Tensor:
    """1 on a dot, falling exponentially to 0 at the radius."""
    return torch.expm1(_SHARPNESS * (1 - distance_px / SCORE_RADIUS_PX).clamp(min=0)) / math.expm1(_SHARPNESS)


def train(regressor: Regressor, examples: Sequence[Example], schedule: Schedule, device: str) -> None:
    crops = _Crops(examples, device)
    regressor.to(device).train()
    optimiser = torch.optim.AdamW(regressor.parameters(), weight_decay=0.02, fused=True)
    rates = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, schedule.rate, schedule.steps, pct_start=0.1, cycle_momentum=False
    )
    for _ in range(schedule.steps):
        pixels, scores, is_known = crops.draw(schedule.crops)
        squared_errors = (regressor(pixels) - scores).square() * is_known
        optimiser.zero_grad()
        (squared_errors.sum() / is_known.sum().clamp(min=1)).backward()
        optimiser.step()
        rates.step()


class _Crops:
    """Random views of the fields, with the score at the centre of each patch."""

    def __init__(self, examples: Sequence[Example], device: str) -> None:
        self._fields = [torch.from_numpy(_with_distances(example)).to(device) for example in examples]
        self._sizes_px = np.array([field.shape[:2] for field in self._fields])
        # By dots more than by area, since many fields are mostly glass or fat.
        shares = np.sqrt([len(example.x_px) * np.count_nonzero(example.annotated) for example in examples])
        self._shares = shares / shares.sum()
        self._random = np.random.default_rng(int(torch.randint(2**31, ())))

    def draw(self, count: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        random = self._random
        zoom = math.exp(random.uniform(*np.log(_ZOOM_RANGE)))
        side_px = round(_CROP_PX / zoom)
        chosen = random.choice(len(self._fields), count, p=self._shares)
        corners = random.integers(self._sizes_px[chosen] - side_px + 1).tolist()
        crops = torch.stack(
            [
                self._fields[index][top : top + side_px, left : left + side_px]
                for index, (top, left) in zip(chosen, corners, strict=True)
            ]
        )
        crops = torch.rot90(
            crops.flip(1) if random.random() < 0.5 else crops, int(random.integers(4)), (1, 2)
        )
        planes = torch.cat([crops, crops[..., 3:] == _NOT_ANNOTATED], dim=3).permute(0, 3, 1, 2).float()
        planes = functional.interpolate(planes, (_CROP_PX, _CROP_PX), mode="bilinear")

        # A patch's centre lies between four pixels.
        middles = slice(PATCH_PX // 2 - 1, 1 - PATCH_PX // 2)
        distance, unknown = functional.avg_pool2d(planes[:, 3:, middles, middles], 2, STRIDE_PX).unbind(1)
        pixels = jittered(planes[:, :3].permute(0, 2, 3, 1))
        return pixels, score_of(distance * (zoom / _DISTANCE_STEPS)), unknown == 0


def _with_distances(example: Example) -> NDArray[np.uint8]:
    """RGB and a fourth plane: the distance to the nearest dot, or `_NOT_ANNOTATED`."""
    height_px, width_px = example.annotated.shape
    is_undotted = np.ones((height_px, width_px), np.uint8)
    is_undotted[
        example.y_px.astype(int).clip(0, height_px - 1), example.x_px.astype(int).clip(0, width_px - 1)
    ] = 0
    distance = cv2.distanceTransform(is_undotted, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) * _DISTANCE_STEPS
    plane = np.where(example.annotated, np.minimum(distance.round(), _NOT_ANNOTATED - 1), _NOT_ANNOTATED)
    missing_px = math.ceil(_CROP_PX / _ZOOM_RANGE[0]) - min(height_px, width_px)
    margin_px = max(_MARGIN_PX, math.ceil(missing_px / 2))
    padded = np.pad(plane.astype(np.uint8), margin_px, constant_values=_NOT_ANNOTATED)
    return np.dstack([padded_rgb(example, margin_px), padded])
