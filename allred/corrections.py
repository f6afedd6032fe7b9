"""A person's edited dots, merged into an automatic result and scored again. No network runs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from allred import assessment
from allred.cells import NO_REGION, Cells
from allred.display import percent_text
from allred.errors import AllredError
from allred.evaluation.matching import Rows, match_points
from allred.flags import Code, Flag
from allred.overrides import bare_reading, refusals_of
from allred.quality import is_doubt
from allred.regions.areas import Membership, Region, Role
from allred.result import Correction, Reading, RegionReading, Result, Run, Summary
from allred.scoring import Control, Grade, Status
from allred.settings import SAME_NUCLEUS_UM
from allred.study.entry import failed_controls, tells_of_failed_controls
from allred.tables.labels import ADVICE, UNKNOWN
from allred.tables.point_set import Frame, Points

R = TypeVar("R", bound=Reading)

# Viewers round positions. A dot that moved further counts as one deleted and one added.
_SAME_DOT_UM = 1.0
_USUAL_PIXEL_UM = (0.5, 0.5)
MAX_NAMED_REGIONS = 10_000
_OF_A_REVIEW = (
    Code.PARTLY_REVIEWED,
    Code.MOST_DELETED,
    Code.GROUP_CHANGED,
    Code.DOTS_OUTSIDE,
    Code.ALL_TAKEN_AS_TUMOR,
)
_BEFORE = "Only an override lifts a refusal, and before the corrections this was declined: "
_AUTOMATIC = "Of the count before the corrections: "


class _Merged(NamedTuple):
    cells: Cells
    relabelled: int
    added: int
    deleted: int


def correct(
    automatic: Result,
    edited: Points,
    shown: NDArray[np.bool_] | None = None,
    drawn_over: Points | None = None,
) -> Result:
    """Replace the nuclei that a person saw with the dots that they left, and keep the rest.

    `shown` marks the rows of `automatic.cells` that were uploaded as dots; None means all. A shown
    nucleus with no edited dot was deleted. A new dot on a nucleus that was not shown relabels it.
    `drawn_over` are dots from a layer above ours: each relabels the nucleus under it, or adds one.
    If `automatic` was corrected before, the changes add up and the first automatic score is kept.
    """
    cells = automatic.cells
    shown = np.ones(len(cells), bool) if shown is None else np.asarray(shown, bool)
    merged = _merge(cells, edited, shown, drawn_over, automatic.run)
    seen, tumor_count = int((shown & cells.tumor).sum()), int(cells.tumor.sum())
    correction = Correction(
        automatic=_automatic_reading(automatic),
        relabelled=merged.relabelled,
        added=merged.added,
        deleted=merged.deleted,
        shown_percent=100 * seen / tumor_count if tumor_count else 100.0,
    )
    if automatic.correction:
        correction = _both_rounds(automatic.correction, correction)
    flags = list(_review_flags(correction.shown_percent, merged.deleted, int(shown.sum())))
    result = reassess(merged.cells, automatic, flags)
    return structs.replace(result, correction=correction, overview=automatic.overview)


def carry_over(corrected: Result, before: Cells, after: Result) -> Result:
    """Make a person's corrections to the cells `before` on a new analysis of that slide. They win over it."""
    assert corrected.correction
    scale_um, now, regions = Frame.of(after.run).xy_um or _USUAL_PIXEL_UM, corrected.cells, after.outlines()

    def pairs(first: Cells, second: Cells) -> tuple[Rows, Rows]:
        first_um, second_um = (np.column_stack([each.x_px, each.y_px]) * scale_um for each in (first, second))
        return match_points(first_um, second_um, _SAME_DOT_UM)

    was, kept = pairs(before, now)
    is_same = (before.grade[was] == now.grade[kept]) & (before.tumor[was] == now.tumor[kept])
    changed = now[np.setdiff1d(np.arange(len(now)), kept[is_same])]
    members = Membership(regions, changed.x_px, changed.y_px)
    _, deleted = pairs(before[np.setdiff1d(np.arange(len(before)), was)], after.cells)
    is_deleted = np.isin(np.arange(len(after.cells)), deleted)
    over = Points.from_cells(changed[members.scored | members.in_control])
    merged = _merge(after.cells, over[:0], is_deleted, over, after.run)
    result = reassess(merged.cells, after, [flag for flag in corrected.flags if flag.code in _OF_A_REVIEW])
    correction = structs.replace(
        corrected.correction, relabelled=merged.relabelled, added=merged.added, deleted=merged.deleted
    )
    return structs.replace(result, correction=correction, overview=after.overview)


