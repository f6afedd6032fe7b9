"""Working through several images, so that one bad image does not stop the others."""

import signal
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Protocol, Self, TypeVar

from allred.cytomine.publish.board import DESCRIPTION, Board
from allred.cytomine.publish.posting import Posting
from allred.cytomine.server.records import Image
from allred.cytomine.workspace import Workspace
from allred.errors import AllredError, PixelSizeError, unexpected
from allred.result import Run

T = TypeVar("T")


@dataclass(frozen=True)
class Outcome:
    name: str
    message: str
    has_failed: bool = False
    notes: Sequence[str] = ()
    """What the person must be told besides."""
    details: Sequence[str] = ()
    """Lines for the terminal or the job's log."""
    described: Collection[int] = ()
    """The outlines whose description tells the whole of it."""
    has_score: bool = False

    @classmethod
    def of_posting(cls, score: str, posting: Posting, details: Sequence[str]) -> Self:
        """The description only repeats the report, so the work has not failed for the want of it."""
        name, losses = posting.board.name, dict(posting.board.losses)
        notes = [*posting.notes, *filter(None, [losses.pop(DESCRIPTION, None)])]
        message = " ".join([*losses.values(), score])
        return cls(name, message, bool(losses), notes, details, posting.outline_ids, has_score=True)

    def text(self) -> str:
        lines = (f"  {line}" for line in (*self.notes, *self.details) if line not in self.message)
        return "\n".join([f"{self.name}: {'FAILED. ' * self.has_failed}{self.message}", *lines])


class Shell(Protocol):
    """The job, the service or the command line. It is called only on the thread that runs the batch."""

    def progress(self, share: float, step: str) -> None: ...

    def report(self, outcome: Outcome) -> None: ...

    def rescue(self, image: Image, files: Mapping[str, bytes]) -> str:
        """Keep a result that could not be published, and say where in a sentence."""
        ...


@contextmanager
def on_stop_signals(handler: Callable[..., None] | signal.Handlers) -> Iterator[None]:
    earlier = {number: signal.signal(number, handler) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, each in earlier.items():
            signal.signal(number, each)


@dataclass
class Batch:
    workspace: Workspace
    shell: Shell
    outcomes: list[Outcome] = field(default_factory=list)

    def each(
        self, step: str, work: Callable[[Board], T], share: float = 1.0, may_lack_ledger: bool = False
    ) -> list[T]:
        """What `work` gives for each image, unless it fails there. `share` is its part of the whole run."""
        workspace, ids, done = self.workspace, self.workspace.image_ids(), []
        for number, image_id in enumerate(ids):
            with self.failing_alone(f"Image {image_id}"):
                image = workspace.image(image_id)
                with self.failing_alone(name := workspace.name_of(image)):
                    self.shell.progress(share * number / len(ids), f"{step} {name}")
                    done.append(work(Board(workspace, image, may_lack_ledger)))
        return done

    def require_all(self, verb: str) -> None:
        """Figures or a model from only some of the images would mislead."""
        if any(outcome.has_failed for outcome in self.outcomes):
            raise AllredError(
                f"Nothing was {verb}. Mend the images above, or leave them out by naming the others."
            )

    def skips_unscored(self, board: Board) -> bool:
        """In a whole project, an image that was never scored is no fault."""
        request = self.workspace.request
        if is_skipped := not request.images and request.settings.method not in board.ledger.runs:
            self.add(Outcome(board.name, "Skipped: it has no score."))
        return is_skipped

    def add(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        self.shell.report(outcome)

    @contextmanager
    def failing_alone(self, name: str) -> Iterator[None]:
        try:
            yield
        except PixelSizeError as error:
            option = self.workspace.request.wording.pixel_size
            remedy = f"Set it in the image's details in Cytomine{f', or give {option}' if option else ''}."
            self.add(Outcome(name, f"{error.problem} {remedy}", has_failed=True))
        except (AllredError, OSError) as error:
            self.add(Outcome(name, str(error), has_failed=True))
        except Exception as error:
            trace = self.workspace.gateway.credentials.scrubbed(traceback.format_exc())
            self.add(Outcome(name, unexpected(error), has_failed=True, details=trace.splitlines()))

    def label_of(self, run: Run) -> str:
        return (
            f"{run.marker}, method {run.method}, model {run.model_hash}, allred {run.software_version}, "
            f"{self.occasion()}"
        )

    def occasion(self) -> str:
        """Who ran this, and when."""
        user = self.workspace.user
        who = f"job {user.job}" if user.job else f"run by {user.username}"
        return f"{who}, {datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"
