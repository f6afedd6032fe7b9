"""Section 3.2: 36 measures in each of four channels, for all the nuclei of a tile at once.

No pixel outside a nucleus enters its features: a pair of pixels or a filter's window counts only where it
lies wholly inside. Sums are of whole numbers, so they are the same in whichever tile a nucleus is met.
"""

from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import combinations_with_replacement

import cv2
import numpy as np
from numpy.typing import NDArray

from allred.methods.sarikoc2013.segmentation import Nuclei, to_grey
from allred.slides.slide import Rgb

Values = NDArray[np.float64]
Table = dict[str, Values]
"""A column for each feature, a row for each nucleus."""
Channel = NDArray[np.uint8]

COLOUR_CHANNELS = ("R", "G", "B")
GREY_CHANNEL = "Grey"

_LEVELS = 8
_LAWS_KERNELS = {
    "R5": (1, -4, 6, -4, 1),
    "W5": (-1, 2, 0, -2, 1),
    "S5": (-1, 0, 2, 0, -1),
    "E5": (-1, -2, 0, 2, 1),
    "L5": (1, 4, 6, 4, 1),
}
# Whether a band takes the difference along the rows, and down the columns.
_HAAR_BANDS = {"Ap": (False, False), "Hz": (False, True), "Vt": (True, False), "Dg": (True, True)}

FIRST_ORDER = ("AvInt", "AvCon", "Smooth", "Mom3", "Unif", "Entr")
COOCCURRENCE = ("Autoc", "Contr", "Corr", "Dissim", "Energy", "CoEntr", "Hom", "SumSq")
LAWS = tuple(a + b for a, b in combinations_with_replacement(_LAWS_KERNELS, 2) if a + b != "L5L5")
WAVELET = tuple(f"En{band}{scale}" for scale in (1, 2) for band in _HAAR_BANDS)
FAMILIES = {"first-order": FIRST_ORDER, "second-order": COOCCURRENCE, "wavelet": WAVELET, "Laws": LAWS}


def feature_names(channels: Iterable[str], measures: Iterable[str]) -> tuple[str, ...]:
    """Named as in the paper's Table 6, such as R-AvInt."""
    return tuple(f"{channel}-{measure}" for measure in measures for channel in channels)


MEASURES = FIRST_ORDER + COOCCURRENCE + WAVELET + LAWS
FEATURES = feature_names((*COLOUR_CHANNELS, GREY_CHANNEL), MEASURES)


def measure(rgb: Rgb, nuclei: Nuclei, features: Iterable[str] = FEATURES) -> Table:
    """Only the features asked for are computed."""
    windows = cache(partial(_Windows, nuclei))

    @cache
    def pixels(channel: str) -> Channel:
        if channel == GREY_CHANNEL:
            return to_grey(rgb)
        return np.asarray(cv2.extractChannel(rgb, COLOUR_CHANNELS.index(channel)), np.uint8)

    first_order = cache(lambda channel: _first_order(pixels(channel), windows(1, 1)))
    cooccurrence = cache(lambda channel: _cooccurrence(pixels(channel), windows(1, 2)))

    def column(channel: str, name: str) -> Values:
        if name in FIRST_ORDER:
            return first_order(channel)[name]
        if name in COOCCURRENCE:
            return cooccurrence(channel)[name]
        if name in LAWS:
            return _laws_energy(pixels(channel), windows(5, 5), name[:2], name[2:])
        return _wavelet_energy(pixels(channel), windows, name[2:4], int(name[4]))

    return {name: column(*name.split("-")) if len(nuclei) else np.zeros(0) for name in features}


