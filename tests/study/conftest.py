import csv

import pytest

from tests.report.conftest import image_at, out, score  # noqa: F401


@pytest.fixture
def rows(tmp_path):
    def read(name, key, folder=tmp_path / "out"):
        with (folder / name).open(newline="", encoding="utf-8") as file:
            return {row[key]: row for row in csv.DictReader(file)}

    return read


@pytest.fixture
def written(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write
