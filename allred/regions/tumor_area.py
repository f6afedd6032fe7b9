"""The area that was counted as tumour, as a few simple outlines. It is for people to see, never to score."""

from functools import lru_cache

import cv2
import numpy as np
import shapely
from shapely.affinity import affine_transform

from allred.cells import Cells
from allred.regions.areas import polygons_of

_STEP_UM = 5.0
_MOST_STEPS = 3000
# In steps: a tumour nucleus claims the ground within about a cell of it.
_REACH = 2.0
_LEAST_CLAIM = 0.35 / (2 * np.pi * _REACH**2)
_LEAST_AREA = 40
_MOST_RINGS = 300
_MOST_VERTICES = 10_000


@lru_cache(maxsize=1)  # a result's GeoJSON, its page and Cytomine's outline ask in turn
def tumor_area(cells: Cells, pixel_size_um: float) -> shapely.MultiPolygon:
    """Where tumour nuclei outnumber the others, in full-resolution pixels. Lone nuclei get no outline."""
    if not cells.tumor.any():
        return shapely.MultiPolygon()
    xy_px = np.column_stack([cells.x_px, cells.y_px])
    step_px = max(_STEP_UM / pixel_size_um, np.ptp(xy_px, axis=0).max() / _MOST_STEPS)
    origin_px = xy_px.min(axis=0) - 4 * _REACH * step_px
    columns, rows = ((xy_px - origin_px) / step_px).round().astype(np.intp).T
    votes = np.zeros((rows.max() + int(4 * _REACH), columns.max() + int(4 * _REACH)), np.float32)
    np.add.at(votes, (rows, columns), np.where(cells.tumor, 1, -1))
    is_tumor = cv2.GaussianBlur(votes, (0, 0), _REACH) >= _LEAST_CLAIM

    area, tolerance = _largest_rings(is_tumor.astype(np.uint8)), 0.7
    while shapely.get_num_coordinates(simple := area.simplify(tolerance)) > _MOST_VERTICES:
        tolerance *= 1.5
    placed = affine_transform(simple, (step_px, 0, 0, step_px, *origin_px))
    inside = placed & shapely.box(*xy_px.min(axis=0), *xy_px.max(axis=0))
    parts = shapely.get_parts(shapely.set_precision(polygons_of(inside), 1))
    return shapely.MultiPolygon([part for part in parts if part.area])


def _largest_rings(mask: np.ndarray) -> shapely.Geometry:
    """A hole is smaller than what holds it, so no hole is kept without its outline."""
    rings, links = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    areas = np.array([cv2.contourArea(ring) for ring in rings])
    kept = [i for i in np.argsort(-areas, kind="stable")[:_MOST_RINGS] if areas[i] >= _LEAST_AREA]
    parts = [
        shapely.Polygon(rings[i][:, 0], [rings[hole][:, 0] for hole in kept if links[0, hole, 3] == i])
        for i in kept
        if links[0, i, 3] < 0
    ]
    return shapely.union_all([polygons_of(part) for part in parts])
