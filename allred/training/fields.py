"""Cuts labelled slides into the fields that trainers learn from, in bounded memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely
from numpy.typing import NDArray

from allred.regions.areas import Role
from allred.slides.pixel_size import checked_pixel_size
from allred.slides.scaled import ScaledSlide
from allred.slides.slide import Box, PixelSize, Slide
from allred.slides.survey import Survey
from allred.tables.point_set import Points
from allred.training.examples import Example
from allred.training.labelled import LabelledSlide

FIELD_PX = 1024
CONTEXT_PX = 48
"""Pixels kept around a field, so that a nucleus on its edge is whole."""
BUDGET_MM2 = 10.0
"""Of all fields together. Training a network holds about 500 MB for each."""


@dataclass(frozen=True, eq=False)
class _Field:
    core: Box
    window: Box
    dots: Points
    """In the pixels of the scaled slide."""


def cut_examples(
    slides: Sequence[LabelledSlide], pixel_size_um: float, seed: int, budget_mm2: float = BUDGET_MM2
) -> list[Example]:
    """Every annotated field or, past the budget, a seeded sample in which each image has an equal turn."""
    plans = []
    for labelled in slides:
        with labelled.opened() as slide:
            view, _ = _view(slide, labelled, pixel_size_um)
            plans.append(list(_fields(view, labelled)))

    examples: list[Example] = []
    for labelled, fields in zip(
        slides, _sampled(plans, 1e6 * budget_mm2 / pixel_size_um**2, seed), strict=True
    ):
        if fields:
            with labelled.opened() as slide:
                examples += _read(*_view(slide, labelled, pixel_size_um), labelled, fields)
    return examples


def _view(slide: Slide, labelled: LabelledSlide, target_um: float) -> tuple[ScaledSlide, PixelSize]:
    pixel_size = checked_pixel_size(slide, labelled.pixel_size_um)
    return ScaledSlide(slide, pixel_size, target_um), pixel_size


def _annotated_area(view: ScaledSlide, labelled: LabelledSlide) -> shapely.Geometry:
    """In the pixels of the scaled slide."""

    def union(role: Role) -> shapely.Geometry:
        return shapely.union_all([region.geometry for region in labelled.regions if region.role is role])

    whole = shapely.box(0, 0, view.slide.width_px, view.slide.height_px)
    area = (union(Role.INCLUDE) & whole if labelled.is_outlined else whole) - union(Role.EXCLUDE)
    return shapely.transform(area, lambda xy: xy / (view.step_x_px, view.step_y_px))


def _fields(view: ScaledSlide, labelled: LabelledSlide) -> Iterator[_Field]:
    """The grid's squares that hold a dot: one without any is more likely unmarked than empty."""
    area, dots = _annotated_area(view, labelled), labelled.dots
    if area.is_empty:
        return
    # A dot may lie on the very edge of the image.
    x_px = np.clip(dots.x_px / view.step_x_px, 0, view.bounds.right - 0.5)
    y_px = np.clip(dots.y_px / view.step_y_px, 0, view.bounds.bottom - 0.5)
    dots = replace(dots, x_px=x_px, y_px=y_px)
    origin = np.floor(area.bounds[:2]).astype(int)
    squares = ((np.column_stack([x_px, y_px]) - origin) // FIELD_PX).astype(int).clip(0)
    order = np.lexsort(squares.T)
    starts = np.flatnonzero(np.diff(squares[order], axis=0, prepend=-1).any(axis=1))
    for rows in np.split(order, starts)[1:]:
        left, top = origin + squares[rows[0]] * FIELD_PX
        part = area & shapely.box(left, top, left + FIELD_PX, top + FIELD_PX)
        if part.area > 0:
            core = Box(*map(int, np.floor(part.bounds[:2])), *map(int, np.ceil(part.bounds[2:])))
            yield _Field(core.overlap(view.bounds), core.grown(CONTEXT_PX).overlap(view.bounds), dots[rows])


def _sampled(plans: Sequence[Sequence[_Field]], budget_px: float, seed: int) -> list[list[_Field]]:
    random = np.random.default_rng(seed)
    queue = sorted(
        (turn + random.random(), image, index)
        for image, fields in enumerate(plans)
        for index, turn in enumerate(random.permutation(len(fields)))
    )
    windows = [plans[image][index].window for _, image, index in queue]
    spent_px = np.cumsum([window.width * window.height for window in windows])
    chosen = {turn[1:] for turn, spent in zip(queue, spent_px, strict=True) if spent <= budget_px}
    return [
        [field for index, field in enumerate(fields) if (image, index) in chosen]
        for image, fields in enumerate(plans)
    ]


def _read(
    view: ScaledSlide, pixel_size: PixelSize, labelled: LabelledSlide, fields: Sequence[_Field]
) -> Iterator[Example]:
    colour = Survey.of(view, pixel_size).colour
    area = _annotated_area(view, labelled)
    for field in fields:
        yield Example(
            image=labelled.name,
            rgb=view.read(field.window, colour.white_rgb),
            colour=colour,
            annotated=_mask(area, field),
            x_px=field.dots.x_px - field.window.left,
            y_px=field.dots.y_px - field.window.top,
            grade=field.dots.grade,
            tumor=field.dots.tumor,
        )


def _mask(area: shapely.Geometry, field: _Field) -> NDArray[np.bool_]:
    core = field.core
    mask = np.zeros((field.window.height, field.window.width), bool)
    shapely.prepare(area)
    if area.covers(shapely.box(*core.grown(-1))):
        mask[core.slices_in(field.window)] = True
    else:
        y_px, x_px = np.ogrid[core.top : core.bottom, core.left : core.right]
        mask[core.slices_in(field.window)] = shapely.intersects_xy(area, x_px + 0.5, y_px + 0.5)
    return mask
