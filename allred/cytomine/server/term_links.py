"""The terms on people's annotations: finding, adding and removing them."""

from collections.abc import Collection
from dataclasses import dataclass

from msgspec import Struct

from allred.cytomine.server.gateway import Gateway
from allred.cytomine.server.records import Domain, Listing

_COLUMNS = dict.fromkeys(("showBasic", "showMeta", "showTerm"), "true")


class _ByTerm(Struct):
    term: int
    user: list[int]
    id: int


class _Listed(Domain, frozen=True, kw_only=True):
    image: int
    user_by_term: list[_ByTerm]


@dataclass(frozen=True, order=True)
class Link:
    """One term on one annotation. If it is removed and given again, that is another link."""

    id: int
    annotation: int
    term: int
    image: int
    class_name: str
    users: tuple[int, ...]
    """Who gave the term."""

    @property
    def host(self) -> Domain:
        return Domain(id=self.annotation, class_name=self.class_name)

    @property
    def identity(self) -> tuple[int, int, int]:
        return self.id, self.annotation, self.term


def links(gateway: Gateway, project: int, terms: Collection[int], image: int | None = None) -> list[Link]:
    """Oldest first."""
    query = {"project": project, "image": image, "terms": ",".join(map(str, terms)), **_COLUMNS}
    return sorted(
        Link(given.id, row.id, given.term, row.image, row.class_name, tuple(given.user))
        for row in gateway.get("annotation.json", Listing[_Listed], query).collection
        for given in row.user_by_term
        if given.term in terms
    )


def add_link(gateway: Gateway, annotation: int, term: int) -> None:
    """One attempt."""
    body = {"userannotation": annotation, "term": term}
    gateway.create(f"annotation/{annotation}/term/{term}.json", body)


def remove_link(gateway: Gateway, link: Link) -> None:
    for user in link.users:
        gateway.delete(f"annotation/{link.annotation}/term/{link.term}/user/{user}.json")
