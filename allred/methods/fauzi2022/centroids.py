"""From a score map to the centroids of cells: threshold, watershed, area filter (section 2.1)."""

import cv2
import numpy as np
from numpy.typing import NDArray
from skimage.segmentation import watershed

from allred.methods.fauzi2022.parameters import PATCH_PX, SCORE_RADIUS_PX, STRIDE_PX, Parameters

# Two summits within 8 px (2 µm) across and down are one nucleus.
_SUMMIT_WINDOW = np.ones((5, 5), np.uint8)


def centroids(
    scores: NDArray[np.float32], parameters: Parameters
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """x and y in the pixels of the image that the regression network was given."""
    is_cell = scores >= parameters.score_threshold
    is_summit = is_cell & (scores == cv2.dilate(scores, _SUMMIT_WINDOW))
    count, markers, _, summits = cv2.connectedComponentsWithStats(is_summit.view(np.uint8))
    basins = watershed(-scores, markers, mask=is_cell)

    rows, columns = np.nonzero(basins)
    basin = basins[rows, columns]
    # No cell's score reaches further than this. Cutting there also keeps a basin inside the tile's margin.
    is_near = np.hypot(columns - summits[basin, 0], rows - summits[basin, 1]) <= SCORE_RADIUS_PX / STRIDE_PX
    area, x_sum, y_sum = (
        np.bincount(basin, weights, count) for weights in (is_near, is_near * columns, is_near * rows)
    )
    kept = area * STRIDE_PX**2 > parameters.min_area_px
    # Rounded, so that the last bit does not depend on where the tile starts.
    x_px, y_px = ((STRIDE_PX * total[kept] / area[kept]).round(6) + PATCH_PX / 2 for total in (x_sum, y_sum))
    return x_px, y_px
