"""Which blocks of a slide its regions ask to be read."""

from collections.abc import Sequence

import shapely

from allred.flags import Code, Flag
from allred.regions.areas import Region, Role, has_role
from allred.slides.scaled import ScaledSlide
from allred.slides.tiling import Blocks
from allred.slides.tissue import Tissue

# Skipping glass saves nothing on a camera field, so none of one is skipped.
_SMALL_IMAGE_MM2 = 1.5


def blocks_to_read(view: ScaledSlide, tissue: Tissue, regions: Sequence[Region]) -> tuple[Blocks, list[Flag]]:
    def union(role: Role) -> shapely.Geometry:
        return shapely.union_all([region.geometry for region in regions if region.role is role])

    is_outlined = has_role(regions, Role.INCLUDE)
    included = (
        union(Role.INCLUDE) if is_outlined else shapely.box(0, 0, view.slide.width_px, view.slide.height_px)
    )
    apart = union(Role.CONTROL) | union(Role.TUMOR_EXAMPLE) | union(Role.STROMA_EXAMPLE)
    wanted = Blocks.touching(view, (included - union(Role.EXCLUDE)) | apart)
    if area_mm2(view, Blocks.everything(view)) <= _SMALL_IMAGE_MM2:
        return wanted, []
    blocks = wanted & Blocks.of_tissue(view, tissue)
    if not is_outlined or blocks.area_px >= 0.75 * wanted.area_px:
        return blocks, []
    message = (
        f"{1 - blocks.area_px / wanted.area_px:.0%} of the outlined area looked like glass or fat "
        "and was skipped. Check that no pale tumour lies there."
    )
    return blocks, [Flag(Code.AREA_SKIPPED, message, from_image=True)]


def share_on_tissue(view: ScaledSlide, tissue: Tissue, regions: Sequence[Region]) -> float:
    outlined = Blocks.touching(view, shapely.union_all([region.geometry for region in regions]))
    return (outlined & Blocks.of_tissue(view, tissue)).area_px / max(1, outlined.area_px)


def area_mm2(view: ScaledSlide, blocks: Blocks) -> float:
    return min(blocks.area_px, view.bounds.width * view.bounds.height) * view.pixel_area_um2 / 1e6
