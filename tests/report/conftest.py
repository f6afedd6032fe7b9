import csv

import pytest
from typer.testing import CliRunner

from allred.cli import app
from allred.slides.synthetic import draw_slide


@pytest.fixture(scope="session")
def drawn():
    return draw_slide()


@pytest.fixture(scope="session")
def low_drawn():
    return draw_slide(percent_positive=5, seed=1)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def image_at(tmp_path):
    def save(name, seed=0, **drawing):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        return draw_slide(416, 416, stroma_share=0.1, seed=seed, **drawing).save(tmp_path / name)

    return save


@pytest.fixture
def score(out):
    def invoke(*arguments):
        return CliRunner().invoke(app, ["score", *map(str, arguments), "--out", str(out)])

    return invoke


@pytest.fixture
def summary_rows(out):
    def read():
        with (out / "summary.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    return read