def score_points(points: Points, run: Run, earlier: Summary | None, known: Sequence[Flag] = ()) -> Result:
    """Score a whole table whose automatic cells are not at hand, so that changes cannot be counted."""
    _refuse_ungraded(points[(points.grade == UNKNOWN) & (points.tumor != 0)])
    flags = list(known)
    if len(points) and (points.tumor == UNKNOWN).all():
        if earlier and earlier.counts != earlier.counts_all_nuclei:
            raise AllredError(
                "The table no longer says which nuclei are tumour, so stroma would be counted. "
                "Restore its column tumor."
            )
        flags.append(Flag(Code.ALL_TAKEN_AS_TUMOR, "The table gives no cell types, so all count as tumour."))
    cells = _as_cells(points)
    if earlier is None:
        return _assess_by_name(cells, points.region, run, flags)
    flags += _review_flags(100, earlier.counts_all_nuclei.total - len(cells), earlier.counts_all_nuclei.total)
    result = reassess(cells, structs.replace(earlier, run=run), flags)
    correction = Correction(automatic=_automatic_reading(earlier), relabelled=None, added=None, deleted=None)
    return structs.replace(result, correction=correction)


def _merge(cells: Cells, edited: Points, shown: NDArray[np.bool_], over: Points | None, run: Run) -> _Merged:
    dots = Points.concatenate(edited, over) if over else edited
    scale_um = Frame.of(run).xy_um or _USUAL_PIXEL_UM
    cells_um, dots_um = np.column_stack([cells.x_px, cells.y_px]) * scale_um, dots.xy_px * scale_um
    row_of = np.full(len(dots), UNKNOWN)

    def pair(are_dots: NDArray[np.bool_], are_cells: NDArray[np.bool_], radius_um: float) -> Rows:
        free, rows = np.flatnonzero(are_dots & (row_of == UNKNOWN)), np.flatnonzero(are_cells)
        of_free, of_rows = match_points(dots_um[free], cells_um[rows], radius_um)
        row_of[free[of_free]] = rows[of_rows]
        return free[of_free]

    is_edited = np.arange(len(dots)) < len(edited)
    in_place = pair(is_edited, shown, _SAME_DOT_UM)
    pair(is_edited, ~shown, SAME_NUCLEUS_UM)
    pair(~is_edited, np.ones(len(cells), bool), SAME_NUCLEUS_UM)

    # A grade alone means a tumour nucleus, unless the file speaks of cell types nowhere.
    is_tumor = dots.tumor != 0
    if (edited.tumor == UNKNOWN).all():
        is_tumor[in_place] = cells.tumor[row_of[in_place]]
    is_new = row_of == UNKNOWN
    old_grade = np.full(len(dots), UNKNOWN, np.int8)
    old_grade[~is_new] = cells.grade[row_of[~is_new]]
    # "Positive" confirms a positive grade, and a type alone leaves the grade as it was.
    keeps_grade = np.where(dots.positive == 1, old_grade > Grade.N, dots.tumor != UNKNOWN)
    dots = replace(dots, grade=np.where((dots.grade == UNKNOWN) & keeps_grade, old_grade, dots.grade))
    _refuse_ungraded(dots[(dots.grade == UNKNOWN) & (dots.tumor != 0)])
    marked = replace(_as_cells(dots), tumor=is_tumor)

    grade, tumor, is_kept = cells.grade.copy(), cells.tumor.copy(), ~shown
    for layer in is_edited, ~is_edited:
        own = layer & ~is_new
        grade[row_of[own]], tumor[row_of[own]] = marked.grade[own], marked.tumor[own]
        is_kept[row_of[own]] = True
    # Whichever side was read from GeoJSON has no densities.
    dab_od = cells.dab_od.copy()
    dab_od[row_of[in_place]] = marked.dab_od[in_place]
    dab_od = np.where(np.isnan(cells.dab_od), dab_od, cells.dab_od)
    is_relabelled = (grade != cells.grade) | (tumor != cells.tumor)
    table = Cells.concatenate(
        replace(cells, grade=grade, tumor=tumor, dab_od=dab_od)[is_kept], marked[is_new]
    )
    return _Merged(table, int(is_relabelled.sum()), int(is_new.sum()), int((~is_kept).sum()))


def _as_cells(points: Points) -> Cells:
    # Only nuclei that are not tumour get here without a grade, and they need none for the score.
    grade = np.where(points.grade == UNKNOWN, np.where(points.positive == 1, Grade.W, Grade.N), points.grade)
    return Cells.of(points.x_px, points.y_px, grade, points.tumor != 0, points.dab_od)


def _refuse_ungraded(ungraded: Points) -> None:
    if len(ungraded):
        raise AllredError(
            f"A score needs a grade for every tumour nucleus, but there is none for {_places(ungraded)}. "
            + ADVICE.replace(", or just positive", "")
        )


def _places(dots: Points | Cells) -> str:
    first = f"x {dots.x_px[0]:.0f}, y {dots.y_px[0]:.0f} px from the top left"
    return f"1 dot, at {first}" if len(dots) == 1 else f"{len(dots)} dots, the first at {first}"


