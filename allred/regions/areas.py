"""Outlines on a slide and what each is for."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from allred.cells import NO_REGION
from allred.errors import AllredError

COUNTED_AS_TUMOR = "Counted as tumor"
"""The class or term of the outlines that a result draws. They are never read back."""


def is_own_output(class_name: str) -> bool:
    return class_name.strip().casefold().replace("tumour", "tumor") == COUNTED_AS_TUMOR.casefold()


class Role(StrEnum):
    INCLUDE = "include"
    EXCLUDE = "exclude"
    CONTROL = "control"
    """Reported apart and never counted, even where it overlaps another region."""
    PIECE = "piece"
    """A separate piece of tissue, found by the engine when no tumour was outlined."""
    TUMOR_EXAMPLE = "tumor_example"
    STROMA_EXAMPLE = "stroma_example"
    """Examples decide the nuclei inside them, and teach the rest. They do not limit what is scored."""

    @property
    def is_example(self) -> bool:
        return self in (Role.TUMOR_EXAMPLE, Role.STROMA_EXAMPLE)


# Where outlines overlap, as `Membership` decides it.
_OVERRULES = {
    Role.CONTROL: (Role.EXCLUDE, Role.INCLUDE),
    Role.EXCLUDE: (Role.INCLUDE,),
    Role.STROMA_EXAMPLE: (Role.TUMOR_EXAMPLE,),
}
_SLIP_SHARE = 0.1
_ROUNDING_SHARE = 1e-12


@dataclass(frozen=True)
class Region:
    """An area in full-resolution pixels, origin top left. A self-crossing outline is repaired."""

    geometry: BaseGeometry
    name: str = "Region"
    role: Role = Role.INCLUDE

    def __post_init__(self) -> None:
        if not np.isfinite(shapely.get_coordinates(self.geometry)).all():
            raise AllredError(f"Region {self.name!r} has a vertex that is not a number. Draw it again.")
        area = polygons_of(self.geometry)
        if area.is_empty:
            raise AllredError(f"Region {self.name!r} encloses no area. Draw it as a closed outline.")
        object.__setattr__(self, "geometry", area)
        object.__setattr__(self, "role", Role(self.role))


def polygons_of(geometry: BaseGeometry) -> BaseGeometry:
    """The valid polygonal part of any geometry; points and lines are dropped."""
    if geometry.is_valid and isinstance(geometry, shapely.Polygon | shapely.MultiPolygon):
        return geometry
    repaired = shapely.make_valid(geometry, method="structure", keep_collapsed=False)
    return shapely.union_all([part for part in shapely.get_parts(repaired) if part.area > 0])


def with_unique_names(regions: Iterable[Region]) -> list[Region]:
    """Number the regions that share a name, since tables refer to a region by it."""
    regions = list(regions)
    uses = Counter(region.name for region in regions)
    taken, numbers, named = set(uses), Counter[str](), []
    for region in regions:
        name = region.name
        while uses[region.name] > 1 and name in taken:
            numbers[region.name] += 1
            name = f"{region.name} {numbers[region.name]}"
        taken.add(name)
        named.append(replace(region, name=name))
    return named


def lies_inside(areas: NDArray[np.object_], outer: BaseGeometry) -> NDArray[np.bool_]:
    """A hand may slip over the edge, but of two tracings of one outline neither lies inside the other."""
    shapely.prepare(outer)
    own, shared, is_cut = shapely.area(areas), shapely.area(areas), ~shapely.covers(outer, areas)
    shared[is_cut] = shapely.area(shapely.intersection(areas[is_cut], outer))
    return own - shared < _SLIP_SHARE * np.minimum(own, outer.area - shared) - _ROUNDING_SHARE * outer.area


def with_islands_cut_out(regions: Iterable[Region]) -> list[Region]:
    """An outline inside another wins, so it is cut from an outline whose role would otherwise overrule it."""
    regions = list(regions)
    tree = shapely.STRtree([region.geometry for region in regions])

    def cut(outer: Region) -> Region:
        if not (overruled := _OVERRULES.get(outer.role)):
            return outer
        near = tree.geometries[[i for i in tree.query(outer.geometry) if regions[i].role in overruled]]
        islands = near[lies_inside(near, outer.geometry)]
        rest = outer.geometry - shapely.union_all(islands) if len(islands) else None
        return replace(outer, geometry=rest) if rest else outer

    return list(map(cut, regions))


def has_role(regions: Iterable[Region], role: Role) -> bool:
    return any(region.role is role for region in regions)


class Membership:
    """Which nuclei lie in which regions."""

    def __init__(
        self, regions: Sequence[Region], x_px: NDArray[np.float64], y_px: NDArray[np.float64]
    ) -> None:
        order = np.argsort(y_px, kind="stable")
        sorted_x_px, sorted_y_px = x_px[order], y_px[order]

        def rows_in(area: BaseGeometry) -> NDArray[np.intp]:
            left, top, right, bottom = area.bounds
            band = slice(np.searchsorted(sorted_y_px, top), np.searchsorted(sorted_y_px, bottom, "right"))
            rows = order[band][(sorted_x_px[band] >= left) & (sorted_x_px[band] <= right)]
            shapely.prepare(area)
            return rows[shapely.intersects_xy(area, x_px[rows], y_px[rows])]

        enclosed = [rows_in(region.geometry) for region in regions]
        by_role = {role: np.zeros(len(x_px), bool) for role in Role}
        for region, rows in zip(regions, enclosed, strict=True):
            by_role[region.role][rows] = True

        self.in_control = by_role[Role.CONTROL]
        self.in_stroma_example = by_role[Role.STROMA_EXAMPLE]
        self.in_tumor_example = by_role[Role.TUMOR_EXAMPLE] & ~self.in_stroma_example
        outlined = by_role[Role.INCLUDE] | (not has_role(regions, Role.INCLUDE))
        self.scored = outlined & ~by_role[Role.EXCLUDE] & ~self.in_control
        """Nuclei that enter the pooled score, each once."""
        self.rows = [
            rows if region.role is Role.CONTROL else rows[self.scored[rows]]
            for region, rows in zip(regions, enclosed, strict=True)
        ]
        """For each region, the nuclei that it is judged on."""
        self.first = np.full(len(x_px), NO_REGION, np.int32)
        """For each nucleus, the first region that is judged on it."""
        for index in reversed(range(len(regions))):
            if not regions[index].role.is_example:
                self.first[self.rows[index]] = index
