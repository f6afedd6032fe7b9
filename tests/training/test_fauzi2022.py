import colorsys
import csv
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy import ndimage
from skimage import segmentation

import allred
from allred.methods import shipped_model
from allred.methods.fauzi2022.blocks import blocks_at, is_positive, weighted_hue_and_value
from allred.methods.fauzi2022.centroids import centroids, watershed
from allred.methods.fauzi2022.networks import Grader, Regressor
from allred.methods.fauzi2022.parameters import Parameters
from allred.methods.model_folder import ModelFolder
from allred.methods.runtime import onnx_network, torch_network, trained_module
from allred.scoring import Allred, Counts, allred_score
from allred.settings import MethodName
from allred.training.fauzi2022 import classification, regression
from allred.training.fauzi2022.classification import fitted_colour_rule
from tests.training.sets import drawn, run, write_set, write_table

METHOD = MethodName.FAUZI2022
BLUE, BROWN, DARK_BLUE = (130, 140, 200), (190, 140, 90), (30, 30, 80)


def flat_blocks(*colours):
    return np.tile(np.array(colours, np.uint8)[:, None, None], (1, 32, 32, 1))


def score_map(*dots):
    """What a perfect network would give for an image of 304 px."""
    y_px, x_px = np.mgrid[32:273:4, 32:273:4]
    distance_px = np.min([np.hypot(x_px - x, y_px - y) for x, y in dots], axis=0)
    return regression.score_of(torch.tensor(distance_px, dtype=torch.float32)).numpy()


