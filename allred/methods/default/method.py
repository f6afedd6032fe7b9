"""The default method behind the common interface."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from allred.cells import Cells, count_grades
from allred.methods.default import maps
from allred.methods.default.detection import TileDetector
from allred.methods.default.dilution import dilution_flags
from allred.methods.default.grading import nuclear_dab
from allred.methods.default.neighbours import Neighbours
from allred.methods.default.parameters import Parameters
from allred.methods.default.peaks import are_nuclei
from allred.methods.default.tumor import are_surely_tumor, tumor_calls
from allred.methods.interface import EVERY_NUCLEUS_COUNTED, Columns, Detector
from allred.methods.model_folder import ModelFolder
from allred.methods.runtime import load_network
from allred.result import Flag
from allred.settings import Settings
from allred.slides.slide import PixelSize, Rgb
from allred.stains import SlideColour

if TYPE_CHECKING:
    import torch

NETWORK = "nuclei"


class DefaultMethod:
    pixel_size_um = maps.PIXEL_SIZE_UM
    margin_px = 64  # the network sees this far

    def __init__(self, model: ModelFolder) -> None:
        self.model = model
        self._parameters = model.parameters(Parameters)
        self.grade_limits_od: tuple[float, float, float] | None = self._parameters.grade_limits_od
        self._network = load_network(model, NETWORK, _untrained_network)

    def detector(self, colour: SlideColour, samples: Sequence[Rgb]) -> Detector:
        return TileDetector(self._network, colour, min(self._parameters.min_centre))

    def conclude(self, found: Columns, pixel_size: PixelSize, settings: Settings) -> tuple[Cells, list[Flag]]:
        kept = are_nuclei(found, _neighbours(found, pixel_size), self._parameters.min_centre)
        found = {name: column[kept] for name, column in found.items()}
        neighbours = _neighbours(found, pixel_size)
        dab_od, stain_flags = nuclear_dab(found, neighbours, self._parameters.min_stained)
        grade = np.searchsorted(np.array(self._parameters.grade_limits_od, np.float32), dab_od, side="right")
        if settings.all_nuclei:
            tumor, tumor_flags = np.ones(len(grade), bool), [EVERY_NUCLEUS_COUNTED]
        else:
            tumor, tumor_flags = tumor_calls(found, neighbours, self._parameters.min_tumor)
            counted = tumor & found["is_scored"]
            surest = counted & are_surely_tumor(found)
            tumor_flags += dilution_flags(
                count_grades(grade[counted]), count_grades(grade[surest]), settings.marker
            )
        return Cells.of(found["x_px"], found["y_px"], grade, tumor, dab_od), [*stain_flags, *tumor_flags]


def _neighbours(found: Columns, pixel_size: PixelSize) -> Neighbours:
    return Neighbours(found["x_px"] * pixel_size.x_um, found["y_px"] * pixel_size.y_um)


def _untrained_network() -> "torch.nn.Module":
    from allred.methods.default.network import NucleusNetwork

    return NucleusNetwork()
