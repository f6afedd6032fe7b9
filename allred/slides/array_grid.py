"""The rows and columns of a tissue microarray, from the outlines of its tissue. Lengths are in microns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from allred.flags import Code, Flag
from allred.regions.areas import Region, Role, polygons_of
from allred.slides.slide import PixelSize
from allred.slides.tissue import Tissue

Points = NDArray[np.float64]

OFF_GRID = -1
MAX_TILT_DEGREES = 12

_RADII_UM = np.geomspace(70, 2000, 44)
_FINEST_UM = 7
SPILL_UM = 24
_HAZE_LIGHT, _HAZE_SMOOTHING_UM = 0.88, 20
_CELLS_IN_RADIUS = 5
_MAX_CELLS = 1200
# The share of a circle that the edge of the tissue follows. Half a core gives 0.5, and a square 0.3.
_LEAST_ARC = 0.22
ROUND_ARC = 0.4
_MIN_CORES = 4
# In pitches. A core further than this from its row or column could belong to the next.
_MOST_OFFSET = 0.33


@dataclass(frozen=True, eq=False)
class Discs:
    """Round pieces of tissue of one size, known by their edges, so that they may touch or be broken."""

    centres: Points
    arcs: NDArray[np.float64]
    radius: float
    pieces: NDArray[np.object_]
    """All tissue, as polygons."""
    sections: shapely.Geometry
    """The pieces that are too broad to be cores."""

    @classmethod
    def of(cls, tissue: Tissue, pixel_size: PixelSize) -> Self:
        extent = np.multiply(pixel_size[:2], tissue.step_px) * tissue.mask.shape[::-1]
        size = np.minimum(tissue.mask.shape[::-1], np.ceil(extent / _FINEST_UM)).astype(int)
        mask = np.asarray(cv2.resize(tissue.mask, size, interpolation=cv2.INTER_NEAREST_EXACT), np.uint8)
        discs = cls._in(mask, extent)
        if discs.evidence * discs.radius >= 0.3 * shapely.area(discs.pieces).sum() / np.pi:
            return discs
        # A haze on the glass may join the cores. Then only what is clearly darker is tissue.
        overview = cv2.resize(tissue.overview, size, interpolation=cv2.INTER_AREA)
        smooth = cv2.GaussianBlur(overview, (0, 0), _HAZE_SMOOTHING_UM * size[0] / extent[0])
        is_pale = cv2.inRange(smooth, _HAZE_LIGHT * np.array(tissue.white_rgb), np.full(3, 255.0))
        darker = cls._in(np.asarray(cv2.subtract(mask, is_pale)), extent)
        return darker if darker.evidence > 2 * discs.evidence else discs

    @property
    def evidence(self) -> float:
        return _evidence(self.arcs, self.radius)

    @classmethod
    def _in(cls, mask: NDArray[np.uint8], extent: Points) -> Self:
        step_um = extent / mask.shape[::-1]
        pieces = _polygons(mask, step_um)
        # The mask spills over the tissue's edge, and would close the gaps between cores.
        spill = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(SPILL_UM / step_um[0]) + 1,) * 2)
        edges = cv2.findContours(cv2.erode(mask, spill), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
        radii = _RADII_UM[extent.max() * _CELLS_IN_RADIUS / _RADII_UM <= _MAX_CELLS]
        radii = radii[radii < 0.6 * extent.min()]
        if not (edges and len(radii)):
            return cls(np.zeros((0, 2)), np.zeros(0), 0.0, pieces, shapely.Polygon())
        rim = _Rim(edges, step_um, extent)
        found = [(*rim.centres(radius), radius) for radius in radii]
        centres, arcs, radius = max(found, key=lambda each: _evidence(*each[1:]))
        # A section with room for a far larger disc is no core, however round its ends are.
        depth = cv2.distanceTransform(np.pad(mask, 1), cv2.DIST_L2, 3)[1:-1, 1:-1] * step_um[0]
        deep = np.argwhere(depth[::4, ::4] > 2.2 * radius)[:, ::-1] * 4 * step_um
        sections = shapely.union_all(pieces[shapely.intersects(pieces, shapely.multipoints(deep))])
        is_core = ~shapely.contains_xy(sections, *centres.T)
        return cls(centres[is_core], arcs[is_core], float(radius) + SPILL_UM / 2, pieces, sections)


def _evidence(arcs: NDArray[np.float64], radius: float) -> float:
    """How much edge some discs explain, with whole circles counting for more than arcs."""
    return (arcs**2).sum().item() * radius


def _polygons(mask: NDArray[np.uint8], step_um: Points) -> NDArray[np.object_]:
    """With their holes, since a ring of touching cores may enclose a gap."""
    contours, tree = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rings: dict[int, list[Points]] = {}
    for index, contour in enumerate(contours):
        parent = tree[0, index, 3].item()
        if len(ring := cv2.approxPolyDP(contour, 0.8, closed=True)[:, 0]) >= 3:
            rings.setdefault(index if parent < 0 else parent, []).append((ring + 0.5) * step_um)
    polygons = [polygons_of(shapely.Polygon(shell, holes)) for shell, *holes in rings.values()]
    return shapely.get_parts(np.array(polygons, object))


class _Rim:
    """Each bit of the tissue's edge votes for the place one radius inwards."""

    def __init__(self, edges: Sequence[np.ndarray], step_um: Points, extent: Points) -> None:
        self._step, self._extent = step_um[0], extent
        self._points = (np.concatenate(edges)[:, 0] + 0.5) * step_um
        counts = np.array([len(edge) for edge in edges])
        self._count, self._start = counts.repeat(counts), (np.cumsum(counts) - counts).repeat(counts)
        self._length = np.hypot(*(self._along(1) - self._points).T)
        self._length[((self._points < step_um) | (self._points > extent - step_um)).any(axis=1)] = 0

    def _along(self, steps: int) -> Points:
        return self._points[self._start + (np.arange(len(self._points)) - self._start + steps) % self._count]

    def centres(self, radius: float) -> tuple[Points, NDArray[np.float64]]:
        reach = max(2, round(0.2 * radius / self._step))
        along_x, along_y = (self._along(reach) - self._along(-reach)).T
        inwards = np.column_stack([along_y, -along_x]) / np.hypot(along_x, along_y).clip(1e-9)[:, None]
        cell = radius / _CELLS_IN_RADIUS
        size = (self._extent / cell).astype(int) + 1
        x, y = ((self._points + radius * inwards) / cell).astype(int).clip(0, size - 1).T
        # The edges of small holes and specks point everywhere.
        weight = self._length * (self._count * self._step > radius)
        votes = np.bincount(y * size[0] + x, weight, size.prod()).reshape(size[::-1]).astype(np.float32)
        # Blurred by one cell, and scaled so that a whole circle gives about one.
        arcs = cv2.GaussianBlur(votes, (5, 5), 1.1, borderType=cv2.BORDER_CONSTANT) * 1.2 / radius
        is_peak = (arcs >= cv2.dilate(arcs, np.ones((2 * _CELLS_IN_RADIUS + 3,) * 2))) & (arcs >= _LEAST_ARC)
        rows, columns = np.nonzero(is_peak)
        return (np.column_stack([columns, rows]) + 0.5) * cell, arcs[rows, columns].astype(float)


