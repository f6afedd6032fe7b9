"""Allred scores that are stored as properties of the images, as a table of raters."""

from collections.abc import Sequence

from allred.cytomine.publish.board import frames
from allred.cytomine.publish.properties import RUN, SCORE, Edition
from allred.cytomine.server.annotations import Annotations
from allred.cytomine.server.metadata import Metadata
from allred.cytomine.server.records import Image
from allred.cytomine.workspace import Workspace
from allred.errors import AllredError
from allred.evaluation.agreement import Scores
from allred.tables.scores import parse_score


def read_raters(workspace: Workspace, keys: Sequence[str]) -> tuple[list[str], Scores]:
    """The images' names, and their automatic scores followed by those under each key."""
    edition = Edition(workspace.request.settings.method)
    raters = list(dict.fromkeys([edition.key(SCORE), *keys]))
    images = [workspace.image(image) for image in workspace.image_ids()]
    stored = [_values(workspace, image, edition.key(RUN)) for image in images]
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


def _values(workspace: Workspace, image: Image, run_key: str) -> dict[str, list[str]]:
    """In a restricted project the scores lie on frames, and the latest run's are the ones that count."""
    hosts = [image, *frames(Annotations(workspace.gateway, image))]
    lists = [Metadata(workspace.gateway, host).properties() for host in hosts]
    runs = [(each.id, number) for number, own in enumerate(lists) for each in own if each.key == run_key]
    latest = max(runs, default=(0, 0))[1]
    values: dict[str, list[str]] = {}
    for number, own in enumerate(lists):
        of_host: dict[str, list[str]] = {}
        for each in own:
            if number == latest or _folded(each.key) != _folded(run_key.replace(RUN, SCORE)):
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
