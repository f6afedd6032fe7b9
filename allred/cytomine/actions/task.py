"""The part of scoring an image that only reads from the server, so that it can run on any machine."""

from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import msgspec

from allred.cytomine.actions.models import unpacked
from allred.cytomine.ontology import Ontology
from allred.cytomine.publish.attachments import Files, result_files, save_run
from allred.cytomine.publish.board import Board
from allred.cytomine.publish.ledger import Published
from allred.cytomine.publish.properties import Edition
from allred.cytomine.publish.publishing import Publication
from allred.cytomine.server.credentials import KEY_VARIABLES, Credentials
from allred.cytomine.server.gateway import Gateway
from allred.cytomine.server.records import Image, User
from allred.cytomine.server.remote_slide import RemoteSlide
from allred.errors import AllredError
from allred.pipeline import Progress, analyze
from allred.regions.areas import Region
from allred.result import Result
from allred.settings import Settings
from allred.slides.slide import Slide
from allred.study.cluster import open_executor

# Finished analyses wait in this process for the one writer.
_TASKS_AHEAD = 32


class Unscored(AllredError):
    """With the name and content of a picture of what was found. As arguments, they survive a cluster."""

    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(frozen=True)
class Scored:
    """An analysis, and how it is kept and published."""

    result: Result

    def files(self, slide: Slide) -> Files:
        return result_files(self.result, slide)

    def keep(self, out: Path, image: int, files: Files) -> list[str]:
        """Save it on this machine. Returns notes."""
        save_run(out, image, Edition(self.result.run.method), files)
        return []

    def publication(self, board: Board, run: Published, ontology: Ontology) -> Publication:
        return Publication(board, self.result, run, ontology.tumor_outline_term())


@dataclass(frozen=True)
class Task:
    """It holds no key, since a cluster sends it over the network and may log it."""

    image: Image
    name: str
    regions: dict[int, Region]
    """By annotation."""
    settings: Settings
    model: bytes | None

    def run(self, slide: Slide, progress: Progress | None = None) -> Scored:
        with unpacked(self.model) as model:
            return self._scored(slide, replace(self.settings, model=model), progress)

    def _scored(self, slide: Slide, settings: Settings, progress: Progress | None) -> Scored:
        return Scored(analyze(slide, self.regions.values(), settings, progress))


def on_cluster(
    tasks: Sequence[Task], scheduler: str, gateway: Gateway
) -> Iterator[tuple[Task, Future[tuple[Scored, Files]]]]:
    """Each task as it ends."""
    waiting, origin = iter(tasks), gateway.credentials.origin
    running: dict[Future[tuple[Scored, Files]], Task] = {}
    with open_executor(scheduler) as executor:
        while True:
            for task in islice(waiting, _TASKS_AHEAD - len(running)):
                running[executor.submit(_on_worker, task, origin, gateway.quotes_server)] = task
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future


def _on_worker(task: Task, origin: str, quotes_server: bool) -> tuple[Scored, Files]:
    try:
        credentials = Credentials.from_environment(origin)
    except AllredError:
        raise AllredError(
            f"A worker of the cluster has no API keys. Set {' and '.join(KEY_VARIABLES)} for each worker."
        ) from None
    gateway = Gateway(credentials)
    gateway.quotes_server = quotes_server
    gateway.sign_in(User)
    scored = task.run(slide := RemoteSlide(gateway, task.image, task.name))
    light = msgspec.structs.replace(scored.result, overview=None)
    return replace(scored, result=light), scored.files(slide)
