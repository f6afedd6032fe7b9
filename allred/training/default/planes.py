"""A labelled field as planes of pixels, ready to be cropped, warped and re-stained."""

from dataclasses import dataclass
from enum import IntEnum

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from allred.training.default.nucleus_shapes import fit_outlines
from allred.training.examples import UNKNOWN_TYPE, Example

_CELL_RADIUS_PX = 16


class Plane(IntEnum):
    RED, GREEN, BLUE = 0, 1, 2
    """The optical density as scanned."""
    STRUCTURE = 3
    """Whatever stains the nuclei, scaled so that a typical nucleus is 1."""
    CYTOPLASM = 4
    """The rest of the stain, on the same scale."""
    DEPTH = 5
    """Pixels inside the nearest nucleus's edge; negative outside."""
    CENTRE = 6
    ANNOTATED = 7
    JUNK = 8
    """Dark or brown, and known to be no nucleus."""
    NUCLEUS_ID = 9
    TUMOR = 10
    """Of the tissue: 1, 0 or `UNKNOWN_TYPE`."""


@dataclass(frozen=True)
class Source:
    """How the fields of one kind are used."""

    name: str
    share: float
    """Of all crops."""
    restained_share: float
    """Of its crops, those whose stains are replaced instead of varied."""
    is_eosin: bool = False
    has_nuclear_dab: bool = False
    point_weight: float = 1.0
    """How far its points are trusted."""
    defocused_share: float = 0.04
    stand_in_share: float = 0.0
    """Of its crops, those that stand in for a small-celled tumour, with most nuclei painted brown."""
    is_artefact: bool = False
    """Its crops are also laid over others, as ink and debris."""


def planes_of(
    example: Example, source: Source, tumor_map: NDArray[np.int8] | None = None
) -> NDArray[np.float32]:
    """Without a map, the tissue is labelled from the example's points."""
    density = example.colour.optical_density(example.rgb).clip(0, 2.4)
    red, green, blue = np.moveaxis(density, -1, 0)
    if source.is_eosin:
        structure, cytoplasm = red, (green - 1.1 * red).clip(0)  # eosin absorbs almost no red
    elif source.has_nuclear_dab:
        structure, cytoplasm = np.log1p(2 * red), np.zeros_like(red)
    else:
        haematoxylin, dab = example.colour.unmix(density)
        structure, cytoplasm = haematoxylin.clip(0), dab.clip(0, 0.3)

    outlines = fit_outlines(structure, example.x_px, example.y_px)
    inside = outlines.depth_px > 0
    typical = max(float(np.median(structure[inside])), 0.1) if inside.any() else 0.5
    planes = [
        *np.moveaxis(density, -1, 0),
        structure / typical,
        cytoplasm / typical,
        outlines.depth_px,
        outlines.centre,
        cv2.blur(example.annotated.astype(np.float32), (3, 3)) * source.point_weight,
        (not source.is_eosin and not source.has_nuclear_dab) & (blue > np.maximum(0.25, red - 0.05)),
        outlines.nucleus + 1,
        tumor_around_points(example) if tumor_map is None else tumor_map,
    ]
    return np.stack(planes, dtype=np.float32)


def tumor_around_points(example: Example) -> NDArray[np.int8]:
    """Tissue takes the class of the nearest nucleus. Where all are marked, bare tissue is not tumour."""
    if not len(example.tumor):
        return np.where(example.annotated, 0, UNKNOWN_TYPE).astype(np.int8)
    pixels = np.moveaxis(np.indices(example.annotated.shape) + 0.5, 0, -1)
    distance_px, nearest = KDTree(np.c_[example.y_px, example.x_px]).query(pixels)
    tumor = example.tumor[nearest]
    is_near = distance_px <= _CELL_RADIUS_PX
    is_bare = example.annotated & ((tumor == 0) | (distance_px > 2 * _CELL_RADIUS_PX))
    return np.select([is_near, is_bare], [tumor, 0], UNKNOWN_TYPE).astype(np.int8)


def halved(planes: NDArray[np.float32]) -> NDArray[np.float32]:
    rows, columns = (side // 2 * 2 for side in planes.shape[1:])
    squares = planes[:, :rows, :columns].reshape(len(planes), rows // 2, 2, columns // 2, 2)
    amounts, labels = np.split(squares, [Plane.NUCLEUS_ID])
    return np.concatenate([amounts.mean(axis=(2, 4)), labels[:, :, 0, :, 0]])
