"""What the tile loop asks of a method."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from allred.cells import Cells
from allred.flags import Code, Flag
from allred.methods.model_folder import ModelFolder
from allred.settings import Settings
from allred.slides.slide import PixelSize, Rgb
from allred.slides.stains import SlideColour

ALIGNMENT_PX = 16
"""Tiles start and end on multiples of this, so that a strided network sees each pixel the same way."""

Columns = dict[str, NDArray[Any]]
"""A row for each nucleus: `x_px`, `y_px` (the first pixel's centre is 0.5) and what the method needs."""

FEATURES = "features"
"""A wide column that describes each place. The tile loop keeps it only when there are examples."""

NO_EXAMPLE = -1
"""In the column `example`, which is 1 inside an example of tumour and 0 inside one of stroma."""

Detector = Callable[[Rgb], Columns]
"""Finds the nuclei of one tile. Several threads call it at once."""


class Conclusion(NamedTuple):
    cells: Cells
    flags: Sequence[Flag]
    doubts: Callable[[NDArray[np.intp]], Sequence[Flag]] = lambda rows: ()
    """Flags about the score of some rows of the table: of each region, and of all pooled."""


class Method(Protocol):
    model: ModelFolder
    pixel_size_um: float
    margin_px: int
    """Context added around each tile: enough that no nucleus depends on where the tile ends."""
    grade_limits_od: tuple[float, float, float] | None

    def detector(self, colour: SlideColour, samples: Sequence[Rgb]) -> Detector:
        """Fix everything that is estimated once for a slide. The samples are squares of its tissue."""
        ...

    def conclude(self, found: Columns, pixel_size: PixelSize, settings: Settings) -> Conclusion:
        """Turn the rows of all tiles, now in full-resolution pixels, into cells, keeping their order.

        The rows have gained the columns `example`, and `group`, which regions that touch share.
        """
        ...


EVERY_NUCLEUS_COUNTED = Flag(
    Code.ALL_NUCLEI_COUNTED,
    "Every nucleus was counted as tumour, so any stroma and lymphocytes dilute the percentage.",
    from_image=True,
)
