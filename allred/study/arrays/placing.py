"""Lay a map on the cores that were found. A wrong name is a wrong patient, so a doubtful fit is refused."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, count, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from allred.display import names_text
from allred.errors import AllredError
from allred.flags import Code, Flag
from allred.study.arrays.core_map import CoreMap, Orientation, Slot
from allred.study.arrays.layout import EMPTY_LINE, LONE_EDGE, Core, Layout, line_counts, lone_edges
from allred.study.arrays.names import natural_order

Pairing = dict[int, int]
"""For each row, or each column, of the slide: that of the map."""

ORIENTATION_ASSUMED = Flag(
    Code.ORIENTATION_ASSUMED,
    "The map was laid on the image as it is written. Its gaps would fit a turned or mirrored slide as well, "
    "so check a known core in the picture of the array.",
)
_NOT_IN_MAP = Flag(Code.NOT_IN_MAP, "The map has no core at this place, so it is given to no patient.")
_MAP_CONFLICT = Flag(
    Code.MAP_CONFLICT, "Some tissue lies where the map has none. Check that it is the right map."
)
_EMPTY_IN_MAP = Flag(
    EMPTY_LINE.code,
    "A whole row or column of the map has no tissue. If that gap is a spacer, the names are wrong.",
)


class _Fit(NamedTuple):
    slots: tuple[Slot | None, ...]
    """For each core of the layout."""
    conflicts: int
    """Cores that lie where the map is empty."""
    doubts: tuple[Flag, ...]


def with_map(
    layout: Layout, core_map: CoreMap, slide_name: str, orientation: Orientation | None = None
) -> Layout:
    """The cores under the map's names, with their patients, and those of the map that are missing."""
    slots = {slot.name: slot for row in core_map.rows for slot in row}
    if any(core.place for core in layout.cores):
        fit = _best_fit(layout, core_map, slide_name, orientation)
        flags = (*(flag for flag in layout.flags if flag not in (EMPTY_LINE, LONE_EDGE)), *fit.doubts)
        matched = fit.slots
    else:  # a person named them
        names = {core.name for core in layout.cores}
        if unknown := [name for name, slot in slots.items() if slot.is_filled and name not in names]:
            raise AllredError(
                f"{core_map.name} names cores that the grid of {slide_name} lacks: {names_text(unknown)}. "
                "Make the two agree."
            )
        flags, matched = layout.flags, tuple(slots.get(core.name) for core in layout.cores)

    extras = count(1 + sum(core.place is None for core in layout.cores))
    cores = []
    for core, slot in zip(layout.cores, matched, strict=True):
        name = slot.name if slot else f"extra-{next(extras)}" if core.place else core.name
        if core.control:  # a person marked it so on the slide
            cores.append(replace(core, name=name))
        elif slot and slot.is_filled:
            cores.append(replace(core, name=name, patient=slot.patient, control=slot.control))
        elif core.outline:
            cores.append(replace(core, name=name, patient="", name_flags=(_NOT_IN_MAP,)))
    lost = [slot for slot in set(slots.values()) - set(matched) if slot.is_filled]
    cores += [Core(slot.name, None, patient=slot.patient, control=slot.control) for slot in lost]
    cores.sort(key=lambda core: (core.name.startswith("extra"), natural_order(core.name)))
    return Layout(tuple(cores), flags)


def _best_fit(layout: Layout, core_map: CoreMap, slide_name: str, stated: Orientation | None) -> _Fit:
    fits = {
        way: sorted(set(_fits(layout, core_map, way)), key=lambda fit: fit.conflicts) for way in Orientation
    }
    own = fits.pop(stated or Orientation.UPRIGHT)
    rivals = {way: found[0] for way, found in fits.items() if found}
    opening = f"{core_map.name} does not fit {slide_name}"
    better = [way for way, fit in rivals.items() if not own or fit.conflicts < own[0].conflicts]
    turn = f" It fits better as {' or '.join(better)}: see which is true, and give it as --tma-orientation."
    if not own:
        rows, columns = map(len, line_counts(layout.cores))
        raise AllredError(
            f"{opening}: it has {len(core_map.rows)} rows and {len(core_map.rows[0])} columns, and the "
            f"slide has {rows} and {columns}. List every core, and delete any outer row or column that was "
            f"lost from the slide, keeping the labels of the others. A list needs the header core,patient."
            f"{turn if better else ''}"
        )
    fit = own[0]
    if (better and not stated) or fit.conflicts > max(2, len(layout.cores) / 5):
        raise AllredError(
            f"{opening}: tissue lies at {fit.conflicts} of its empty places. Check that it is the right map, "
            f"and lists every core.{turn if better else ''}"
        )
    if any(other.conflicts == fit.conflicts and other.slots != fit.slots for other in own):
        raise AllredError(
            f"{opening} in just one way, because of an empty or nearly empty row or column. Make the map "
            "show those as they are on the slide."
        )
    is_open = not stated and any(
        r.conflicts == fit.conflicts and r.slots != fit.slots for r in rivals.values()
    )
    return fit._replace(
        doubts=fit.doubts + (_MAP_CONFLICT,) * bool(fit.conflicts) + (ORIENTATION_ASSUMED,) * is_open
    )


def _fits(layout: Layout, core_map: CoreMap, way: Orientation) -> Iterator[_Fit]:
    slots = [slot for row in core_map.rows for slot in row]
    index = np.arange(len(slots)).reshape(len(core_map.rows), -1)
    index = np.rot90(np.fliplr(index) if way.is_mirrored else index, -way.quarter_turns)
    is_filled = np.array([slot.is_filled for slot in slots])[index]
    axes = list(zip(line_counts(layout.cores), (is_filled.sum(axis=1), is_filled.sum(axis=0)), strict=True))
    for rows, columns in product(*(_pairings(*axis) for axis in axes)):
        matched = tuple(
            slots[index[rows[at[0]], columns[at[1]]]] if at and at[0] in rows and at[1] in columns else None
            for at in (core.place for core in layout.cores)
        )
        on_blank = (
            slot and not slot.is_filled and core.is_solid
            for core, slot in zip(layout.cores, matched, strict=True)
        )
        doubts = set()
        for pairing, (found, mapped) in zip((rows, columns), axes, strict=True):
            if any(mapped[at] and not found[line] for line, at in pairing.items()):
                doubts.add(_EMPTY_IN_MAP)
            if any(mapped[pairing[edge]] >= 3 for edge in lone_edges(found) if edge in pairing):
                doubts.add(LONE_EDGE)
        yield _Fit(matched, sum(map(bool, on_blank)), tuple(sorted(doubts, key=lambda flag: flag.code)))


def _pairings(found: NDArray[np.intp], mapped: NDArray[np.intp]) -> list[Pairing]:
    """Given the cores in each line of the slide and of the map: the ways in which as many lines pair up.

    Either may leave out spacers. Lone cores at the edge are taken for markers only if nothing else fits.
    """
    filled = np.flatnonzero(mapped).tolist()
    edges = set(lone_edges(found))
    for size in range(len(edges) + 1):
        ways = []
        for markers in combinations(edges, size):
            held = [line for line in np.flatnonzero(found).tolist() if line not in markers]
            span = list(range(held[0], held[-1] + 1))
            ways += [
                (held, filled),
                (span, list(range(filled[0], filled[-1] + 1))),
                (span, list(range(len(mapped)))),
            ]
        if pairings := [
            dict(zip(ours, theirs, strict=True)) for ours, theirs in ways if len(ours) == len(theirs)
        ]:
            return pairings
    return []
