"""Regions from the files that viewers export: GeoJSON, XML, Cytomine's JSON, and WKT."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.affinity import affine_transform

from allred.errors import AllredError
from allred.flags import Code, Flag
from allred.regions import from_json, from_wkt, from_xml
from allred.regions.areas import Membership, Region, Role, with_islands_cut_out, with_unique_names
from allred.regions.frame_names import RegionFrame
from allred.regions.frames import Placement, conversions, frame_in_name, how_to_state, named_after
from allred.regions.outlines import MAX_FILE_BYTES, Drawing, GridCore, RegionFileError, area_of
from allred.regions.roles import NoRole, Vocabulary, check_none_is_around_tumor
from allred.result import Reading, Result, Run
from allred.scoring import Status, status
from allred.slides.slide import Slide
from allred.tables.source import read_text

__all__ = ["REGION_SUFFIXES", "GridCore", "RegionFile", "named_after", "read_region_file", "read_regions"]

REGION_SUFFIXES = (".geojson", ".json", ".wkt", ".csv", ".tsv", ".xml", ".ndpa")
_CLEARLY_BETTER_FIT = 0.25
_SAME_PERCENT_POINTS = 5


@dataclass(frozen=True)
class RegionFile:
    """Outlines in the engine's frame, and where they would lie if the file were in another frame."""

    path: Path
    frame: RegionFrame
    regions: list[Region]
    rivals: dict[RegionFrame, list[Region]]
    """Empty when the frame is certain."""
    cores: list[GridCore] = field(default_factory=list)
    """QuPath's microarray grid. Its cores are regions too, and the missing ones are left out."""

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
            return [Flag(Code.FRAME_ASSUMED, message, from_image=True)]
        message = (
            f"{opening}, but it fits {evidence} far better another way. {remedy} "
            f"If it was read rightly, give --roi-frame {self.frame}."
        )
        return [Flag(Code.FRAME_DOUBTFUL, message, declines=True, from_image=True)]

    def status_flags(self, result: Result, analyze: Callable[[Sequence[Region]], Result]) -> list[Flag]:
        """Decline a result that another frame, which the file leaves open, would score differently."""
        if not (own := {name: reading for name, reading in _readings(result).items() if reading.allred}):
            return []
        fits_best = not any(flag.code == Code.FRAME_ASSUMED for flag in result.flags)
        marker = result.run.marker
        harmless = status(result.counts, marker), Status.INDETERMINATE
        for frame, regions in self.rivals.items():
            other = _readings(analyze(regions))
            if fits_best:  # so only another status counts, and a frame that lies on glass has none
                differs = status(other[None].counts, marker) not in harmless
            else:
                differs = not all(_score_alike(reading, other.get(name)) for name, reading in own.items())
            if differs:
                return [self._left_open(frame)]
        return []

    def checked_against(self, x_px: NDArray[np.float64], y_px: NDArray[np.float64]) -> list[Flag]:
        """For outlines around a person's dots. Raises if another frame holds as many, and other ones."""

        def inside(regions: Sequence[Region]) -> NDArray[np.bool_]:
            return Membership(regions, x_px, y_px).scored

        flags = self.frame_flags(lambda regions: inside(regions).sum() / max(1, len(x_px)), "the dots")
        if flags and flags[0].declines:
            raise AllredError(flags[0].message)
        for frame, regions in self.rivals.items() if flags else ():
            if (inside(regions) != inside(self.regions)).any():
                raise AllredError(self._left_open(frame).message)
        return flags

    def _left_open(self, rival: RegionFrame) -> Flag:
        remedies = (f"If it has {f.meaning}, {how_to_state(self.path, f)}." for f in (self.frame, rival))
        message = f"{self.path.name} does not state its frame, and the result depends on it."
        return Flag(Code.FRAME_DOUBTFUL, " ".join([message, *remedies]), declines=True, from_image=True)


def _readings(result: Result) -> dict[str | None, Reading]:
    """The pooled one, under None, and that of each outline of tumour."""
    return {None: result} | {region.name: region for region in result.regions if region.role is Role.INCLUDE}


def _score_alike(own: Reading, other: Reading | None) -> bool:
    if other is None or (own.status, own.allred) != (other.status, other.allred):
        return False
    return abs(own.counts.percent_positive - other.counts.percent_positive) <= _SAME_PERCENT_POINTS


