"""Where a file counts its positions from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import shapely

from allred.regions.areas import Region
from allred.regions.frame_names import RegionFrame
from allred.regions.outlines import RegionFileError
from allred.result import Run
from allred.slides.slide import CENTRE_NM, SCENES, TURNED, Slide

Matrix = tuple[float, ...]
"""Shapely's affine matrix from a frame to the engine's."""


@dataclass(frozen=True)
class Placement:
    """What is needed of a slide to put regions on it."""

    name: str
    width_px: int
    height_px: int
    bounds_origin_px: tuple[int, int]
    is_turned: bool
    has_scenes: bool
    pixel_size_um: tuple[float, float] | None
    centre_nm: tuple[float, ...] | None
    """Of the image, from the centre of the glass slide."""

    @classmethod
    def of(cls, slide: Slide | Run | None) -> Self | None:
        if slide is None or slide.width_px is None or slide.height_px is None:
            return None
        notes: Mapping[str, str]
        if isinstance(slide, Run):
            name, notes, x_um = slide.image, slide.reader_notes, slide.pixel_size_um
            size_um = (x_um, slide.pixel_height_um or x_um) if x_um else None
        else:
            name, notes, size_um = slide.name, slide.notes, slide.pixel_size and slide.pixel_size[:2]
        centre_nm = tuple(map(float, notes[CENTRE_NM].split(","))) if CENTRE_NM in notes else None
        frame = slide.width_px, slide.height_px, slide.bounds_origin_px
        return cls(name or "the image", *frame, TURNED in notes, SCENES in notes, size_um, centre_nm)

    def check_holds_any(self, regions: Sequence[Region], frame: RegionFrame) -> None:
        """One region off the slide among others is left for the result to report."""
        areas = [region.geometry for region in regions]
        if not shapely.intersects(areas, shapely.box(0, 0, self.width_px, self.height_px)).any():
            left, top, right, bottom = shapely.total_bounds(areas)
            raise RegionFileError(
                f"lies wholly outside {self.name}: its outlines span x {left:,.0f} to {right:,.0f} and y "
                f"{top:,.0f} to {bottom:,.0f}, and the image is {self.width_px:,} x {self.height_px:,} px. "
                f"Check that it was drawn on this image, in full-resolution pixels, with {frame.meaning}."
            )


def named_after(path: Path) -> str:
    """The name of a region file without its extension and frame, by which it is paired with an image."""
    return Path(path.stem).stem if frame_in_name(path) else path.stem


def frame_in_name(path: Path) -> RegionFrame | None:
    """Before the extension, as in tumour.cytomine.wkt."""
    word = Path(path.stem).suffix.lower()[1:]
    return RegionFrame(word) if word in list(RegionFrame) else None


def how_to_state(path: Path, frame: RegionFrame) -> str:
    return f"give --roi-frame {frame}, or rename it {named_after(path)}.{frame}{path.suffix or '.txt'}"


def conversions(
    path: Path, usual: Sequence[RegionFrame], stated: RegionFrame | None, placement: Placement | None
) -> dict[RegionFrame, Matrix]:
    """The frames that a file may be in and that differ on this slide, the likeliest first."""
    frames = [stated] if stated else usual
    as_top_left = how_to_state(path, RegionFrame.TOP_LEFT)
    if placement is None:
        if frames[0] is RegionFrame.CYTOMINE:
            raise RegionFileError(
                "is taken to count y up from the bottom, as Cytomine does, and the image's height is not "
                f"known here. If y counts down from the top left, {as_top_left}."
            )
        return {frames[0]: (1, 0, 0, 1, 0, 0)}
    if placement.is_turned and stated is not RegionFrame.TOP_LEFT:
        raise RegionFileError(
            f"may have been drawn on {placement.name} as it is stored, but its orientation tag turns it. "
            f"If it was drawn on the picture as a photo viewer shows it, {as_top_left}; "
            "otherwise save the picture without that tag."
        )
    if placement.has_scenes and stated is not RegionFrame.TOP_LEFT:
        raise RegionFileError(
            f"may have been drawn on one scene of {placement.name}, which holds several. If it counts from "
            f"the corner of them all, {as_top_left}; otherwise export that scene as a file of its own."
        )
    matrices: dict[RegionFrame, Matrix] = {
        RegionFrame.TOP_LEFT: (1, 0, 0, 1, 0, 0),
        RegionFrame.QUPATH: (1, 0, 0, 1, *placement.bounds_origin_px),
        RegionFrame.CYTOMINE: (1, 0, 0, -1, 0, placement.height_px),
    }
    distinct: dict[RegionFrame, Matrix] = {}
    for frame in frames:
        if matrices[frame] not in distinct.values():
            distinct[frame] = matrices[frame]
    return distinct