@dataclass(frozen=True, eq=False)
class Lattice:
    """Rows and columns may be tilted, sheared, bowed and unevenly spaced. Pairs are (column, row)."""

    lines: tuple[Points, Points]
    """Where each column and each row lies once straightened, with those that are empty."""
    pitches: Points
    places: NDArray[np.intp]
    """The column and row of each disc, or `OFF_GRID`."""
    tilt_degrees: float
    origin: Points
    bend: Points

    @classmethod
    def of(cls, discs: Discs) -> Self:
        origin = discs.centres.mean(axis=0)
        points = discs.centres - origin
        distances = np.hypot(*(points[:, None] - points).T) + np.diag(np.full(len(points), np.inf))
        # In a small array with gaps, few cores have a neighbour in their own row or column.
        pitch = max(1.8 * discs.radius, np.percentile(distances.min(axis=0), 40 if len(points) >= 10 else 15))
        first, second = np.nonzero(np.triu(distances < 3.2 * pitch))
        steps = (points[second] - points[first]) @ [1, 1j]

        def alignment(degrees: float) -> float:
            turned = steps * np.exp(-1j * np.radians(degrees))
            offset = np.minimum(abs(turned.real), abs(turned.imag))
            return (np.exp(-((offset / (0.2 * pitch)) ** 2)) / abs(steps)).sum()

        # A few cores among gaps may line up best along the diagonals.
        widest = 45 if len(points) >= 12 else 30
        tilt = max(sorted(np.arange(-widest, widest, 0.5), key=abs), key=alignment)
        cos, sin = np.cos(np.radians(tilt)), np.sin(np.radians(tilt))
        bend = np.zeros((_terms(points).shape[1], 2))
        bend[:2] = [[cos, -sin], [sin, cos]]
        # Neighbours in one line should not differ across it. What they do differ by is fitted, and removed.
        for axis in 0, 1, 0, 1:
            terms = _terms(points / pitch) * pitch
            change = terms[second] - terms[first]
            across = change @ bend[:, axis]
            in_line = abs(across) < _MOST_OFFSET * pitch
            free = [1 - axis, *([2, 3, 4] if len(points) >= 30 else [])]
            if in_line.sum() >= 3 * len(free):
                free = [term for term in free if term != 2 + axis]
                bend[free, axis] -= np.linalg.lstsq(change[in_line][:, free], across[in_line])[0]
        bend[2:] /= pitch
        straight = _terms(points) @ bend

        found = [_lines(straight[:, axis], pitch) for axis in (0, 1)]
        pitches = np.array([_pitch(lines, pitch) for lines in found])
        columns, rows = map(_with_empty_lines, found, pitches)
        offsets = [abs(straight[:, [axis]] - lines) for axis, lines in enumerate([columns, rows])]
        places = np.column_stack([offset.argmin(axis=1) for offset in offsets])
        least = np.column_stack([offset.min(axis=1) for offset in offsets])
        places[(least > _MOST_OFFSET * pitches).any(axis=1)] = OFF_GRID
        return cls((columns, rows), pitches, places, float(tilt), origin, bend)

    def centres(self, straight: Points) -> Points:
        """Where places on the straightened grid lie on the slide."""
        points, inverse = np.zeros_like(straight), np.linalg.inv(self.bend[:2])
        for _ in range(6):
            points += (straight - _terms(points) @ self.bend) @ inverse
        return points + self.origin


