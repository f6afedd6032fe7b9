"""A labelled field as planes of pixels, ready to be cropped, warped and re-stained."""

from dataclasses import dataclass
from enum import IntEnum

import cv2
import numpy as np
from numpy.typing import NDArray

from allred.training.default.outlines import fit_outlines
from allred.training.examples import UNKNOWN_TYPE, Example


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
    """Of the nearest nucleus: 1, 0 or `UNKNOWN_TYPE`."""


@dataclass(frozen=True)
class Source:
    """How the fields of one kind are used."""

    share: float
    """Of all crops."""
    restained_share: float
    """Of its crops, those whose stains are replaced instead of varied."""
    is_eosin: bool = False
    has_nuclear_dab: bool = False
    tumor_weights: tuple[float, float] = (1.0, 1.0)
    """Of a nucleus that is not tumour, and of one that is."""
    point_weight: float = 1.0
    """How far its points are trusted."""
    defocused_share: float = 0.04
    is_artefact: bool = False
    """Its crops are also laid over others, as ink and debris."""


def planes_of(example: Example, source: Source) -> NDArray[np.float32]:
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
    tumor = np.append(example.tumor, UNKNOWN_TYPE)[outlines.nucleus]
    planes = [
        *np.moveaxis(density, -1, 0),
        structure / typical,
        cytoplasm / typical,
        outlines.depth_px,
        outlines.centre,
        cv2.blur(example.annotated.astype(np.float32), (3, 3)) * source.point_weight,
        (not source.is_eosin and not source.has_nuclear_dab) & (blue > np.maximum(0.25, red - 0.05)),
        outlines.nucleus + 1,
        tumor,
    ]
    return np.stack(planes, dtype=np.float32)
