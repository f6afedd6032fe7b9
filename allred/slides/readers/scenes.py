"""Which of the images in a file are scans of their own, so that none is dropped in silence."""

import re
from collections.abc import Sequence

import cv2
import numpy as np

from allred.slides.pixel_size import COARSEST_UM
from allred.slides.readers.pyramid import Level
from allred.slides.slide import Box, PixelSize

# Not where it is part of a scene's own name, as in "double label 2". Aperio gives the size after it.
_SIDE_IMAGE = re.compile(
    r"(?<![a-z])(label|macro|thumbnail|overview|preview)([ _]?image)?(\W*$|\s+\d+x\d+|\s*[|;])"
    r"|^\W*(label|macro|thumbnail|overview|preview)(image)?(?![a-z])",
    re.IGNORECASE | re.MULTILINE,
)
_WINDOWS_A_SIDE = 4
_WINDOW_PX = 96
_LARGEST_READ_PX = 1024
_DETAILED_PX = 24
# Of the contrast. Unrelated images give 1 or more.
_MOST_DIFFERENCE = 0.55
_NOISE_LEVELS = 3


def is_side_image(title: str) -> bool:
    return bool(_SIDE_IMAGE.search(title))


def is_overview(size: PixelSize | None, scan_size: PixelSize | None) -> bool:
    """Too coarse to show nuclei, and far coarser than the scan."""
    return bool(size and scan_size and size.x_um > max(COARSEST_UM, 1.9 * scan_size.x_um))


def scenes_among(others: Sequence[Level], scan: Level) -> int:
    """Each is compared with the last copy found, which is quicker to read than the scan."""
    copies: list[Level] = []
    for other in sorted(others, key=lambda level: -level.width_px):
        if _is_copy(other, next((each for each in reversed(copies) if each.width_px > other.width_px), scan)):
            copies.append(other)
    return len(others) - len(copies)


def _is_copy(small: Level, large: Level) -> bool:
    """Judged by the pixels, since a second scene may have just the shape of a level or a thumbnail."""
    step = np.array([large.width_px / small.width_px, large.height_px / small.height_px])
    if step[0] <= 1 or abs(step[0] / step[1] - 1) > 0.05:
        return False
    size_px = np.array([small.width_px, small.height_px])
    side_px = np.minimum(size_px, max(4, min(_WINDOW_PX, int(_LARGEST_READ_PX / step[0]))))
    shares = (np.arange(_WINDOWS_A_SIDE) + 0.5) / _WINDOWS_A_SIDE
    corners = [((size_px - side_px) * (x, y)).astype(int) for y in shares for x in shares]

    def seen(level: Level, factor: np.ndarray | int) -> np.ndarray:
        boxes = (
            Box(*np.ravel([at * factor, (at + side_px) * factor]).astype(int).tolist()) for at in corners
        )
        windows = [cv2.resize(level.read(box, 1), (6, 6), interpolation=cv2.INTER_AREA) for box in boxes]
        return np.array(windows, float)

    first, second = seen(small, 1), seen(large, step)
    if np.abs(first - second).max() <= _NOISE_LEVELS:
        return True
    if np.std(first - second) >= _MOST_DIFFERENCE * max(first.std(), second.std()):
        return False
    # Two cores have the same glass around them, so the detail must agree too, where there is any to see.
    *own, differing = (each.std(axis=(1, 2)).mean(axis=1) for each in (first, second, first - second))
    has_detail = ((detail := np.maximum(*own)) > _NOISE_LEVELS) & (side_px.min() >= _DETAILED_PX)
    return bool(2 * np.sum(has_detail & (differing > _MOST_DIFFERENCE * detail)) <= has_detail.sum())


def middle_plane_note(planes: int) -> dict[str, str]:
    return {"focal plane": f"plane {planes // 2 + 1} of {planes}, the middle one"} if planes > 1 else {}