def _terms(points: Points) -> Points:
    x, y = points.T
    return np.column_stack([x, y, x * x, y * y, x * y])


def _lines(values: Points, pitch: float) -> Points:
    """The fullest lines first, so that a stray disc between two of them does not become a third."""
    lines: list[float] = []
    while len(values):
        near = abs(values[:, None] - values) < _MOST_OFFSET * pitch
        lines.append(np.median(values[near[near.sum(axis=1).argmax()]]).item())
        values = values[abs(values - lines[-1]) > 0.7 * pitch]
    return np.sort(lines)


def _pitch(lines: Points, nearest: float) -> float:
    gaps = np.diff(lines)
    single = gaps[gaps < 1.75 * nearest]
    return np.quantile(single, 0.5, method="lower").item() if len(single) else nearest


def _with_empty_lines(lines: Points, pitch: float) -> Points:
    """A gap of a pitch and a half only sets blocks apart."""
    steps = (np.diff(lines) / pitch + 0.3).astype(int).clip(1)
    numbers = np.cumsum([0, *steps])
    return np.interp(np.arange(numbers[-1] + 1), numbers, lines)


def array_cores(tissue: Tissue, pixel_size: PixelSize) -> list[shapely.Geometry]:
    """Discs in full-resolution pixels, if the tissue is mostly round pieces of one size on a grid."""
    discs = Discs.of(tissue, pixel_size)
    if len(discs.arcs) < _MIN_CORES or np.sum(discs.arcs >= ROUND_ARC) < _MIN_CORES - 1:
        return []
    points = shapely.points(discs.centres)
    around = shapely.union_all(shapely.buffer(points, 1.2 * discs.radius, quad_segs=4))
    tissue_um2 = np.count_nonzero(tissue.mask) * np.prod(tissue.step_px) * pixel_size.x_um * pixel_size.y_um
    if (shapely.union_all(discs.pieces) & around).area < 0.6 * tissue_um2:
        return []
    if np.sum(Lattice.of(discs).places[:, 0] != OFF_GRID) < max(_MIN_CORES, 0.7 * len(points)):
        return []
    return list(shapely.transform(shapely.buffer(points, 0.7 * discs.radius), lambda xy: xy / pixel_size[:2]))


def pooling_flags(cores: Sequence[shapely.Geometry], regions: Sequence[Region]) -> list[Flag]:
    """Refuses one score for several of these cores."""
    outlines = [region.geometry for region in regions if region.role is Role.INCLUDE]
    count = len(set(shapely.STRtree(cores).query(outlines, "intersects")[1])) if outlines else len(cores)
    if count < 2:
        return []
    message = (
        f"This looks like a tissue microarray, and one score would pool {count} cores. Score it as a "
        "microarray (--tma; in Cytomine, the term Score ER array or Score PR array, or the box Microarray) "
        "or, if the pieces are one patient's, outline the tumour in one of them."
    )
    return [Flag(Code.LOOKS_LIKE_ARRAY, message, declines=True, from_image=True)]
