"""People's outlines as regions."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely
from numpy.typing import NDArray

from allred.cytomine.server.annotations import Annotation
from allred.cytomine.terms import Ontology
from allred.cytomine.workspace import Workspace
from allred.errors import AllredError
from allred.regions import Region, Role


@dataclass(frozen=True)
class RegionTerms:
    terms: dict[Role, int]
    """An outline with several of these takes the first role."""
    names: dict[int, str]
    person: int

    @classmethod
    def of(cls, workspace: Workspace, ontology: Ontology) -> Self:
        request = workspace.request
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
        return cls(terms, ontology.names, workspace.person)

    def regions(self, drawn: Iterable[Annotation], reviewed: Iterable[Annotation] = ()) -> dict[int, Region]:
        """By annotation. The copy that a reviewer accepted, and may have redrawn, replaces its original."""
        latest = {annotation.parent or annotation.id: annotation for annotation in (*drawn, *reviewed)}
        return {
            annotation.id: Region(annotation.geometry, f"{self._kind(role)} {annotation.id}", role)
            for annotation in latest.values()
            if annotation.dimensions == 2 and (role := self._role(annotation))
        }

    def wanted(self) -> str:
        """What an image without regions lacks, to finish a sentence."""
        if Role.INCLUDE in self.terms:
            return f"no outline with the term {self._kind(Role.INCLUDE)}"
        return "no outline of yours without a term"

    def _role(self, annotation: Annotation) -> Role | None:
        if annotation.terms or Role.INCLUDE in self.terms:
            return next((role for role, term in self.terms.items() if term in annotation.terms), None)
        return Role.INCLUDE if annotation.user == self.person else None

    def _kind(self, role: Role) -> str:
        return self.names[self.terms[role]] if role in self.terms else "Region"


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