def test_scoring_reproduces_table_8(shared):
    with (shared / "papers" / "fauzi2022_table8.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 40
    for row in rows:
        shares = np.array([float(row[f"auto_{name}_percent"]) for name in ("weak", "moderate", "strong")])
        # Scaled to the printed total, which the classes of slide 05459 do not add up to.
        positive = (shares / shares.sum() * float(row["auto_percent"]) * 10_000).round().astype(int).tolist()
        printed = Allred(int(row["auto_ps"]), int(row["auto_is"]), int(row["auto_allred"]))

        assert allred_score(Counts(1_000_000 - sum(positive), *positive), METHOD) == printed, row["slide"]


def test_the_watershed_parts_touching_cells():
    dots = [(100, 100), (124, 100), (201, 222)]

    found = np.column_stack(centroids(score_map(*dots), Parameters()))

    assert found == pytest.approx(np.array(dots), abs=2)


def test_a_region_must_be_larger_than_240_px():
    scores = np.zeros((40, 40), np.float32)
    scores[5:8, 5:10] = scores[20:24, 20:24] = 0.2  # 240 px and 256 px
    scores[30:38, 2:10] = 0.19

    assert np.column_stack(centroids(scores, Parameters())).tolist() == [[118, 118]]


def test_weighted_hue_and_value_match_a_plain_calculation():
    image = np.random.default_rng(0).integers(256, size=(50, 60, 3), dtype=np.uint8)
    expected = np.zeros(3)
    for row, column in np.ndindex(32, 32):
        expected += np.array(colorsys.rgb_to_hsv(*image[4 + row, 14 + column] / 255)) / np.hypot(
            row - 15.5, column - 15.5
        )

    hue, value = weighted_hue_and_value(blocks_at(image, np.array([30.2]), np.array([19.9])))

    assert (*hue, *value) == pytest.approx(expected[::2], rel=1e-4)


def test_brown_or_dark_is_positive():
    hue, value = weighted_hue_and_value(flat_blocks(BLUE, BROWN, DARK_BLUE))

    assert is_positive(hue, value, Parameters()).tolist() == [False, True, True]


def test_the_colour_limits_move_only_as_far_as_the_dots_require():
    blocks, grades = flat_blocks(BLUE, BROWN, DARK_BLUE), np.array([0, 2, 0], np.int8)

    fitted = fitted_colour_rule(blocks, grades, Parameters())

    assert is_positive(*weighted_hue_and_value(blocks), fitted).tolist() == [False, True, False]
    assert (fitted.hue_limit, fitted.value_limit) == (40, 34)


def test_the_score_map_is_the_scores_of_its_64_px_patches():
    torch.manual_seed(0)
    network, image = Regressor(), torch.randint(256, (1, 96, 112, 3), dtype=torch.uint8)

    with torch.no_grad():
        scores, patch_score = network(image), network(image[:, 12:76, 20:84])

    assert (scores.shape, patch_score.shape) == ((1, 9, 13), (1, 1, 1))
    assert scores[0, 3, 5].item() == pytest.approx(patch_score.item(), abs=1e-5)


@pytest.mark.parametrize(("name", "build", "side_px"), [("regressor", Regressor, 80), ("grader", Grader, 32)])
def test_the_shipped_exports_agree_with_torch(name, build, side_px):
    folder = ModelFolder.open(shipped_model(METHOD))
    batch = drawn(0).pixels[: 3 * side_px, :side_px].reshape(3, side_px, side_px, 3)

    by_torch = torch_network(trained_module(folder, name, build()), "cpu")(batch)

    assert onnx_network(folder.read(f"{name}.onnx"))(batch) == pytest.approx(by_torch, abs=1e-3)


def test_the_cells_do_not_depend_on_the_tiles():
    slide = drawn(0)

    small, large = (
        allred.analyze(slide, settings=allred.Settings(method=METHOD, tile_px=px)) for px in (160, 1024)
    )

    assert len(large.cells) == pytest.approx(len(slide.truth), rel=0.2)
    for column in "x_px", "y_px", "grade":
        assert getattr(small.cells, column).tolist() == getattr(large.cells, column).tolist()


def test_the_limits_are_settings_of_the_model_folder(tmp_path):
    model = shutil.copytree(shipped_model(METHOD), tmp_path / "model")
    manifest = json.loads((model / "model.json").read_text())
    assert manifest["parameters"] == {
        "score_threshold": 0.2,
        "min_area_px": 240,
        "hue_limit": 40,
        "value_limit": 50,
    }
    manifest["parameters"] |= {"hue_limit": 0, "value_limit": 0}
    (model / "model.json").write_text(json.dumps(manifest))

    shipped, edited = (
        allred.analyze(drawn(0), settings=allred.Settings(method=METHOD, model=m)) for m in (None, model)
    )

    assert shipped.counts.positive > 0 == edited.counts.positive
    assert shipped.run.model_hash != edited.run.model_hash


def test_detection_reaches_f1_080_on_endonuke(shared, data, tmp_path):
    with (data / "endonuke" / "images.csv").open() as file:
        names = [row["image"] for row in csv.DictReader(file) if row["split"] == "test"]
    rows = []
    for name in names:
        settings = allred.Settings(method=METHOD, pixel_size_um=0.5)
        cells = allred.analyze(data / "endonuke" / name, settings=settings).cells
        rows += [(name, x, y) for x, y in zip(cells.x_px, cells.y_px, strict=True)]
    write_table(tmp_path / "found.csv", ("image", "x", "y"), rows)

    referee = [sys.executable, shared / "tools" / "referee.py", data / "endonuke", tmp_path / "found.csv"]

    assert json.loads(subprocess.check_output(referee))["f1"] >= 0.80


def test_the_schedule_is_the_papers():
    assert len(classification.FROM_SCRATCH) == 600
    assert classification.FROM_SCRATCH[[0, 9, -1]] == pytest.approx([1e-2, 1e-2, 1e-4])


def test_training_learns_a_laboratorys_grades(tmp_path, monkeypatch):
    monkeypatch.setattr(regression, "CONTINUED", regression.Schedule(steps=4, crops=2, rate=1e-4))
    monkeypatch.setattr(classification, "CONTINUED", np.full(4, 1e-2))
    upside_down = write_set(tmp_path / "set", relabel=lambda grade: "NSMW"[grade])

    output = run("train", upside_down, "--method", METHOD, "--out", tmp_path / "model")

    record = json.loads((tmp_path / "model" / "training.json").read_text())
    assert record["after"]["grade_agreement"] > record["before"]["grade_agreement"] + 0.15
    assert "new model is better" in output


def test_from_scratch_on_ungraded_dots_is_repeatable_and_says_what_it_is(tmp_path, monkeypatch):
    monkeypatch.setattr(regression, "FROM_SCRATCH", regression.Schedule(steps=2, crops=2, rate=1e-3))
    monkeypatch.setattr(classification, "FROM_SCRATCH", np.full(1, 1e-2))
    ungraded = write_set(tmp_path / "set", relabel=lambda grade: "")
    options = "--method", METHOD, "--from-scratch", "--grades-from-dab"

    outputs = [run("train", ungraded, *options, "--out", tmp_path / name) for name in "ab"]

    assert "model-labelled" in outputs[0]
    assert "no better" in outputs[0]
    assert ModelFolder.open(tmp_path / "a").hash == ModelFolder.open(tmp_path / "b").hash


def test_the_watershed_floods_as_scikit_images_does():
    scores = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(200, 150)), 2).astype(np.float32)
    mask = scores > 0
    markers, _ = ndimage.label(mask & (scores == ndimage.maximum_filter(scores, 5)))
    theirs = segmentation.watershed(-scores, markers, mask=mask)
    assert np.mean(watershed(scores, markers, mask)[mask] == theirs[mask]) > 0.998
