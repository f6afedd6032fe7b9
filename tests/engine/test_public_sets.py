"""The shipped networks on the public sets. These bounds catch regressions; see docs/accuracy.md."""

import json
import subprocess
import sys
from itertools import pairwise

import cv2
import numpy as np
import pytest
import shapely

import allred
from allred.flags import Code
from allred.report.files import cells_csv
from allred.slides.synthetic import DrawnSlide
from allred.training.sets import read_sets
from benchmarks import accuracy, measures, restained, robustness, simulated
from benchmarks.artefacts import artefacts
from tests.engine.flags import refusal_of


@pytest.mark.parametrize(
    ("name", "least_f1"), [("endonuke", 0.885), ("endonuke-40x", 0.86), ("two-readers", 0.83)]
)
def test_detection(data, name, least_f1):
    figures = accuracy.on_set(data, name)
    assert figures["f1"] >= least_f1
    assert figures["declined"] <= (name == "endonuke")  # a tile whose faint stain puts it at 0% to 14%


def test_the_tumour_is_counted_and_not_the_stroma(data):
    figures = accuracy.on_set(data, "outlined")
    assert figures["tumor_kept"] >= 0.93
    assert figures["least_tumor_kept"] >= 0.85
    assert figures["other_kept"] <= 0.12
    assert figures["percent_error"] <= 3
    assert figures["declined"] == 0


def test_breast_tumour_is_kept_and_its_stain_read(data):
    figures = accuracy.on_set(data, "bcdata")
    assert min(figures["kept_as_tumor_positive"], figures["kept_as_tumor_negative"]) >= 0.85
    assert figures["f1"] >= 0.78
    assert figures["stain_accuracy"] >= 0.965
    assert figures["percent_error"] <= 4.5
    assert figures["declined"] == 0


@pytest.mark.parametrize("name", ["outlined", "shidc", "cores", "two-readers"])
def test_an_independent_scorer_gives_the_same_figures(shared, name, tmp_path):
    folder, table = shared / "data" / name, tmp_path / "found.csv"
    fields = measures.scored_fields(folder)
    lines = [
        f"{listed['image']},{line}"
        for listed, result in fields
        for line in cells_csv(result).decode().splitlines()[1:]
    ]
    table.write_text("\n".join(["image,x,y,tumor,grade", *lines]))
    theirs = json.loads(subprocess.check_output([sys.executable, shared / "tools/referee.py", folder, table]))
    ours = measures.figures(folder, fields)
    del ours["declined"]
    assert ours == pytest.approx({key: theirs[key] for key in ours}, abs=0.0011)


def test_violet_on_cream_is_an_ordinary_stain(data):
    figures = accuracy.on_set(data, "shidc")
    assert figures["declined"] <= 3  # fields whose few faint positives put them on either side of 1%
    assert figures["f1"] >= 0.65
    assert figures["percent_error"] <= 5


def test_the_cores_read_as_the_pathologist_did(data):
    figures = accuracy.on_set(data, "cores")
    assert figures["declined"] == 0
    assert figures["percent_error"] <= 5


def test_strong_nuclei_in_brown_cytoplasm(data):
    result = allred.analyze(data / "outlined" / "pr-strong.tif")
    assert result.allred.total == 8
    assert result.percent_positive >= 80


def test_nearly_black_nuclei_are_strong_through_a_blue_filter(data):
    assert allred.analyze(data / "outlined" / "camera-ki67.tif").counts.strong >= 40


def test_black_nuclei_are_never_negative(data):
    for image in sorted((data / "bcdata").glob("*.jpg")):
        cells = allred.analyze(image, settings=allred.Settings(pixel_size_um=0.25)).cells
        brightest = cv2.blur(cv2.imread(str(image)), (13, 13)).max(axis=2)
        is_black = brightest[cells.y_px.astype(int), cells.x_px.astype(int)] < 40
        assert cells.grade[is_black].min(initial=3) >= 2, image.name


@pytest.mark.parametrize(
    ("name", "total"),
    [("all-strong", 8), ("all-strong-some-blue", 8), ("scanner-a", 6), ("scanner-b", 6)],
)
def test_saturated_nuclei_are_strong_on_a_pale_scanner(shared, name, total):
    # The scanners' field holds barely 100 nuclei, and fewer without its stroma.
    result = allred.analyze(shared / "cases" / f"{name}.tif", settings=allred.Settings(all_nuclei=True))
    assert result.allred.total == total


def test_a_vivid_scan_reads_like_a_plain_one(shared):
    plain, vivid = (allred.analyze(shared / "cases" / f"{name}.tif") for name in ("plain", "vivid"))
    assert plain.status == vivid.status == "positive"
    assert vivid.percent_positive == pytest.approx(plain.percent_positive, abs=3)


def test_small_positive_cells_are_tumour(shared):
    assert allred.analyze(shared / "cases" / "small-cells.tif").percent_positive == pytest.approx(65, abs=5)


