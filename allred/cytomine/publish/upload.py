"""Storing marks exactly once, on a server that has no duplicate check and may fail at any point."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from time import perf_counter

import numpy as np

from allred.cytomine.publish.ledger import Ledger
from allred.cytomine.publish.marks import Mark
from allred.cytomine.server.annotations import Annotation, Annotations
from allred.cytomine.server.faults import Unsettled

# Larger batches store no more in a second.
_MOST_POINTS, _MOST_GROUPS, _FIRST_BATCH = 50, 16, 10
# A batch locks the project for everyone who is drawing in it.
_LONGEST_BATCH_S = 3.0


@dataclass
class Upload:
    """The one writer of a layer."""

    annotations: Annotations
    ledger: Ledger
    user: int

    def run(self, progress: Callable[[float], None]) -> list[Annotation]:
        """Delete the retired marks and store the pending ones. Returns the layer as it then is."""
        due = [mark for mark in self.ledger.marks if mark.id is None]
        self._delete_retired()
        layer: list[Annotation] = []

        def store_once() -> None:
            self._store([mark for mark in due if mark.id is None], progress)
            listed = self.annotations.of_user(self.user)
            self.ledger.claim(listed, due)
            copies = self._delete_retired()
            layer[:] = [each for each in listed if each.id not in copies]

        self.annotations.gateway.settled(store_once)
        return layer

    def _delete_retired(self) -> set[int]:
        retired = {m.id for m in self.ledger.marks if m.id and m.is_retired and m.user == self.user}
        for annotation in sorted(retired):
            self.annotations.delete(annotation)
        self.ledger.marks = [mark for mark in self.ledger.marks if mark.id not in retired]
        return retired

    def _store(self, marks: Sequence[Mark], progress: Callable[[float], None]) -> None:
        done = 0
        for are_groups, most in (True, _MOST_GROUPS), (False, _MOST_POINTS):
            waiting, size = (mark for mark in marks if bool(mark.grouped_xy) is are_groups), _FIRST_BATCH
            while batch := list(islice(waiting, size)):
                started = perf_counter()
                self._store_batch(batch)
                size = int(np.clip(size * _LONGEST_BATCH_S / (perf_counter() - started), 1, most))
                done += len(batch)
                progress(done / len(marks))

    def _store_batch(self, batch: Sequence[Mark]) -> None:
        corners = np.array([mark.bounds for mark in batch])
        within = (*corners[:, :2].min(axis=0), *corners[:, 2:].max(axis=0))
        is_first_try = True

        def unstored() -> list[Mark]:
            self.ledger.claim(self.annotations.of_user(self.user, within), batch)
            return [mark for mark in batch if mark.id is None]

        def attempt() -> None:
            nonlocal is_first_try
            missing, is_first_try = batch if is_first_try else unstored(), False
            if missing:
                self.annotations.add([m.geometry for m in missing], [m.term for m in missing], self.user)
            # At once, or a dot that someone edits during the upload would be taken for one that is missing.
            if missing and (missing := unstored()):
                raise Unsettled(
                    f"Cytomine stored {len(batch) - len(missing)} of {len(batch)} annotations. "
                    "Check that this account may draw in the project."
                )

        self.annotations.gateway.retried(attempt, lambda: sum(mark.id is None for mark in batch))
