"""One project's requests: its terms, and what is written on an outline that has asked for something.

The server is the only memory. A request is open for as long as its term is on the outline.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Self

from msgspec import Struct

from allred.cytomine.ontology import Ontology
from allred.cytomine.request import COLOURS, DONE, FAILED, MARKERS, SCORED, Ask
from allred.cytomine.server.faults import Refused, spares_other_routes
from allred.cytomine.server.gateway import Gateway
from allred.cytomine.server.metadata import Metadata
from allred.cytomine.server.records import Listing
from allred.cytomine.server.term_links import Link, add_link, links, remove_link
from allred.cytomine.workspace import Workspace
from allred.errors import AllredError
from allred.regions.areas import Role
from allred.regions.roles import NoRole, Vocabulary

_TITLE = "Allred request:"
# The viewer hides a property whose key starts so.
_RECEIPT = "@allred"
_REGION_TERMS = {
    Role.EXCLUDE: ("Exclude", "#555555"),
    Role.CONTROL: ("Control", "#00B8B8"),
    Role.TUMOR_EXAMPLE: ("Tumor example", "#F0A0F0"),
    Role.STROMA_EXAMPLE: ("Stroma example", "#B4D2A0"),
    NoRole.NOTE: ("Note", "#F0F0F0"),
}


@dataclass(frozen=True)
class Receipt:
    """How far a request has come, kept on its outline so that a restart neither repeats nor forgets it."""

    attempts: int = 0
    has_succeeded: bool | None = None
    """None until it is answered."""


@dataclass(frozen=True)
class Desk:
    workspace: Workspace
    ontology: Ontology

    @classmethod
    def open(cls, workspace: Workspace) -> Self:
        """Create the terms that are missing."""
        ontology = Ontology(workspace)
        roles = set(map(Vocabulary().meaning, ontology.names.values()))
        for_regions = dict(term for role, term in _REGION_TERMS.items() if role not in roles)
        ontology.ensured(COLOURS | for_regions, "make this account a manager of the project")
        ontology.grade_terms()
        ontology.tumor_outline_term()
        _show_layer(workspace)
        return cls(workspace, ontology)

    def through(self, gateway: Gateway) -> Self:
        return replace(self, workspace=replace(self.workspace, gateway=gateway))

    def requests(self) -> list[Link]:
        return self.links(*Ask)

    def ask_of(self, request: Link) -> Ask:
        return next(ask for ask in Ask if request.term in self.ontology.all_named(ask))

    def links(self, *names: str, image: int | None = None) -> list[Link]:
        terms = [term for name in names for term in self.ontology.all_named(name)]
        return links(self.workspace.gateway, self.workspace.project.id, terms, image)

    def tell(self, request: Link, text: str | None) -> None:
        with _if_possible():
            self._metadata(request).describe(_TITLE, text)

    def receipt(self, request: Link) -> Receipt:
        with _if_possible():
            for each in self._metadata(request).properties():
                if each.key == self._receipt_key(request):
                    link, _, state = (each.value or "").partition(" ")
                    if link == str(request.id):
                        answer = {"done": True, "failed": False}.get(state)
                        return Receipt(int(state) if state.isdecimal() else 0, answer)
        return Receipt()

    def keep(self, request: Link, receipt: Receipt | None) -> None:
        key, metadata = self._receipt_key(request), self._metadata(request)
        with _if_possible():
            old = [each for each in metadata.properties() if each.key == key]
            if receipt is not None:
                state = {True: "done", False: "failed", None: receipt.attempts}[receipt.has_succeeded]
                value = f"{request.id} {state}"
                if old:  # in one step, so that there is a receipt at every moment
                    self.workspace.gateway.retried(lambda: metadata.change_property(old[0], key, value))
                else:
                    self.workspace.gateway.retried(lambda: metadata.add_properties({key: value}))
            for each in old[receipt is not None :]:
                metadata.delete_property(each)

    def close(self, request: Link, has_succeeded: bool) -> None:
        """Exchange the request's term for its answer. Safe to repeat."""
        gateway, ask = self.workspace.gateway, self.ask_of(request)
        answers = [*SCORED.values(), DONE, FAILED]

        def on_the_outline(*names: str) -> list[Link]:
            return [each for each in self.links(*names, image=request.image) if each.host == request.host]

        def answer() -> None:
            if has_succeeded and ask in MARKERS:
                due: str | None = SCORED[ask]
            else:
                terms = gateway.get(f"annotation/{request.annotation}.json", _Termed).term
                stale = {link.term for link in on_the_outline(DONE, FAILED)}
                is_bare = not set(terms or ()) - stale - {request.term}
                due = (DONE if has_succeeded else FAILED) if is_bare else None
            if due and not on_the_outline(due):
                add_link(gateway, request.annotation, min(self.ontology.all_named(due)))
            replaced = answers if due in SCORED.values() else [DONE, FAILED]
            for link in on_the_outline(*(name for name in replaced if name != due)):
                remove_link(gateway, link)

        def is_open() -> bool:
            """The term may have been taken back. Given again, or by someone else too, it asks anew."""
            return any(link.identity == request.identity for link in on_the_outline(ask))

        try:
            if is_open():
                with _if_possible():
                    gateway.retried(answer)
                remove_link(gateway, request)
            if is_open():
                raise AllredError("Cytomine keeps it.")
        except Refused as refusal:
            if not refusal.is_absence:  # the outline was deleted
                raise
        self.keep(request, None)

    def _metadata(self, request: Link) -> Metadata:
        return Metadata(self.workspace.gateway, request.host)

    def _receipt_key(self, request: Link) -> str:
        return f"{_RECEIPT} {self.ask_of(request)}"


def _show_layer(workspace: Workspace) -> None:
    """Make the viewer open our layer with each image, unless a manager has decided about that."""
    gateway, project, user = workspace.gateway, workspace.project.id, workspace.user.id
    # The monorepo's viewer shows everyone's annotations in each layer, and would draw them twice.
    if gateway.is_monorepo:
        return
    path = f"project/{project}/defaultlayer.json"
    with suppress(AllredError):  # the reader can add the layer
        if all(layer.user != user for layer in gateway.get(path, Listing[_Layer]).collection):
            gateway.create(path, {"project": project, "user": user, "hideByDefault": False})


class _Layer(Struct):
    user: int


class _Termed(Struct):
    term: list[int] | None = None


@contextmanager
def _if_possible() -> Iterator[None]:
    """A broken route or a deleted outline must not keep a request open."""
    try:
        yield
    except AllredError as fault:
        if not spares_other_routes(fault):
            raise
