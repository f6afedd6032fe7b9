"""Fits the two networks of `fauzi2022`, and adapts its colour rule."""

from collections.abc import Sequence

import torch

from allred.methods.fauzi2022.networks import Grader, Regressor
from allred.methods.fauzi2022.parameters import BLOCK_PX, GRADER, PATCH_PX, REGRESSOR, Parameters
from allred.methods.model_folder import ModelFolder
from allred.methods.runtime import trained_module
from allred.training.default.fitting import device
from allred.training.examples import Example, Fitted
from allred.training.export import network_files
from allred.training.fauzi2022 import classification, regression


def fit(examples: Sequence[Example], start: ModelFolder | None, seed: int) -> Fitted:
    """Without a start, the paper's recipe and limits; with one, a short run that also moves the limits."""
    blocks, grades = classification.graded_blocks(examples)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        regressor, grader = Regressor(), Grader()
        if start is None:
            parameters, schedules = Parameters(), (regression.FROM_SCRATCH, classification.FROM_SCRATCH)
            classification.set_normalisation(grader, blocks, grades)
        else:
            centres = classification.centres(blocks)
            parameters = classification.fitted_colour_rule(centres, grades, start.parameters(Parameters))
            schedules = regression.CONTINUED, classification.CONTINUED
            trained_module(start, REGRESSOR, regressor)
            trained_module(start, GRADER, grader)
        classification.train(grader, blocks, grades, schedules[1], device())
        regression.train(regressor, examples, schedules[0], device())
    patch, block = (
        torch.zeros((1, side_px, side_px, 3), dtype=torch.uint8) for side_px in (PATCH_PX, BLOCK_PX)
    )
    return Fitted(
        parameters, network_files(REGRESSOR, regressor, patch) | network_files(GRADER, grader, block)
    )
