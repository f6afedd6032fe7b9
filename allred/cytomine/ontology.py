"""The project's terms: those that a person picked, and the four for the grades."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from itertools import count

from allred.cytomine.request import COLOURS, CORE, TermChoice
from allred.cytomine.server.faults import Refused
from allred.cytomine.server.records import Listing, Term
from allred.cytomine.workspace import Workspace
from allred.errors import AllredError
from allred.regions.areas import COUNTED_AS_TUMOR
from allred.report.files import TUMOR_AREA_COLOUR
from allred.scoring import GRADE_COLOURS, GRADE_NAMES, Grade

GRADE_TERM_NAMES = {grade: f"{grade.name} ({GRADE_NAMES[grade]})" for grade in Grade}
_KNOWN_NAMES = list(GRADE_TERM_NAMES.values()), [grade.name for grade in Grade], list(GRADE_NAMES.values())
_PAGE = 500


class Ontology:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.names = self._listed()
        """Of each term, by id."""
        self.planned: dict[str, None] = {}
        """The terms that a dry run would have created."""

    def picked(self, choice: TermChoice) -> int | None:
        if choice is None:
            return None
        term = self._named(choice) if isinstance(choice, str) else None
        term = term or next((term for term in self.names if str(term) == str(choice)), None)
        if term is None:
            raise AllredError(
                f"The project has no term {choice}. Its terms: {', '.join(self.names.values()) or 'none'}."
            )
        return term

    def existing_grade_terms(self) -> list[int] | None:
        """For N, W, M and S: the picked terms, or ours, or a full set under customary names."""
        request = self._workspace.request
        if any(request.grade_terms):
            if picked := _full_set(map(self.picked, request.grade_terms)):
                return picked
            raise AllredError(f"Give four different terms in {request.wording.grade_terms}, or none.")
        sets = (_full_set(map(self._named, names)) for names in _KNOWN_NAMES)
        return next(filter(None, sets), None)

    def grade_terms(self) -> list[int]:
        remedy = f"choose existing terms with {self._workspace.request.wording.grade_terms}"
        colours = {GRADE_TERM_NAMES[grade]: GRADE_COLOURS[grade] for grade in Grade}
        return self.existing_grade_terms() or self.ensured(colours, remedy)

    def tumor_outline_term(self) -> int | None:
        """None for an account that may not create it. A score does not depend on it."""
        with suppress(AllredError):
            return self.ensured({COUNTED_AS_TUMOR: TUMOR_AREA_COLOUR}, "")[0]
        return None

    def core_term(self) -> int:
        return self.ensured({CORE: COLOURS[CORE]}, "to create them")[0]

    def ensured(self, colours: Mapping[str, str], remedy: str) -> list[int]:
        """The terms of these names, created with their colours where they are missing."""
        if self._workspace.project.ontology is None:
            raise AllredError(
                "The project has no ontology for the terms. Ask a project manager to give it one."
            )
        if self._workspace.request.dry_run:
            self.planned |= dict.fromkeys(name for name in colours if not self._named(name))
            return [self._named(name) or -number for number, name in enumerate(colours, 1)]
        try:
            self._workspace.gateway.retried(partial(self._create, colours))
        except Refused as refusal:
            if refusal.status != HTTPStatus.FORBIDDEN:
                raise
            raise AllredError(
                f"This account may not create the terms {', '.join(colours)}. "
                f"Ask a project manager to run this once, or {remedy}."
            ) from None
        return [term for name in colours if (term := self._named(name))]

    def _create(self, colours: Mapping[str, str]) -> None:
        if all(map(self._named, colours)):
            return
        self.names = self._listed()
        ontology = self._workspace.project.ontology
        for name, colour in colours.items():
            if not self._named(name):
                body = {"name": name, "color": colour, "ontology": ontology}
                self._workspace.gateway.create("term.json", body)
        self.names = self._listed()
        if not all(map(self._named, colours)):
            # The newest servers refuse with status 200 and no term.
            raise Refused("No term was created.", HTTPStatus.FORBIDDEN)

    def all_named(self, name: str) -> list[int]:
        """The newest servers allow a name twice."""
        wanted = name.strip().casefold()
        return [term for term, known in self.names.items() if known.strip().casefold() == wanted]

    def _named(self, name: str) -> int | None:
        return min(self.all_named(name), key=lambda term: (self.names[term] != name, term), default=None)

    def _listed(self) -> dict[int, str]:
        names: dict[int, str] = {}
        ontology = self._workspace.project.ontology
        # Only the newest servers page by `page` and `size`; the others send everything each time.
        for page in count() if ontology else ():
            listing = self._workspace.gateway.get(
                f"ontology/{ontology}/term.json", Listing[Term], {"page": page, "size": _PAGE}
            )
            known = len(names)
            names |= {term.id: term.name for term in listing.collection}
            if len(names) == known or len(listing.collection) != _PAGE:
                break
        return names


def _full_set(terms: Iterable[int | None]) -> list[int] | None:
    found = [term for term in terms if term]
    return found if len(found) == len(set(found)) == len(Grade) else None
