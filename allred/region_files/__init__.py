"""Regions from the files that QuPath and Cytomine export: GeoJSON, Cytomine's JSON, and WKT."""

from os import PathLike
from pathlib import Path

from shapely.affinity import affine_transform

from allred.errors import AllredError
from allred.region_files import from_json, from_wkt
from allred.region_files.frames import Placement, conversion, named_after
from allred.region_files.outlines import MAX_FILE_BYTES, RegionFileError, area_of
from allred.region_files.roles import check_roles_are_clear, role_of
from allred.regions import Region, with_unique_names
from allred.result import Run
from allred.slides.slide import Slide
from allred.tables.source import read_text

__all__ = ["named_after", "read_regions"]


def read_regions(path: str | PathLike[str], slide: Slide | Run | None = None) -> list[Region]:
    """The outlines of a file, in the engine's frame on the slide, or on the one that a run describes.

    With neither, QuPath's positions are taken as they are and Cytomine's cannot be converted.
    """
    path = Path(path)
    try:
        return _regions(path, Placement.of(slide))
    except RegionFileError as error:
        raise AllredError(f"The region file {path.name} {error}") from error


def _regions(path: Path, placement: Placement | None) -> list[Region]:
    text = _text(path)
    drawing = from_json.read(text) if text.lstrip().startswith(("{", "[")) else from_wkt.read(text, path.name)
    areas = [(outline, area) for outline in drawing.outlines if not (area := area_of(outline)).is_empty]
    if not areas:
        raise RegionFileError(
            "holds no outline that encloses an area; points, lines and detected cells are not regions. "
            "Draw the tumour as a closed annotation and export it."
        )
    check_roles_are_clear(areas)

    to_slide = conversion(path, drawing.origin, placement)
    regions = [
        Region(affine_transform(area, to_slide), outline.title, role_of(outline)) for outline, area in areas
    ]
    if placement:
        placement.check_holds_any(regions)
    return with_unique_names(regions)


def _text(path: Path) -> str:
    is_too_large = path.is_file() and path.stat().st_size > MAX_FILE_BYTES
    if is_too_large or len(text := read_text(path, f"The region file {path}")) > MAX_FILE_BYTES:
        raise RegionFileError(
            f"is larger than the limit of {MAX_FILE_BYTES // 10**6} MB. Export the annotations alone, "
            "without detected cells."
        )
    return text
