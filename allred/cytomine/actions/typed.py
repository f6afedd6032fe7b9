"""The properties that people have typed, laid out like a table of manual reads."""

from collections import Counter
from collections.abc import Sequence

from allred.cytomine.publish.board import Board, frames
from allred.cytomine.publish.properties import Edition
from allred.cytomine.server.annotations import Annotations
from allred.cytomine.server.records import Domain
from allred.settings import MethodName
from allred.tables.manual import Sheet

_OWN_KEYS = {
    key
    for method in MethodName
    for is_corrected in (False, True)
    for key in Edition(method, is_corrected).keys
}


def typed_properties(board: Board, outline: Domain | None = None) -> list[tuple[str, str]]:
    """On an outline, or else on the image and the frames that stand in for it in a restricted project."""
    hosts = [outline] if outline else [board.image, *frames(Annotations(board.gateway, board.image))]
    return [
        (each.key, each.value or "")
        for host in hosts
        for each in board.metadata(host).properties()
        if each.key not in _OWN_KEYS and (each.key, each.value) not in board.ledger.values.get(host.id, ())
    ]


def property_sheet(names: Sequence[str], typed: Sequence[list[tuple[str, str]]], source: str) -> Sheet:
    """A column for each key, whatever its letter case. A repeated key gets two, which must agree."""
    header: dict[tuple[str, int], str] = {}
    rows = []
    for properties in typed:
        seen, row = Counter[str](), {}
        for key, value in properties:
            seen[folded := " ".join(key.casefold().split())] += 1
            header.setdefault((folded, seen[folded]), key)
            row[folded, seen[folded]] = value.strip()
        rows.append(row)
    cells = [[row.get(column, "") for column in header] for row in rows]
    return Sheet(source, list(header.values()), cells, names, "property")
