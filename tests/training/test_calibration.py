import csv
import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import allred
from allred.errors import AllredError
from allred.scoring import Grade
from allred.training.teaching.grades import cut
from tests.training.sets import drawn, run, write_set, write_table

THEIR_LIMITS_OD = (0.12, 0.5, 0.85)


def their_grade(dab_od):
    return np.searchsorted(np.float32(THEIR_LIMITS_OD), dab_od, side="right")


def save_with_every_strength(seed, path):
    """The drawn nuclei have three strengths; fading the picture from left to right fills the gaps."""
    slide = drawn(seed, 512)
    white = slide.pixels.max(axis=(0, 1)).astype(float)
    strength = np.linspace(0.35, 1.5, slide.width_px)[None, :, None]
    slide.pixels = (white * (slide.pixels / white) ** strength).round().astype(np.uint8)
    return slide.save(path)


def write_their_set(folder, images, pixel_size_um=0.5):
    """Dots a little off the nuclei, graded by another laboratory's limits."""
    folder.mkdir()
    random, rows = np.random.default_rng(0), []
    for image in images:
        cells = allred.analyze(image, settings=allred.Settings(pixel_size_um=pixel_size_um)).cells
        x_px, y_px = ((xy + random.uniform(-1.5, 0, len(cells))).clip(0) for xy in (cells.x_px, cells.y_px))
        rows += [
            (image, x, y, "NWMS"[g]) for x, y, g in zip(x_px, y_px, their_grade(cells.dab_od), strict=True)
        ]
    write_table(folder / "images.csv", ("image", "mpp"), [(image, pixel_size_um) for image in images])
    write_table(folder / "points.csv", ("image", "x", "y", "grade"), rows)
    return folder


def assert_recovered(model, unseen_images):
    settings = allred.Settings(model=model, pixel_size_um=0.5)
    results = [allred.analyze(image, settings=settings) for image in unseen_images]
    record = json.loads((model / "training.json").read_text())
    assert results[0].run.grade_limits_od == pytest.approx(THEIR_LIMITS_OD, abs=0.03)
    assert results[0].run.model_hash == record["after"]["model_hash"] != record["before"]["model_hash"]
    assert np.concatenate([r.cells.grade == their_grade(r.cells.dab_od) for r in results]).mean() >= 0.95
    assert record["before"]["grade_agreement"] < 0.95 <= record["after"]["grade_agreement"]
    assert sorted(name for fold in record["folds"] for name in fold) == record["validation_images"]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    return [save_with_every_strength(seed, folder / f"{seed}.tif") for seed in range(5)]


def test_recovers_another_laboratorys_limits(images, tmp_path):
    output = run("train", write_their_set(tmp_path / "set", images[:4]), "--out", tmp_path / "model")

    assert_recovered(tmp_path / "model", images[4:])
    assert "new model is better" in output
    assert "model-labelled" not in output


def test_recovers_them_on_real_tissue(data, tmp_path):
    images = sorted((data / "endonuke").glob("*.jpg"))[::8]

    run("train", write_their_set(tmp_path / "set", images[::2]), "--out", tmp_path / "model")

    assert_recovered(tmp_path / "model", images[1::2])


def test_recovers_them_from_corrected_results_and_ignores_untouched_ones(images, tmp_path):
    results = tmp_path / "results"
    run("score", *images, "--all-nuclei", "--out", results)
    with pytest.raises(AllredError, match="has been corrected"):
        run("train", results, "--out", tmp_path / "model")
    for image in images[:4]:
        table = results / image.name / "cells.csv"
        with table.open() as file:
            rows = [
                row | {"grade": "NWMS"[their_grade(np.float32(row["dab_od"]))]}
                for row in csv.DictReader(file)
            ]
        write_table(table, rows[0].keys(), [row.values() for row in rows])

    run("train", results, "--out", tmp_path / "model")

    assert_recovered(tmp_path / "model", images[4:])
    assert images[4].name not in (tmp_path / "model" / "training.json").read_text()


def test_says_when_the_new_model_is_no_better(images, tmp_path):
    their_set = write_their_set(tmp_path / "set", images[:4])
    run("train", their_set, "--out", tmp_path / "first")

    output = run("train", their_set, "--model", tmp_path / "first", "--out", tmp_path / "second")

    assert "no better" in output


def test_calibration_loads_no_torch(drawn_set, tmp_path):
    code = "import sys; sys.modules['torch'] = None; from allred.cli import main; main()"
    subprocess.run([sys.executable, "-c", code, "train", drawn_set, "--out", tmp_path / "model"], check=True)

    assert (tmp_path / "model" / "model.json").is_file()


@given(st.integers(0, 10_000), st.lists(st.floats(0.08, 0.4), min_size=3, max_size=3))
def test_limits_survive_careless_labels(seed, gaps):
    random, limits = np.random.default_rng(seed), np.cumsum(gaps)
    dab_od = random.uniform(0, limits[-1] + 0.3, 2000)
    grade = np.searchsorted(limits, dab_od, side="right")
    grade[:100] = random.integers(4, size=100)

    assert [cut(dab_od, grade, upper) for upper in (Grade.M, Grade.S)] == pytest.approx(limits[1:], abs=0.02)


def test_limits_set_by_hand_decide_every_grade(images, tmp_path):
    output = run("train", "--grade-limits", "0.06,0.3,0.9", "--out", tmp_path / "model")

    result = allred.analyze(images[0], settings=allred.Settings(model=tmp_path / "model"))
    cells = result.cells
    assert result.run.grade_limits_od == (0.06, 0.3, 0.9)
    # Faint brown still needs the network's belief.
    cells = cells[(cells.grade > 0) | (cells.dab_od < 0.06) | (cells.dab_od > 0.16)]
    assert ((cells.dab_od >= 0.06) & (cells.dab_od < 0.12)).sum() >= 3
    assert (cells.grade == np.searchsorted(np.float32([0.06, 0.3, 0.9]), cells.dab_od, side="right")).all()
    assert "nothing was validated" in output


def test_limits_set_by_hand_are_kept_and_judged_when_there_are_dots(drawn_set, tmp_path):
    output = run("train", drawn_set, "--grade-limits", "0.5,0.6,0.7", "--out", tmp_path / "model")

    record = json.loads((tmp_path / "model" / "training.json").read_text())
    assert record["after"]["grade_limits_od"] == [0.5, 0.6, 0.7]
    assert "worse in percent positive" in output


@pytest.mark.parametrize(
    "limits", ["0.4,0.2,0.6", "12,40,60", "0,0.4,0.6", "0.1,0.4", "nan,0.4,0.6", "a,b,c"]
)
def test_impossible_limits_are_refused(tmp_path, limits):
    with pytest.raises(AllredError, match="grade limits"):
        run("train", "--grade-limits", limits, "--out", tmp_path / "model")


@pytest.mark.parametrize(
    ("letters", "message"), [("NSMW", "gives no limit between"), ("SNNN", "no more DAB")]
)
def test_labels_that_do_not_follow_dab_are_refused(tmp_path, letters, message):
    swapped = write_set(tmp_path / "set", relabel=letters.__getitem__)

    with pytest.raises(AllredError, match=message):
        run("train", swapped, "--out", tmp_path / "model")
