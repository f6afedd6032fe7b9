import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.measure import label, regionprops

from allred.methods.sarikoc2013.segmentation import Parameters, disc, otsu_threshold, segment
from allred.slides.stains import SlideColour

COLOUR = SlideColour((245, 245, 245))


def as_rgb(grey):
    return np.repeat(grey.astype(np.uint8)[..., None], 3, axis=2)


def tissue(seed=0):
    random = np.random.default_rng(seed)
    is_nucleus = ndimage.gaussian_filter(random.normal(size=(300, 300)), 7) > 0.03
    return (
        (np.where(is_nucleus, 140, 190) + random.normal(0, 12, is_nucleus.shape))
        .clip(0, 225)
        .astype(np.uint8)
    )


def test_the_disc_has_twelve_pixels():
    assert disc(Parameters().disc_diameter_px).sum() == 12


def test_one_threshold_is_otsus_over_all_samples():
    samples = [tissue(0), tissue(1) // 2 + 40]
    assert otsu_threshold(map(as_rgb, samples), COLOUR) == threshold_otsu(np.hstack(samples))


@pytest.mark.parametrize("blank", [245, 255])
def test_glass_and_unscanned_areas_do_not_pull_the_threshold(blank):
    on_glass = np.pad(tissue(), ((0, 0), (0, 600)), constant_values=blank)
    assert threshold_otsu(on_glass) > 190
    assert abs(otsu_threshold([as_rgb(on_glass)], COLOUR) - int(threshold_otsu(tissue()))) <= 4


@settings(max_examples=10)
@given(seed=st.integers(0, 1000), diameter_px=st.sampled_from([4, 5, 12]))
def test_nuclei_are_those_of_an_independent_opening_and_labelling(seed, diameter_px):
    grey = tissue(seed)
    objects = regionprops(label(ndimage.binary_opening(grey <= 172, disc(diameter_px))))
    expected = [each.centroid for each in objects if 300 < each.area < 3000 and max(each.image.shape) <= 100]
    nuclei = segment(as_rgb(grey), 172, Parameters(disc_diameter_px=diameter_px))
    found = np.column_stack([nuclei.y_px, nuclei.x_px]) - 0.5
    assert len(found) == len(expected)
    assert all(abs(found - centre).max(axis=1).min() <= 1 / 32 for centre in expected)


@pytest.mark.parametrize(
    ("height", "width", "is_kept"),
    [(16, 19, False), (5, 61, True), (39, 77, True), (32, 94, False), (8, 100, True), (8, 101, False)],
)
def test_size_limits(height, width, is_kept):
    """The opening takes a block's four corners, which leaves 300, 301, 2999 and 3004 pixels."""
    block = np.pad(np.zeros((height, width)), 10, constant_values=200)
    assert len(segment(as_rgb(block), 100, Parameters())) == is_kept
