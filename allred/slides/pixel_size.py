"""Which pixel size to believe."""

import numpy as np

from allred.errors import PixelSizeError
from allred.flags import Code, Flag
from allred.slides.slide import PixelSize, Slide

FINEST_UM = 0.05
COARSEST_UM = 1.2
_TOLERANCE = 0.15


def checked_pixel_size(slide: Slide, given_um: float | None) -> PixelSize:
    size = slide.pixel_size if given_um is None else PixelSize(given_um, given_um, "given by the user")
    if size is None:
        raise PixelSizeError(f"{slide.name} does not state its pixel size.")
    for side_um in size.x_um, size.y_um:
        if not FINEST_UM <= side_um <= COARSEST_UM:
            fault = "too coarse to see nuclei" if side_um > COARSEST_UM else "not plausible for a microscope"
            raise PixelSizeError(
                f"The pixel size of {slide.name}, {side_um:.4g} µm ({size.source}), is {fault}: "
                f"it must be {FINEST_UM} to {COARSEST_UM} µm."
            )
    return size


def replaced_size_flags(stated: PixelSize | None, used: PixelSize) -> list[Flag]:
    """A size given for one image of a cohort also replaces the sizes that the others state."""
    if stated is None or not FINEST_UM <= stated.x_um <= COARSEST_UM:
        return []
    if np.allclose(used[:2], stated[:2], rtol=_TOLERANCE):
        return []
    message = (
        f"The image states a pixel size of {stated.x_um:.4g} µm, but was scored at the {used.x_um:.4g} µm "
        "that was given. A wrong size gives a wrong score."
    )
    return [Flag(Code.PIXEL_SIZE_REPLACED, message, from_image=True)]
