"""The openly licensed images behind the nucleus network. No test split is read."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from skimage.feature import peak_local_max
from skimage.measure import label, regionprops

from allred.slides.opening import open_slide
from allred.slides.slide import Box, Rgb
from allred.slides.stains import SlideColour
from allred.training.default.planes import Source
from allred.training.examples import UNGRADED, UNKNOWN_TYPE, Example
from allred.training.sets import read_sets

BREAST = Source("brca-m2c", 0.48, restained_share=1, is_eosin=True)
MASKED_BREAST = Source("tnbc", 0.06, restained_share=1, is_eosin=True)
ENDOMETRIUM = Source("endonuke", 0.34, restained_share=0.2, has_nuclear_dab=True)
LYMPH_NODE = Source("lymph node", 0.04, restained_share=0.3, point_weight=0.08, defocused_share=0.08)
KERATIN = Source("keratin", 0.03, restained_share=0, point_weight=0.08, defocused_share=0.3)
BACTERIA = replace(KERATIN, name="bacteria", share=0.015)
# More of it would teach the network to reject real black nuclei.
BLACK_CYTOPLASM = replace(KERATIN, name="trypsin", share=0.006, defocused_share=0.1)
INK = Source("ink", 0.03, restained_share=0, defocused_share=0.4, is_artefact=True)

GLASS = SlideColour((243, 243, 243))
# The rest of these slides stays a test.
_LYMPH_NODE_TOP = Box(0, 0, 18743, 6000)
_STOMACH_LEFT = Box(0, 0, 3200, 6900)
_PANCREAS_LEFT = Box(0, 0, 1500, 3000)
_SQUARE_PX = 256
_SQUARES_OF_A_KIND = 120


def nucleus_examples(data: Path) -> Iterator[tuple[Example, Source]]:
    yield from ((example, BREAST) for example in point_set(data / "brca-m2c"))
    yield from ((example, ENDOMETRIUM) for example in point_set(data / "endonuke"))
    yield from ((example, MASKED_BREAST) for example in _mask_set(data / "tnbc"))
    for rgb, source in lymph_node_squares(data / "slides" / "lymph-node-keratin.tif"):
        yield unstained_example(rgb), source
    for name, box, count, source in (
        ("stomach-bacteria.tif", _STOMACH_LEFT, 60, BACTERIA),
        ("pancreas-cytoplasm.tif", _PANCREAS_LEFT, 30, BLACK_CYTOPLASM),
    ):
        squares = squares_of(data / "slides" / name, box, _SQUARE_PX)
        squares.sort(key=lambda rgb: -np.mean(GLASS.unmix(GLASS.optical_density(rgb[::2, ::2]))[1] > 0.4))
        yield from ((unstained_example(rgb), source) for rgb in squares[:count])


def squares_of(path: Path, box: Box, side_px: int) -> list[Rgb]:
    with open_slide(path) as slide:
        return [
            slide.read(Box(left, top, left + side_px, top + side_px), 1)
            for top in range(box.top, box.bottom - side_px + 1, side_px)
            for left in range(box.left, box.right - side_px + 1, side_px)
        ]


def masked_images(folder: Path) -> Iterator[tuple[Rgb, NDArray[np.bool_]]]:
    for mask in sorted(folder.glob("*_mask.png")):
        yield _read(folder / mask.name.replace("_mask.png", ".jpg")), _read(mask)[..., 0] > 0


def point_set(folder: Path, split: str = "train") -> Iterator[Example]:
    """Its images have the network's pixel size. Epithelium, whose type is open, counts as tumour."""
    for labelled in read_sets([folder]):
        if labelled.is_test == (split != "train"):
            path, dots = Path(str(labelled.slide)), labelled.dots
            yield field_example(path.name, _read(path), dots.x_px + 0.5, dots.y_px + 0.5, dots.tumor != 0)


def lymph_node_squares(path: Path) -> Iterator[tuple[Rgb, Source]]:
    """The inkiest squares, the brownest, and a spread of the rest."""
    squares = squares_of(path, _LYMPH_NODE_TOP, _SQUARE_PX)
    blue, brown, black = np.array([[m.mean() for m in _colour_masks(rgb[::2, ::2])] for rgb in squares]).T
    inkiest = np.argsort(-(black + brown) * (blue < 0.01))[: _SQUARES_OF_A_KIND // 2]
    brownest = np.argsort(-brown * (blue >= 0.01))[: _SQUARES_OF_A_KIND // 2]
    rest = np.random.default_rng(0).choice(
        len(squares), _SQUARES_OF_A_KIND, False, blue**0.5 / np.sum(blue**0.5)
    )
    for chosen, source in (inkiest, INK), (brownest, KERATIN), (rest, LYMPH_NODE):
        yield from ((squares[index], source) for index in chosen)


def unstained_example(rgb: Rgb) -> Example:
    """Model-labelled by colour alone: blue blobs are nuclei but not tumour, and nothing else is a nucleus."""
    blue, brown, _ = _colour_masks(rgb)
    haematoxylin = GLASS.unmix(GLASS.optical_density(rgb))[0]
    blobs = cv2.GaussianBlur(haematoxylin, (0, 0), 2.8) - cv2.GaussianBlur(haematoxylin, (0, 0), 4.5)
    rows, columns = peak_local_max(blobs * blue, min_distance=4, threshold_abs=0.016, exclude_border=False).T
    in_brown = cv2.blur(brown.astype(np.float32), (31, 31)) > 0.3
    tumor = np.where(in_brown[rows, columns], UNKNOWN_TYPE, 0)
    return field_example("", rgb, columns + 0.5, rows + 0.5, tumor, ~in_brown | brown, GLASS)


def _colour_masks(rgb: Rgb) -> tuple[NDArray[np.bool_], NDArray[np.bool_], NDArray[np.bool_]]:
    density = cv2.GaussianBlur(GLASS.optical_density(rgb), (0, 0), 1)
    blueness = density[..., 0] - density[..., 2]
    return blueness > 0.035, blueness < -0.1, (abs(blueness) < 0.1) & (density[..., 2] > 0.4)


def _mask_set(folder: Path) -> Iterator[Example]:
    """Images at twice the network's resolution, each with a mask of its nuclei."""
    for rgb, mask in masked_images(folder):
        nuclei = regionprops(label(mask, connectivity=1))
        rows, columns = (np.array([nucleus.centroid for nucleus in nuclei if nucleus.area > 40]).T + 0.5) / 2
        halved = np.asarray(cv2.resize(rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.uint8)
        yield field_example(folder.name, halved, columns, rows, np.full(len(rows), UNKNOWN_TYPE))


def _read(path: Path) -> Rgb:
    return np.asarray(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB), np.uint8)


def field_example(
    image: str,
    rgb: Rgb,
    x_px: NDArray[np.float64],
    y_px: NDArray[np.float64],
    tumor: ArrayLike,
    annotated: NDArray[np.bool_] | None = None,
    colour: SlideColour | None = None,
) -> Example:
    white = int(np.clip(np.percentile(rgb.max(axis=2), 98), 225, 245))
    return Example(
        image=image,
        rgb=rgb,
        colour=colour or SlideColour((white, white, white)),
        annotated=np.ones(rgb.shape[:2], bool) if annotated is None else annotated,
        x_px=x_px,
        y_px=y_px,
        grade=np.full(len(x_px), UNGRADED, np.int8),
        tumor=np.asarray(tumor, np.int8),
    )
