"""The properties that people have typed, laid out like a table of manual reads, or of raters."""

from collections import Counter
from collections.abc import Sequence

from allred.cytomine.publish.board import Board, image_and_frames
from allred.cytomine.publish.properties import RUN, SCORE, Edition
from allred.cytomine.server.annotations import Annotations
from allred.cytomine.server.metadata import Metadata
from allred.cytomine.server.records import Domain
from allred.cytomine.workspace import Workspace
from allred.errors import AllredError
from allred.evaluation.agreement import Scores
from allred.settings import MethodName
from allred.tables.manual import Sheet
from allred.tables.scores import parse_score

_OWN_KEYS = {
    key
    for method in MethodName
    for is_corrected in (False, True)
    for key in Edition(method, is_corrected).keys
}


def typed_properties(board: Board, outline: Domain | None = None) -> list[tuple[str, str]]:
    """On an outline, or else on the image and the frames that stand in for it in a restricted project."""
    hosts = [outline] if outline else image_and_frames(Annotations(board.gateway, board.image))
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
            seen[folded := _folded(key)] += 1
            header.setdefault((folded, seen[folded]), key)
            row[folded, seen[folded]] = value.strip()
        rows.append(row)
    cells = [[row.get(column, "") for column in header] for row in rows]
    return Sheet(source, list(header.values()), cells, names, "property")


def read_raters(workspace: Workspace, keys: Sequence[str]) -> tuple[list[str], Scores]:
    """The images' names, and their automatic scores followed by those under each key."""
    edition = Edition(workspace.request.settings.method)
    raters = list(dict.fromkeys([edition.key(SCORE), *keys]))
    images = [workspace.image(image) for image in workspace.image_ids()]
    stored = [_values(Annotations(workspace.gateway, image), edition) for image in images]
    for rater in raters:
        if not any(_folded(rater) in values for values in stored):
            known = ", ".join(sorted({key for values in stored for key in values})) or "none"
            raise AllredError(f"No image has the property {rater!r}. Their keys, in small letters: {known}.")
    names = [workspace.name_of(image) for image in images]
    scores = {
        rater: [
            _score(name, rater, values.get(_folded(rater), []))
            for name, values in zip(names, stored, strict=True)
        ]
        for rater in raters
    }
    return names, scores


def _values(annotations: Annotations, edition: Edition) -> dict[str, list[str]]:
    """In a restricted project the scores lie on frames, and the latest run's are the ones that count."""
    lists = [Metadata(annotations.gateway, host).properties() for host in image_and_frames(annotations)]
    run_key = edition.key(RUN)
    runs = [(each.id, number) for number, own in enumerate(lists) for each in own if each.key == run_key]
    latest = max(runs, default=(0, 0))[1]
    values: dict[str, list[str]] = {}
    for number, own in enumerate(lists):
        of_host: dict[str, list[str]] = {}
        for each in own:
            if number == latest or _folded(each.key) != _folded(edition.key(SCORE)):
                of_host.setdefault(_folded(each.key), []).append(each.value or "")
        values |= of_host
    return values


def _score(image: str, rater: str, texts: Sequence[str]) -> int | None:
    try:
        scores = set(map(parse_score, texts))
    except AllredError as error:
        raise AllredError(f"{image}, property {rater!r}: {error}") from None
    if len(scores) > 1:
        raise AllredError(f"{image} has several values of the property {rater!r}. Delete the wrong ones.")
    return next(iter(scores), None)


def _folded(key: str) -> str:
    return " ".join(key.casefold().split())