def read_region_file(
    path: str | PathLike[str],
    slide: Slide | Run | None = None,
    frame: RegionFrame | None = None,
    meanings: Iterable[str] = (),
) -> RegionFile:
    """The outlines of a file on a slide, or on the one that a run describes.

    The frame is the one in the file's name, else `frame`, else the usual one for its kind of file.
    `meanings` are the user's own, each as LABEL=CLASS.
    """
    path = Path(path)
    try:
        stated = frame_in_name(path) or (frame and RegionFrame(frame))
        return _read(path, Placement.of(slide), stated, Vocabulary(meanings))
    except RegionFileError as error:
        raise AllredError(f"The region file {path.name} {error}") from error


def read_regions(
    path: str | PathLike[str], slide: Slide | Run | None = None, meanings: Iterable[str] = ()
) -> list[Region]:
    """For a caller that cannot weigh or report an assumed frame: the frame must be certain."""
    file = read_region_file(path, slide, None, meanings)
    if file.rivals:
        names = (
            f"{named_after(file.path)}.{frame}{file.path.suffix or '.txt'} if it has {frame.meaning}"
            for frame in (file.frame, *file.rivals)
        )
        raise AllredError(
            f"The region file {file.path.name} does not state its frame. Rename it {', or '.join(names)}."
        )
    return file.regions


def _read(
    path: Path, placement: Placement | None, stated: RegionFrame | None, vocabulary: Vocabulary
) -> RegionFile:
    drawing = _drawing(path, placement)
    closed = [(outline, area) for outline in drawing.outlines if not (area := area_of(outline)).is_empty]
    meanings = vocabulary.meanings_of([outline.labels for outline, _ in closed])
    kept = [
        (*each, meaning) for each, meaning in zip(closed, meanings, strict=True) if meaning is not NoRole.NOTE
    ]
    if not kept:
        raise RegionFileError(
            "holds no outline that encloses an area; points, lines, notes and detected cells are not "
            "regions. Draw the tumour as a closed annotation and export it."
        )
    # A core says where a patient's tissue is, so tumour outlined in it narrows it down.
    check_none_is_around_tumor([(o.title, area, meaning) for o, area, meaning in kept if not o.core])
    drawn = [Region(area, o.title, m if isinstance(m, Role) else Role.INCLUDE) for o, area, m in kept]
    is_core = [outline.core is not None for outline, *_ in kept]
    drawn = with_unique_names(_within_cores(drawn, is_core) if any(is_core) else with_islands_cut_out(drawn))

    # A viewer's XML is in one frame only, whatever was stated for the other files of a study.
    is_fixed = drawing.frames == (RegionFrame.TOP_LEFT,) and stated is not RegionFrame.TOP_LEFT
    matrices = conversions(path, drawing.frames, None if is_fixed else stated, placement)
    placed = {
        frame: [replace(region, geometry=affine_transform(region.geometry, matrix)) for region in drawn]
        for frame, matrix in matrices.items()
    }
    frame = next(iter(placed))
    regions = placed.pop(frame)
    if placement:
        placement.check_holds_any(regions, frame)
    cores = [
        replace(o.core, geometry=affine_transform(area, matrices[frame])) for o, area in closed if o.core
    ]
    return RegionFile(path, frame, regions, placed, cores)


def _within_cores(regions: list[Region], is_core: list[bool]) -> list[Region]:
    """A core that holds outlines of tumour is scored by those alone, and a missing one not at all."""
    cores = [region for region, core in zip(regions, is_core, strict=True) if core]
    others = with_islands_cut_out(region for region, core in zip(regions, is_core, strict=True) if not core)
    tumors = shapely.STRtree([region.geometry for region in others if region.role is Role.INCLUDE])
    return [
        core
        for core in cores
        if core.role is not Role.INCLUDE or not len(tumors.query(core.geometry, "intersects"))
    ] + others


def _drawing(path: Path, placement: Placement | None) -> Drawing:
    text = _text(path)
    if text.lstrip().startswith("<"):
        return from_xml.read(text, placement)
    if text.lstrip().startswith(("{", "[")):
        return from_json.read(text, path.stem)
    return from_wkt.read(text, path.name)


def _text(path: Path) -> str:
    is_too_large = path.is_file() and path.stat().st_size > MAX_FILE_BYTES
    if is_too_large or len(text := read_text(path, f"The region file {path}")) > MAX_FILE_BYTES:
        raise RegionFileError(
            f"is larger than the limit of {MAX_FILE_BYTES // 10**6} MB. Export the annotations alone, "
            "without detected cells."
        )
    return text
