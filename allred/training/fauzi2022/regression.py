"""Trains the network that regresses the score map (section 2.1), on the default method's re-stained crops."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import distance_transform_edt
from torch import Tensor
from torch.nn import functional

from allred.methods.fauzi2022.networks import Regressor
from allred.methods.fauzi2022.parameters import PATCH_PX, SCORE_RADIUS_PX, STRIDE_PX
from allred.training.default.crops import Atlas, Sizes
from allred.training.default.dice import Dice
from allred.training.default.learning import adam_stepper
from allred.training.default.planes import Plane, Source, planes_of
from allred.training.default.restaining import restain
from allred.training.default.scanning import scanned_light
from allred.training.examples import Example


class Schedule(NamedTuple):
    steps: int
    crops: int
    """In each step."""
    rate: float


FROM_SCRATCH = Schedule(steps=4000, crops=8, rate=2e-3)
CONTINUED = Schedule(steps=400, crops=12, rate=3e-4)

# A crop is a batch of 33 x 33 overlapping patches that share their convolutions.
_CROP_PX = 192
_SHRINKING = 2
"""Stains are painted at about the default method's pixel size."""
_SIZES = Sizes((0.78, 1.25), (1, 1), 0)
_RESTAINED_SHARE = 0.7
_SHARPNESS = 3.0


def score_of(distance_px: Tensor) -> Tensor:
    """1 on a dot, falling exponentially to 0 at the radius."""
    return torch.expm1(_SHARPNESS * (1 - distance_px / SCORE_RADIUS_PX).clamp(min=0)) / math.expm1(_SHARPNESS)


def train(
    regressor: Regressor, examples: Sequence[Example], schedule: Schedule, device: torch.device
) -> None:
    atlas = Atlas([_field(str(number), example) for number, example in enumerate(examples)], device)
    dice = Dice(schedule.crops // 2, _CROP_PX // _SHRINKING, device)
    step = adam_stepper(regressor.to(device).train(), schedule.steps, schedule.rate)
    for _ in range(schedule.steps):
        # Half of the crops stay as scanned: the network is too small to learn real stains from painted ones.
        plain, crops = atlas.crops(dice, _SIZES), atlas.crops(dice, _SIZES)
        truth = restain(crops, atlas.artefacts(dice), dice, favours_tumor=False)
        light = torch.cat([10**-plain.density, scanned_light(truth.density, crops.defocused_share, dice)])
        scores = _at_patch_centres(torch.cat([plain[Plane.CENTRE], truth.centre]))
        weight = _at_patch_centres(torch.cat([plain[Plane.ANNOTATED], truth.centre_weight]))
        # This method reads the scanner's own colours, in which glass is seldom quite white.
        rgb = (light * dice.uniform(225, 255).repeat(2, 1, 1, 1)).clamp(max=255)
        pixels = functional.interpolate(rgb, _CROP_PX, mode="bilinear").permute(0, 2, 3, 1)
        step(((regressor(pixels) - scores).square() * weight).sum() / weight.sum().clamp(min=1))


def _at_patch_centres(plane: Tensor) -> Tensor:
    """Each lies between four pixels."""
    edge_px = PATCH_PX // 2 // _SHRINKING - 1
    return functional.avg_pool2d(plane[:, 0, edge_px:-edge_px, edge_px:-edge_px], 2, STRIDE_PX // _SHRINKING)


def _field(name: str, example: Example) -> tuple[NDArray[np.float32], Source]:
    """Its plane of centres holds the paper's scores."""
    rgb, annotated = (
        cv2.resize(image, None, fx=1 / _SHRINKING, fy=1 / _SHRINKING, interpolation=cv2.INTER_AREA)
        for image in (example.rgb, example.annotated.view(np.uint8))
    )
    x_px, y_px = example.x_px / _SHRINKING, example.y_px / _SHRINKING
    # By dots more than by area, since many fields are mostly glass or fat.
    source = Source(name, math.sqrt(len(x_px) * annotated.sum()), _RESTAINED_SHARE, has_nuclear_dab=True)
    small = replace(example, rgb=np.asarray(rgb, np.uint8), annotated=annotated > 0, x_px=x_px, y_px=y_px)
    planes = planes_of(small, source, np.zeros(annotated.shape, np.int8))
    height_px, width_px = annotated.shape
    is_undotted = np.ones_like(annotated)
    is_undotted[y_px.astype(int).clip(0, height_px - 1), x_px.astype(int).clip(0, width_px - 1)] = 0
    distance_px = distance_transform_edt(is_undotted) * _SHRINKING
    planes[Plane.CENTRE] = score_of(torch.from_numpy(distance_px))
    return planes, source
