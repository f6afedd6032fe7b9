"""What training is given: slides, and what people said of them in dots, outlines or a score."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from allred.errors import AllredError
from allred.regions.areas import Membership, Region, Role, has_role
from allred.scoring import Grade
from allred.slides.opening import open_slide
from allred.slides.pixel_size import checked_pixel_size
from allred.slides.slide import Slide
from allred.tables.point_set import Points
from allred.tables.reads import Read
from allred.training.examples import UNGRADED


@dataclass(frozen=True, eq=False)
class LabelledSlide:
    name: str
    """Slides of one name stay on one side of the validation split."""
    slide: Slide | Path
    """A file is opened only while it is read, so a set may hold thousands."""
    dots: Points = field(default_factory=lambda: Points.of([], []))
    """Build them with `Points.of`, or `Points.from_cells`. A dot may lack its grade or its type."""
    regions: Sequence[Region] = ()
    """What was marked or scored (with no region to include, the whole image), and any example outlines."""
    pixel_size_um: float | None = None
    """Replaces the size that the slide states."""
    is_test: bool = False
    """Kept for validation, and never fitted on."""
    percent_positive: float | None = None
    """A pathologist's, for the regions."""
    intensity: int | None = None
    """A pathologist's, from 0 to 3."""
    patient: str = ""
    """Slides of one patient stay on one side of the split too."""
    is_reviewed: bool = False
    """The dots are a model's, corrected, so a nucleus without one was deleted."""

    def opened(self) -> AbstractContextManager[Slide]:
        return open_slide(self.slide) if isinstance(self.slide, Path) else nullcontext(self.slide)

    def with_read(self, read: Read) -> Self:
        """A range of percentages stands for its middle."""
        percent_positive = read.percent.middle if read.percent else None
        return replace(self, percent_positive=percent_positive, intensity=read.intensity)

    def within_regions(self) -> Self:
        """Controls become regions to exclude, and only the dots that the regions leave remain."""
        regions = [
            replace(region, role=Role.EXCLUDE) if region.role is Role.CONTROL else region
            for region in self.regions
            if region.role is not Role.PIECE
        ]
        inside = Membership(regions, self.dots.x_px, self.dots.y_px).scored
        return replace(self, regions=regions, dots=self.dots[inside])

    def check(self) -> None:
        """Refuse now what would fail, or mislead, only after the fitting."""
        dots = self.dots
        if not np.isin(dots.grade, [UNGRADED, *Grade]).all():
            raise AllredError(f"A dot on {self.name} has an unknown grade. Use 0 to 3 for N, W, M and S.")
        if not 0 <= (self.percent_positive or 0) <= 100 or self.intensity not in (None, *Grade):
            raise AllredError(f"{self.name} needs a percentage from 0 to 100, and an intensity from 0 to 3.")
        with self.opened() as slide:
            checked_pixel_size(slide, self.pixel_size_um)
            width_px, height_px = slide.width_px, slide.height_px
        is_on = (dots.x_px >= 0) & (dots.x_px <= width_px) & (dots.y_px >= 0) & (dots.y_px <= height_px)
        if not is_on.all():
            first = dots[~is_on]
            raise AllredError(
                f"{len(first)} dots lie outside {self.name}, which is {width_px} x {height_px} px; one is at "
                f"({first.x_px[0]:g}, {first.y_px[0]:g}). Give them in pixels from its top left corner."
            )

    @property
    def is_outlined(self) -> bool:
        return has_role(self.regions, Role.INCLUDE)

    @property
    def has_score(self) -> bool:
        return self.percent_positive is not None or self.intensity is not None

    @property
    def examples(self) -> list[Region]:
        return [region for region in self.regions if region.role.is_example]

    @property
    def scope(self) -> list[Region]:
        """The regions without the examples, which a model that is being judged must not see."""
        return [region for region in self.regions if not region.role.is_example]


def as_reviewed(dots: Points) -> Points:
    """Nobody checks the grade of a nucleus that is not counted, so it would only echo the old model."""
    grade, positive = (np.where(dots.tumor == 0, np.int8(UNGRADED), c) for c in (dots.grade, dots.positive))
    return replace(dots, grade=grade, positive=positive)
