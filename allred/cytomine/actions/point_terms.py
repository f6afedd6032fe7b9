"""What the terms on a point say about its nucleus."""

from collections.abc import Mapping, Sequence

import shapely

from allred.cytomine.request import COLOURS
from allred.cytomine.server.annotations import Annotation
from allred.errors import AllredError
from allred.regions.areas import Role
from allred.regions.roles import role_named
from allred.scoring import Grade
from allred.tables.labels import UNKNOWN, Label, parse_label
from allred.tables.point_set import Points


class Labeller:
    def __init__(self, names: Mapping[int, str], grade_terms: Sequence[int] | None) -> None:
        """A term's name gives its meaning, unless it is one of the four that were used for the grades."""
        self._names = names
        self._labels = {term: _label_named(name) for term, name in names.items()}
        self._requests = {term for term, name in names.items() if name in COLOURS}
        for grade, term in zip(Grade, grade_terms or (), strict=False):
            self._labels[term] = Label(int(grade), int(grade is not Grade.N))

    def label(self, annotation: Annotation, original: int | None = None) -> Label:
        """People often add the new grade without removing ours, so `original` yields to any other."""
        label: Label | None = Label()
        for term in annotation.terms - {original}:
            label = label and label.joined(self._labels.get(term, Label()))
        if label is None:
            terms = " and ".join(sorted(self._names.get(term, str(term)) for term in annotation.terms))
            raise AllredError(
                f"Annotation {annotation.id} has the terms {terms}, and shows as a white dot. "
                "Remove the wrong one."
            )
        if original in annotation.terms:
            return label.joined(self._labels.get(original, Label())) or label
        return label

    def is_only_a_request(self, annotation: Annotation) -> bool:
        return bool(annotation.terms) and annotation.terms <= self._requests

    def unknown_terms(self, annotations: Sequence[Annotation]) -> list[str]:
        terms = {term for annotation in annotations for term in annotation.terms} - self._requests
        return sorted(self._names.get(t, str(t)) for t in terms if is_silent(self._labels.get(t, Label())))

    def points(self, annotations: Sequence[Annotation]) -> Points:
        """Each point of a MultiPoint counts."""
        xy, owners = shapely.get_coordinates([each.geometry for each in annotations], return_index=True)
        labels = [self.label(annotation) for annotation in annotations]
        return Points.labelled(xy[:, 0], xy[:, 1], [labels[owner] for owner in owners])


def _label_named(name: str) -> Label:
    """A term that leaves an outline out leaves a nucleus out too."""
    return parse_label(name) or (Label(tumor=0) if role_named(name) is Role.EXCLUDE else Label())


def is_silent(label: Label) -> bool:
    return all(part == UNKNOWN for part in label)
