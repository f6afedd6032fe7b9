"""People's outlines as regions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import shapely
from numpy.typing import NDArray

from allred.cytomine.ontology import Ontology
from allred.cytomine.request import COLOURS
from allred.cytomine.server.annotations import Annotation
from allred.cytomine.workspace import Workspace
from allred.errors import AllredError
from allred.regions.areas import (
    Region,
    Role,
    has_role,
    is_own_output,
    lies_inside,
    polygons_of,
    with_islands_cut_out,
)
from allred.regions.outlines import RegionFileError
from allred.regions.roles import FIRST_WINS, NoRole, Vocabulary, check_none_is_around_tumor, is_stain

# Of an outline whose term is unknown: less than this in the scored area is a hand that slipped.
_GRAZING_SHARE = 0.02


@dataclass(frozen=True)
class RegionTerms:
    roles: Mapping[int, Role]
    """By term. An outline with several takes the first role."""
    names: dict[int, str]
    person: int | None
    """Whose outlines are tumour without a term. None when a term was chosen, or outlines were asked for."""
    asked: frozenset[int] = frozenset()
    """Outlines that are tumour whatever their terms."""
    vocabulary: Vocabulary = field(default_factory=Vocabulary)

    @classmethod
    def of(cls, workspace: Workspace, ontology: Ontology) -> Self:
        """Terms mean what they mean in a region file, but for those that the request chooses."""
        request = workspace.request
        vocabulary = Vocabulary(request.settings.meanings, request.wording.meanings)
        # An outline that asks for an array says nothing of what is tumour in the cores that it cuts.
        if request.outlines and not request.is_array:
            return cls.by_name(ontology, request.outlines, vocabulary)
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
        roles = _roles(ontology, vocabulary, {term: role for role, term in terms.items()}, person is not None)
        return cls(roles, ontology.names, person, vocabulary=vocabulary)

    @classmethod
    def by_name(cls, ontology: Ontology, asked: frozenset[int], vocabulary: Vocabulary | None = None) -> Self:
        """Only `asked` outlines are scored."""
        vocabulary = vocabulary or Vocabulary()
        return cls(_roles(ontology, vocabulary, {}, False), ontology.names, None, asked, vocabulary)

    def regions(self, drawn: Iterable[Annotation], reviewed: Iterable[Annotation] = ()) -> dict[int, Region]:
        """By annotation. A person's own outlines of the tumour are not pooled with a colleague's."""
        outlines = _latest(drawn, reviewed)
        found = {outline.id: region for outline in outlines if (region := self._region(outline))}
        own = {outline.id for outline in outlines if outline.user == self.person} & found.keys()
        if has_role((found[key] for key in own), Role.INCLUDE):
            found = {key: each for key, each in found.items() if key in own or each.role is not Role.INCLUDE}
        return dict(zip(found, with_islands_cut_out(found.values()), strict=True))

    def to_score(self, drawn: Sequence[Annotation], reviewed: Sequence[Annotation]) -> dict[int, Region]:
        """As `regions`, but refuses to count as tumour what someone has given a term that is not known.

        Outlines drawn for other purposes, beside the scored area or around it, change nothing.
        """
        regions, outlines = self.regions(drawn, reviewed), _latest(drawn, reviewed)
        tumors = [region.geometry for region in regions.values() if region.role is Role.INCLUDE]
        apart = [each.geometry for each in regions.values() if each.role in (Role.EXCLUDE, Role.CONTROL)]
        try:
            for outline in outlines:
                if outline.id not in regions and (term := self._unknown_term(outline)):
                    area = polygons_of(outline.geometry)
                    counted = area - shapely.union_all(apart)
                    if tumors:
                        crossed = np.array(tumors)[~lies_inside(np.array(tumors), area)]
                        counted &= shapely.union_all(crossed)
                    if counted.area > _GRAZING_SHARE * min(each.area for each in [area, *tumors]):
                        raise self.vocabulary.unknown(term, f"an outline, {outline.id}, with the term")
            if self.person is not None:
                scored = [(o, regions[o.id]) for o in outlines if o.id in regions]
                check_none_is_around_tumor(
                    [
                        (r.name, r.geometry, r.role if o.terms & self.roles.keys() else NoRole.UNSPECIFIED)
                        for o, r in scored
                    ]
                )
        except RegionFileError as error:
            raise AllredError(f"It {error}") from None
        return regions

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
            if role is Role.INCLUDE and self.person is None:
                return f"no outline with the term {self.names[term]}"
        return "no outline of yours without a term, and none with the term Tumor"

    def _region(self, outline: Annotation) -> Region | None:
        names = [self.names.get(term, str(term)) for term in outline.terms]
        if any(map(is_own_output, names)):
            return None
        is_bare = all(self.vocabulary.meaning(name) is NoRole.UNSPECIFIED for name in names)
        is_bare &= not outline.terms & self.roles.keys()
        if self.asked & {outline.id, outline.parent} or (is_bare and outline.user == self.person):
            return Region(outline.geometry, f"Region {outline.id}")
        for term, role in self.roles.items():
            if term in outline.terms:
                return Region(outline.geometry, f"{self.names[term]} {outline.id}", role)
        return None

    def _unknown_term(self, outline: Annotation) -> str | None:
        """One known term settles an outline, so that a second term can answer a refusal in the viewer."""
        names = sorted(self.names.get(term, str(term)) for term in outline.terms)
        meanings = [self.vocabulary.meaning(name) for name in names]
        if any(meaning not in (None, NoRole.UNSPECIFIED) for meaning in meanings):
            return None
        unknown = (name for name, meaning in zip(names, meanings, strict=True) if meaning is None)
        return next((name for name in unknown if name not in COLOURS and not is_stain(name)), None)


def _roles(
    ontology: Ontology, vocabulary: Vocabulary, chosen: Mapping[int, Role], with_tumor: bool
) -> dict[int, Role]:
    named = {term: vocabulary.meaning(name) for term, name in ontology.names.items()}
    meanings = {term: each for term, each in named.items() if with_tumor or each is not Role.INCLUDE} | dict(
        chosen
    )
    return {
        term: role
        for role in FIRST_WINS
        if isinstance(role, Role)
        for term in meanings
        if meanings[term] is role
    }


def _latest(drawn: Iterable[Annotation], reviewed: Iterable[Annotation]) -> list[Annotation]:
    """The copy that a reviewer accepted, and may have redrawn, replaces its original."""
    latest = {annotation.parent or annotation.id: annotation for annotation in (*drawn, *reviewed)}
    return [annotation for annotation in latest.values() if annotation.dimensions == 2]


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
