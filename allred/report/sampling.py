"""Which places and nuclei a report shows. The same result always gives the same choice."""

from dataclasses import dataclass

import numpy as np

from allred.cells import Cells, count_grades
from allred.report.evidence import Evidence
from allred.report.scene import Mask, Rows, Scene
from allred.scoring import GRADE_NAMES, Counts, Grade
from allred.slides.slide import Box

_FIELD_PX = (512, 384)
_FIELDS = 4
_GALLERY_NUCLEI = 12
_POSITIVE_NUCLEI = 96
_NEAR_LIMIT_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Field:
    box: Box
    rows: Rows
    counts: Counts
    """Of its tumour nuclei."""
    kind: str
    """Empty, or "doubtful" or "control"."""


@dataclass(frozen=True, eq=False)
class Selection:
    title: str
    total: int
    rows: Rows
    """Those shown, from least to most DAB."""


def doubtful_nuclei(scene: Scene, limits_od: tuple[float, float, float] | None) -> Mask:
    """Those that could move the percentage: stained but left out, or on the verge of positive."""
    cells, weak_od = scene.cells, limits_od[0] if limits_od else np.nan
    is_near = np.where(
        cells.grade > 0,
        cells.dab_od < (1 + _NEAR_LIMIT_SHARE) * weak_od,
        cells.dab_od > (1 - _NEAR_LIMIT_SHARE) * weak_od,
    )
    return np.where(cells.tumor, is_near, (cells.grade > 0) & ~scene.in_control)


def choose_fields(scene: Scene, evidence: Evidence, is_doubtful: Mask) -> list[Field]:
    """Fields over the range of positivity, in falling order; then the most doubtful, and the control's."""
    cells, bounds, (width, height) = scene.cells, scene.bounds, _FIELD_PX
    columns, rows = -(-bounds.width // width), -(-bounds.height // height)
    # Equal squares, each a little smaller than a field, so that none at the edge is a sliver.
    square_of = scene.y_px * rows // bounds.height * columns + scene.x_px * columns // bounds.width

    def count(chosen: Mask) -> Rows:
        return np.bincount(square_of[chosen], minlength=rows * columns)

    def field(square: int, kind: str = "") -> Field:
        x_px, y_px = (
            (square % columns + 0.5) / columns * bounds.width,
            (square // columns + 0.5) / rows * bounds.height,
        )
        left = max(0, min(round(x_px - width / 2), bounds.right - width))
        top = max(0, min(round(y_px - height / 2), bounds.bottom - height))
        box = Box(left, top, left + width, top + height).overlap(bounds)
        band = np.flatnonzero((scene.y_px >= box.top) & (scene.y_px < box.bottom))
        inside = band[(scene.x_px[band] >= box.left) & (scene.x_px[band] < box.right)]
        return Field(box, inside, count_grades(cells.grade[inside[cells.tumor[inside]]]), kind)

    # With no score, the reader needs to see what is there instead.
    nuclei = count(cells.tumor if evidence.is_scored else ~scene.in_control)
    if not nuclei.any():
        return [field(rows // 2 * columns + columns // 2)]
    positives = count(scene.is_positive & evidence.is_scored)
    full = np.flatnonzero(nuclei >= 0.5 * np.quantile(nuclei[nuclei > 0], 0.9))
    by_share = full[np.argsort(positives[full] / nuclei[full], kind="stable")]
    squares = by_share[np.linspace(0, len(by_share) - 1, _FIELDS).round().astype(int)].tolist()
    if evidence.is_low and positives.any():
        squares[-1] = int(positives.argmax())
    kinds = dict.fromkeys(squares, "")
    if evidence.is_scored and is_doubtful.any():
        kinds.setdefault(int(count(is_doubtful).argmax()), "doubtful")
    if scene.in_control.any():
        in_control = count(scene.in_control) + 100 * count(scene.in_control & (cells.grade > 0))
        kinds[int(in_control.argmax())] = "control"
    fields = [field(square, kind) for square, kind in kinds.items()]
    # By what the picture holds, which is a little more than its square.
    return sorted(
        fields, key=lambda f: (bool(f.kind), -f.counts.positive / max(1, f.counts.total) * evidence.is_scored)
    )


def choose_gallery(scene: Scene, is_pictured: Mask) -> list[Selection]:
    """Nuclei of each class, from those whose pixels are read anyway."""
    cells = scene.cells
    is_other, is_stained = ~cells.tumor & ~scene.in_control, cells.grade > 0
    classes = {GRADE_NAMES[g].capitalize(): cells.tumor & (cells.grade == g.value) for g in Grade} | {
        "Left out as stroma, unstained": is_other & ~is_stained,
        "Left out as stroma, stained": is_other & is_stained,
        "Control, stained": scene.in_control & is_stained,
    }
    return [
        Selection(title, int(np.count_nonzero(members)), _even(cells, members & is_pictured, _GALLERY_NUCLEI))
        for title, members in classes.items()
        if members.any()
    ]


def choose_positives(scene: Scene) -> Selection:
    """All the positive tumour nuclei, or an even sample by DAB."""
    total = int(np.count_nonzero(scene.is_positive))
    return Selection("Positive", total, _even(scene.cells, scene.is_positive, _POSITIVE_NUCLEI))


def _even(cells: Cells, chosen: Mask, count: int) -> Rows:
    """In order of grade and DAB, the middle one of each of `count` equal parts."""
    rows = np.flatnonzero(chosen)
    rows = rows[np.lexsort((cells.dab_od[rows], cells.grade[rows]))]
    return rows if len(rows) <= count else rows[((np.arange(count) + 0.5) * len(rows) / count).astype(int)]
