"""Where a file counts its positions from. A frame is never guessed where it would move a region."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import shapely

from allred.region_files.outlines import Origin, RegionFileError
from allred.regions import Region
from allred.result import Run
from allred.slides.slide import TURNED, Slide

# Before the extension, as in tumour.cytomine.wkt.
_NAMED_FRAMES = {"qupath": Origin.QUPATH, "cytomine": Origin.CYTOMINE, "top-left": Origin.TOP_LEFT}


@dataclass(frozen=True)
class Placement:
    """What is needed of a slide to put regions on it."""

    name: str
    width_px: int
    height_px: int
    bounds_origin_px: tuple[int, int]
    is_turned: bool

    @classmethod
    def of(cls, slide: Slide | Run | None) -> Self | None:
        if slide is None or slide.width_px is None or slide.height_px is None:
            return None
        name, notes = (
            (slide.image, slide.reader_notes) if isinstance(slide, Run) else (slide.name, slide.notes)
        )
        return cls(
            name or "the image", slide.width_px, slide.height_px, slide.bounds_origin_px, TURNED in notes
        )

    def check_holds_any(self, regions: Sequence[Region]) -> None:
        """One region off the slide among others is left for the result to report."""
        areas = [region.geometry for region in regions]
        if not shapely.intersects(areas, shapely.box(0, 0, self.width_px, self.height_px)).any():
            left, top, right, bottom = shapely.total_bounds(areas)
            raise RegionFileError(
                f"lies wholly outside {self.name}: its outlines span x {left:,.0f} to {right:,.0f} and y "
                f"{top:,.0f} to {bottom:,.0f}, and the image is {self.width_px:,} x {self.height_px:,} px. "
                "Check that it was drawn on this image, in full-resolution pixels."
            )


def named_after(path: Path) -> str:
    """The name of a region file without its extension and frame, by which it is paired with an image."""
    return Path(path.stem).stem if _frame_word(path) in _NAMED_FRAMES else path.stem


def conversion(path: Path, origin: Origin, placement: Placement | None) -> list[float]:
    """Shapely's affine matrix from the frame of a file to the engine's. The file's name has the last word."""

    def renamed(frame: str) -> str:
        return f"{named_after(path)}.{frame}{path.suffix or '.txt'}"

    named = _NAMED_FRAMES.get(_frame_word(path))
    frame = named or origin
    if frame is Origin.UNKNOWN:
        raise RegionFileError(
            "does not say which way y points, and a mirrored region would score the wrong tissue. "
            f"Rename it {renamed('cytomine')} if it comes from Cytomine (y up from the bottom left), "
            f"or {renamed('top-left')} if y counts down from the top left."
        )
    if placement is None:
        if frame is Origin.CYTOMINE:
            raise RegionFileError(
                "counts y up from the bottom, as Cytomine does, and the image's height is not known here. "
                "Give regions that count from the top left."
            )
        return [1, 0, 0, 1, 0, 0]
    if placement.is_turned and named is not Origin.TOP_LEFT:
        raise RegionFileError(
            f"may have been drawn on {placement.name} as it is stored, but its orientation tag turns it. "
            f"Rename the file {renamed('top-left')} if it was drawn on the picture as a photo viewer shows "
            "it; otherwise save the picture without that tag."
        )
    if frame is Origin.CYTOMINE:
        return [1, 0, 0, -1, 0, placement.height_px]
    if frame is Origin.QUPATH:
        return [1, 0, 0, 1, *placement.bounds_origin_px]
    if any(placement.bounds_origin_px) and not named:
        raise RegionFileError(
            f"does not say where it counts from, and the scanned area of {placement.name} starts at "
            f"{placement.bounds_origin_px}. Rename it {renamed('qupath')} if it counts from there, as QuPath "
            f"does, or {renamed('top-left')} if it counts from the corner of the whole slide."
        )
    return [1, 0, 0, 1, 0, 0]


def _frame_word(path: Path) -> str:
    return Path(path.stem).suffix.lower()[1:]
