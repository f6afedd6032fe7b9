"""Whether one set of points would match another far better if it were mirrored, turned, scaled or shifted.

Nuclei lie so close that a fifth of any points pair up by chance, so a wrong frame gives a low F1 and no
error. Each frame is therefore judged by the pairs that it finds beyond chance.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from allred.tables.points import Frame, Points

Xy = NDArray[np.float64]

_MIN_POINTS = 12
_SAMPLE, _VOTERS = 400, 60
_MAX_VOTES = 60_000_000
_SOUND_SHARE, _BETTER_SHARE = 0.3, 0.25
"""Of the points, paired beyond chance: with the first no other frame is tried, and one needs the second."""
_SURE_IN_SD, _NOTICED_IN_SD = 6, 3
# Moved this many radii, points pair only by chance.
_DECOYS = np.array([(np.cos(turn), np.sin(turn)) for turn in 2.4 * np.arange(6)]) * np.c_[4.3:10:6j]
_TURNS = {
    "": ((1, 0), (0, 1)),
    "with y counted up from the bottom, as in Cytomine": ((1, 0), (0, -1)),
    "with x and y swapped": ((0, 1), (1, 0)),
    "mirrored left to right": ((-1, 0), (0, 1)),
    "turned by 180 degrees": ((-1, 0), (0, -1)),
    "turned by 90 degrees": ((0, 1), (-1, 0)),
    "turned by 270 degrees": ((0, -1), (1, 0)),
    "with x and y swapped, and turned by 180 degrees": ((0, -1), (-1, 0)),
}


class Fit(NamedTuple):
    points: int
    paired: int
    by_chance: float

    @property
    def gain(self) -> float:
        return self.paired - self.by_chance

    def exceeds_chance(self, deviations: float) -> bool:
        return self.gain >= deviations * (self.by_chance * (1 - self.by_chance / self.points) + 1) ** 0.5


@dataclass(frozen=True)
class Move:
    """From the frame that points are in to the one that they should be in."""

    words: tuple[str, ...]
    linear: Xy
    shift_px: Xy

    def of(self, xy: Xy) -> Xy:
        return xy @ self.linear.T + self.shift_px

    def applied_to(self, points: Points) -> Points:
        x_px, y_px = self.of(points.xy_px).T
        return replace(points, x_px=x_px, y_px=y_px)

    def text(self) -> str:
        return ", and ".join(filter(None, self.words))


class FrameSearch:
    """Of the frame of `moving`, with `fixed` taken to be in the image's pixels."""

    def __init__(self, moving: Points, fixed: Points, frame: Frame, radius_um: float) -> None:
        assert frame.xy_um is not None
        self._frame, self._pixel_um, self._radius_px = (
            frame,
            np.array(frame.xy_um),
            radius_um / frame.xy_um[0],
        )
        self._fixed = fixed.xy_px
        self._tree = KDTree(self._fixed, balanced_tree=False, compact_nodes=False)
        self._sample = moving.xy_px[np.random.default_rng(0).permutation(len(moving))[:_SAMPLE]]
        self._most = min(len(self._sample), len(fixed))
        self.as_given = self._fit(self._sample)

    @property
    def is_doubtful(self) -> bool:
        return self._most >= _MIN_POINTS and self.as_given.gain < _SOUND_SHARE * self._most

    @property
    def is_chance(self) -> bool:
        return self.is_doubtful and not self.as_given.exceeds_chance(_NOTICED_IN_SD)

    def better(self) -> tuple[Move, Fit] | None:
        """The frames that have names are tried first, then any shift, for as long as the votes last."""
        moves = [
            Move((unit, turn), np.diag(scale) @ np.array(matrix), np.zeros(2))
            for (unit, scale), (turn, matrix) in product(self._units(), _TURNS.items())
        ]
        named = [shifted for move in moves for shifted in self._named_shifts(move)]
        affordable = max(1, _MAX_VOTES // (_VOTERS * len(self._fixed)))
        return self._best(named) or self._best([self._voted_shift(move) for move in moves[:affordable]])

    def shifted_in_y(self) -> Move | None:
        """For points that are known to count up from the bottom of an image of unknown height."""
        move = self._voted_shift(Move((), np.eye(2), np.zeros(2)), axes=(0, 1))
        return move if self._fit(move.of(self._sample)).exceeds_chance(_SURE_IN_SD) else None

    def _best(self, moves: Sequence[Move]) -> tuple[Move, Fit] | None:
        needed = max(2 * self.as_given.gain, _BETTER_SHARE * self._most)
        placed = [(move, xy) for move in moves if self._paired(xy := move.of(self._sample)) >= needed]
        fits = [(move, self._fit(xy)) for move, xy in placed]
        sure = [(move, fit) for move, fit in fits if fit.gain >= needed and fit.exceeds_chance(_SURE_IN_SD)]
        most = max((fit.paired for _, fit in sure), default=0)
        return next(((move, fit) for move, fit in sure if fit.paired == most), None)

    def _units(self) -> Iterator[tuple[str, Xy]]:
        yield "", np.ones(2)
        pyramid = [2.0**level for level in (1, 2, 3, 4, 5, 6, -1, -2)]
        also = next((f" (or pixels {n:g} times as large)" for n in pyramid if n * self._pixel_um[0] == 1), "")
        yield f"in microns{also}", 1 / self._pixel_um
        yield from ((f"in pixels {n:g} times as large, as on another level", np.full(2, n)) for n in pyramid)
        yield "in millimetres", 1000 / self._pixel_um

    def _named_shifts(self, move: Move) -> Iterator[Move]:
        frame, is_mirrored = self._frame, move.linear.sum(axis=1) < 0
        if is_mirrored[0] or (is_mirrored[1] and frame.height_px is None):
            return
        move = replace(move, shift_px=np.array([0.0, (frame.height_px or 0) * is_mirrored[1]]))
        yield move
        if any(frame.bounds_origin_px):
            for sign, words in (
                (1, "counted from the corner of the scanned area, as in QuPath"),
                (
                    -1,
                    "counted from the corner of the whole image, though the file looks like QuPath's",
                ),
            ):
                shift_px = move.shift_px + sign * np.array(frame.bounds_origin_px)
                yield Move((*move.words, words), move.linear, shift_px)

    def _voted_shift(self, move: Move, axes: tuple[int, int] = (1, 1)) -> Move:
        """Each pair of a moving and a fixed point votes for the shift that would join them."""
        xy = move.of(self._sample)
        voters = xy[: _VOTERS * max(1, 2000 // len(self._fixed))]
        # One number for a square of the radius's side, so that the votes can be sorted.
        weights = np.array([2**32, 1])
        squares = [
            np.floor(side / self._radius_px).astype(np.int64) @ weights for side in (self._fixed, voters)
        ]
        votes = np.subtract.outer(*squares).ravel()
        shifts, counts = np.unique(votes if axes[0] else votes[abs(votes) < 2**31], return_counts=True)
        best, most = np.zeros(2), -1
        for shift in shifts[np.argsort(counts)[-3:]].tolist():
            shift_px = (np.array(divmod(shift + 2**31, 2**32)) - (0, 2**31)) * self._radius_px
            for _ in range(4):
                is_near, nearest = self._nearest(xy + shift_px)
                if len(nearest):
                    shift_px += np.median(self._fixed[nearest] - xy[is_near] - shift_px, axis=0) * axes
            if (paired := self._paired(xy + shift_px)) > most:
                best, most = shift_px.round(), paired
        # A mirror needs a shift anyway, by the side of the image.
        is_shifted = (abs(best) > self._radius_px / 2) & (move.linear.sum(axis=1) > 0)
        words = f"counted from another origin, at x {best[0]:z.0f}, y {best[1]:z.0f} px" * bool(
            is_shifted.any()
        )
        return Move((*move.words, words), move.linear, best)

    def _nearest(self, xy: Xy) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
        distance, nearest = self._tree.query(xy, distance_upper_bound=self._radius_px)
        return np.isfinite(distance), nearest[np.isfinite(distance)]

    def _paired(self, xy: Xy) -> int:
        return len(np.unique(self._nearest(xy)[1]))

    def _fit(self, xy: Xy) -> Fit:
        by_chance = np.mean([self._paired(xy + decoy * self._radius_px) for decoy in _DECOYS])
        return Fit(len(xy), self._paired(xy), float(by_chance))
