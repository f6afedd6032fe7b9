"""A slide after the networks have run, so that other parameters can be tried on it in milliseconds."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import shapely

from allred.methods.default.method import conclude
from allred.methods.default.parameters import Parameters
from allred.methods.default.taught import with_shifts
from allred.methods.interface import Columns
from allred.pipeline import Analyzer, Progress
from allred.regions.areas import Membership, Region, Role, polygons_of
from allred.settings import Settings
from allred.training.labelled import LabelledSlide
from allred.training.pairing import Pairing

Answer = TypeVar("Answer")

# The rules judge a nucleus by those around it, so this much is measured around dots and examples.
_CONTEXT_UM = 250
MOST_PEAKS = 60_000
_SQUARE_UM = 200


class Measured:
    def __init__(self, labelled: LabelledSlide, model: Path, workers: int | None, progress: Progress) -> None:
        """Unless `probing` made the model, only its own peak limits and tumour weights can be tried."""
        self._settings = Settings(model=model, pixel_size_um=labelled.pixel_size_um, workers=workers)
        with labelled.opened() as slide:
            analyzer = Analyzer(slide, self._settings)
            self.pixel_size = analyzer.pixel_size
            found = analyzer.measure(_regions(labelled, _CONTEXT_UM / self.pixel_size.x_um), progress)
            self.refusal = next((flag.message for flag in analyzer.survey.flags if flag.declines), None)
        self.labelled, self.is_sampled = labelled, len(found["x_px"]) > MOST_PEAKS
        self.found = self._sampled(found) if self.is_sampled else found
        self._answers: dict[tuple[object, Parameters], Any] = {}

    def pairing(self, parameters: Parameters) -> Pairing:
        found = with_shifts(self.found, parameters.tumor_weights)
        cells, _, doubts = conclude(found, self.pixel_size, self._settings, parameters)
        scored = np.flatnonzero(Membership(self.labelled.scope, cells.x_px, cells.y_px).scored)
        is_in_doubt = any(flag.declines for flag in doubts(scored))
        return Pairing.of(self.labelled, cells, self.pixel_size, self.refusal, is_in_doubt)

    def remembered(self, ask: Callable[["Measured", Parameters], Answer], parameters: Parameters) -> Answer:
        """Each round of validation asks much the same of a slide."""
        if (ask, parameters) not in self._answers:
            self._answers[ask, parameters] = ask(self, parameters)
        return self._answers[ask, parameters]

    def _sampled(self, found: Columns) -> Columns:
        """Whole squares, so that nuclei keep their neighbours: those with labels, and a fair sample."""

        def square(x_px: np.ndarray, y_px: np.ndarray) -> np.ndarray:
            return x_px * self.pixel_size.x_um // _SQUARE_UM + 1j * (
                y_px * self.pixel_size.y_um // _SQUARE_UM
            )

        squares, square_of = np.unique(square(found["x_px"], found["y_px"]), return_inverse=True)
        is_kept = np.random.default_rng(0).random(len(squares)) < MOST_PEAKS / len(square_of)
        is_kept |= np.isin(squares, square(self.labelled.dots.x_px, self.labelled.dots.y_px))
        members = Membership(self.labelled.examples, found["x_px"], found["y_px"])
        is_kept[square_of[members.in_tumor_example | members.in_stroma_example]] = True
        return {name: column[is_kept[square_of]] for name, column in found.items()}


def _regions(labelled: LabelledSlide, context_px: float) -> list[Region]:
    """What was scored or outlined, and else only the surroundings of the labels: a slide may be huge."""
    examples = shapely.union_all([region.geometry for region in labelled.examples])
    included = [region for region in labelled.scope if region.role is Role.INCLUDE]
    excluded = [
        replace(region, geometry=rest)
        for region in labelled.scope
        if region.role is Role.EXCLUDE and not (rest := polygons_of(region.geometry - examples)).is_empty
    ]
    if labelled.has_score and not included:
        return excluded
    corners = np.unique(labelled.dots.xy_px // context_px, axis=0).T * context_px
    near_dots = [] if included else shapely.box(*(corners - context_px), *(corners + 2 * context_px))
    around = shapely.union_all([*near_dots, examples.buffer(context_px)])
    if not (labelled.has_score or len(labelled.dots)):
        included = []
    return [*included, *([] if around.is_empty else [Region(around)]), *excluded]
