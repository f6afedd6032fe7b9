"""Ahmad Fauzi et al., Diagnostics 12:3093, 2022: two networks with a colour rule between them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from allred.cells import Cells
from allred.flags import Code, Flag
from allred.methods.fauzi2022.blocks import blocks_at, is_positive, weighted_hue_and_value
from allred.methods.fauzi2022.centroids import centroids
from allred.methods.fauzi2022.parameters import (
    GRADER,
    PATCH_PX,
    PIXEL_SIZE_UM,
    REGRESSOR,
    SCORE_RADIUS_PX,
    Parameters,
)
from allred.methods.interface import EVERY_NUCLEUS_COUNTED, Columns, Conclusion, Detector
from allred.methods.model_folder import ModelFolder
from allred.methods.runtime import load_network
from allred.scoring import Grade
from allred.settings import Settings
from allred.slides.slide import PixelSize, Rgb
from allred.slides.stains import SlideColour

if TYPE_CHECKING:
    import torch

# Small enough for the grading network's layers to stay in the processor's cache.
_GRADING_BATCH = 64

_COLOUR_RULE = Flag(
    Code.COLOUR_RULE,
    "This method calls any dark or brownish nucleus positive and misses pale ones, so the percentage can be "
    "far too high. Use it for comparison only.",
    from_image=True,
)


class Fauzi2022:
    pixel_size_um = PIXEL_SIZE_UM
    # Half a patch gives no scores, and a region that holds the centroid lies within its own diameter.
    margin_px = PATCH_PX // 2 + 2 * SCORE_RADIUS_PX
    grade_limits_od: tuple[float, float, float] | None = None

    def __init__(self, model: ModelFolder) -> None:
        self.model = model
        self._parameters = model.parameters(Parameters)
        self._regress = load_network(model, REGRESSOR, _regressor)
        self._grade = load_network(model, GRADER, _grader)

    def detector(self, colour: SlideColour, samples: Sequence[Rgb]) -> Detector:
        """The paper estimates nothing from the slide: it works on the scanner's colours."""
        return self._detect

    def conclude(self, found: Columns, pixel_size: PixelSize, settings: Settings) -> Conclusion:
        cells = Cells.of(found["x_px"], found["y_px"], found["grade"])
        return Conclusion(cells, [EVERY_NUCLEUS_COUNTED, _COLOUR_RULE])

    def _detect(self, window: Rgb) -> Columns:
        x_px, y_px = centroids(self._regress(window[None])[0], self._parameters)
        height_px, width_px = window.shape[:2]
        # The nuclei of the margin belong to other tiles, so they are not worth grading.
        is_own = np.minimum.reduce([x_px, y_px, width_px - x_px, height_px - y_px]) >= self.margin_px
        x_px, y_px = x_px[is_own], y_px[is_own]
        return {"x_px": x_px, "y_px": y_px, "grade": self._grades(blocks_at(window, x_px, y_px))}

    def _grades(self, blocks: NDArray[np.uint8]) -> NDArray[np.uint8]:
        grade = np.full(len(blocks), Grade.N, np.uint8)
        positive = np.flatnonzero(is_positive(*weighted_hue_and_value(blocks), self._parameters))
        for start in range(0, len(positive), _GRADING_BATCH):
            rows = positive[start : start + _GRADING_BATCH]
            grade[rows] = Grade.W + self._grade(blocks[rows]).argmax(axis=1)
        return grade


load = Fauzi2022


def _regressor() -> "torch.nn.Module":
    from allred.methods.fauzi2022.networks import Regressor

    return Regressor()


def _grader() -> "torch.nn.Module":
    from allred.methods.fauzi2022.networks import Grader

    return Grader()
