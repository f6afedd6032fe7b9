"""What a comparison does about the frame of each image's points: take it, mend it, refuse it, or warn."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from allred.display import names_text
from allred.errors import AllredError
from allred.evaluation.point_frames import FrameSearch
from allred.tables.points import Frame, Points

_MAX_FRUITLESS_SEARCHES = 3


@dataclass
class FrameCheck:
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
