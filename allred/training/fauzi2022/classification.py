"""Fits the colour rule (section 2.2), and the weak, moderate or strong network (section 2.3)."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from msgspec.structs import replace
from numpy.typing import NDArray

from allred.methods.fauzi2022.blocks import blocks_at, weighted_hue_and_value
from allred.methods.fauzi2022.networks import Grader
from allred.methods.fauzi2022.parameters import BLOCK_PX, Parameters
from allred.scoring import Grade
from allred.training.examples import UNGRADED, Example

FROM_SCRATCH = np.concatenate([np.full(10, 1e-2), np.logspace(-2, -4, 590)])
"""The learning rate of each epoch."""
CONTINUED = np.logspace(-2.5, -4, 40)

# An epoch is the size of the paper's set, and balanced as that was.
_EPOCH_BLOCKS_OF_A_GRADE = 400
_BATCH = 100
_CROP_SHIFT_PX = 2
_LOOSE_BLOCK_PX = BLOCK_PX + 2 * _CROP_SHIFT_PX
_HUE_AND_VALUE_SCALE = 112
_CHUNK = 4096


def graded_blocks(examples: Sequence[Example]) -> tuple[NDArray[np.uint8], NDArray[np.int8]]:
    """A block with room for cropping at each graded dot, and the grades."""
    blocks, grades = [], []
    for example in examples:
        rows = example.grade != UNGRADED
        x_px, y_px = example.x_px[rows] + BLOCK_PX, example.y_px[rows] + BLOCK_PX
        # With glass around it, as the tile loop shows the edge of an image.
        padded = cv2.copyMakeBorder(
            example.rgb, *(BLOCK_PX,) * 4, cv2.BORDER_CONSTANT, value=example.colour.white_rgb
        )
        blocks.append(blocks_at(np.asarray(padded, np.uint8), x_px, y_px, _LOOSE_BLOCK_PX))
        grades.append(example.grade[rows])
    return np.concatenate(blocks), np.concatenate(grades)


def centres(blocks: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return blocks[:, _CROP_SHIFT_PX:-_CROP_SHIFT_PX, _CROP_SHIFT_PX:-_CROP_SHIFT_PX]


def fitted_colour_rule(blocks: NDArray[np.uint8], grades: NDArray[np.int8], start: Parameters) -> Parameters:
    """The whole-number limits that call the fewest dots wrongly; among equals, those nearest the start.

    The paper found its own by such an experiment.
    """
    chunks = [weighted_hue_and_value(blocks[row : row + _CHUNK]) for row in range(0, len(blocks), _CHUNK)]
    hue, value = np.concatenate(chunks, axis=1)
    limits = np.arange(_HUE_AND_VALUE_SCALE + 1)
    # Calling a dot negative costs an error if it is positive, and saves one if it is not.
    cost, *_ = np.histogram2d(hue, value, (limits, limits), weights=np.where(grades == Grade.N, -1, 1))
    errors = cost[::-1, ::-1].cumsum(axis=0).cumsum(axis=1)[::-1, ::-1]
    best = np.argwhere(errors == errors.min())
    hue_limit, value_limit = best[np.hypot(*(best - (start.hue_limit, start.value_limit)).T).argmin()]
    return replace(start, hue_limit=float(hue_limit), value_limit=float(value_limit))


def set_normalisation(grader: Grader, blocks: NDArray[np.uint8], grades: NDArray[np.int8]) -> None:
    """One mean and deviation for the whole set: each block's own would erase the intensity being graded."""
    pixels = torch.from_numpy(blocks[grades > Grade.N, ::4, ::4]).reshape(-1, 3).float()
    grader.mean, grader.deviation = pixels.mean(dim=0), pixels.std(dim=0).clamp(min=1)


def train(
    grader: Grader,
    blocks: NDArray[np.uint8],
    grades: NDArray[np.int8],
    rates: NDArray[np.floating],
    device: torch.device,
) -> None:
    pixels, classes = (
        torch.from_numpy(blocks).to(device),
        torch.from_numpy(grades - Grade.W).long().to(device),
    )
    rows_by_class = [torch.nonzero(classes == index)[:, 0] for index in range(3)]
    grader.to(device).train()
    optimiser = torch.optim.SGD(grader.parameters(), momentum=0.9, weight_decay=5e-4)
    for rate in rates:
        optimiser.param_groups[0]["lr"] = float(rate)
        drawn = torch.cat([of[torch.randint(len(of), (_EPOCH_BLOCKS_OF_A_GRADE,))] for of in rows_by_class])
        drawn = drawn[torch.randperm(len(drawn))]
        epoch = _flipped_and_cropped(pixels[drawn])
        for batch, expected in zip(epoch.split(_BATCH), classes[drawn].split(_BATCH), strict=True):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(grader(batch), expected).backward()
            torch.nn.utils.clip_grad_norm_(grader.parameters(), 2.0)
            optimiser.step()


def _flipped_and_cropped(blocks: torch.Tensor) -> torch.Tensor:
    count = len(blocks)
    rows, columns = torch.randint(2 * _CROP_SHIFT_PX + 1, (2, count, 1)) + torch.arange(BLOCK_PX)
    columns = torch.where(torch.rand(count, 1) < 0.5, columns.flip(1), columns)
    return blocks[torch.arange(count)[:, None, None], rows[:, :, None], columns[:, None, :]]
