"""The cores of one slide: their outlines, their names, and what is in doubt about those."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from allred.errors import AllredError
from allred.flags import Code, Flag
from allred.slides.array_grid import MAX_TILT_DEGREES, OFF_GRID, ROUND_ARC, SPILL_UM, Discs, Lattice, Points
from allred.slides.slide import PixelSize
from allred.slides.tissue import Tissue
from allred.study.arrays.names import name_at

# Shares of a whole core's area. Less tissue than the first is debris.
_LEAST_TISSUE = 0.08
_SOLID_TISSUE = 0.25
# In radii: what is surely a core's own, and how far its fragments may have drifted.
_OWN, _REACH = 1.15, 1.5
_SHARED_BORDER = 0.06
_NECK_OFFSETS = np.array(sorted(np.linspace(-0.3, 0.3, 13), key=abs))
_BORDER_UM = 15.0
_REMEDY = "Lay the grid out in QuPath (TMA dearrayer), export its cores as GeoJSON, and give that with --roi."

_TOUCHING = Flag(
    Code.CORE_TOUCHING,
    "This core touches another. A strip where they meet was left out. Check the dots beside it.",
    from_image=True,
)
_OFF_GRID = Flag(
    Code.CORE_OFF_GRID,
    "This core lies between the rows or columns, so it has no place and no patient.",
    from_image=True,
)
EMPTY_LINE = Flag(
    Code.GRID_EMPTY_LINE,
    "A whole row or column inside the grid is empty, and was counted. If it is a spacer, the names beyond "
    "it are one too high.",
)
LONE_EDGE = Flag(
    Code.GRID_LONE_EDGE,
    "An outer row or column holds one core, and was counted. If that is an orientation marker, names may "
    "be one too high.",
)
_IRREGULAR = Flag(
    Code.GRID_IRREGULAR, "Some cores lie off the grid, and were given no place. Check the names."
)
_STRAY_TISSUE = Flag(
    Code.GRID_STRAY_TISSUE,
    "Some tissue belongs to no core, and was not scored. Check the picture of the array.",
)


@dataclass(frozen=True)
class Core:
    name: str
    outline: BaseGeometry | None
    """In full-resolution pixels. None for a core that should be there, and is missing."""
    place: tuple[int, int] | None = None
    """Row and column on the slide, from the top left, if it was found on a grid."""
    flags: tuple[Flag, ...] = ()
    """About its tissue. They go into its result."""
    is_solid: bool = True
    """It has too much tissue to be debris."""
    patient: str = ""
    control: str = ""
    """What the map calls it, if it is no patient's tumour."""
    name_flags: tuple[Flag, ...] = ()
    """About its name or patient. A better map changes them with no new score."""
    controls_failed: bool = False
    """The array's positive controls are unstained."""


@dataclass(frozen=True)
class Layout:
    cores: tuple[Core, ...]
    flags: tuple[Flag, ...] = ()
    """Doubts about the names of all the cores."""


def find_cores(tissue: Tissue, pixel_size: PixelSize, slide_name: str) -> Layout:
    """Raises if the tissue forms no grid whose names can be trusted."""
    discs = Discs.of(tissue, pixel_size)
    if len(discs.centres) < 2:
        raise AllredError(f"No grid of cores was found on {slide_name}. If it is a microarray: {_REMEDY}")
    lattice = Lattice.of(discs)
    if abs(lattice.tilt_degrees) > MAX_TILT_DEGREES:
        raise AllredError(
            f"The cores of {slide_name} lie at {abs(lattice.tilt_degrees):.0f}° to the image, so rows cannot "
            f"be told from columns. {_REMEDY}"
        )
    if np.sum((lattice.places[:, 0] == OFF_GRID) & (discs.arcs >= ROUND_ARC)) > max(1, 0.2 * len(discs.arcs)):
        raise AllredError(f"The tissue of {slide_name} does not lie in rows and columns. {_REMEDY}")

    all_tissue, disc_area = shapely.union_all(discs.pieces), np.pi * discs.radius**2
    centres, places, gaps = _with_remnants(discs, lattice, all_tissue)
    outlines, areas, touching = zip(*_outlines(centres, gaps, discs), strict=True)
    corner = np.min([place for place in places if place], axis=0)
    cores, extras = [], 0
    for place, outline, area, touches in zip(places, outlines, areas, touching, strict=True):
        if not area:
            continue
        at = place and (place[0] - corner[0].item(), place[1] - corner[1].item())
        extras += at is None
        in_px = shapely.transform(outline, lambda xy: (xy / pixel_size[:2]).round(1))
        flags = (_TOUCHING,) * touches + (_OFF_GRID,) * (at is None)
        name = name_at(*at) if at else f"extra-{extras}"
        cores.append(Core(name, in_px, at, flags, area >= _SOLID_TISSUE * disc_area))
    cores.sort(key=lambda core: (core.place is None, core.place or ()))

    stray = shapely.get_parts(all_tissue - shapely.union_all(outlines).buffer(2 * _BORDER_UM))
    has_stray = (shapely.area(stray) >= 2 * _LEAST_TISSUE * disc_area).any()
    counts = line_counts(cores)
    doubts = {
        EMPTY_LINE: not all(map(np.all, counts)),
        LONE_EDGE: any(map(lone_edges, counts)),
        _STRAY_TISSUE: has_stray,
        _IRREGULAR: extras > 0,
    }
    return Layout(tuple(cores), tuple(flag for flag, applies in doubts.items() if applies))


