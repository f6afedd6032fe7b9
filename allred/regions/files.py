"""Regions from the files that QuPath and Cytomine export: GeoJSON, Cytomine's JSON, and WKT."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from shapely.affinity import affine_transform

from allred.errors import AllredError
from allred.regions import from_json, from_wkt
from allred.regions.areas import Membership, Region, is_own_output, with_unique_names
from allred.regions.frame_names import RegionFrame
from allred.regions.frames import Placement, conversions, frame_in_name, how_to_state, named_after
from allred.regions.outlines import MAX_FILE_BYTES, RegionFileError, area_of
from allred.regions.roles import check_roles_are_clear, role_of
from allred.result import Flag, Run
from allred.slides.slide import Slide
from allred.tables.source import read_text

__all__ = ["RegionFile", "named_after", "read_region_file", "read_regions"]

_CLEARLY_BETTER_FIT = 0.25


@dataclass(frozen=True)
class RegionFile:
    """Outlines in the engine's frame, and where they would lie if the file were in another frame."""

    path: Path
    frame: RegionFrame
    regions: list[Region]
    rivals: dict[RegionFrame, list[Region]]
    """Empty when the frame is certain."""

    @property
    def note(self) -> str:
        return f"{self.frame.meaning} ({self.frame}{', assumed' if self.rivals else ''})"

    def frame_flags(self, fit: Callable[[Sequence[Region]], float], evidence: str) -> list[Flag]:
        """Weigh an assumed frame against the others. `fit` rates regions by `evidence`, from 0 to 1."""
        if not self.rivals:
            return []
        fits = {frame: fit(regions) for frame, regions in self.rivals.items()}
        rival = max(fits, key=fits.__getitem__)
        lead = fit(self.regions) - fits[rival]
        if lead >= _CLEARLY_BETTER_FIT:
            return []
        opening = f"{self.path.name} does not state its frame, and was read with {self.frame.meaning}"
        remedy = f"If it has {rival.meaning}, {how_to_state(self.path, rival)}."
        if lead > -_CLEARLY_BETTER_FIT:
            message = f"{opening}. Check where the outlines lie. {remedy}"
            return [Flag("frame_assumed", message, from_image=True)]
        message = (
            f"{opening}, but it fits {evidence} far better another way. {remedy} "
            f"If it was read rightly, give --roi-frame {self.frame}."
        )
        return [Flag("frame_doubtful", message, declines=True, from_image=True)]

    def checked_against(self, x_px: NDArray[np.float64], y_px: NDArray[np.float64]) -> list[Flag]:
        """For outlines around a person's dots. Raises if another frame holds far more of them."""

        def share_inside(regions: Sequence[Region]) -> float:
            return np.count_nonzero(Membership(regions, x_px, y_px).scored).item() / max(1, len(x_px))

        flags = self.frame_flags(share_inside, "the dots")
        if flags and flags[0].declines:
            raise AllredError(flags[0].message)
        return flags


def read_region_file(
    path: str | PathLike[str], slide: Slide | Run | None = None, frame: RegionFrame | None = None
) -> RegionFile:
    """The outlines of a file on a slide, or on the one that a run describes.

    The frame is the one in the file's name, else `frame`, else the usual one for its kind of file.
    """
    path = Path(path)
    try:
        return _read(path, Placement.of(slide), frame_in_name(path) or (frame and RegionFrame(frame)))
    except RegionFileError as error:
        raise AllredError(f"The region file {path.name} {error}") from error


def read_regions(path: str | PathLike[str], slide: Slide | Run | None = None) -> list[Region]:
    """For a caller that cannot weigh or report an assumed frame: the frame must be certain."""
    file = read_region_file(path, slide)
    if file.rivals:
        names = (
            f"{named_after(file.path)}.{frame}{file.path.suffix or '.txt'} if it has {frame.meaning}"
            for frame in (file.frame, *file.rivals)
        )
        raise AllredError(
            f"The region file {file.path.name} does not state its frame. Rename it {', or '.join(names)}."
        )
    return file.regions


def _read(path: Path, placement: Placement | None, stated: RegionFrame | None) -> RegionFile:
    text = _text(path)
    drawing = from_json.read(text) if text.lstrip().startswith(("{", "[")) else from_wkt.read(text, path.name)
    outlines = [outline for outline in drawing.outlines if not is_own_output(outline.class_name)]
    areas = [(outline, area) for outline in outlines if not (area := area_of(outline)).is_empty]
    if not areas:
        raise RegionFileError(
            "holds no outline that encloses an area; points, lines and detected cells are not regions. "
            "Draw the tumour as a closed annotation and export it."
        )
    check_roles_are_clear(areas)

    placed = {
        frame: with_unique_names(
            Region(affine_transform(area, matrix), outline.title, role_of(outline)) for outline, area in areas
        )
        for frame, matrix in conversions(path, drawing.frames, stated, placement).items()
    }
    frame = next(iter(placed))
    regions = placed.pop(frame)
    if placement:
        placement.check_holds_any(regions, frame)
    return RegionFile(path, frame, regions, placed)


def _text(path: Path) -> str:
    is_too_large = path.is_file() and path.stat().st_size > MAX_FILE_BYTES
    if is_too_large or len(text := read_text(path, f"The region file {path}")) > MAX_FILE_BYTES:
        raise RegionFileError(
            f"is larger than the limit of {MAX_FILE_BYTES // 10**6} MB. Export the annotations alone, "
            "without detected cells."
        )
    return text
