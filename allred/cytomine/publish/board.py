"""One image as it stands in Cytomine now: its annotations, our ledger, and where we may write."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cached_property

from allred.cytomine.publish.ledger import EVERYONE, LEDGER_FILE, Ledger, Published
from allred.cytomine.publish.marks import Mark, reconciled
from allred.cytomine.publish.upload import Upload
from allred.cytomine.server.annotations import Annotation, Annotations, Bounds, rectangle
from allred.cytomine.server.faults import Broken, Refused, Unsettled, spares_other_routes
from allred.cytomine.server.metadata import Metadata, download
from allred.cytomine.server.records import AttachedFile, Domain, Image
from allred.cytomine.workspace import Workspace
from allred.errors import AllredError

# No hand draws a line that runs exactly this far inside all four edges, so the frame identifies itself.
_FRAME_INSET_PX = 0.37
_READERS = 6
DESCRIPTION, PROPERTIES, MARKS, FILES = (
    "The description",
    "The properties",
    "The dots and outlines",
    "The files",
)
ALL_IN_THE_LEDGER = "The dots and files"


class Board:
    def __init__(self, workspace: Workspace, image: Image, may_lack_ledger: bool = False) -> None:
        self.workspace, self.image = workspace, image
        self.gateway, self.user = workspace.gateway, workspace.user.id
        self._annotations = Annotations(self.gateway, image)
        self.drawn = self._annotations.of_people()
        """Everything in people's layers, our marks there included."""
        self.present = {annotation.id: annotation for annotation in self.drawn}
        if workspace.user.job:
            self.load_layer(self.user)

        self.losses: dict[str, str] = {}
        """What a broken route has cost, and a sentence on each."""
        self.adopts_lookalikes = False
        """Take exact likenesses of pending marks for our own, since the ledger was lost."""
        self._ledgers_seen: set[int] = set()
        self._own_layers: set[tuple[str, int]] = set()
        self._own_methods: set[str] = set()
        self._has_remarks: dict[int, bool] = {}
        self.files: list[AttachedFile] = []
        """As they were before this run."""
        self.ledger = Ledger()
        with self.doing_without(ALL_IN_THE_LEDGER) if may_lack_ledger else nullcontext():
            self.files = self._files()
            self.ledger = self._unseen_ledger(self.files) or Ledger()
        if self.ledger.is_attaching:
            attached = {file.id for file in self.files if file.filename != LEDGER_FILE}
            self.ledger.files |= attached - self.ledger.foreign_files
            self.ledger.is_attaching = False

    @property
    def has_ledger(self) -> bool:
        """Without one, nothing that we drew or attached could be told from a person's."""
        return ALL_IN_THE_LEDGER not in self.losses

    @contextmanager
    def doing_without(self, part: str) -> Iterator[None]:
        """The parts of a server fail alone: without its retrieval service, the monorepo stores no dot."""
        try:
            yield
        except AllredError as fault:
            if not spares_other_routes(fault):
                raise
            self.losses.setdefault(part, f"{part} could not be brought up to date. {fault}")

    def metadata(self, of: Domain) -> Metadata:
        return Metadata(self.gateway, of)

    @property
    def name(self) -> str:
        return self.workspace.name_of(self.image)

    def load_layer(self, user: int) -> None:
        """Add a job's annotations to `present`."""
        try:
            self.present |= {annotation.id: annotation for annotation in self._annotations.of_user(user)}
        except Refused as refusal:
            if not refusal.is_absence:  # the job was deleted
                raise

    @cached_property
    def reviewed(self) -> list[Annotation]:
        try:
            return self._annotations.reviewed()
        except Broken:
            if any(each.is_accepted for each in self.present.values()):
                raise
            return []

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

    def plan(self, kind: str, due: Sequence[Mark]) -> None:
        """Note in the ledger that our layer should hold these marks, and no others of their kind."""
        self.set_marks(
            kind, reconciled(self.ledger.of(kind, self.user), due, self.present, self.with_remarks)
        )

    def set_marks(self, kind: str, marks: Sequence[Mark]) -> None:
        self._own_layers.add((kind, self.user))
        others = [mark for mark in self.ledger.marks if (mark.kind, mark.user) != (kind, self.user)]
        self.ledger.marks = [*others, *marks]

    def set_run(self, method: str, run: Published | None) -> None:
        self._own_methods.add(method)
        self.ledger.runs.pop(method, None)
        if run:
            self.ledger.runs[method] = run

    def note_reader(self, method: str) -> None:
        """Whose points this rescore counts."""
        workspace = self.workspace
        self.ledger.readers[method] = EVERYONE if workspace.request.reads_all_layers else workspace.person

    def draw(self, progress: Callable[[float], None] = lambda share: None) -> None:
        """Store the plan, and only then carry it out."""
        pending = [mark for mark in self.ledger.marks if mark.id is None]
        if not pending and not any(mark.is_retired for mark in self.ledger.marks):
            return
        places = set() if self.adopts_lookalikes else {mark.bounds for mark in pending}
        self.ledger.lookalikes = {a.id for a in self.present.values() if a.bounds in places}
        self.ledger.claim(self.present.values(), pending)
        self.save()
        layer = Upload(self._annotations, self.ledger, self.user).run(progress)
        self.present = {key: a for key, a in self.present.items() if a.user != self.user}
        self.present |= {annotation.id: annotation for annotation in layer}

    def attach(self, files: Mapping[str, bytes]) -> dict[str, int]:
        """Returns their ids."""
        ledger = self.ledger
        ledger.foreign_files, ledger.is_attaching = {file.id for file in self._files()} - ledger.files, True
        self.save()
        ids = self.home.attach(files, ledger.files)
        ledger.files.update(ids)
        ledger.is_attaching = False
        return dict(zip(files, ids, strict=True))

    def detach(self, names: Collection[str]) -> None:
        ours = {file.id for file in self.files if file.filename in names} & self.ledger.files
        for file in self.home.files() if ours else ():
            if file.id in ours:
                self.home.detach(file)

    def namesake_notes(self, names: Iterable[str]) -> list[str]:
        """Of names that several attached files share, since a person attached one."""
        listed = [file.filename for file in self.home.files()] if self.files else []
        shared = ", ".join(name for name in names if listed.count(name) > 1)
        return [f"Older files are also named {shared}. The newest are this run's."] if shared else []

    def settle(self, kinds: Sequence[str]) -> None:
        """Store the ledger as done. An earlier job's layer is its own, so its marks need no record now."""
        current = {self.user, *(annotation.user for annotation in self.drawn)}
        self.ledger.marks = [m for m in self.ledger.marks if m.kind not in kinds or m.user in current]
        if all(mark.id for mark in self.ledger.marks):
            self.ledger.lookalikes = set()
        self.save()

    def save(self) -> None:
        if not self.has_ledger:
            return
        if beside_ours := self._unseen_ledger(self._files()):
            self.ledger.absorb(beside_ours, self._own_layers, self._own_methods)
        self.ledger.revision += 1
        self._ledgers_seen.update(self.home.attach({LEDGER_FILE: self.ledger.encode()}))

    def with_remarks(self, annotations: Sequence[Annotation]) -> set[int]:
        """Cytomine deletes whatever is on an annotation with it, and tells of that only one by one."""
        unread = [each for each in annotations if each.id not in self._has_remarks]
        accepted = {copy.parent for copy in self.reviewed} if unread else set()

        def has_remarks(each: Annotation) -> bool:
            ours = self.ledger.values.get(each.id, ())
            return each.id in accepted or self.metadata(each).bears_more_than(ours)

        with ThreadPoolExecutor(_READERS) as pool:
            self._has_remarks |= zip((each.id for each in unread), pool.map(has_remarks, unread), strict=True)
        return {each.id for each in annotations if self._has_remarks[each.id]}

    def _files(self) -> list[AttachedFile]:
        return [file for host in image_and_frames(self._annotations) for file in self.metadata(host).files()]

    def _unseen_ledger(self, files: Iterable[AttachedFile]) -> Ledger | None:
        unseen = {file.id for file in files if file.filename == LEDGER_FILE} - self._ledgers_seen
        self._ledgers_seen |= unseen
        ledgers = (Ledger.decode(download(self.gateway, file)) for file in sorted(unseen, reverse=True))
        if latest := max(ledgers, key=lambda ledger: ledger.revision, default=None):
            latest.resume(self.present)
        return latest

    def _own_frame(self) -> Annotation:
        def find() -> Annotation | None:
            return next((frame for frame in _frames(self._annotations) if frame.user == self.user), None)

        if not (frame := find()):
            self._annotations.add([rectangle(_frame_of(self.image))], [None], self.user)
            frame = find()
        if not frame:
            raise Unsettled("Cytomine did not keep the frame that was to carry the score.")
        return frame


def image_and_frames(annotations: Annotations) -> list[Domain]:
    return [annotations.image, *_frames(annotations)]


def _frames(annotations: Annotations) -> list[Annotation]:
    """The rectangles around the image that carry its score in a restricted project, oldest first."""
    at_the_corner = annotations.of_anyone((0, 0, 1, 1))
    return [a for a in at_the_corner if a.bounds == _frame_of(annotations.image) and a.dimensions == 1]


def _frame_of(image: Image) -> Bounds:
    right, bottom = (round(side - _FRAME_INSET_PX, 2) for side in image.size_px)
    return _FRAME_INSET_PX, _FRAME_INSET_PX, right, bottom
