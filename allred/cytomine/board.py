"""One image as it stands in Cytomine now: its annotations, our ledger, and where we may write."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from http import HTTPStatus

from allred.cytomine.annotations import Annotation, Annotations, Bounds
from allred.cytomine.gateway import Refused, Unsettled
from allred.cytomine.ledger import LEDGER_FILE, Ledger, Mark
from allred.cytomine.metadata import Metadata, download
from allred.cytomine.records import Domain, Image
from allred.cytomine.rerun import reconciled
from allred.cytomine.upload import Upload
from allred.cytomine.workspace import Workspace

# No hand draws a line that runs exactly this far inside all four edges, so the frame identifies itself.
_FRAME_INSET_PX = 0.37


class Board:
    def __init__(self, workspace: Workspace, image: Image) -> None:
        self.workspace, self.image = workspace, image
        self.gateway, self.user = workspace.gateway, workspace.user.id
        self._annotations = Annotations(self.gateway, image)
        self.drawn = self._annotations.of_people()
        """Everything in people's layers, our marks there included."""
        self.present = {annotation.id: annotation for annotation in self.drawn}
        if workspace.user.job:
            self.load_layer(self.user)

        files = [file for host in (image, *frames(self._annotations)) for file in self.metadata(host).files()]
        ledgers = [Ledger.decode(download(self.gateway, f.id)) for f in files if f.filename == LEDGER_FILE]
        self.ledger = max(ledgers, key=lambda ledger: ledger.revision, default=Ledger())
        self.ledger.claim(self.present.values(), [mark for mark in self.ledger.marks if mark.id is None])
        self.ledger.marks = [mark for mark in self.ledger.marks if mark.id]
        if not self.ledger.is_attaching:
            self.ledger.foreign_files = {f.id for f in files if f.filename != LEDGER_FILE} - self.ledger.files

    def metadata(self, of: Domain) -> Metadata:
        return Metadata(self.gateway, of)

    def load_layer(self, user: int) -> None:
        """Add a job's annotations to `present`."""
        try:
            self.present |= {annotation.id: annotation for annotation in self._annotations.of_user(user)}
        except Refused as refusal:
            if refusal.status != HTTPStatus.NOT_FOUND:  # the job was deleted
                raise

    @cached_property
    def reviewed(self) -> list[Annotation]:
        return self._annotations.reviewed()

    def manual_points(self, users: Iterable[int]) -> list[Annotation]:
        """The points that these people drew themselves."""
        ours, users = {mark.id for mark in self.ledger.marks}, set(users)
        return [a for a in self.drawn if a.dimensions == 0 and a.user in users and a.id not in ours]

    @cached_property
    def has_own_home(self) -> bool:
        return not self.workspace.may_write_on(self.image.user)

    @cached_property
    def home(self) -> Metadata:
        """What carries the image's score: the image or, where that is forbidden, our frame around it."""
        return self.metadata(self.gateway.retried(self._own_frame) if self.has_own_home else self.image)

    def plan(self, group: str, due: Sequence[Mark], nucleus_px: float | None = None) -> tuple[int, int]:
        """Note in the ledger that our layer should hold these marks. Returns how many come and go."""
        marks = reconciled(self.ledger.of(group, self.user), due, self.present, nucleus_px)
        others = [mark for mark in self.ledger.marks if (mark.group, mark.user) != (group, self.user)]
        self.ledger.marks = [*others, *marks]
        return sum(mark.id is None for mark in marks), sum(mark.is_retired for mark in marks)

    def announce(self, adopt: bool = False) -> None:
        """Store the plan, before any of it is done. `adopt` takes exact likenesses for our own."""
        pending = [mark for mark in self.ledger.marks if mark.id is None]
        places = {mark.bounds for mark in pending}
        self.ledger.lookalikes = {a.id for a in self.drawn if a.bounds in places and not adopt}
        self.ledger.claim(self.present.values(), pending)
        self.ledger.is_attaching = True
        self._save()

    def draw(self, progress: Callable[[float], None]) -> None:
        if any(mark.id is None or mark.is_retired for mark in self.ledger.marks):
            layer = Upload(self._annotations, self.ledger, self.user).run(progress)
            self.present = {key: a for key, a in self.present.items() if a.user != self.user}
            self.present |= {annotation.id: annotation for annotation in layer}

    def attach(self, files: Mapping[str, bytes]) -> list[int]:
        ids = self.home.attach(files, self.ledger.foreign_files)
        self.ledger.files.update(ids)
        return ids

    def settle(self, groups: Sequence[str]) -> None:
        """Store the ledger as done. An earlier job's layer is its own, so its marks need no record now."""
        current = {self.user, *(annotation.user for annotation in self.drawn)}
        self.ledger.marks = [m for m in self.ledger.marks if m.group not in groups or m.user in current]
        self.ledger.lookalikes, self.ledger.is_attaching = set(), False
        self._save()

    def _save(self) -> None:
        self.ledger.revision += 1
        self.home.attach({LEDGER_FILE: self.ledger.encode()})

    def _own_frame(self) -> Annotation:
        def find() -> Annotation | None:
            return next((frame for frame in frames(self._annotations) if frame.user == self.user), None)

        if not (frame := find()):
            self._annotations.add([_frame_of(self.image)], [None])
            frame = find()
        if not frame:
            raise Unsettled("Cytomine did not keep the frame that was to carry the score.")
        return frame


def frames(annotations: Annotations) -> list[Annotation]:
    """The rectangles around the whole image that carry its score in a restricted project, oldest first."""
    at_the_corner = annotations.of_anyone((0, 0, 1, 1))
    return [a for a in at_the_corner if a.bounds == _frame_of(annotations.image) and a.dimensions == 1]


def _frame_of(image: Image) -> Bounds:
    right, bottom = (round(side - _FRAME_INSET_PX, 2) for side in image.size_px)
    return _FRAME_INSET_PX, _FRAME_INSET_PX, right, bottom
