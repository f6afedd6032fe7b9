"""A labelled slide beside what `analyze` finds on it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from allred.cells import Cells
from allred.errors import AllredError
from allred.evaluation.matching import match_points
from allred.pipeline import analyze
from allred.quality import is_doubt
from allred.scoring import Grade
from allred.settings import Settings
from allred.slides.pixel_size import checked_pixel_size
from allred.slides.slide import Box
from allred.tables.point_set import Points
from allred.training.examples import UNGRADED
from allred.training.labelled import LabelledSlide

RADIUS_UM = 3.0
_NEARLY_BLACK = 45
"""In the blue channel, which haematoxylin alone never darkens this far."""


@dataclass(frozen=True, eq=False)
class Pairing:
    labelled: LabelledSlide
    cells: Cells
    dot_rows: NDArray[np.intp]
    cell_rows: NDArray[np.intp]
    """Each dot of `dot_rows` lies on the cell at the same place here."""
    refusal: str | None
    """Why the pixels cannot be scored, such as another stain; their DAB then means nothing."""

    @classmethod
    def of(cls, labelled: LabelledSlide, settings: Settings) -> Self:
        with labelled.opened() as slide:
            size = checked_pixel_size(slide, labelled.pixel_size_um)
            result = analyze(slide, labelled.regions, replace(settings, pixel_size_um=labelled.pixel_size_um))
        dots, cells = labelled.dots, result.cells
        try:
            rows = match_points(
                np.column_stack([dots.x_px * size.x_um, dots.y_px * size.y_um]),
                np.column_stack([cells.x_px * size.x_um, cells.y_px * size.y_um]),
                RADIUS_UM,
            )
        except AllredError as error:
            raise AllredError(f"{labelled.name}: {error}") from error
        refusals = [flag for flag in result.flags if flag.declines and flag.from_image]
        # A person's dots settle a doubt, so such an image is worth learning from.
        refusal = next((flag.message for flag in refusals if not is_doubt(flag)), None)
        return cls(labelled, cells, *rows, refusal)

    @property
    def paired_dots(self) -> Points:
        return self.labelled.dots[self.dot_rows]

    @property
    def paired_cells(self) -> Cells:
        return self.cells[self.cell_rows]

    def with_model_grades(self) -> LabelledSlide:
        """The slide, with the grade of its cell on each dot that had none."""
        dots = self.labelled.dots
        measured = np.full(len(dots), UNGRADED, np.int8)
        if self.refusal is None:
            measured[self.dot_rows] = self.paired_cells.grade
        measured[(dots.positive == 1) & (measured == Grade.N)] = UNGRADED  # the person's call stands
        # DAB is measured above the surroundings, so a crowded black nucleus can measure as a pale one.
        not_strong = np.flatnonzero((measured != UNGRADED) & (measured != Grade.S))
        measured[not_strong[self._is_nearly_black(dots[not_strong])]] = UNGRADED
        grade = np.where(dots.grade == UNGRADED, measured, dots.grade)
        return replace(self.labelled, dots=replace(dots, grade=grade))

    def _is_nearly_black(self, dots: Points) -> NDArray[np.bool_]:
        with self.labelled.opened() as slide:
            whole = Box(0, 0, slide.width_px, slide.height_px)
            centres = zip(dots.x_px.astype(int).tolist(), dots.y_px.astype(int).tolist(), strict=True)
            blue = [slide.read(Box(x, y, x, y).grown(3).overlap(whole), 1)[..., 2].mean() for x, y in centres]
        return np.array(blue) < _NEARLY_BLACK
