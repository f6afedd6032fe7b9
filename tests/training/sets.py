"""Labelled sets drawn for the tests."""

import csv

import numpy as np
from typer.testing import CliRunner

from allred.cli import app
from allred.slides.synthetic import draw_slide


def write_table(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def drawn(seed, side_px=320):
    return draw_slide(side_px, side_px, percent_positive=75, stroma_share=0.1, seed=seed)


def faded(seed, percent_positive, side_px=384):
    """As from a laboratory whose DAB is 0.3 as dense: its weak nuclei lie just above the least limit."""
    slide, blue = (
        draw_slide(side_px, side_px, percent_positive=share, stroma_share=0, seed=seed)
        for share in (percent_positive, 0)
    )
    slide.pixels = (blue.pixels**0.7 * slide.pixels**0.3).round().astype(np.uint8)
    return slide


def write_set(folder, splits=("train", "train", "test"), relabel=lambda grade: "NWMS"[grade], side_px=320):
    folder.mkdir()
    images, points = [], []
    for seed, split in enumerate(splits):
        slide, name = drawn(seed, side_px), f"{seed}.png"
        slide.save(folder / name)
        images.append((name, 0.5, split))
        truth = slide.truth
        for x_px, y_px, grade in zip(
            np.round(truth.x_px, 1), np.round(truth.y_px, 1), truth.grade, strict=True
        ):
            points.append((name, x_px, y_px, relabel(grade)))
    write_table(folder / "images.csv", ("image", "mpp", "split"), images)
    write_table(folder / "points.csv", ("image", "x", "y", "grade"), points)
    return folder


def run(*arguments):
    """What the command printed; a refusal is raised."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output
