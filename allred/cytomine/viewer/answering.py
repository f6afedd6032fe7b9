"""Doing what some outlines of one image ask for, once, and telling them how it went."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import shapely

from allred.cytomine.actions.batch import Batch, Outcome
from allred.cytomine.actions.edit_dots import edit_dots
from allred.cytomine.actions.rescore import rescore
from allred.cytomine.actions.score import score
from allred.cytomine.request import ARRAYS, CORE, MARKERS, SCORED, Ask
from allred.cytomine.server.metadata import Metadata
from allred.cytomine.server.records import Image
from allred.cytomine.server.term_links import Link
from allred.cytomine.viewer.desk import Desk, Receipt
from allred.cytomine.viewer.own_score import typed_score
from allred.cytomine.workspace import Workspace
from allred.errors import AllredError
from allred.overrides import Decision, Step

MOST_ATTEMPTS = 3
_OVERRIDING = Ask.LIFT, Ask.OWN_SCORE, Ask.UNDO
_RESCORING = Ask.RESCORE, *_OVERRIDING
_PROGRESS_EVERY_S = 15.0
_INTERRUPTED = (
    f"The work was interrupted {MOST_ATTEMPTS} times, by the server or for lack of memory. Try a smaller "
    "outline, or ask your administrator to look at the log of `allred cytomine watch`."
)


def begun(ask: Ask) -> str:
    return f"Work has begun on {ask}."


@dataclass
class Answering:
    """`requests` are on one image, and ask for the same."""

    desk: Desk
    requests: Sequence[Link]
    log: Callable[[str], None]
    _outcomes: dict[Link, Outcome] = field(default_factory=dict)
    _last_progress: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        self._ask = self.desk.ask_of(self.requests[0])
        self._due: Sequence[Link] = ()

    def run(self, desk: Desk) -> None:
        """Raises if the server is away, or on a stop. Run it again then: what is done is not repeated."""
        self.desk = desk
        receipts = {request: desk.receipt(request) for request in self.requests}
        due = []
        for request, receipt in receipts.items():
            if request in self._outcomes or receipt.has_succeeded is not None:
                continue
            if problem := _INTERRUPTED if receipt.attempts >= MOST_ATTEMPTS else self._objection(request):
                self._outcomes[request] = Outcome(f"Image {request.image}", problem, has_failed=True)
                self.report(self._outcomes[request])
            else:
                due.append(request)
        # Overrides on an array concern different cores.
        are_apart = self._ask in _OVERRIDING and len(due) > 1 and desk.links(CORE, image=due[0].image)
        for group in [[request] for request in due] if are_apart else filter(None, [due]):
            self._outcomes |= dict.fromkeys(group, self._attempted(group, receipts))
        for request, receipt in receipts.items():
            if receipt.has_succeeded is None:
                outcome = self._outcomes[request]
                desk.tell(request, self._reply(request, outcome))
                receipt = Receipt(has_succeeded=outcome.has_score or not outcome.has_failed)
                desk.keep(request, receipt)
            desk.close(request, bool(receipt.has_succeeded))

    def give_up(self, reason: str) -> None:
        """When not even the failure could be recorded. The service does not return to these requests."""
        for request in self.requests:
            text = f"The term {self._ask} could not be answered or removed. {reason} Remove it yourself."
            self.log(f"Outline {request.annotation}: {text}")
            with suppress(AllredError):
                self.desk.tell(request, text)

    def _attempted(self, due: Sequence[Link], receipts: Mapping[Link, Receipt]) -> Outcome:
        desk, gateway = self.desk, self.desk.workspace.gateway
        for request in due:
            desk.keep(request, Receipt(receipts[request].attempts + 1))
            desk.tell(request, begun(self._ask))
        self._due = due
        outcome = self._done(due)
        if outcome.has_failed and gateway.stopped.is_set():
            with suppress(AllredError):  # an orderly stop is no fault of the request
                for request in due:
                    desk.through(gateway.twin(attempts=1)).keep(request, receipts[request])
        if outcome.has_failed and (gateway.has_met_outage or gateway.stopped.is_set()):
            raise AllredError(outcome.message)
        return outcome

    def _done(self, due: Sequence[Link]) -> Outcome:
        old, image = self.desk.workspace, due[0].image
        outlines = {request.annotation for request in due}
        request = replace(old.request, images=(image,), reads_all_layers=True)
        if marker := MARKERS.get(self._ask):
            # The image's score pools them all, and its layer holds the dots of all.
            outlines |= {link.annotation for link in self.desk.links(SCORED[self._ask], image=image)}
            request = replace(
                request, settings=replace(request.settings, marker=marker), is_array=self._ask in ARRAYS
            )
        batch = Batch(old, self)
        with batch.failing_alone(f"Image {image}"):
            # Opened anew, since the project may have been blinded a moment ago.
            batch.workspace = Workspace.open(
                old.gateway, old.user, replace(request, outlines=frozenset(outlines))
            )
            if self._ask in _RESCORING:
                rescore(batch, self._decision(batch.workspace, due))
            else:
                (edit_dots if self._ask is Ask.EDIT_DOTS else score)(batch)
        return batch.outcomes[-1]

    def _decision(self, workspace: Workspace, due: Sequence[Link]) -> Decision | None:
        if self._ask is Ask.RESCORE:
            return None
        names = {member.id: member.username for member in workspace.members}
        askers = dict.fromkeys(user for request in due for user in request.users)
        by = " and ".join(names.get(user) or f"user {user}" for user in askers)
        if self._ask is not Ask.OWN_SCORE:
            return Decision(Step.LIFT if self._ask is Ask.LIFT else Step.UNDO, by)
        own, reason = typed_score(Metadata(workspace.gateway, request.host) for request in due)
        return Decision(own, by, reason)

    def _objection(self, request: Link) -> str | None:
        desk = self.desk
        if self._ask not in (*_RESCORING, *ARRAYS) and not self._encloses_an_area(request):
            return "This is a point or a line. Give the term to a closed outline."
        if self._ask not in MARKERS:
            return None
        [other_ask] = [a for a in MARKERS if a is not self._ask and (a in ARRAYS) == (self._ask in ARRAYS)]
        asking_both = [
            link for link in desk.links(other_ask, image=request.image) if link.host == request.host
        ]
        if asking_both:
            return f"This outline also has the term {other_ask}, which is done instead."
        if self._ask in ARRAYS:
            return None
        ours = {each.annotation for each in self.requests}
        if any(link.annotation not in ours for link in desk.links(SCORED[other_ask], image=request.image)):
            return (
                f"Another outline on this image has the term {SCORED[other_ask]}, and an image has one "
                f"marker. Give this one {other_ask}, or remove {SCORED[other_ask]} from the others."
            )
        return None

    def _encloses_an_area(self, request: Link) -> bool:
        found = self.desk.workspace.gateway.get_if_there(f"annotation/{request.annotation}.json", dict)
        return bool(found and shapely.from_wkt(found["location"], on_invalid="fix").area)

    def _reply(self, request: Link, outcome: Outcome) -> str | None:
        if request.annotation in outcome.described:
            return None
        when = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
        if outcome.has_failed and not outcome.has_score:
            return f"{self._ask} failed, {when}. {outcome.message} To try again, add the term {self._ask}."
        notes = [note for note in outcome.notes if note not in outcome.message]
        cautions = [] if outcome.has_failed else outcome.details
        return " ".join(dict.fromkeys([f"{self._ask} done, {when}.", outcome.message, *cautions, *notes]))

    # What follows makes this the `Shell` of the batch.

    def progress(self, share: float, step: str) -> None:
        if time.monotonic() - self._last_progress >= _PROGRESS_EVERY_S:
            desk = self.desk.through(self.desk.workspace.gateway.twin(attempts=1))
            for request in self._due:
                with suppress(AllredError):  # a lost update is not worth a retry
                    desk.tell(request, f"{begun(self._ask)} {step}, {share:.0%}.")
            self._last_progress = time.monotonic()

    def report(self, outcome: Outcome) -> None:
        self.log(f"{self._ask}, {outcome.text()}")

    def rescue(self, image: Image, files: Mapping[str, bytes]) -> str:
        """A service would fill its disk, and the request can be made again."""
        return ""
