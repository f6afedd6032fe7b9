"""Each family against a calculation that takes one nucleus at a time, with other libraries."""

from itertools import product

import numpy as np
import pytest
import pywt
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage, signal, stats
from skimage.feature import graycomatrix, graycoprops

from allred.methods.sarikoc2013.features import FAMILIES, FEATURES, measure
from allred.methods.sarikoc2013.segmentation import Nuclei

SHAPE = (64, 96)
CHANNELS = ("R", "G", "B", "Grey")


def nuclei_of(mask):
    labels, count = ndimage.label(mask, np.ones((3, 3)))
    return Nuclei(labels.astype(np.int32), np.zeros(count), np.zeros(count))


@pytest.fixture(scope="module")
def field():
    """An ellipse, a ring and a block on the image's corner, over a grain that differs with direction."""
    rgb = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(*SHAPE, 3)), (1.2, 0.5, 0))
    y, x = np.indices(SHAPE)
    mask = np.hypot((x - 20) / 17, (y - 16) / 11) < 1
    mask |= abs(np.hypot(x - 58, y - 30) - 10) < 6
    mask[45:, 78:] = True
    return (rgb * 140 + (150, 110, 90)).clip(0, 255).astype(np.uint8), nuclei_of(mask)


@pytest.fixture(params=list(product(range(3), CHANNELS)), ids=str)
def case(request, field):
    """One nucleus in one channel: the pixels, its mask, and what the method measured."""
    (row, channel), (rgb, nuclei) = request.param, field
    if channel == "Grey":
        # Libraries round the grey differently, so the texture is given in three equal channels.
        rgb = np.repeat(np.asarray(Image.fromarray(rgb).convert("L"))[..., None], 3, axis=2)
    names = [name for name in FEATURES if name.startswith(f"{channel}-")]
    measured = {name.split("-")[1]: column[row] for name, column in measure(rgb, nuclei, names).items()}
    return rgb[..., CHANNELS.index(channel) % 3], nuclei.labels == row + 1, measured


def assert_family(family, measured, expected):
    assert {name: measured[name] for name in FAMILIES[family]} == pytest.approx(expected, rel=1e-9)


def test_the_papers_144_features(field):
    assert [4 * len(names) for names in FAMILIES.values()] == [24, 32, 32, 56]
    table = measure(*field)
    assert len(table) == 144
    assert {"R-AvInt", "R-Hom", "B-Autoc", "R-EnAp1", "B-EnDg2", "R-R5L5", "B-E5L5"} < set(table)


def test_grey_is_luma(field):
    rgb, nuclei = field
    luma = (rgb @ [0.299, 0.587, 0.114])[nuclei.labels == 1]
    assert measure(rgb, nuclei, ["Grey-AvInt"])["Grey-AvInt"][0] == pytest.approx(luma.mean(), abs=0.05)


def test_first_order(case):
    image, mask, measured = case
    pixels = image[mask].astype(float)
    counts = np.unique(pixels, return_counts=True)[1]
    expected = {
        "AvInt": pixels.mean(),
        "AvCon": pixels.std(),
        "Smooth": 1 - 1 / (1 + (pixels / 255).var()),
        "Mom3": stats.moment(pixels, 3) / 255**2,
        "Unif": np.mean(pixels[:, None] == pixels),
        "Entr": stats.entropy(counts, base=2),
    }
    assert_family("first-order", measured, expected)


def test_cooccurrence(case):
    image, mask, measured = case
    matrix = graycomatrix(np.where(mask, image // 32, 8), [1], [0], levels=9)[:8, :8]
    levels = np.arange(1, 9)
    expected = {
        "Autoc": levels @ matrix[..., 0, 0] @ levels / matrix.sum(),
        "Contr": graycoprops(matrix, "contrast").item(),
        "Corr": graycoprops(matrix, "correlation").item(),
        "Dissim": graycoprops(matrix, "dissimilarity").item(),
        "Energy": graycoprops(matrix, "ASM").item(),
        "CoEntr": stats.entropy(matrix.ravel(), base=2),
        "Hom": graycoprops(matrix, "homogeneity").item(),
        "SumSq": graycoprops(matrix, "variance").item(),
    }
    assert_family("second-order", measured, expected)


def test_laws(case):
    image, mask, measured = case
    level, edge, spot = [1, 2, 1], [-1, 0, 1], [-1, 2, -1]
    factors = {
        "L5": (level, level),
        "E5": (level, edge),
        "S5": (level, spot),
        "W5": (edge, spot),
        "R5": (spot, spot),
    }
    vectors = {name: np.convolve(*pair) for name, pair in factors.items()}
    inside = np.where(mask, image, np.nan)

    def energy(name):
        kernel = np.outer(vectors[name[:2]], vectors[name[2:]])
        return np.nanmean([abs(signal.convolve2d(inside, each, "valid")) for each in (kernel, kernel.T)])

    assert len({frozenset([name[:2], name[2:]]) for name in FAMILIES["Laws"]} - {frozenset(["L5"])}) == 14
    assert_family("Laws", measured, {name: energy(name) for name in FAMILIES["Laws"]})


def test_wavelet(case):
    image, mask, measured = case
    inside = np.pad(np.where(mask, image, np.nan), 4, constant_values=np.nan)
    expected = {}
    for scale in 1, 2:
        shifts = product(range(2**scale), repeat=2)
        transforms = [pywt.wavedec2(np.roll(inside, shift, (0, 1)), "haar", level=scale) for shift in shifts]
        bands = np.array([[approximation, *details] for approximation, details, *_ in transforms])
        for band, energy in zip(("Ap", "Hz", "Vt", "Dg"), np.nanmean(bands**2, (0, 2, 3)), strict=True):
            expected[f"En{band}{scale}"] = energy
    assert_family("wavelet", measured, expected)


@settings(max_examples=10)
@given(seed=st.integers(0, 1000), left=st.integers(0, 9), top=st.integers(0, 9))
def test_neither_surroundings_nor_place_change_a_feature(field, seed, left, top):
    rgb, nuclei = field
    mask = np.pad(nuclei.labels > 0, ((top, 3), (left, 3)))
    moved = np.random.default_rng(seed).integers(0, 256, (*mask.shape, 3), np.uint8)
    moved[mask] = rgb[nuclei.labels > 0]
    np.testing.assert_equal(measure(moved, nuclei_of(mask)), measure(rgb, nuclei))


def test_a_flat_or_thin_nucleus_has_finite_features():
    mask = np.zeros(SHAPE, bool)
    mask[2:20, 2:20] = mask[30:33, :] = True
    table = measure(np.zeros((*SHAPE, 3), np.uint8), nuclei_of(mask))
    assert np.isfinite(list(table.values())).all()