def line_counts(cores: Sequence[Core]) -> list[NDArray[np.intp]]:
    """The number of cores in each row, and in each column."""
    return [np.bincount(lines) for lines in np.array([core.place for core in cores if core.place]).T]


def lone_edges(counts: NDArray[np.intp]) -> list[int]:
    """Outer lines with one core, where others have several."""
    return [edge for edge in (0, len(counts) - 1) if counts[edge] == 1 and counts.max() >= 3]


def _with_remnants(
    discs: Discs, lattice: Lattice, all_tissue: BaseGeometry
) -> tuple[Points, list[tuple[int, int] | None], Points]:
    """The centres and places of the discs and of cores with no round edge left; and the gaps' centres."""
    places: list[tuple[int, int] | None] = [None] * len(discs.centres)
    for index in np.argsort(-discs.arcs, kind="stable"):
        column, row = lattice.places[index].tolist()
        if column != OFF_GRID and (row, column) not in places:
            places[index] = row, column
    # A short arc with no place of its own is a chance of the edges.
    is_core = (discs.arcs >= ROUND_ARC) | [place is not None for place in places]
    found, places = discs.centres[is_core], list(compress(places, is_core))
    columns, rows = (
        dict(enumerate([lines[0] - pitch, *lines, lines[-1] + pitch], -1))
        for lines, pitch in zip(lattice.lines, lattice.pitches, strict=True)
    )
    taken = set(places)
    free = np.array([(row, column) for row in rows for column in columns if (row, column) not in taken])
    centres = lattice.centres(np.array([(columns[column], rows[row]) for row, column in free]))

    claimed = shapely.union_all(shapely.buffer(shapely.points(found), 1.25 * discs.radius))
    rest, disc_area = all_tissue - claimed - discs.sections, np.pi * discs.radius**2
    inside = shapely.intersection(shapely.buffer(shapely.points(centres), discs.radius), rest)
    has_tissue = shapely.area(inside) >= _LEAST_TISSUE * disc_area
    # One speck beyond the grid must not add a line, and so change every name.
    for axis, lines in enumerate([rows, columns]):
        for beyond in -1, max(lines):
            in_line = free[:, axis] == beyond
            has_tissue[in_line] &= has_tissue[in_line].sum() > 1
    places += [(row, column) for row, column in free[has_tissue].tolist()]
    return np.concatenate([found, centres[has_tissue]]), places, centres[~has_tissue]


def _outlines(centres: Points, gaps: Points, discs: Discs) -> Iterator[tuple[BaseGeometry, float, bool]]:
    """Outlines that never overlap, each with the area of its tissue and whether that runs on into another."""
    radius, points, pieces = discs.radius, shapely.points(centres), shapely.STRtree(discs.pieces)
    vacant = shapely.STRtree(shapely.buffer(shapely.points(gaps), radius))
    for point, centre in zip(points, centres, strict=True):
        cell = _nearest_to(centre, centres, radius)
        reach, own = point.buffer(_REACH * radius), point.buffer(_OWN * radius)
        reach = (reach - shapely.union_all(vacant.geometries[vacant.query(reach)])) | own
        near = shapely.union_all(shapely.intersection(discs.pieces[pieces.query(reach)], reach))
        touches = near.buffer(-SPILL_UM).intersects(cell.boundary)
        if touches:
            # One stained nucleus in a hundred changes a status, so a wide strip is left out where cores meet.
            cell = _nearest_to(centre, centres, radius, near).buffer(-_SHARED_BORDER * radius)
        cell_inside = cell.buffer(-_BORDER_UM)
        # Scraps beyond the core's own disc may be a neighbour's.
        parts = shapely.get_parts(near & cell_inside)
        tissue = shapely.GeometryCollection(list(parts[shapely.intersects(parts, own)]))
        outline = tissue.convex_hull
        yield outline, tissue.area, touches


def _nearest_to(
    centre: Points, centres: Points, radius: float, tissue: BaseGeometry | None = None
) -> BaseGeometry:
    """A Voronoi cell; the library's fails on a regular grid, where four centres share each circle.

    A larger neighbour reaches past the middle. So given the tissue, a side stops at any nearer neck.
    """

    def placed(points: NDArray[np.complex128]) -> Points:
        return centre + np.stack([points.real, points.imag], axis=-1)

    cell = shapely.box(*(centre - 2 * radius), *(centre + 2 * radius))
    steps = (centres - centre) @ [1, 1j]
    for step in steps[(abs(steps) > 0) & (abs(steps) < 4 * radius)]:
        side, along = step / 2, step / abs(step) * radius
        if tissue and abs(step) < 2.4 * radius:
            cuts = shapely.linestrings(placed(side + along * (_NECK_OFFSETS[:, None] + [0.7j, -0.7j])))
            side += along * min(
                0, _NECK_OFFSETS[shapely.length(shapely.intersection(cuts, tissue)).round().argmin()]
            )
        cell -= shapely.Polygon(placed(side + 4 * along * np.array([1j, -1j, 1 - 1j, 1 + 1j])))
    return cell
