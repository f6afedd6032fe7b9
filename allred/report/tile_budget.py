"""Which tiles a report holds, and how finely, when the page cannot hold them all."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from allred.report.scene import TILE_PX, Mask, Rows, Scene
from allred.slides.slide import Box

WINDOW_TILES = 5
"""Tiles are read in squares of this side: on a 40x slide, the most that one request to Cytomine gives."""

# In the page, for dense tissue. Tiles that turn out heavier are dropped, the least wanted first.
_TILE_BYTES = 22_000
# Any coarser, and nuclei cannot be seen.
_REDUCTIONS = (2, 4)
_GROUND_SHARE = 0.8
_SURROUNDINGS_PX = 64
# A server is asked again for a sixth of the tissue, in no fewer and no more windows than these.
_REMOTE_SHARE, _REMOTE_WINDOWS = 1 / 6, (6, 16)


@dataclass(frozen=True, eq=False)
class Wishes:
    """Each array has a value for every tile."""

    tissue: Mask
    needed: Mask
    """For the fields and the listed positives."""
    by_positives: Mask
    """Around any positive of a low result."""
    worth: NDArray[np.float64]

    @classmethod
    def of(cls, scene: Scene, tissue: Mask, fields: list[Box], listed: Rows, is_doubtful: Mask) -> Self:
        needed = _around(scene, listed)
        for box in fields:
            needed[
                box.top // TILE_PX : -(-box.bottom // TILE_PX), box.left // TILE_PX : -(-box.right // TILE_PX)
            ] = True
        positives = np.flatnonzero(scene.is_positive) if len(listed) else listed
        nuclei, tumor = scene.by_tile(), scene.by_tile(scene.cells.tumor)
        # The tumour call is least sure where tumour and other nuclei mingle.
        worth = (
            0.01 * nuclei + 0.1 * tumor + np.minimum(tumor, nuclei - tumor) + 10 * scene.by_tile(is_doubtful)
        )
        if len(listed):
            worth += 1000 * scene.by_tile(scene.is_positive)
        return cls(tissue | needed | (nuclei > 0), needed, _around(scene, positives), worth)

    def ground(self, room_bytes: int) -> tuple[int, Rows] | None:
        """A reduction at which all the tissue fits, with its tiles. None if it fits in full, or at none."""
        if np.count_nonzero(self.tissue) * _TILE_BYTES <= room_bytes:
            return None
        spare = self.ground_room(room_bytes) / _TILE_BYTES
        for reduction in _REDUCTIONS:
            tiles = np.argwhere(_pooled(self.tissue, reduction))
            # At the edge of the tissue a tile is part glass, which weighs little.
            if (len(tiles) + np.count_nonzero(self.tissue) / reduction**2) / 2 <= spare:
                return reduction, tiles[np.argsort(-_pooled(self.worth, reduction)[*tiles.T], kind="stable")]
        return None

    def ground_room(self, room_bytes: int) -> int:
        """What the reduced picture may take, in bytes. The positives of a low result go first."""
        first = max(
            self.needed.sum(), min((self.needed | self.by_positives).sum(), room_bytes / _TILE_BYTES / 2)
        )
        return int(min(_GROUND_SHARE * room_bytes, room_bytes - first * _TILE_BYTES))

    def detail(self, room_bytes: int, is_remote: bool) -> Rows:
        """Row and column of the tiles to keep at full detail, the most wanted first."""
        tiles = np.argwhere(self.tissue | self.by_positives)
        worth = _pooled(self.worth, WINDOW_TILES)
        # Whole windows, so that detail comes in patches and from few reads.
        held = _pooled(self.tissue, WINDOW_TILES) > 0
        ranks = np.lexsort((~held.ravel(), -worth.ravel())).argsort().reshape(worth.shape)
        rank, needed = ranks[*(tiles // WINDOW_TILES).T], self.needed[*tiles.T]
        order = np.lexsort((rank, ~self.by_positives[*tiles.T], ~needed))
        if is_remote:
            windows = np.clip(_REMOTE_SHARE * self.tissue.sum() / WINDOW_TILES**2, *_REMOTE_WINDOWS)
            order = order[(needed | (rank < windows))[order]]
        return tiles[order[: max(room_bytes // _TILE_BYTES, np.count_nonzero(needed))]]


def near_nuclei(scene: Scene, reach_tiles: int) -> Mask:
    side = 2 * reach_tiles + 1
    return cv2.dilate((scene.by_tile() > 0).astype(np.uint8), np.ones((side, side), np.uint8)) > 0


def are_within(scene: Scene, chosen: Rows, reach_px: int) -> Mask:
    """The nuclei that have chosen tiles all around them."""
    tiles = np.zeros(scene.tile_shape, bool)
    tiles[*chosen.T] = True
    rows = np.flatnonzero(tiles.ravel()[scene.tile_of])
    within = np.zeros(len(scene.cells), bool)
    within[rows] = np.all([tiles[corner] for corner in _corners(scene, rows, reach_px)], axis=0)
    return within


def _around(scene: Scene, rows: Rows) -> Mask:
    tiles = np.zeros(scene.tile_shape, bool)
    for corner in _corners(scene, rows, _SURROUNDINGS_PX):
        tiles[corner] = True
    return tiles


def _corners(scene: Scene, rows: Rows, reach_px: int) -> list[tuple[Rows, Rows]]:
    """The tile at each corner of a square around each of these nuclei."""
    downs, acrosses = (
        [(centres[rows] + shift).clip(0, side - 1) // TILE_PX for shift in (-reach_px, reach_px)]
        for centres, side in ((scene.y_px, scene.box.height), (scene.x_px, scene.box.width))
    )
    return [(down, across) for down in downs for across in acrosses]


def _pooled(values: np.ndarray, side: int) -> np.ndarray:
    padded = np.pad(values, [(0, -length % side) for length in values.shape])
    return np.asarray(padded.reshape(-1, side, padded.shape[1] // side, side).sum(axis=(1, 3)))
