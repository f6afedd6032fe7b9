"""The terms on people's annotations: finding, adding and removing them."""

from collections.abc import Collection
from dataclasses import dataclass

from msgspec import Struct, field

from allred.cytomine.server.gateway import Gateway
from allred.cytomine.server.records import Domain, Listing

_COLUMNS = dict.fromkeys(("showBasic", "showMeta", "showTerm"), "true")


class _ByTerm(Struct):
    term: int
    user: list[int]
    id: int = 0


class _Listed(Domain, frozen=True, kw_only=True):
    class_name: str = field(name="class", default="")
    image: int
    user: int
    term: tuple[int, ...] = ()
    user_by_term: list[_ByTerm] | None = None


@dataclass(frozen=True, order=True)
class Link:
    """One term on one annotation. If it is removed and given again, that is another link."""

    id: int
    """0 on a server that does not say."""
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
    found = []
    for row in gateway.get("annotation.json", Listing[_Listed], query).collection:
        class_name = row.class_name or gateway.get(f"annotation/{row.id}.json", Domain).class_name
        for given in row.user_by_term or [_ByTerm(term, [row.user]) for term in row.term]:
            if given.term in terms:
                found.append(Link(given.id, row.id, given.term, row.image, class_name, tuple(given.user)))
    return sorted(found)


def add_link(gateway: Gateway, annotation: int, term: int) -> None:
    """One attempt."""
    body = {"userannotation": annotation, "term": term}
    gateway.create(f"annotation/{annotation}/term/{term}.json", body)


def remove_link(gateway: Gateway, link: Link) -> None:
    for user in link.users:
        gateway.delete(f"annotation/{link.annotation}/term/{link.term}/user/{user}.json")
    if not link.id:  # such a server does not say who gave it either, and without a user it means us
        gateway.delete(f"annotation/{link.annotation}/term/{link.term}.json")
