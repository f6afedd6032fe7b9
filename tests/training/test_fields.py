import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from allred.cells import Cells
from allred.regions.areas import Region, Role
from allred.slides.synthetic import DrawnSlide
from allred.tables.points import Points
from allred.training.fields import cut_examples
from allred.training.labelled import LabelledSlide


def spotted(name="slide", regions=(), pixel_size_um=0.5, side_px=1200):
    """A white slide with a black square under each dot."""
    pixels = np.full((side_px, side_px, 3), 240, np.uint8)
    x_px, y_px = np.mgrid[20:side_px:50, 30:side_px:50].reshape(2, -1)
    for x, y in zip(x_px, y_px, strict=True):
        pixels[y - 3 : y + 3, x - 3 : x + 3] = 30
    slide = DrawnSlide(pixels, Cells.of(x_px, y_px, 0), pixel_size_um)
    return LabelledSlide(name, slide, Points.of(x_px, y_px, x_px % 4), regions).within_regions()


@settings(max_examples=8)
@given(st.sampled_from([0.243, 0.5, 1.0]), st.integers(-100, 900), st.integers(150, 700))
def test_each_dot_is_in_one_field_on_its_own_pixels(target_um, centre_px, radius_px):
    disc, hole = (shapely.Point(centre_px + 3, 600).buffer(radius) for radius in (radius_px, 40))
    labelled = spotted(regions=[Region(disc), Region(hole, role=Role.EXCLUDE)])

    examples = cut_examples([labelled], target_um, seed=0)

    assert sorted(np.concatenate([e.grade for e in examples])) == sorted(labelled.dots.grade)
    for example in examples:
        assert (example.rgb[example.y_px.astype(int), example.x_px.astype(int)] < 60).all()
    annotated_um2 = sum(example.annotated.sum() for example in examples) * target_um**2
    outlined_um2 = ((disc - hole) & shapely.box(0, 0, 1200, 1200)).area * 0.5**2
    assert annotated_um2 == pytest.approx(outlined_um2, rel=0.08)


def test_past_the_budget_every_image_still_has_a_field():
    slides = [spotted("large", side_px=2000), spotted("small", side_px=300)]

    examples = cut_examples(slides, 0.25, seed=0, budget_mm2=0.25)

    assert sum(example.annotated.size for example in examples) <= 4_000_000
    assert {example.image for example in examples} == {"large", "small"}
