"""Storing marks exactly once, on a server that has no duplicate check and may fail at any point."""

import time
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np

from allred.cytomine.publish.ledger import Ledger
from allred.cytomine.publish.marks import Mark
from allred.cytomine.server.annotations import Annotation, Annotations
from allred.cytomine.server.faults import Broken, Unsettled

_FIRST_POINTS, _FIRST_GROUPS = 25, 4
# A batch locks the project for everyone who is drawing in it.
_LONGEST_BATCH_S = 3.0


class BatchSize:
    """Doubles while that stores more a second, and otherwise keeps to the size that stored most."""

    def __init__(self, first: int) -> None:
        self.size = first
        self._rates: dict[int, float] = {}

    def took(self, seconds: float) -> None:
        rate = self.size / max(seconds, 1e-6)
        self._rates[self.size] = (rate + self._rates.get(self.size, rate)) / 2
        short = [size for size, rate in self._rates.items() if size / rate <= _LONGEST_BATCH_S]
        if not short:
            self.size = max(1, min(self._rates) // 2)
            return
        best = max(short, key=self._rates.__getitem__)
        has_room = best == max(self._rates) and 2 * best / self._rates[best] <= _LONGEST_BATCH_S
        self.size = 2 * best if has_room else best


class Upload:
    """The one writer of a layer."""

    def __init__(self, annotations: Annotations, ledger: Ledger, user: int) -> None:
        self._annotations, self._ledger, self._user = annotations, ledger, user
        self._gateway = annotations.gateway
        self._layer: list[Annotation] = []

    def run(self, progress: Callable[[float], None]) -> list[Annotation]:
        """Delete the retired marks and store the pending ones. Returns the layer, as it was verified."""
        due = [mark for mark in self._ledger.marks if mark.id is None]
        self._gateway.settled(lambda: self._converge(due, progress))
        return self._layer

    def _converge(self, due: Sequence[Mark], progress: Callable[[float], None]) -> None:
        for _ in range(self._gateway.attempts):
            self._delete_retired()
            self._store([mark for mark in due if mark.id is None], progress)
            self._layer = self._annotations.of_user(self._user)
            self._ledger.claim(self._layer, due)
            present = {annotation.id for annotation in self._layer}
            self._ledger.marks = [m for m in self._ledger.marks if not self._is_retired(m) or m.id in present]
            if all(mark.id for mark in due) and not any(map(self._is_retired, self._ledger.marks)):
                return
        raise Broken(
            f"Cytomine holds {sum(bool(mark.id) for mark in due)} of the {len(due)} annotations sent, "
            "or still holds old ones. Run again when the server is well."
        )

    def _is_retired(self, mark: Mark) -> bool:
        return mark.is_retired and mark.user == self._user

    def _delete_retired(self) -> None:
        for mark in filter(self._is_retired, self._ledger.marks):
            self._annotations.delete(mark.id or 0)

    def _store(self, marks: Sequence[Mark], progress: Callable[[float], None]) -> None:
        done = 0
        for are_groups, first in (True, _FIRST_GROUPS), (False, _FIRST_POINTS):
            waiting = (mark for mark in marks if bool(mark.grouped_xy) is are_groups)
            batches = BatchSize(first)
            while batch := list(islice(waiting, batches.size)):
                started = time.monotonic()
                self._store_batch(batch)
                batches.took(time.monotonic() - started)
                done += len(batch)
                progress(done / len(marks))

    def _store_batch(self, batch: Sequence[Mark]) -> None:
        is_in_doubt = False

        def attempt() -> None:
            nonlocal is_in_doubt
            if is_in_doubt:
                self._claim(batch)
            try:
                if missing := [mark for mark in batch if mark.id is None]:
                    self._annotations.add(
                        [m.geometry for m in missing], [m.term for m in missing], self._user
                    )
            except Unsettled:
                is_in_doubt = True
                raise

        self._gateway.retried(attempt, lambda: sum(mark.id is None for mark in batch))
        # At once, or a dot that someone edits during the upload would be taken for one that is missing.
        self._claim(batch)

    def _claim(self, batch: Sequence[Mark]) -> None:
        corners = np.array([mark.bounds for mark in batch])
        within = (*corners[:, :2].min(axis=0), *corners[:, 2:].max(axis=0))
        self._ledger.claim(self._annotations.of_user(self._user, within), batch)
