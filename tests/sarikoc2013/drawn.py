"""Drawn slides as training examples."""

import numpy as np

from allred.slides.colour import white_point
from allred.slides.stains import SlideColour
from allred.slides.synthetic import draw_slide
from allred.training.examples import Example


def drawn_example(side_px=640, seed=0, percent_positive=75, **options):
    slide = draw_slide(
        side_px,
        side_px,
        pixel_size_um=0.25,
        stroma_share=0,
        seed=seed,
        percent_positive=percent_positive,
        **options,
    )
    truth = slide.truth
    return Example(
        image=f"drawn-{seed}",
        rgb=slide.pixels,
        colour=SlideColour(white_point([slide.pixels])),
        annotated=np.ones((side_px, side_px), bool),
        x_px=truth.x_px,
        y_px=truth.y_px,
        grade=truth.grade.astype(np.int8),
        tumor=truth.tumor.astype(np.int8),
    )