@pytest.mark.parametrize("image", ["cases/carbon.tif", "data/slides/pancreas-cytoplasm.tif"])
def test_black_that_is_no_nucleus_gives_no_positive_status(shared, image):
    assert allred.analyze(shared / image).status in ("negative", "indeterminate")


@pytest.mark.full
def test_brown_bacteria_score_zero(data):
    assert allred.analyze(data / "slides" / "stomach-bacteria.tif").allred.total == 0


def test_colours_that_the_stains_cannot_make_are_declined(shared):
    assert refusal_of(allred.analyze(shared / "cases" / "red-blue-swapped.tif")) == "impossible_colour"


def test_h_and_e_is_declined_however_blue(data):
    for image in sorted((data / "brca-m2c").glob("TCGA-A8*.jpg"))[::3]:
        result = allred.analyze(image, settings=allred.Settings(pixel_size_um=0.5))
        assert refusal_of(result) == "wrong_stain", image.name


def test_pale_h_and_e_with_no_glass_is_declined(data):
    result = allred.analyze(data / "tnbc" / "20.jpg", settings=allred.Settings(pixel_size_um=0.25))
    assert refusal_of(result) == "wrong_stain"


def test_two_scanners_agree(data):
    figures = accuracy.two_scanners(data)
    assert figures["points_apart"] <= 2.5
    assert figures["h_score_percent_apart"] <= 10


@pytest.mark.parametrize("all_nuclei", [False, True])
def test_the_negative_slide_scores_zero(data, all_nuclei):
    figures = accuracy.lymph_node(data, all_nuclei=all_nuclei)
    assert (figures["status"], figures["allred"]) == ("negative", 0)
    assert figures["percent_called_positive"] <= 0.1
    assert all_nuclei or figures["percent_called_tumor"] <= 10


def test_stain_in_an_over_vivid_scan_is_not_dismissed_as_ink(data):
    pixels = restained.read_field(data / "bcdata" / "00.jpg", 0.25).astype(float)
    grey = pixels.mean(axis=2, keepdims=True)
    result = simulated.analyze_pixels((2.2 * pixels - 1.2 * grey).clip(0, 255).astype(np.uint8))
    assert result.status == "positive" or refusal_of(result) == Code.UNCERTAIN_NUCLEI


def test_no_field_with_sparse_reddish_positives_reads_negative(data):
    fields = [f for f in read_sets([data / "shidc"]) if (f.dots.positive > 0).any()]
    assert len(fields) == 12
    for field in fields:
        assert allred.analyze(field.slide, settings=allred.Settings(pixel_size_um=0.2)).status != "negative"


def test_a_brown_edge_gives_no_positive_status(data):
    tissue = restained.breast(data)
    edge = next(density for name, density in artefacts(tissue) if name == "a brown edge")
    result = simulated.analyze_pixels(tissue.stained(np.zeros(len(tissue.tumor)), 0, edge))
    assert refusal_of(result) == Code.UNCERTAIN_NUCLEI


@pytest.mark.parametrize("gap_px", [0, 20])
def test_an_area_scores_the_same_however_it_is_cut_into_outlines(data, gap_px):
    image = data / "slides" / "OS-2-vsi.ome.tif"
    run = allred.analyze(image).run
    xs, ys = np.linspace(0, run.width_px, 5), np.linspace(0, run.height_px, 5)
    boxes = [shapely.box(a, c, b - gap_px, d) for a, b in pairwise(xs) for c, d in pairwise(ys)]
    cut = allred.analyze(image, [allred.Region(box) for box in boxes])
    assert cut.counts == allred.analyze(image, [allred.Region(shapely.union_all(boxes))]).counts


def test_a_brown_focus_does_not_push_a_distant_faint_tumour_out_of_the_count(data):
    faint = restained.read_field(data / "shidc" / "p1_0313_1.jpg", 0.2)
    brown = restained.read_field(data / "shidc" / "p2_0184_6.jpg", 0.2)
    glass = np.full_like(faint, np.median(faint[:, :60], axis=(0, 1)))
    kept = []
    for last in glass, brown:
        cells = allred.analyze(DrawnSlide(np.hstack([faint, glass, glass, last]), None, 0.5)).cells
        kept.append(cells.tumor[cells.x_px < faint.shape[1]].mean())
    assert kept[1] == pytest.approx(kept[0], abs=0.03)


@pytest.mark.full
def test_dilution_never_gives_a_wrong_status(data):
    for case in simulated.graded_series(restained.breast(data)):
        if case.result.status != case.true_status:
            assert refusal_of(case.result) == Code.UNCERTAIN_NUCLEI
            assert case.percent in (2, 15)
        if case.percent == 0:
            assert case.result.allred.total == 0


@pytest.mark.full
def test_another_scan_of_a_field_moves_its_score_little(data):
    figures = robustness.moves(data, ("bcdata",))
    assert figures["median"] <= 2
    assert figures["declined"] == []
