"""The service that finds people's requests, acknowledges them at once, and has them answered."""

import traceback
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

from msgspec import Struct

from allred.cytomine.request import Request
from allred.cytomine.server.gateway import Gateway
from allred.cytomine.server.records import Listing, Project, User
from allred.cytomine.server.term_links import Link
from allred.cytomine.viewer.answering import Answering, begun
from allred.cytomine.viewer.desk import Desk
from allred.cytomine.workspace import Workspace
from allred.errors import AllredError, unexpected

IMAGES_AT_ONCE = 3
_PROJECTS_AT_ONCE = 4
# A look follows each pause of the gateway, which is a second.
_PROJECTS_EVERY_LOOKS = 10
_LOOK_TIMEOUT_S = 20.0


class _Roles(Struct):
    admin: bool = False


class _Membership(Project, frozen=True, kw_only=True):
    current_user_roles: _Roles


class Watcher:
    """`projects` empty means all that the account manages. Setting `gateway.stopped` ends `run`."""

    def __init__(
        self, gateway: Gateway, request: Request, projects: Collection[int], log: Callable[[str], None]
    ) -> None:
        self._gateway, self._request, self._projects = gateway, request, set(projects)
        self._log = lambda text: log(gateway.credentials.scrubbed(text))
        self._desks: dict[int, Desk] = {}
        self._troubles: dict[str, str] = {}
        self._acknowledged: dict[tuple[int, int, int], int] = {}
        """The project of each open request."""
        self._finished: set[tuple[int, int, int]] = set()
        self._answering: dict[int, Answering] = {}
        """By image. One that the server interrupted stays, with whatever it has done."""
        self._running: dict[int, Future[None]] = {}

    def run(self) -> None:
        user = self._signed_in()
        looks = 0
        with ThreadPoolExecutor(IMAGES_AT_ONCE) as workers, ThreadPoolExecutor(_PROJECTS_AT_ONCE) as lookers:
            quick = self._twin(attempts=1)
            quick.timeout_s = min(quick.timeout_s, _LOOK_TIMEOUT_S)
            while user and not self._gateway.stopped.is_set():
                if looks % _PROJECTS_EVERY_LOOKS == 0 or quick.has_met_outage:
                    quick.has_met_outage = False
                    self._find_projects(quick, user, is_first=not looks)
                # Before the look, so that a request that closes during it is not taken for a new one.
                self._collect()
                found = dict(zip(self._desks, lookers.map(self._look, self._desks.values()), strict=True))
                self._start(found, workers)
                looks += 1
                self._gateway.stopped.wait(self._gateway.first_pause_s)

    def _signed_in(self) -> User | None:
        """A server that is still starting is waited for. Wrong keys are not."""
        while not self._gateway.stopped.is_set():
            self._gateway.has_met_outage = False
            try:
                return self._gateway.sign_in(User)
            except AllredError as error:
                if not (self._gateway.has_met_outage or self._gateway.stopped.is_set()):
                    raise
                self._trouble("Cytomine", f"{error} Waiting for it.")
        return None

    def _find_projects(self, gateway: Gateway, user: User, is_first: bool) -> None:
        managed = None
        with self._carrying_on("Cytomine"):
            query = {"withCurrentUserRoles": "true"}
            listing = gateway.get("project.json", Listing[_Membership], query).collection
            managed = {
                project.id: Workspace(gateway, user, project, replace(self._request, project=project.id))
                for project in listing
                if project.current_user_roles.admin and (project.id in self._projects or not self._projects)
            }
        if managed is None:
            self._desks = {} if gateway.has_met_outage else self._desks
            return
        if is_first and (missing := ", ".join(map(str, sorted(self._projects - managed.keys())))):
            raise AllredError(
                f"{user.username} is no manager of project {missing}. Make it one, in Cytomine."
            )
        if is_first and not managed:
            self._log(f"{user.username} manages no project yet. Make it a manager of those to serve.")
        served, self._desks = self._desks, {}
        for project_id, workspace in managed.items():
            with self._carrying_on(f"Project {project_id}"):
                self._desks[project_id] = Desk.open(workspace)
                if project_id not in served:
                    self._log(f"Watching project {project_id}.")

    def _look(self, desk: Desk) -> list[Link] | None:
        with self._carrying_on(f"The requests of project {desk.workspace.project.id}"):
            requests = desk.requests()
            for request in requests:
                if request.identity not in self._acknowledged:
                    with self._carrying_on(f"Outline {request.annotation}"):
                        self._acknowledge(desk, request)
            return requests
        return None

    def _acknowledge(self, desk: Desk, request: Link) -> None:
        self._acknowledged[request.identity] = desk.workspace.project.id
        if desk.receipt(request).has_succeeded is None:
            waits = request.image in self._running or len(self._running) >= IMAGES_AT_ONCE
            desk.tell(request, begun(desk.ask_of(request)) + " It waits for an earlier request." * waits)

    def _start(self, found: dict[int, list[Link] | None], workers: ThreadPoolExecutor) -> None:
        waiting = defaultdict(list)
        listed = sorted((link, project) for project, links in found.items() for link in links or ())
        for link, project in listed:
            if link.identity not in self._finished and link.image not in self._running:
                waiting[link.image, project].append(link)
        for (image, project), requests in waiting.items():
            if len(self._running) >= IMAGES_AT_ONCE:
                break
            desk = self._desks[project]
            alike = [each for each in requests if desk.ask_of(each) is desk.ask_of(requests[0])]
            interrupted = self._answering.get(image)
            if not interrupted or not set(interrupted.requests) <= set(requests):
                self._answering[image] = Answering(desk, alike, self._log)
            self._running[image] = workers.submit(self._answer, self._answering[image], desk)
        still_open = {link.identity for link, _ in listed}
        for identity, project in list(self._acknowledged.items()):
            if found.get(project) is not None and identity not in still_open:
                del self._acknowledged[identity]
                self._finished.discard(identity)

    def _answer(self, answering: Answering, desk: Desk) -> None:
        gateway = self._twin()
        try:
            answering.run(desk.through(gateway))
        except AllredError as error:
            if gateway.has_met_outage or gateway.stopped.is_set():
                raise
            answering.give_up(str(error))
        except Exception as error:
            self._log(traceback.format_exc())
            answering.give_up(unexpected(error))

    def _collect(self) -> None:
        for image, future in list(self._running.items()):
            if not future.done():
                continue
            del self._running[image]
            if fault := future.exception():
                self._log(f"The work on image {image} was interrupted, and will be resumed. {fault}")
                continue
            requests = self._answering.pop(image).requests
            self._finished.update({request.identity for request in requests} & self._acknowledged.keys())

    def _twin(self, attempts: int | None = None) -> Gateway:
        twin = self._gateway.twin(attempts)
        twin.stopped = self._gateway.stopped
        return twin

    @contextmanager
    def _carrying_on(self, subject: str) -> Iterator[None]:
        """Say each trouble once, and its end."""
        try:
            yield
        except AllredError as error:
            self._trouble(subject, str(error))
        except Exception:
            self._trouble(subject, traceback.format_exc())
        else:
            if self._troubles.pop(subject, None):
                self._log(f"{subject}: well again.")

    def _trouble(self, subject: str, message: str) -> None:
        if self._troubles.get(subject) != message and not self._gateway.stopped.is_set():
            self._log(f"{subject}: {message}")
        self._troubles[subject] = message
