"""People's outlines as regions."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely
from numpy.typing import NDArray

from allred.cytomine.ontology import Ontology
from allred.cytomine.server.annotations import Annotation
from allred.cytomine.workspace import Workspace
from allred.errors import AllredError
from allred.regions.areas import Region, Role, is_own_output
from allred.regions.roles import role_named

# Short of all, for a hand that slips over the edge.
_ISLAND_SHARE = 0.99


@dataclass(frozen=True)
class RegionTerms:
    roles: Mapping[int, Role]
    """By term. An outline with several takes the first role."""
    names: dict[int, str]
    person: int | None
    """Whose outlines without a term are tumour, when no term is."""
    asked: frozenset[int] = frozenset()
    """Outlines that are tumour whatever their terms."""

    @classmethod
    def of(cls, workspace: Workspace, ontology: Ontology) -> Self:
        request = workspace.request
        if request.outlines:
            return cls.by_name(ontology, request.outlines)
        choices = {
            Role.CONTROL: request.control_term,
            Role.EXCLUDE: request.exclude_term,
            Role.INCLUDE: request.region_term,
        }
        terms = {role: term for role, choice in choices.items() if (term := ontology.picked(choice))}
        if len(set(terms.values())) < len(terms):
            raise AllredError(
                "One term was chosen for two kinds of region. Choose different terms for the regions to "
                "score, those to leave out and the controls."
            )
        person = None if Role.INCLUDE in terms else workspace.person
        roles = {term: role for role, term in terms.items()}
        named = cls.by_name(ontology, frozenset()).roles
        examples = {term: role for term, role in named.items() if role.is_example and term not in roles}
        return cls(examples | roles, ontology.names, person)

    @classmethod
    def by_name(cls, ontology: Ontology, asked: frozenset[int]) -> Self:
        """Terms mean what those classes mean in a region file, but only `asked` outlines are scored."""
        meanings = {term: role_named(name) for term, name in ontology.names.items()}
        order = Role.CONTROL, Role.EXCLUDE, Role.STROMA_EXAMPLE, Role.TUMOR_EXAMPLE
        roles = {term: role for role in order for term in meanings if meanings[term] is role}
        return cls(roles, ontology.names, None, asked)

    def regions(self, drawn: Iterable[Annotation], reviewed: Iterable[Annotation] = ()) -> dict[int, Region]:
        """By annotation. The copy that a reviewer accepted, and may have redrawn, replaces its original."""
        latest = {annotation.parent or annotation.id: annotation for annotation in (*drawn, *reviewed)}
        found = {a.id: region for a in latest.values() if a.dimensions == 2 and (region := self._region(a))}
        if not self.asked:
            return found
        tumors = [region.geometry for region in found.values() if region.role is Role.INCLUDE]
        return {key: rest for key, region in found.items() if (rest := _around(tumors, region))}

    def contradictions(self, drawn: Iterable[Annotation]) -> Iterator[str]:
        for outline in drawn:
            if outline.id in self.asked and (terms := outline.terms & self.roles.keys()):
                yield (
                    f"Region {outline.id} has the term {self.names[min(terms)]}, but is scored as tumour. "
                    "To leave it out, remove any term Scored from it, and score another outline again."
                )

    def wanted(self) -> str:
        """What an image without regions lacks, to finish a sentence."""
        for term, role in self.roles.items():
            if role is Role.INCLUDE:
                return f"no outline with the term {self.names[term]}"
        return "no outline of yours without a term"

    def _region(self, outline: Annotation) -> Region | None:
        if any(is_own_output(self.names.get(term, "")) for term in outline.terms):
            return None
        if self.asked & {outline.id, outline.parent} or (not outline.terms and outline.user == self.person):
            return Region(outline.geometry, f"Region {outline.id}")
        for term, role in self.roles.items():
            if term in outline.terms:
                return Region(outline.geometry, f"{self.names[term]} {outline.id}", role)
        return None


def _around(tumors: Iterable[shapely.Geometry], region: Region) -> Region | None:
    """A tumour outline inside an outline of stroma is an island in it, not a part of it."""
    if region.role is not Role.EXCLUDE:
        return region
    islands = [tumor for tumor in tumors if (tumor & region.geometry).area >= _ISLAND_SHARE * tumor.area]
    islands = [tumor for tumor in islands if tumor.area < region.geometry.area]
    rest = region.geometry - shapely.union_all(islands) if islands else region.geometry
    return Region(rest, region.name, region.role) if rest.area else None


def annotated(regions: Iterable[Region], points_xy: NDArray[np.float64]) -> list[Region]:
    """The outlines that the points were drawn in: the small field, and not the tumour around it."""
    is_placed = np.zeros(len(points_xy), bool)
    chosen = []
    for region in sorted(regions, key=lambda region: region.geometry.area):
        if region.role is Role.INCLUDE:
            is_inside = shapely.intersects_xy(region.geometry, points_xy)
            if 2 * (is_inside & ~is_placed).sum() > is_inside.sum():
                chosen.append(region)
            is_placed |= is_inside
    return chosen


def clipped(regions: Iterable[Region], area: shapely.Geometry) -> list[Region]:
    parts = ((region, region.geometry & area) for region in regions)
    return [Region(part, region.name, region.role) for region, part in parts if part.area]