class _Windows:
    """Every place where a window of one size lies inside a nucleus, known by its top left pixel."""

    def __init__(self, nuclei: Nuclei, height_px: int, width_px: int) -> None:
        # Nuclei never touch, so a window without background is inside a single one.
        fits = cv2.erode(
            (nuclei.labels > 0).view(np.uint8),
            np.ones((height_px, width_px), np.uint8),
            anchor=(0, 0),
            borderType=cv2.BORDER_CONSTANT,
            borderValue=0,
        )
        self.places = np.flatnonzero(fits.view(np.bool_))
        self._rows = nuclei.labels.take(self.places).astype(np.intp) - 1
        self._counts = np.maximum(np.bincount(self._rows, minlength=len(nuclei)), 1)

    def mean(self, values: NDArray[np.floating]) -> Values:
        """0 for a nucleus that is too thin to hold the window."""
        return np.bincount(self._rows, values, len(self._counts)) / self._counts

    def shares(self, codes: NDArray[np.uint8], bins: int) -> Values:
        """A histogram for each nucleus that sums to 1."""
        counts = np.bincount(self._rows * bins + codes, minlength=len(self._counts) * bins)
        return counts.reshape(-1, bins) / self._counts[:, None]

    def response(self, channel: Channel, across: Iterable[int], down: Iterable[int]) -> Values:
        kernels = np.fromiter(across, np.float32), np.fromiter(down, np.float32)
        return cv2.sepFilter2D(channel, cv2.CV_32F, *kernels, anchor=(0, 0)).take(self.places).astype(float)


def _first_order(channel: Channel, pixels: _Windows) -> Table:
    """Gonzalez and Woods's statistics of the histogram, on their scales."""
    shares, levels = pixels.shares(channel.take(pixels.places), 256), np.arange(256)
    mean = (shares * levels).sum(axis=1)
    deviation = levels - mean[:, None]
    squares = shares * deviation * deviation
    variance = squares.sum(axis=1)
    return {
        "AvInt": mean,
        "AvCon": np.sqrt(variance),
        "Smooth": 1 - 1 / (1 + variance / 255**2),
        "Mom3": (squares * deviation).sum(axis=1) / 255**2,
        "Unif": (shares * shares).sum(axis=1),
        "Entr": _entropy_bits(shares),
    }


def _cooccurrence(channel: Channel, pairs: _Windows) -> Table:
    """Each pixel against its neighbour on the right, in levels 1 to 8."""
    left, right = (channel.take(pairs.places + step) // (256 // _LEVELS) for step in (0, 1))
    shares = pairs.shares(left * _LEVELS + right, _LEVELS**2)
    i, j = np.indices((_LEVELS, _LEVELS)).reshape(2, -1) + 1

    def expected(values: NDArray[np.number]) -> Values:
        return (shares * values).sum(axis=1)

    off_i, off_j = i - expected(i)[:, None], j - expected(j)[:, None]
    variance_i = expected(off_i**2)
    spread = np.sqrt(variance_i * expected(off_j**2))
    return {
        "Autoc": expected(i * j),
        "Contr": expected((i - j) ** 2),
        # A nucleus of one level counts as perfectly correlated.
        "Corr": np.divide(expected(off_i * off_j), spread, out=np.ones_like(spread), where=spread > 1e-12),
        "Dissim": expected(abs(i - j)),
        "Energy": expected(shares),
        "CoEntr": _entropy_bits(shares),
        "Hom": expected(1 / (1 + (i - j) ** 2)),
        "SumSq": variance_i,
    }


def _laws_energy(channel: Channel, windows: _Windows, first: str, second: str) -> Values:
    """The mean absolute response, averaged over the kernel and its transpose."""
    energies = [
        windows.mean(abs(windows.response(channel, _LAWS_KERNELS[across], _LAWS_KERNELS[down])))
        for across, down in {(first, second), (second, first)}
    ]
    return np.mean(energies, axis=0)


def _wavelet_energy(channel: Channel, windows: Callable[..., _Windows], band: str, scale: int) -> Values:
    """The mean squared Haar coefficient. The transform is undecimated, so that it has no grid of its own."""
    side_px = 2**scale
    across, down = (np.repeat([1, -1 if is_detail else 1], side_px // 2) for is_detail in _HAAR_BANDS[band])
    squares = windows(side_px, side_px)
    return squares.mean(squares.response(channel, across, down) ** 2) / side_px**2


def _entropy_bits(shares: Values) -> Values:
    return -(shares * np.log2(shares, out=np.zeros_like(shares), where=shares > 0)).sum(axis=1)
