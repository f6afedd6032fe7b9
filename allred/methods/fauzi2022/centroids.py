"""From a score map to the centroids of cells: threshold, watershed, area filter (section 2.1)."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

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
    basins = watershed(scores, markers, is_cell)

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


def watershed(scores: NDArray[np.float32], markers: NDArray[Any], mask: NDArray[np.bool_]) -> NDArray[Any]:
    """Each pixel takes the marker that it reaches over the highest pass: a spanning forest rooted at them."""
    heights, seeds = scores[mask].astype(np.float64), markers[mask]
    node, root = np.cumsum(mask).reshape(mask.shape) - 1, len(heights)
    across, down = mask[:, :-1] & mask[:, 1:], mask[:-1] & mask[1:]
    ends = np.hstack([[node[:, :-1][across], node[:, 1:][across]], [node[:-1][down], node[1:][down]]])
    # The order of flooding: by an edge's lower end, and then by its higher one.
    ends = ends[:, np.lexsort(-np.sort(heights[ends], axis=0)[::-1])]
    ends = np.hstack([[np.flatnonzero(seeds), np.full(np.count_nonzero(seeds), root)], ends])
    graph = coo_array((np.arange(1.0, ends.shape[1] + 1), tuple(ends.astype(np.int32))), (root + 1, root + 1))
    count, tree = connected_components(minimum_spanning_tree(graph)[:root, :root], directed=False)
    basins = np.zeros_like(markers)
    basins[mask] = np.bincount(tree, seeds, count)[tree]
    return basins
