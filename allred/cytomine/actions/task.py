"""The part of scoring an image that only reads from the server, so that it can run on any machine."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from itertools import islice
from typing import TypeVar

import msgspec

from allred.cytomine.actions.models import unpacked
from allred.cytomine.publish.attachments import Files, result_files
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


@dataclass(frozen=True)
class Task:
    """It holds no key, since a cluster sends it over the network and may log it."""

    origin: str
    quotes_server: bool
    image: Image
    name: str
    regions: dict[int, Region]
    """By annotation."""
    settings: Settings
    model: bytes | None

    def analyze(self, slide: Slide, progress: Progress | None = None) -> Result:
        with unpacked(self.model) as model:
            settings = replace(self.settings, model=model)
            return analyze(slide, self.regions.values(), settings, progress)

    def run_on_worker(self) -> tuple[Result, Files]:
        slide = self.slide_on_worker()
        result = self.analyze(slide)
        return msgspec.structs.replace(result, overview=None), result_files(result, slide)

    def slide_on_worker(self) -> RemoteSlide:
        try:
            credentials = Credentials.from_environment(self.origin)
        except AllredError:
            raise AllredError(
                f"A worker of the cluster has no API keys. Set {' and '.join(KEY_VARIABLES)} for each worker."
            ) from None
        gateway = Gateway(credentials)
        gateway.quotes_server = self.quotes_server
        gateway.sign_in(User)
        return self.slide(gateway)

    def slide(self, gateway: Gateway) -> RemoteSlide:
        return RemoteSlide(gateway, self.image, self.name)


K = TypeVar("K", bound=Task)
T = TypeVar("T")


def on_cluster(
    work: Callable[[K], T], tasks: Sequence[K], scheduler: str
) -> Iterator[tuple[K, Callable[[], T]]]:
    """Each task as it ends, with a function that gives its outcome or raises its error."""
    waiting = iter(tasks)
    running: dict[Future[T], K] = {}
    with open_executor(scheduler) as executor:
        while True:
            for task in islice(waiting, _TASKS_AHEAD - len(running)):
                running[executor.submit(work, task)] = task
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result
