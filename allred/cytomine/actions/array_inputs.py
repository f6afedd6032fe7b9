"""What people give an array in Cytomine: a map, its orientation, and outlines inside the cores."""

import re
import zlib
from collections.abc import Collection, Iterable, Mapping

from allred.cytomine.publish.array_record import stored_array
from allred.cytomine.publish.board import Board
from allred.cytomine.server.metadata import download
from allred.errors import AllredError
from allred.regions.areas import Role
from allred.regions.roles import role_named
from allred.settings import MethodName
from allred.study.arrays.core_map import Orientation

ORIENTATION_KEY = "TMA orientation"
# A workbook is taken too, so that it is refused and not passed over.
_MAP_NAME = re.compile(r"(?i)(.*[^a-z])?(tma|core|array)?map([^a-z].*)?\.(csv|tsv|txt|xlsx?|ods)")


def map_file(board: Board) -> tuple[bytes, str] | None:
    """The content and name of the one that was given, or else of the newest that is attached."""
    given, is_blind = board.workspace.request.core_map, board.workspace.project.blind_mode
    if given:
        return given.read_bytes(), "the map" if is_blind else given.name
    maps = [file for file in board.files if _MAP_NAME.fullmatch(file.filename)]
    if not (file := max(maps, key=lambda file: file.id, default=None)):
        return None
    return download(board.gateway, file.id), "the map" if is_blind else file.filename


def typed_orientation(board: Board) -> Orientation | None:
    typed = {
        "-".join((each.value or "").casefold().split())
        for each in board.metadata(board.image).properties()
        if each.key.strip().casefold() == ORIENTATION_KEY.casefold()
    }
    if len(typed) > 1 or not typed.issubset(Orientation):
        raise AllredError(f"Its property {ORIENTATION_KEY} must be one of {', '.join(Orientation)}.")
    return Orientation(typed.pop()) if typed else None


def given_orientation(board: Board, map_content: bytes) -> tuple[int, Orientation] | None:
    """The command line's, now or earlier for this same map. Without it, a later run would swap patients."""
    request, checksum = board.workspace.request, zlib.crc32(map_content)
    if request.orientation:
        return checksum, request.orientation
    records = filter(None, (stored_array(board, method) for method in MethodName))
    earlier = [record.given_orientation for record in records if record.given_orientation]
    if same := next((each for each in earlier if each[0] == checksum), None):
        return same
    turned = [orientation for _, orientation in earlier if orientation is not Orientation.UPRIGHT]
    if turned and not typed_orientation(board):
        raise AllredError(
            f"Its last map lay {turned[0]}, and the map has changed since. Say how this one lies, with "
            f"--tma-orientation or the image's property {ORIENTATION_KEY}."
        )
    return None


def in_cytomines_words(refusal: str) -> str:
    return refusal.replace("--tma-orientation", f"the image's property {ORIENTATION_KEY}").replace(
        "with --roi", "with the slide's file to `allred score --roi`"
    )


def outlines_id(board: Board, names: Mapping[int, str], chosen: Iterable[int], bare: Collection[int]) -> int:
    """Changes with any outline whose term gives it a part in the score, and with the `bare` ones."""
    terms = {*chosen, *(term for term, name in names.items() if isinstance(role_named(name), Role))}
    outlines = sorted(
        {
            (each.geometry.wkb, *sorted(each.terms & terms))
            for each in (*board.drawn, *board.reviewed)
            if each.dimensions == 2 and (each.terms & terms or each.id in bare)
        }
    )
    return zlib.crc32(repr(outlines).encode())
