"""From a cell table and its regions to a result. An analysis and a rescore both end here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import shapely
from msgspec.structs import asdict
from numpy.typing import NDArray

from allred import quality, scoring
from allred.cells import Cells, count_grades
from allred.display import names_text
from allred.flags import Code, Flag
from allred.regions.areas import Membership, Region, Role, has_role
from allred.result import Reading, RegionReading, Result, Run
from allred.scoring import Control, Counts, Status

Doubts = Callable[[int | None, NDArray[np.intp]], Sequence[Flag]]
"""Given a region's index, or None for all pooled, and its rows of the cell table: its own flags."""

_CONTROL_NOTE = Flag(
    Code.CONTROL_REGION, "A control is judged stained or unstained, not scored.", declines=True
)


def assess(
    cells: Cells,
    regions: Sequence[Region],
    run: Run,
    image_flags: Sequence[Flag] = (),
    doubts: Doubts = lambda region, rows: (),
) -> Result:
    """Score each region alone and all of them pooled. Nuclei outside the regions leave the table."""
    members = Membership(regions, cells.x_px, cells.y_px)
    cells = replace(cells, tumor=cells.tumor & members.scored, region=members.first)

    controls = {
        index: scoring.control_status(count_grades(cells.grade[rows]))
        for index, (region, rows) in enumerate(zip(regions, members.rows, strict=True))
        if region.role is Role.CONTROL
    }
    control = _weakest(list(controls.values()))
    declined = [flag for flag in image_flags if flag.declines]

    def read_region(index: int) -> RegionReading:
        region, inside = regions[index], cells[members.rows[index]]
        if index in controls:
            counts = count_grades(inside.grade)
            reading = declined_reading(counts, counts, controls[index], [_CONTROL_NOTE])
        elif region.role is Role.EXCLUDE or region.role.is_example:
            reading = declined_reading(inside.tumor_counts(), inside.tumor_counts(), control, [])
        else:
            reading = read(inside, control, run, [*declined, *doubts(index, members.rows[index])])
        outline_wkt = shapely.to_wkt(region.geometry, rounding_precision=-1)
        return RegionReading(**asdict(reading), name=region.name, role=region.role, outline_wkt=outline_wkt)

    readings = tuple(map(read_region, range(len(regions))))
    scored = cells[members.scored]
    flags = [*image_flags, *_outline_flags(regions, readings, scored, run)]
    flags += doubts(None, np.flatnonzero(members.scored))
    pooled = read(scored, control, run, flags)
    return Result(
        **asdict(pooled), regions=readings, run=run, cells=cells[members.scored | members.in_control]
    )


def read(cells: Cells, control: Control, run: Run, flags: Sequence[Flag] = ()) -> Reading:
    """The score of one set of nuclei, given the flags already raised against it."""
    counts, all_nuclei = cells.tumor_counts(), count_grades(cells.grade)
    if not any(flag.declines and flag.from_image for flag in flags):
        flags = [*flags, *quality.refusals(counts, control)]
    if any(flag.declines for flag in flags):
        return declined_reading(counts, all_nuclei, control, flags)
    return Reading(
        status=scoring.status(counts, run.marker),
        percent_positive=counts.percent_positive,
        allred=scoring.allred_score(counts, run.method),
        h_score=counts.h_score,
        counts=counts,
        percent_positive_all_nuclei=all_nuclei.percent_positive,
        counts_all_nuclei=all_nuclei,
        control=control,
        flags=(*quality.cautions(counts, all_nuclei, control, run), *flags),
    )


def declined_reading(counts: Counts, all_nuclei: Counts, control: Control, flags: Sequence[Flag]) -> Reading:
    return Reading(
        status=Status.INDETERMINATE,
        percent_positive=None,
        allred=None,
        h_score=None,
        counts=counts,
        percent_positive_all_nuclei=None,
        counts_all_nuclei=all_nuclei,
        control=control,
        flags=tuple(sorted(flags, key=lambda flag: not flag.declines)),
    )


def _weakest(controls: Sequence[Control]) -> Control:
    # A stained external control does not excuse unstained normal glands beside the tumour.
    if not controls:
        return Control.NOT_MARKED
    return Control.UNSTAINED if Control.UNSTAINED in controls else Control.STAINED


def _outline_flags(
    regions: Sequence[Region], readings: Sequence[RegionReading], scored: Cells, run: Run
) -> Iterator[Flag]:
    if run.width_px is not None and not has_role(regions, Role.INCLUDE):
        yield Flag(
            Code.NO_TUMOR_OUTLINED,
            "No tumour was outlined, so all tissue was scored, with any benign glands and carcinoma in situ.",
        )
    empty = [
        r.name for r in readings if r.role in (Role.INCLUDE, Role.CONTROL) and not r.counts_all_nuclei.total
    ]
    if empty:
        yield Flag(
            Code.EMPTY_REGION, f"No nuclei were found in: {names_text(empty)}. Check the outlines' position."
        )
    pieces = [reading for reading in readings if reading.role is Role.PIECE]
    yield from quality.pieces_flags(pieces, scored.tumor_counts(), count_grades(scored.grade))
