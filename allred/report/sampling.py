"""Which fields and nuclei a report shows. The same result always gives the same choice."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from allred.cells import Cells
from allred.regions.areas import Role
from allred.result import Result
from allred.scoring import GRADE_NAMES, Grade
from allred.slides.scaled import ScaledSlide
from allred.slides.slide import Box

_FIELD_PX = (512, 384)
_FIELDS = 6
_GALLERY_NUCLEI = 12
_POSITIVE_NUCLEI = 96

Rows = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Field:
    box: Box
    """In the pixels of the scaled slide."""
    rows: Rows
    reason: str


@dataclass(frozen=True, eq=False)
class Selection:
    title: str
    total: int
    rows: Rows
    """Those shown, from least to most DAB."""


def in_control(result: Result) -> NDArray[np.bool_]:
    # NO_REGION is -1, so it picks the last of these.
    return np.array([*(region.role is Role.CONTROL for region in result.regions), False])[result.cells.region]


def choose_fields(result: Result, view: ScaledSlide) -> list[Field]:
    """The field with the most positives, and others over the range of positivity; also the control's."""
    cells = result.cells
    x_px, y_px = cells.x_px / view.step_x_px, cells.y_px / view.step_y_px
    width, height = _FIELD_PX
    columns, rows = -(-view.bounds.width // width), -(-view.bounds.height // height)
    # Equal squares, each a little smaller than a field, so that none at the edge is a sliver.
    across_px, down_px = view.bounds.width / columns, view.bounds.height / rows
    column_of = (x_px / across_px).astype(int).clip(0, columns - 1)
    square_of = (y_px / down_px).astype(int).clip(0, rows - 1) * columns + column_of

    def count(chosen: NDArray[np.bool_]) -> Rows:
        return np.bincount(square_of[chosen], minlength=rows * columns)

    is_control, is_stained = in_control(result), cells.grade > 0
    # With no tumour to show, the reader needs to see what is there instead.
    counted = cells.tumor if cells.tumor.any() else ~is_control
    nuclei, positives = count(counted), count(counted & is_stained)
    reasons = {int(positives.argmax()): "most positive nuclei"} if positives.any() else {}
    if nuclei.any():
        full = np.flatnonzero(nuclei >= 0.5 * np.quantile(nuclei[nuclei > 0], 0.9))
        by_share = full[np.argsort(positives[full] / nuclei[full], kind="stable")]
        if positives.any():
            reasons.setdefault(int(by_share[0]), "least positive")
        others = by_share[~np.isin(by_share, list(reasons))]
        reasons |= dict.fromkeys(
            _spread(others, _FIELDS - len(reasons) - bool(is_control.any())).tolist(), ""
        )
    if is_control.any():
        reasons.setdefault(
            int((count(is_control) + 100 * count(is_control & is_stained)).argmax()), "control"
        )

    fields = []
    for square, reason in (reasons or {rows // 2 * columns + columns // 2: "no nuclei were found"}).items():
        left = max(0, min(round((square % columns + 0.5) * across_px - width / 2), view.bounds.right - width))
        top = max(
            0, min(round((square // columns + 0.5) * down_px - height / 2), view.bounds.bottom - height)
        )
        box = Box(left, top, left + width, top + height).overlap(view.bounds)
        inside = (x_px >= box.left) & (x_px < box.right) & (y_px >= box.top) & (y_px < box.bottom)
        fields.append(Field(box, np.flatnonzero(inside), reason))
    return fields


def choose_gallery(result: Result, fields: list[Field]) -> list[Selection]:
    """Nuclei of each class, from the fields where they have enough, since those pixels are read anyway."""
    cells, is_control = result.cells, in_control(result)
    is_other, is_stained = ~cells.tumor & ~is_control, cells.grade > 0
    classes = {GRADE_NAMES[g].capitalize(): cells.tumor & (cells.grade == g.value) for g in Grade} | {
        "Not tumour, unstained": is_other & ~is_stained,
        "Not tumour, stained": is_other & is_stained,
        "Control, stained": is_control & is_stained,
    }
    in_fields = np.unique(np.concatenate([field.rows for field in fields]))
    gallery: list[Selection] = []
    for title, members in classes.items():
        rows = in_fields[members[in_fields]]
        rows = rows if len(rows) >= _GALLERY_NUCLEI else np.flatnonzero(members)
        if len(rows) or len(gallery) < len(Grade):
            shown = _spread(_by_dab(cells, rows), _GALLERY_NUCLEI)
            gallery.append(Selection(title, int(np.count_nonzero(members)), shown))
    return gallery


def choose_positives(result: Result) -> Selection | None:
    """At or under 10%, the positive tumour nuclei: all of them, or an even sample by DAB."""
    if result.counts.is_over_10_percent or not result.counts.positive:
        return None
    rows = np.flatnonzero(result.cells.tumor & (result.cells.grade > 0))
    return Selection("Positive", len(rows), _spread(_by_dab(result.cells, rows), _POSITIVE_NUCLEI))


def _by_dab(cells: Cells, rows: Rows) -> Rows:
    return rows[np.lexsort((cells.dab_od[rows], cells.grade[rows]))]


def _spread(items: Rows, count: int) -> Rows:
    """The middle item of each of `count` equal parts."""
    return (
        items if len(items) <= count else items[((np.arange(count) + 0.5) * len(items) / count).astype(int)]
    )
