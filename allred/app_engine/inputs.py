"""The input folder: one file for each input, named by its key, with no extension."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Self

import msgspec
import numpy as np
import shapely
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from allred.errors import AllredError
from allred.regions.areas import Region, Role, has_role
from allred.settings import DEFAULT_MAX_POINTS, Marker, MethodName, Settings
from allred.slides.slide import TURNED, Slide

IMAGE = "image"
_CROP_OUTLINE = "image.geojson"
OUTLINES = {
    "include": ("Tumour outline", Role.INCLUDE),
    "leave_out": ("Outline to leave out", Role.EXCLUDE),
    "marked_control": ("Control outline", Role.CONTROL),
}
# Cytomine truncates a crop's offset, and its image server rounds the crop's edges outwards.
_ROUNDING_PX = 3
_PNG_SIGNATURE = b"\x89PNG"


class Choices(msgspec.Struct, frozen=True):
    """The scalar inputs. The form has two; a site may declare the others, or give them by hand."""

    marker: Marker = Marker.ER
    method: MethodName = MethodName.DEFAULT
    pixel_size_um: float = 0.0
    """0 takes the slide's own."""
    score_all_nuclei: bool = False
    score_all_tissue: bool = False
    show_at_most: Annotated[int, msgspec.Meta(ge=0)] = DEFAULT_MAX_POINTS
    show_positive_only: bool = False

    @classmethod
    def read(cls, folder: Path) -> Self:
        texts = {name: text for name in cls.__struct_fields__ if (text := _text(folder / name))}
        try:
            return msgspec.convert(texts, cls, strict=False)
        except msgspec.ValidationError as error:
            raise AllredError(f"An input is not valid ({error}). Correct it and run again.") from None

    def settings(self) -> Settings:
        return Settings(
            marker=self.marker,
            method=self.method,
            pixel_size_um=self.pixel_size_um or None,
            all_nuclei=self.score_all_nuclei,
        )


def flipped(geometry: BaseGeometry, height_px: int) -> BaseGeometry:
    """Between Cytomine's frame, where y points up, and the engine's; either way."""
    return shapely.transform(geometry, lambda xy: xy * (1, -1) + (0, height_px))


def read_outlines(folder: Path, slide: Slide, all_tissue: bool) -> list[Region]:
    if TURNED in slide.notes:
        raise AllredError(
            "The image has an orientation tag, so outlines and dots could land turned or mirrored. "
            "Upload it again without that tag."
        )
    regions = [
        _region(text, name, role, slide)
        for key, (name, role) in OUTLINES.items()
        if (text := _text(folder / key))
    ]
    if text := _text(folder / _CROP_OUTLINE):
        return [_outline_of_crop(_region(text, "Annotation", Role.INCLUDE, slide), regions, slide)]
    if _is_png(folder / IMAGE) and (regions or not all_tissue):
        return [_outline_of_png(regions, slide)]
    for region in regions:
        _check_inside(region, slide)
    if not (has_role(regions, Role.INCLUDE) or all_tissue):
        raise AllredError('No tumour is outlined. Draw around it, and pick that as "Tumour outline".')
    return regions


def _text(path: Path) -> str:
    """Empty for an input that was left unset, which the form sends as `null`."""
    text = path.read_text("utf-8-sig", errors="replace").strip() if path.is_file() else ""
    return "" if text == "null" else text


def _is_png(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_PNG_SIGNATURE)) == _PNG_SIGNATURE


def _region(geojson: str, name: str, role: Role, slide: Slide) -> Region:
    try:
        geometry = shapely.from_geojson(geojson)
    except shapely.errors.GEOSException:
        raise AllredError(f'"{name}" is not a GeoJSON geometry. Pick the annotation again.') from None
    return Region(flipped(geometry, slide.height_px), name, role)


def _outline_of_crop(outline: Region, picked: list[Region], crop: Slide) -> Region:
    """In local mode an annotation comes as a picture of its bounding box, and its outline."""
    if not _fills(outline, crop):
        left, top, right, bottom = outline.geometry.bounds
        raise AllredError(
            f"The annotation spans {right - left:,.0f} x {bottom - top:,.0f} px, but its picture has "
            f'{crop.width_px:,} x {crop.height_px:,}. Pick the whole slide as "Image", and the annotation as '
            '"Tumour outline".'
        )
    for region in picked:
        distance_px = _at_corner(region, crop).geometry.hausdorff_distance(outline.geometry)
        if region.role is not Role.INCLUDE or distance_px > _ROUNDING_PX:
            raise AllredError(
                f'"{region.name}" cannot be placed on another annotation, whose position the App Engine '
                f'does not pass on. Pick the whole slide as "Image", or leave "{region.name}" empty.'
            )
    return outline


def _outline_of_png(picked: list[Region], png: Slide) -> Region:
    """In cluster mode an annotation comes as a bare PNG, which nothing tells from an uploaded one.

    So only an outline that spans the picture is placed: it lies the same way in both.
    """
    outline = next((_at_corner(region, png) for region in picked if region.role is Role.INCLUDE), None)
    if outline is None:
        problem = "No outline came with it."
    elif not _fills(outline, png):
        problem = '"Tumour outline" has another size, and cannot be placed.'
    elif len(picked) > 1:
        problem = f'"{picked[1].name}" cannot be placed on it.'
    else:
        return outline
    raise AllredError(
        f'"Image" is a PNG, which is how an annotation arrives, without its position. {problem} '
        'Pick one annotation as both "Image" and "Tumour outline", and no other; '
        "or a whole slide that is not a PNG."
    )


def _at_corner(region: Region, crop: Slide) -> Region:
    """Moved from the slide to its own crop, as Cytomine does it: from the lower left, in whole pixels."""
    left, _, _, bottom = region.geometry.bounds
    moved = affinity.translate(region.geometry, -int(left), int(crop.height_px - bottom))
    return replace(region, geometry=moved)


def _fills(outline: Region, crop: Slide) -> bool:
    frame = 0, 0, crop.width_px, crop.height_px
    return np.allclose(outline.geometry.bounds, frame, rtol=0, atol=_ROUNDING_PX)


def _check_inside(region: Region, slide: Slide) -> None:
    # Cytomine clips annotations to their image, so one that sticks out was drawn on another.
    frame = shapely.box(0, 0, slide.width_px, slide.height_px).buffer(_ROUNDING_PX)
    if not frame.contains(region.geometry):
        raise AllredError(
            f'"{region.name}" reaches outside the image of {slide.width_px:,} x {slide.height_px:,} px. '
            'Pick as "Image" the whole slide that it was drawn on.'
        )
