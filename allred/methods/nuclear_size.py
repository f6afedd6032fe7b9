"""Whether the nuclei have the size that the stated pixel size gives them, for any method.

The shipped nucleus network is shown the tissue at several magnifications. It is surest where nuclei look as
large as those it learnt from. Measures of blobs or texture vary more between real tissues.
"""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from allred.flags import Code, Flag
from allred.methods import shipped_model
from allred.methods.default.detection import TileDetector
from allred.methods.default.maps import PIXEL_SIZE_UM
from allred.methods.default.method import NUCLEI
from allred.methods.model_folder import ModelFolder
from allred.methods.runtime import Network, onnx_network
from allred.settings import MethodName
from allred.slides.scaled import ScaledSlide
from allred.slides.slide import PixelSize, Rgb
from allred.slides.stains import SlideColour
from allred.slides.survey import Survey, tissue_samples

_ZOOMS = 2 ** np.linspace(-2, 2, 9)
_SQUARE_PX = 128
_SQUARES = 9
_LEAST_PEAK = 0.1
# Doubtful peaks that are added to each zoom's own, so that two or three lucky ones do not win.
_PRIOR_PEAKS = 3
_LEAST_SURE_NUCLEI = 10
_SHARPNESS = 6
# Of `apparent_size`. Real tissue, from stroma to the largest tumour cells, lies in the first range.
_USUAL, _PLAUSIBLE = (0.6, 1.38), (0.56, 1.6)


def size_flags(view: ScaledSlide, survey: Survey, stated: PixelSize) -> list[Flag]:
    """`view` is the one that was surveyed."""
    own = ScaledSlide(view.slide, stated, PIXEL_SIZE_UM)
    samples = survey.samples if own.bounds == view.bounds else tissue_samples(own, survey.tissue, map)
    size = apparent_size(samples, survey.colour)
    if size is None or _USUAL[0] <= size <= _USUAL[1]:
        return []
    fault = "large" if size > 1 else "small"
    opening = f"At the pixel size of {stated.x_um:.4g} µm ({stated.source}), the nuclei"
    if _PLAUSIBLE[0] <= size <= _PLAUSIBLE[1]:
        message = f"{opening} are unusually {fault}. Check that size, since a wrong one gives a wrong score."
        return [Flag(Code.PIXEL_SIZE_UNUSUAL, message, from_image=True)]
    message = (
        f"{opening} would be far too {fault}, so that size is probably too {fault} by a factor of two or "
        "more. Find the true pixel size, and score the image with it."
    )
    return [Flag(Code.PIXEL_SIZE_DOUBTFUL, message, declines=True, from_image=True)]


def apparent_size(samples: Sequence[Rgb], colour: SlideColour) -> float | None:
    """Of the nuclei, over the size that the network is surest of. None where there are too few to tell."""
    detect = TileDetector(_network(), _network(), colour, _LEAST_PEAK).nuclei
    peaks = [detect(_mosaic(samples, zoom, colour))["centre"] for zoom in _ZOOMS]
    if (sure := max(np.count_nonzero(each > 0.5) for each in peaks)) < _LEAST_SURE_NUCLEI:
        return None
    sureness = np.array([each.sum() / (len(each) + _PRIOR_PEAKS) for each in peaks])
    octaves = -np.average(np.log2(_ZOOMS), weights=(sureness / sureness.max()) ** _SHARPNESS)
    # A few nuclei may all be giants, so they count for less.
    return float(2 ** (octaves * sure / (sure + _PRIOR_PEAKS)))


@cache
def _network() -> Network:
    """Not the user's own model, for which the limits here were not measured."""
    return onnx_network(ModelFolder.open(shipped_model(MethodName.DEFAULT)).read(f"{NUCLEI}.onnx"))


def _mosaic(samples: Sequence[Rgb], zoom: float, colour: SlideColour) -> Rgb:
    """A row of squares from all over the tissue, each magnified to the same size."""
    side = round(_SQUARE_PX / zoom)
    squares = [
        sample[top : top + side, left : left + side]
        for sample in samples
        for top in range(0, max(1, sample.shape[0] - side // 2), side)
        for left in range(0, max(1, sample.shape[1] - side // 2), side)
    ]
    squares = _spread(squares, 4 * _SQUARES)
    relief = np.array([square[..., 0].std() for square in squares])
    squares = _spread([squares[i] for i in np.flatnonzero(relief >= np.percentile(relief, 75) / 2)], _SQUARES)
    mosaic = np.tile(np.array(colour.white_rgb, np.uint8), (_SQUARE_PX, _SQUARE_PX * len(squares), 1))
    for index, square in enumerate(squares):
        height, width = (max(1, length * _SQUARE_PX // side) for length in square.shape[:2])
        smoothing = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
        mosaic[:height, index * _SQUARE_PX :][:, :width] = cv2.resize(
            square, (width, height), interpolation=smoothing
        )
    return mosaic


def _spread(squares: list[Rgb], count: int) -> list[Rgb]:
    return [
        squares[i] for i in np.linspace(0, len(squares) - 1, min(count, len(squares))).round().astype(int)
    ]
