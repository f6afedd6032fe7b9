"""One image as it stands in Cytomine now: its annotations, our ledger, and where we may write."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from http import HTTPStatus

from allred.cytomine.publish.ledger import LEDGER_FILE, Ledger, Mark, Published
from allred.cytomine.publish.rerun import reconciled
from allred.cytomine.publish.upload import Upload
from allred.cytomine.server.annotations import Annotation, Annotations, Bounds
from allred.cytomine.server.gateway import Refused, Unsettled
from allred.cytomine.server.metadata import Metadata, download
from allred.cytomine.server.records import AttachedFile, Domain, Image
from allred.cytomine.workspace import Workspace

# No hand draws a line that runs exactly this far inside all four edges, so the frame identifies itself.
_FRAME_INSET_PX = 0.37
_READERS = 6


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

        self._ledgers_seen: set[int] = set()
        self._own_layers: set[tuple[str, int]] = set()
        self._own_methods: set[str] = set()
        self.files = self._files()
        """As they were before this run."""
        self.ledger = self._unseen_ledger(self.files) or Ledger()
        attached = {file.id for file in self.files if file.filename != LEDGER_FILE}
        if self.ledger.is_attaching:
            self.ledger.files |= attached - self.ledger.foreign_files
        self.ledger.foreign_files = attached - self.ledger.files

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
        return self._annotations.reviewed(self.present.values())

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
        self._own_layers.add((group, self.user))
        marks = reconciled(
            self.ledger.of(group, self.user), due, self.present, self._with_remarks, nucleus_px
        )
        others = [mark for mark in self.ledger.marks if (mark.group, mark.user) != (group, self.user)]
        self.ledger.marks = [*others, *marks]
        return sum(mark.id is None for mark in marks), sum(mark.is_retired for mark in marks)

    def set_run(self, method: str, run: Published | None) -> None:
        self._own_methods.add(method)
        self.ledger.runs.pop(method, None)
        if run:
            self.ledger.runs[method] = run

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
        ids = self.home.attach(files, self.ledger.files)
        self.ledger.files.update(ids)
        return ids

    def namesakes(self, names: Iterable[str]) -> list[str]:
        """The names that several attached files share: a person's, or old ones that the server keeps."""
        listed = [file.filename for file in self.home.files()] if self.files else []
        return [name for name in names if listed.count(name) > 1]

    def settle(self, groups: Sequence[str]) -> None:
        """Store the ledger as done. An earlier job's layer is its own, so its marks need no record now."""
        if beside_ours := self._unseen_ledger(self._files()):
            self.ledger.absorb(beside_ours, self._own_layers, self._own_methods)
        current = {self.user, *(annotation.user for annotation in self.drawn)}
        self.ledger.marks = [m for m in self.ledger.marks if m.group not in groups or m.user in current]
        self.ledger.lookalikes, self.ledger.is_attaching = set(), False
        self._save()

    def _save(self) -> None:
        self.ledger.revision += 1
        self._ledgers_seen.update(self.home.attach({LEDGER_FILE: self.ledger.encode()}))

    def _files(self) -> list[AttachedFile]:
        hosts = self.image, *frames(self._annotations)
        return [file for host in hosts for file in self.metadata(host).files()]

    def _unseen_ledger(self, files: Iterable[AttachedFile]) -> Ledger | None:
        unseen = {file.id for file in files if file.filename == LEDGER_FILE} - self._ledgers_seen
        self._ledgers_seen |= unseen
        ledgers = (Ledger.decode(download(self.gateway, file)) for file in sorted(unseen, reverse=True))
        if latest := max(ledgers, key=lambda ledger: ledger.revision, default=None):
            latest.resume(self.present)
        return latest

    def _with_remarks(self, annotations: Sequence[Annotation]) -> set[int]:
        """Cytomine deletes whatever is on an annotation with it, and tells of that only one by one."""
        accepted = {copy.parent for copy in self.reviewed} if annotations else set()

        def has_remarks(each: Annotation) -> bool:
            return each.id in accepted or self.metadata(each).bears_more_than(
                self.ledger.values.get(each.id, ())
            )

        with ThreadPoolExecutor(_READERS) as pool:
            found = zip(annotations, pool.map(has_remarks, annotations), strict=True)
            return {each.id for each, is_found in found if is_found}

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