def reassess(cells: Cells, earlier: Summary, flags: Sequence[Flag], new: Sequence[Region] = ()) -> Result:
    """Score other cells in the same regions, and in any `new` ones. Whatever was declined stays declined."""
    regions = [*earlier.outlines(), *new]
    members = Membership(regions, cells.x_px, cells.y_px)
    is_outside = ~(members.scored | members.in_control)
    if earlier.run.width_px and earlier.run.height_px:
        is_outside |= (cells.x_px < 0) | (cells.x_px > earlier.run.width_px)
        is_outside |= (cells.y_px < 0) | (cells.y_px > earlier.run.height_px)
    if is_outside.any():
        message = (
            f"Not counted, for lying outside the scored area: {_places(cells[is_outside])}. "
            "To count that tissue, outline it and score the image again."
        )
        flags = [*flags, Flag(Code.DOTS_OUTSIDE, message)]
    inside = cells[~is_outside]
    if any(map(tells_of_failed_controls, earlier.flags)):
        flags = [failed_controls(cells[members.scored & ~is_outside].tumor_counts()), *flags]
    outlined = [reading for reading in earlier.regions if reading.outline_wkt]

    def is_own(flag: Flag) -> bool:
        """Of one set of nuclei, and not of the whole image."""
        spares_some = any(region.allred for region in outlined)
        return is_doubt(flag) or (flag.from_image and flag.declines and spares_some)

    def doubts(region: int | None, rows: Rows) -> list[Flag]:
        reading = earlier if region is None else outlined[region]
        is_changed = inside[rows].tumor_counts() != reading.counts
        # A doubt quotes percentages, which would contradict those of the corrected dots.
        return [
            _prefixed(_AUTOMATIC, flag) if is_changed and is_doubt(flag) else flag
            for flag in filter(is_own, reading.flags)
        ]

    seen_in_image = [flag for flag in earlier.flags if flag.from_image and not is_own(flag)]
    all_flags = list(dict.fromkeys([*seen_in_image, *flags]))
    result = assessment.assess(inside, regions, earlier.run, all_flags, doubts)
    scored = (_still_declined(*pair) for pair in zip(outlined, result.regions, strict=False))
    return structs.replace(
        _still_declined(earlier, result), regions=(*scored, *result.regions[len(outlined) :])
    )


def _still_declined(before: Reading, now: R) -> R:
    """A refusal that followed from the counts is not lifted by changing them."""
    raised = {flag.code for flag in refusals_of(now)}
    gone = [_prefixed(_BEFORE, flag) for flag in refusals_of(before) if flag.code not in raised]
    if not gone:
        return now
    figures = dict.fromkeys(("percent_positive", "allred", "h_score", "percent_positive_all_nuclei"))
    # The cautions about a score would give that score away.
    flags = [
        f
        for f in now.flags
        if f.declines or f.from_image or f.code in _OF_A_REVIEW or tells_of_failed_controls(f)
    ]
    return structs.replace(now, status=Status.INDETERMINATE, **figures, flags=(*gone, *flags))


def _prefixed(opening: str, flag: Flag) -> Flag:
    return structs.replace(flag, message=opening + flag.message.removeprefix(opening))


def _assess_by_name(cells: Cells, names: NDArray[np.object_], run: Run, flags: Sequence[Flag]) -> Result:
    index_of = {name: index for index, name in enumerate(filter(None, dict.fromkeys(names)))}
    if len(index_of) > MAX_NAMED_REGIONS:
        raise AllredError(f"The column region holds over {MAX_NAMED_REGIONS} names. Check or delete it.")
    cells = replace(cells, region=np.array([index_of.get(name, NO_REGION) for name in names], np.int32))
    order = np.argsort(cells.region, kind="stable")
    starts = np.searchsorted(cells.region[order], np.arange(len(index_of) + 1))

    def read_region(name: str, index: int) -> RegionReading:
        inside = cells[order[starts[index] : starts[index + 1]]]
        reading = assessment.read(inside, Control.NOT_MARKED, run, [flag for flag in flags if flag.declines])
        return RegionReading(**structs.asdict(reading), name=name, role=Role.INCLUDE, outline_wkt=None)

    regions = tuple(read_region(name, index) for name, index in index_of.items())
    pooled = assessment.read(cells, Control.NOT_MARKED, run, flags)
    return Result(**structs.asdict(pooled), regions=regions, run=run, cells=cells)


def _automatic_reading(earlier: Summary) -> Reading:
    return earlier.correction.automatic if earlier.correction else bare_reading(earlier)


def _both_rounds(first: Correction, second: Correction) -> Correction:
    changes = {
        kind: None if getattr(first, kind) is None else getattr(first, kind) + getattr(second, kind)
        for kind in ("relabelled", "added", "deleted")
    }
    # The fields of the two rounds may overlap, so only the larger share is certain.
    return structs.replace(first, **changes, shown_percent=max(first.shown_percent, second.shown_percent))


def _review_flags(shown_percent: float, deleted: int, shown_count: int) -> Iterator[Flag]:
    if shown_percent < 100:
        yield Flag(
            Code.PARTLY_REVIEWED,
            f"Only {percent_text(shown_percent)}% of the tumour nuclei were shown for review. "
            "The others keep their automatic grades.",
        )
    if 2 * deleted > shown_count:
        yield Flag(
            Code.MOST_DELETED,
            f"{deleted} of the {shown_count} dots under review are gone. "
            "Check that the edited dots are complete, and belong to this image.",
        )
