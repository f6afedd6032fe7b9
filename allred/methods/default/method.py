"""The default method behind the common interface."""

from collections.abc import Sequence
from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from allred.cells import Cells
from allred.methods.default import maps
from allred.methods.default.detection import TileDetector
from allred.methods.default.doubts import Evidence
from allred.methods.default.grading import NuclearDab
from allred.methods.default.neighbours import Neighbours
from allred.methods.default.parameters import Parameters
from allred.methods.default.peaks import are_nuclei
from allred.methods.default.tumor import are_blurred, are_surely_tumor, are_tumor
from allred.methods.interface import ALIGNMENT_PX, EVERY_NUCLEUS_COUNTED, Columns, Conclusion, Detector
from allred.methods.model_folder import ModelFolder
from allred.methods.runtime import load_network
from allred.settings import Settings
from allred.slides.slide import PixelSize, Rgb
from allred.stains import SlideColour

if TYPE_CHECKING:
    import torch

NETWORK = "nuclei"
_NETWORK_PIXEL = PixelSize(maps.PIXEL_SIZE_UM, maps.PIXEL_SIZE_UM, "network")


class DefaultMethod:
    pixel_size_um = maps.PIXEL_SIZE_UM
    margin_px = 64  # the network sees this far

    def __init__(self, model: ModelFolder) -> None:
        self.model = model
        self._parameters = model.parameters(Parameters)
        self.grade_limits_od: tuple[float, float, float] | None = self._parameters.grade_limits_od
        self._network = load_network(model, NETWORK, _untrained_network)
        self._slide_gain: float | None = None

    def detector(self, colour: SlideColour, samples: Sequence[Rgb]) -> Detector:
        detect = TileDetector(self._network, colour, min(self._parameters.min_centre))
        found, neighbours = self._nuclei(detect(_stacked(samples, colour)), _NETWORK_PIXEL)
        self._slide_gain = NuclearDab.of(found, neighbours, self._parameters.min_stained).gain()
        return detect

    def conclude(self, found: Columns, pixel_size: PixelSize, settings: Settings) -> Conclusion:
        found, neighbours = self._nuclei(found, pixel_size)
        dab = NuclearDab.of(found, neighbours, self._parameters.min_stained)
        # The samples make grades independent of the outlines, but can miss a small stained tumour.
        gain = self._slide_gain or dab.gain() or 1.0
        limits_od = self._parameters.grade_limits_od
        dab_od = dab.corrected_od(gain)
        grade = np.searchsorted(np.array(limits_od, np.float32), dab_od, side="right").astype(np.uint8)

        if settings.all_nuclei:
            is_likely = np.ones(len(grade), bool)
            is_blurred = is_sure = ~is_likely
        else:
            is_likely = are_tumor(found, neighbours, self._parameters.min_tumor)
            is_blurred, is_sure = are_blurred(found, neighbours), are_surely_tumor(found)
        tumor = is_likely & ~is_blurred
        evidence = Evidence(
            marker=settings.marker,
            grade=grade,
            tumor=tumor,
            surely_tumor=is_sure,
            blurred_tumor=is_likely & is_blurred,
            **dab.evidence(limits_od[0] / gain),
        )
        flags = [*dab.flags(gain), *([EVERY_NUCLEUS_COUNTED] if settings.all_nuclei else [])]
        return Conclusion(
            Cells.of(found["x_px"], found["y_px"], grade, tumor, dab_od), flags, evidence.doubts
        )

    def _nuclei(self, peaks: Columns, pixel_size: PixelSize) -> tuple[Columns, Neighbours]:
        def neighbours(found: Columns) -> Neighbours:
            return Neighbours(found["x_px"] * pixel_size.x_um, found["y_px"] * pixel_size.y_um)

        kept = are_nuclei(peaks, neighbours(peaks), self._parameters.min_centre)
        found = {name: column[kept] for name, column in peaks.items()}
        return found, neighbours(found)


def _stacked(samples: Sequence[Rgb], colour: SlideColour) -> Rgb:
    """The samples as one tile, on glass."""
    side_px = ALIGNMENT_PX * ceil(max(max(sample.shape) for sample in samples) / ALIGNMENT_PX)
    tile = np.full((len(samples), side_px, side_px, 3), colour.white_rgb, np.uint8)
    for square, sample in zip(tile, samples, strict=True):
        square[: sample.shape[0], : sample.shape[1]] = sample
    return tile.reshape(-1, side_px, 3)


def _untrained_network() -> "torch.nn.Module":
    from allred.methods.default.network import NucleusNetwork

    return NucleusNetwork()
