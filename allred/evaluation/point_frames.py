"""Whether one set of points would match another far better if it were mirrored, turned, scaled or shifted.

Nuclei lie so close that a fifth of any points pair up by chance, so a wrong frame gives a low F1 and no
error. Each frame is therefore judged by the pairs that it finds beyond chance.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from allred.display import names_text
from allred.errors import AllredError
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
_CORNERS = {
    1: "counted from the corner of the scanned area, as in QuPath",
    -1: "counted from the corner of the whole image, though the file looks like QuPath's",
}
_MAX_FRUITLESS_SEARCHES = 3


@dataclass
class FrameCheck:
    """What a comparison does about each image's frame: take it, mend it, refuse it, or warn."""

    names: tuple[str, str]
    """Of the truth's file and the prediction's, as all pairs here are ordered."""
    radius_um: float
    may_move: bool
    lacks_height: tuple[bool, bool]
    """A side that says it counts y upwards, and was read as if the image had no height."""
    _moved: dict[str, list[str]] = field(default_factory=dict)
    at_chance: list[str] = field(default_factory=list)
    _fruitless: int = 0

    def checked(
        self, image: str, truth: Points, predicted: Points, frame: Frame, is_ours: bool
    ) -> list[Points]:
        """Both sides in one frame. A result of ours is known to be in the image's pixels."""
        sides = [truth, predicted]
        if not len(truth) or not len(predicted):
            return sides

        def search(side: int) -> FrameSearch:
            return FrameSearch(sides[side], sides[1 - side], frame, self.radius_um)

        if sum(self.lacks_height) == 1 and frame.height_px is None:
            side = self.lacks_height.index(True)
            if not (move := search(side).shifted_in_y()):
                raise AllredError(
                    f"{self.names[side]} is from Cytomine, which counts y up from the bottom, and the height "
                    f"of {image} is not known. Compare with the result's folder, or give y from the top."
                )
            sides[side] = move.applied_to(sides[side])
            self._note(side, "with y counted up from the bottom, and a height found from the points", image)

        as_given = search(0)
        if as_given.is_doubtful and self._fruitless < _MAX_FRUITLESS_SEARCHES:
            options = [(0, as_given.better()), (1, None if is_ours else search(1).better())]
            # Of two frames that fit, the one that enlarges keeps the radius in true pixels.
            if found := [(side, *better) for side, better in options if better]:
                side, move, fit = max(found, key=lambda option: abs(option[1].linear).max())
                if not self.may_move:
                    raise AllredError(
                        f"The points of {self.names[side]} seem to be {move.text()}. Read so, "
                        f"{fit.paired} of {fit.points} pair up in {image}, where chance gives "
                        f"{fit.by_chance:.0f}. Save them in full-resolution pixels from the top left, or add "
                        "--fit-frame to read them so."
                    )
                sides[side] = move.applied_to(sides[side])
                self._note(side, move.text(), image)
                return sides
            self._fruitless += 1
        if as_given.is_chance:
            self.at_chance.append(image)
        return sides

    def notes(self) -> Iterator[str]:
        for how, images in self._moved.items():
            yield f"{how}: {names_text(images)}."
        if self.at_chance:
            yield (
                f"The points pair up no better than by chance in: {names_text(self.at_chance)}. Check that "
                "both sides are of the same image, in the same frame and unit, and check the pixel size."
            )

    def _note(self, side: int, how: str, image: str) -> None:
        self._moved.setdefault(f"{self.names[side]} was read {how}", []).append(image)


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
        self._frame, self._pixel_um, self._fixed = frame, np.array(frame.xy_um), fixed.xy_px
        self._tree = KDTree(self._fixed, balanced_tree=False, compact_nodes=False)
        self._sample = moving.xy_px[np.random.default_rng(0).permutation(len(moving))[:_SAMPLE]]
        # Among packed nuclei nearly any point finds a partner within the whole radius, in any frame.
        spacing_px = np.median(self._tree.query(self._fixed[:: 1 + len(fixed) // _SAMPLE], [2])[0])
        radius_px = radius_um / frame.xy_um[0]
        self._radius_px = np.clip(spacing_px / 2, radius_px / 2, radius_px)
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
            for sign, words in _CORNERS.items():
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
        origin = f"counted from another origin, at x {best[0]:z.0f}, y {best[1]:z.0f} px"
        return Move((*move.words, origin if is_shifted.any() else ""), move.linear, best)

    def _nearest(self, xy: Xy) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
        distance, nearest = self._tree.query(xy, distance_upper_bound=self._radius_px)
        return np.isfinite(distance), nearest[np.isfinite(distance)]

    def _paired(self, xy: Xy) -> int:
        return len(np.unique(self._nearest(xy)[1]))

    def _fit(self, xy: Xy) -> Fit:
        by_chance = np.mean([self._paired(xy + decoy * self._radius_px) for decoy in _DECOYS])
        return Fit(len(xy), self._paired(xy), float(by_chance))
