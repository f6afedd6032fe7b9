"""What becomes of an earlier run's marks. Only those that nobody has touched are ever removed."""

from collections.abc import Callable, Collection, Mapping, Sequence

from msgspec.structs import replace

from allred.cytomine.publish.ledger import Mark
from allred.cytomine.server.annotations import Annotation


def reconciled(
    old: Sequence[Mark],
    due: Sequence[Mark],
    present: Mapping[int, Annotation],
    with_remarks: Callable[[Sequence[Annotation]], Collection[int]],
    nucleus_px: float | None,
) -> list[Mark]:
    """The marks that the group should have: kept, pending and retired.

    Given `nucleus_px`, the marks stand for nuclei: one that a person edited or deleted takes the place
    of the new mark that is due within that distance. `with_remarks` gives the ids of the annotations
    that carry a person's work which no listing shows.
    """
    # Whoever deletes every dot wants a fresh start, not a slide without nuclei.
    if nucleus_px is None or not any(mark.id in present for mark in old):
        old = [mark for mark in old if mark.id in present]

    stored = {(mark.bounds, mark.term): mark for mark in old}
    kept, new = [], []
    for mark in due:
        if same := stored.pop((mark.bounds, mark.term), None):
            kept.append(same)
        else:
            new.append(mark)

    kept_ids = {mark.id for mark in kept}
    obsolete = [mark for mark in old if mark.id not in kept_ids]
    as_sent = [each for mark in obsolete if (each := present.get(mark.id or 0)) and mark.is_untouched(each)]
    untouched = {each.id for each in as_sent}.difference(with_remarks(as_sent))
    retired = [replace(mark, is_retired=True) for mark in obsolete if mark.id in untouched]
    touched = [replace(mark, term=None, is_edited=True) for mark in obsolete if mark.id not in untouched]
    if nucleus_px is not None and touched:
        new = _stand_in(touched, new, nucleus_px)
    return [*retired, *kept, *touched, *new]


def _stand_in(touched: Sequence[Mark], new: Sequence[Mark], radius_px: float) -> list[Mark]:
    """Returns the new marks that are still due."""
    from allred.evaluation.matching import match_points

    pairs = match_points([m.bounds[:2] for m in touched], [m.bounds[:2] for m in new], radius_px)
    for old_row, new_row in zip(*pairs, strict=True):
        touched[old_row].bounds, touched[old_row].term = new[new_row].bounds, new[new_row].term
    replaced = set(pairs[1].tolist())
    return [mark for row, mark in enumerate(new) if row not in replaced]
