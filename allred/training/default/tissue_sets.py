"""The openly licensed images behind the tissue network, each with a dense map of tumour.

Epithelium stands in for tumour. Real counterstains show both classes, so that a look gives away neither.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from allred.methods.default.detection import TileDetector
from allred.methods.interface import ALIGNMENT_PX
from allred.methods.runtime import Network
from allred.slides.slide import Box, Rgb
from allred.slides.stains import HAEMATOXYLIN
from allred.training.default import open_sets
from allred.training.default.open_sets import GLASS, field_example, squares_of
from allred.training.default.planes import Source, tumor_around_points
from allred.training.examples import UNKNOWN_TYPE, Example

TumorMap = NDArray[np.int8]
Labelled = tuple[Example, Source, TumorMap]
Find = Callable[[Rgb], Example]


def _source(name: str, share: float, restained_share: float = 1, **traits: bool) -> Source:
    return Source(name, share, restained_share, defocused_share=0.25, **traits)


BREAST = _source("brca-m2c", 0.5, is_eosin=True)
DISCS = _source("brecahad", 0.06, is_eosin=True)
AREAS = _source("bcss", 0.14, is_eosin=True)
LOBULAR = _source("lobular", 0.05, is_eosin=True)
CARCINOMA = _source("red keratin", 0.04, is_eosin=True)
STROMA = _source("desmoplasia", 0.05, 0.5)
GLANDS = _source("stomach", 0.04, 0.5)
ENDOMETRIUM = _source("endonuke", 0.03, 0.5, has_nuclear_dab=True)
LYMPHOCYTES = replace(_source("lymph node", 0.08, 0.5), stand_in_share=0.2)
INK = _source("ink", 0.01, 0.5, is_artefact=True)

# Model-labelled: in the first box nearly every nucleus is carcinoma, and the others hold plain stroma.
_LOBULAR_BOXES = {Box(2200, 750, 4248, 1774): 1, Box(200, 600, 1736, 1624): 0, Box(6400, 1000, 7424, 2024): 0}
_OXYNTIC_GLANDS = Box(500, 3700, 3200, 5300)
_KERATIN_BIOPSY = Box(0, 0, 14000, 5000)


def tissue_examples(data: Path, nuclei: Network) -> Iterator[Labelled]:
    """`nuclei` finds the nuclei to paint, in the sets that have no points."""
    find = _finder(nuclei)
    for example in open_sets.point_set(data / "brca-m2c"):
        yield example, BREAST, tumor_around_points(example)
    for example in open_sets.point_set(data / "endonuke"):
        # Its stroma is as brown and as round as a lobular carcinoma, so it is left unlabelled.
        if example.tumor.sum() >= 15:
            yield example, ENDOMETRIUM, _labels(tumor_around_points(example) == 1)
    yield from _masked_sets(data, find)
    yield from _slides(data / "slides", find)
    kinds = {open_sets.LYMPH_NODE: LYMPHOCYTES, open_sets.INK: INK}
    for rgb, kind in open_sets.lymph_node_squares(data / "slides" / "lymph-node-keratin.tif"):
        if kind in kinds:
            example = open_sets.unstained_example(rgb)
            yield example, kinds[kind], tumor_around_points(example)


def _masked_sets(data: Path, find: Find) -> Iterator[Labelled]:
    for rgb, mask in open_sets.masked_images(data / "brecahad"):
        # Some tumour nuclei have no disc, so only what lies far from any is known not to be tumour.
        away_px = _distance_px(mask)
        yield find(rgb), DISCS, _labels(away_px < 6, away_px > 50)
    for rgb, mask in open_sets.masked_images(data / "bcss"):
        for top, left in np.ndindex(rgb.shape[0] // 512, rgb.shape[1] // 512):
            square = np.s_[512 * top : 512 * (top + 1), 512 * left : 512 * (left + 1)]
            yield find(rgb[square]), AREAS, _labels(mask[square], ~mask[square])


def _slides(folder: Path, find: Find) -> Iterator[Labelled]:
    """All model-labelled, by place or by colour."""
    for box, tumor in _LOBULAR_BOXES.items():
        for rgb in squares_of(folder / "breast-lobular-he.tif", box, 512):
            example = find(rgb)
            example = replace(example, tumor=np.full_like(example.tumor, tumor))
            yield example, LOBULAR, tumor_around_points(example)

    for rgb in squares_of(folder / "pancreas-red-keratin.tif", _KERATIN_BIOPSY, 384):
        if np.mean(rgb[::4, ::4, 1] < 222) < 0.6:
            continue
        density = cv2.GaussianBlur(GLASS.optical_density(rgb), (0, 0), 3)
        is_red = density[..., 1] - density[..., 0] > 0.15
        if is_red.mean() < 0.01:
            yield find(rgb), STROMA, _labels(np.zeros_like(is_red), _distance_px(is_red) > 20)
        elif is_red.mean() > 0.15:
            nests = cv2.morphologyEx(is_red.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((15, 15))) > 0
            yield find(rgb), CARCINOMA, _labels(nests, _distance_px(is_red) > 10)

    for rgb in squares_of(folder / "stomach-bacteria.tif", _OXYNTIC_GLANDS, 384):
        dab = cv2.GaussianBlur(GLASS.unmix(GLASS.optical_density(rgb))[1], (0, 0), 8)
        if np.mean(dab > 0.1) > 0.3:  # only the glands have a brown cast
            yield find(rgb), GLANDS, _labels(dab > 0.1, dab < 0.03)


def _finder(nuclei: Network) -> Find:
    detector = TileDetector(nuclei, nuclei, GLASS, min_peak=0.25)

    def find(rgb: Rgb) -> Example:
        """The network knows no eosin or red keratin, so it is shown the red channel as haematoxylin."""
        blank = field_example("", rgb, np.zeros(0), np.zeros(0), [])
        red = blank.colour.optical_density(rgb)[..., :1].clip(0)
        density = 0.6 * (red / max(np.percentile(red, 97), 0.3)) ** 1.5 * HAEMATOXYLIN
        rows, columns = rgb.shape[:2]
        padding = (0, -rows % ALIGNMENT_PX), (0, -columns % ALIGNMENT_PX), (0, 0)
        found = detector.nuclei(np.pad((GLASS.white_rgb * 10**-density).astype(np.uint8), padding, "edge"))
        inside = (found["x_px"] < columns) & (found["y_px"] < rows)
        x_px, y_px = found["x_px"][inside], found["y_px"][inside]
        return field_example("", rgb, x_px, y_px, np.full(len(x_px), UNKNOWN_TYPE))

    return find


def _distance_px(mask: NDArray[np.bool_]) -> NDArray[np.float32]:
    return np.asarray(cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 3), np.float32)


def _labels(tumor: NDArray[np.bool_], other: NDArray[np.bool_] | bool = False) -> TumorMap:
    return np.where(tumor, 1, np.where(other, 0, UNKNOWN_TYPE)).astype(np.int8)
