"""Which pixel size to believe."""

from allred.errors import PixelSizeError
from allred.slides.slide import PixelSize, Slide

FINEST_UM = 0.05
COARSEST_UM = 1.2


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
