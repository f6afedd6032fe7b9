"""The terminal as the shell of work on a Cytomine server."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

from typer import Exit

from allred.cli.readout import progress_bar, say
from allred.cytomine.actions.batch import Batch, Outcome, on_stop_signals
from allred.cytomine.publish.attachments import rescue_files
from allred.cytomine.request import Request
from allred.cytomine.server.credentials import Credentials
from allred.cytomine.server.gateway import Gateway
from allred.cytomine.server.records import Image, User
from allred.cytomine.workspace import Workspace


@dataclass(frozen=True)
class _Terminal:
    show: Callable[[float], None]
    keeps_stdout_clear: bool
    gateway: Gateway

    def progress(self, share: float, step: str) -> None:
        self.show(share)

    def report(self, outcome: Outcome) -> None:
        say(outcome.text(), is_error=outcome.has_failed or self.keeps_stdout_clear)

    def rescue(self, image: Image, files: Mapping[str, bytes]) -> str:
        place = rescue_files(image.id, files)
        if self.gateway.stopped.is_set():  # no outcome will say it
            say(place, is_error=True)
        return place


@contextmanager
def connected(host: str | None, interrupts: bool = True) -> Iterator[Gateway]:
    """Ctrl-C and SIGTERM stop the gateway and, unless told not to, interrupt whatever is going on."""
    gateway = Gateway(Credentials.from_environment(host))

    def stop(*_: object) -> None:
        gateway.stop()
        if interrupts:
            raise KeyboardInterrupt

    with on_stop_signals(stop):
        yield gateway


@contextmanager
def working(
    host: str | None, request: Request, label: str, keeps_stdout_clear: bool = False
) -> Iterator[Batch]:
    """Sign in, and exit with 1 afterwards if any image failed."""
    with connected(host) as gateway:
        workspace = Workspace.open(gateway, gateway.sign_in(User), request)
        with progress_bar(label) as show:
            batch = Batch(workspace, _Terminal(show, keeps_stdout_clear, gateway))
            yield batch
    if failed := sum(outcome.has_failed for outcome in batch.outcomes):
        say(f"{failed} of {len(batch.outcomes)} images failed.", is_error=True)
        raise Exit(1)


def log(text: str) -> None:
    say(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} {text}")
