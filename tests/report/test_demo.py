import re

import numpy as np
import pytest
from typer.testing import CliRunner

from allred.cli import app
from allred.report.files import read_summary
from allred.slides.stains import SlideColour
from allred.slides.synthetic import draw_slide


def test_the_drawing_has_the_asked_percentage_and_grades():
    counts = draw_slide(percent_positive=40, grade_shares=(0, 1, 3)).truth.tumor_counts()
    assert counts.percent_positive == pytest.approx(40, abs=0.2)
    assert (counts.weak, counts.strong) == (0, pytest.approx(3 * counts.moderate, abs=2))


def test_a_seed_fixes_the_drawing():
    first, again, other = (draw_slide(200, 150, seed=seed).pixels for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_each_drawn_nucleus_has_the_dab_of_its_grade(drawn):
    colour, truth = SlideColour((243, 242, 244)), drawn.truth
    _, dab = colour.unmix(colour.optical_density(drawn.pixels))
    centres = zip(truth.x_px.astype(int), truth.y_px.astype(int), strict=True)
    means = [dab[y - 5 : y + 6, x - 5 : x + 6].mean() for x, y in centres]
    assert np.mean(np.digitize(means, [0.2, 0.4, 0.6]) == truth.grade) > 0.98


def test_the_demo_finds_about_what_it_drew_and_says_it_is_synthetic(out):
    done = CliRunner().invoke(app, ["demo", "--out", str(out)], catch_exceptions=False)
    drawn, found = map(float, re.findall(r"(?:Drawn|Found): Positive, ([\d.]+)%", done.stdout))
    assert found == pytest.approx(drawn, abs=10)
    assert found == pytest.approx(read_summary(out / "result.json").percent_positive, abs=0.05)
    assert "synthetic" in done.stdout
    assert "The image is synthetic" in (out / "report.html").read_text()
