"""A labelled slide beside the nuclei that a model finds on it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from allred.cells import Cells
from allred.errors import AllredError
from allred.evaluation.matching import match_points
from allred.pipeline import analyze
from allred.quality import is_doubt
from allred.regions.areas import Membership
from allred.scoring import Counts, Grade
from allred.settings import SAME_NUCLEUS_UM, Settings
from allred.slides.pixel_size import checked_pixel_size
from allred.slides.slide import Box, PixelSize
from allred.tables.point_set import Points
from allred.training.examples import UNGRADED, UNKNOWN_TYPE
from allred.training.labelled import LabelledSlide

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
    """Why the pixels cannot be scored, such as another stain."""
    is_in_doubt: bool
    """The model declines the score for its uncertain nuclei."""

    @classmethod
    def analyzed(cls, labelled: LabelledSlide, settings: Settings) -> Self:
        with labelled.opened() as slide:
            size = checked_pixel_size(slide, labelled.pixel_size_um)
            result = analyze(slide, labelled.scope, replace(settings, pixel_size_um=labelled.pixel_size_um))
        refusals = [flag for flag in result.flags if flag.declines and flag.from_image]
        refusal = next((flag.message for flag in refusals if not is_doubt(flag)), None)
        return cls.of(labelled, result.cells, size, refusal, any(map(is_doubt, refusals)))

    @classmethod
    def of(
        cls, labelled: LabelledSlide, cells: Cells, size: PixelSize, refusal: str | None, is_in_doubt: bool
    ) -> Self:
        dots_um, cells_um = (np.column_stack([t.x_px, t.y_px]) * size[:2] for t in (labelled.dots, cells))
        try:
            return cls(
                labelled, cells, *match_points(dots_um, cells_um, SAME_NUCLEUS_UM), refusal, is_in_doubt
            )
        except AllredError as error:
            raise AllredError(f"{labelled.name}: {error}") from error

    @property
    def paired_dots(self) -> Points:
        return self.labelled.dots[self.dot_rows]

    @property
    def paired_cells(self) -> Cells:
        return self.cells[self.cell_rows]

    @cached_property
    def members(self) -> Membership:
        return Membership(self.labelled.regions, self.cells.x_px, self.cells.y_px)

    @property
    def counts(self) -> Counts:
        return self.cells[self.members.scored].tumor_counts()

    @cached_property
    def their_tumor(self) -> NDArray[np.int8]:
        """For each cell, what people said: 1, 0 or `UNKNOWN_TYPE`. An example outline overrules a dot."""
        dots, said = self.labelled.dots, np.full(len(self.cells), UNKNOWN_TYPE, np.int8)
        if self.labelled.is_reviewed:
            said[self.members.scored] = 0
        # Where some dots are marked as not tumour, those that only have a stain are tumour.
        is_implied = (dots.tumor == UNKNOWN_TYPE) & (dots.positive >= 0) & (dots.tumor == 0).any()
        said[self.cell_rows] = np.where(is_implied, 1, dots.tumor)[self.dot_rows]
        said[self.members.in_tumor_example], said[self.members.in_stroma_example] = 1, 0
        return said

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
        return replace(self.labelled, dots=Points.of(dots.x_px, dots.y_px, grade, dots.positive, dots.tumor))

    def _is_nearly_black(self, dots: Points) -> NDArray[np.bool_]:
        with self.labelled.opened() as slide:
            whole = Box(0, 0, slide.width_px, slide.height_px)
            centres = zip(dots.x_px.astype(int).tolist(), dots.y_px.astype(int).tolist(), strict=True)
            blue = [slide.read(Box(x, y, x, y).grown(3).overlap(whole), 1)[..., 2].mean() for x, y in centres]
        return np.array(blue) < _NEARLY_BLACK
