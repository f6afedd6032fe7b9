"""Storing a scored array. Its dots go up as those of any image."""

from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from allred import overrides
from allred.cytomine.publish.array_files import attached_pages, stored_array
from allred.cytomine.publish.array_record import ArrayRecord, StoredCore
from allred.cytomine.publish.attachments import ARRAY_FILE, Files
from allred.cytomine.publish.core_outlines import ArrayPosting
from allred.cytomine.publish.publishing import Publication
from allred.display import names_text
from allred.errors import AllredError
from allred.result import Summary
from allred.study.arrays.layout import NAME_DOUBTS


@dataclass
class ArrayPublication(Publication):
    """`result` is the record as one."""

    record: ArrayRecord
    core_term: int

    record_file = ARRAY_FILE

    def _planned_posting(self) -> ArrayPosting:
        withdrawn = self._keep_corrections()
        posting = ArrayPosting(
            self.board, self.record, self.result, self.label, self.core_term, self.board.user
        )
        posting.notes += withdrawn
        return posting

    def _pages(self, files: Files) -> Files:
        return attached_pages(self.board, self.record, self.board.user)

    def _is_as_before(self) -> bool:
        """No corrected score of the whole image stays above an array."""
        return False

    def _keep_corrections(self) -> list[str]:
        """A correction stands while its core's result does, whatever the core is called now."""
        earlier = None
        with suppress(AllredError):
            earlier = stored_array(self.board, self.record.run.method)
        old = {core.outline_xy: core for core in (earlier.found if earlier else ()) if core.corrected}
        cores = []
        for core in self.record.cores:
            before = old.get(core.outline_xy)
            is_same = before and _essence(before.automatic.summary) == _essence(core.automatic.summary)
            cores.append(_with_correction(core, old.pop(core.outline_xy)) if is_same else core)
        self.record = replace(self.record, cores=cores)
        told = [
            f"{c.name}: {overrides.told(c.corrected)}"
            for c in old.values()
            if c.corrected and c.corrected.override
        ]
        names = names_text([core.name for core in old.values()])
        return [f"Corrected scores are withdrawn, since these cores have changed: {names}.", *told] * bool(
            old
        )


def _essence(summary: Summary | None) -> object:
    assert summary
    flags = [flag for flag in summary.flags if not flag.code.startswith(NAME_DOUBTS)]
    return summary.run.marker, summary.counts, flags, [region.outline_wkt for region in summary.regions]


def _with_correction(core: StoredCore, before: StoredCore) -> StoredCore:
    now, corrected = core.automatic.summary, before.corrected
    assert now and corrected
    flags = [flag for flag in corrected.flags if not flag.code.startswith(NAME_DOUBTS)]
    flags += [flag for flag in now.flags if flag.code.startswith(NAME_DOUBTS)]
    return replace(
        core, picture=before.picture, corrected=replace(corrected, flags=tuple(flags), run=now.run)
    )
