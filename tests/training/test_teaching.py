"""Teaching from ungraded dots, example outlines, corrections and a pathologist's scores."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import allred
from allred.methods import shipped_model
from allred.methods.model_folder import ModelFolder
from allred.regions.areas import Region, Role
from allred.slides.synthetic import draw_slide
from allred.training import trainer
from allred.training.held_out import Validation
from allred.training.labelled import LabelledSlide
from allred.training.record import judge
from allred.training.sets import read_sets
from allred.training.teaching import measured
from benchmarks import training as benchmark
from tests.training.sets import faded, run, write_table

MODEL_0_2 = Path(__file__).parents[1] / "engine" / "model_0_2"


def scored(slide, model=None):
    return allred.analyze(slide, settings=allred.Settings(model=model, pixel_size_um=0.5))


def percent(result):
    return result.counts.percent_positive


def record_of(model):
    return json.loads((model / "training.json").read_text())


@pytest.fixture(scope="module")
def pale_lab(tmp_path_factory):
    """Slides whose stain is mostly under the shipped weak limit. The last is never taught."""
    folder = tmp_path_factory.mktemp("pale")
    slides = [faded(seed, share) for seed, share in enumerate((20, 50, 80, 60))]
    for number, slide in enumerate(slides):
        slide.save(folder / f"{number}.png")
    return folder, slides


def assert_taught_the_pale_stain(model, unseen):
    truth = unseen.truth.tumor_counts().percent_positive
    assert percent(scored(unseen)) < truth - 15
    assert percent(scored(unseen, model)) == pytest.approx(truth, abs=4)
    assert record_of(model)["is_better"]


def test_ungraded_dots_teach_weak_nuclei_back(pale_lab, tmp_path):
    folder, (*slides, unseen) = pale_lab
    write_table(tmp_path / "images.csv", ["image"], [[folder / f"{n}.png"] for n in range(3)])
    rows = [
        (folder / f"{number}.png", x_px, y_px, "positive" if grade else "negative")
        for number, cells in enumerate(slide.truth[slide.truth.tumor] for slide in slides)
        for x_px, y_px, grade in list(zip(cells.x_px, cells.y_px, cells.grade, strict=True))[::3]
    ]
    write_table(tmp_path / "points.csv", ("image", "x", "y", "stain"), rows)

    output = run("train", tmp_path, "--mpp", 0.5, "--out", tmp_path / "model")

    assert_taught_the_pale_stain(tmp_path / "model", unseen)
    assert "Same grade" not in output


def test_a_pathologists_scores_alone_teach_percent_and_intensity(pale_lab, tmp_path):
    folder, (*_, unseen) = pale_lab
    reads = "Slide;ER %;Intensity\n0.png;20%;moderate\n1.png;45-55;2+\n2.png;80;2\n"
    (tmp_path / "reads.csv").write_text(reads)

    run("train", tmp_path / "reads.csv", "--images", folder, "--mpp", 0.5, "--out", tmp_path / "model")

    assert_taught_the_pale_stain(tmp_path / "model", unseen)
    assert [scored(unseen, model).allred.intensity for model in (None, tmp_path / "model")] == [1, 2]


def test_results_teach_by_their_examples_and_entered_scores_but_not_by_their_untouched_dots(tmp_path):
    images = [faded(seed, 50).save(tmp_path / f"{seed}.tif") for seed in range(3)]
    example = {"type": "Feature", "geometry": shapely.box(0, 0, 200, 200).__geo_interface__}
    (tmp_path / "example.geojson").write_text(
        json.dumps(example | {"properties": {"classification": {"name": "Tumor example"}}})
    )
    results = tmp_path / "results"
    run("score", images[0], "--roi", tmp_path / "example.geojson", "--out", results)
    run("score", *images[1:], "--out", results)
    run("override", results / "1.tif", "--by", "A", "--percent", 50, "--intensity", "moderate")

    taught = [(len(s.dots), len(s.examples), s.percent_positive, s.intensity) for s in read_sets([results])]

    assert taught == [(0, 1, None, None), (0, 0, 50, 2)]


def test_a_sample_stands_for_a_large_slide(tmp_path, monkeypatch):
    monkeypatch.setattr(measured, "MOST_PEAKS", 400)
    slides = [LabelledSlide(str(n), faded(n, 50, side_px=900), percent_positive=50) for n in range(2)]

    record = trainer.train(slides, tmp_path / "model")

    assert "A sample of" in record.text()
    assert record.after.percent_error < 6 < record.before.percent_error


def two_tissues(seed):
    """The right half holds darker nuclei, which this laboratory does not count and the shipped model does."""
    slide = draw_slide(640, 384, percent_positive=50, stroma_share=0, seed=seed)
    other = draw_slide(640, 384, percent_positive=0, stroma_share=0, seed=seed).pixels
    white = other.max(axis=(0, 1)).astype(float)
    slide.pixels[:, 320:] = (white * (other / white) ** 1.8)[:, 320:]
    return slide


def assert_taught_the_right_half(model):
    before, after = (scored(two_tissues(9), each).cells for each in (None, model))
    assert before.tumor[before.x_px > 380].mean() > 0.8
    assert after.tumor[after.x_px > 380].mean() < 0.15
    assert after.tumor[after.x_px < 260].mean() > 0.9


@pytest.mark.parametrize("roles", [("Tumor example", "Stroma example"), (None, "Stroma example")])
def test_example_outlines_teach_other_slides(tmp_path, roles):
    (tmp_path / "regions").mkdir()
    circles = [shapely.Point(x_px, 190).buffer(120) for x_px in (150, 490)]
    features = [
        {
            "type": "Feature",
            "geometry": circle.__geo_interface__,
            "properties": {"classification": {"name": role}},
        }
        for circle, role in zip(circles, roles, strict=True)
        if role
    ]
    for seed in range(3):
        two_tissues(seed).save(tmp_path / f"{seed}.png")
        (tmp_path / "regions" / f"{seed}.geojson").write_text(json.dumps(features))
    write_table(tmp_path / "images.csv", ("image", "mpp"), [(f"{seed}.png", 0.5) for seed in range(3)])

    output = run("train", tmp_path, "--out", tmp_path / "model")

    assert_taught_the_right_half(tmp_path / "model")
    assert ("is better" in output) == all(roles)  # stroma alone cannot show that the tumour was kept


@pytest.mark.parametrize("edit", ["relabel", pytest.param("delete", marks=pytest.mark.full)])
def test_corrected_stroma_teaches_not_tumour(tmp_path, edit):
    images = [two_tissues(seed).save(tmp_path / f"{seed}.tif") for seed in range(3)]
    run("score", *images, "--out", tmp_path / "results")
    for table in tmp_path.glob("results/*/cells.csv"):
        rows = list(csv.DictReader(table.read_text().splitlines()))
        kept = [row for row in rows if float(row["x"]) < 320]
        kept += [row | {"tumor": 0} for row in rows if float(row["x"]) >= 320 and edit == "relabel"]
        write_table(table, rows[0].keys(), [row.values() for row in kept])

    output = run("train", tmp_path / "results", "--out", tmp_path / "model")

    assert_taught_the_right_half(tmp_path / "model")
    assert "is better" in output


def test_a_slide_is_judged_without_the_help_of_its_own_examples(tmp_path):
    wrong = [Region(shapely.box(0, 0, 260, 384), role=Role.STROMA_EXAMPLE)]
    right = [Region(shapely.box(0, 0, 260, 384), role=Role.TUMOR_EXAMPLE)]
    slides = [LabelledSlide(str(n), two_tissues(n), regions=each) for n, each in enumerate([wrong, right])]

    record = trainer.train(slides, tmp_path / "model")

    assert record.after.other_kept > 0.9
    assert not record.is_better


def test_a_model_of_release_0_2_lends_only_its_limits(drawn_set, tmp_path):
    output = run("train", drawn_set, "--model", MODEL_0_2, "--out", tmp_path / "model")

    assert ModelFolder.open(tmp_path / "model").files() == ModelFolder.open(shipped_model("default")).files()
    assert "release 0.2" in output


@given(st.floats(0, 1), st.floats(0, 1), st.floats(0, 1), st.floats(0.1, 30), st.booleans())
def test_no_gain_excuses_a_worse_percentage_or_tumour_call(tumor_kept, other_kept, grades, loss, in_percent):
    def side(**figures):
        unused = dict.fromkeys(["grade_limits_od", "detection_f1", "stain_agreement"])
        return Validation(model_hash="", dots=0, found=0, paired=0, confusion=[], **unused, **figures)

    before = side(percent_error=5, tumor_kept=1, other_kept=0, grade_agreement=0.5)
    worse = {"percent_error": 0, "tumor_kept": 0.98 * tumor_kept, "other_kept": other_kept}
    if in_percent:
        worse = {"percent_error": 5 + loss, "tumor_kept": 1, "other_kept": 0}

    assert not judge(before, side(**worse, grade_agreement=grades))[0]


@pytest.mark.parametrize("figure", ["cut_off_agreement", "stain_agreement"])
def test_a_lower_mean_error_does_not_excuse_another_status_or_wrong_nuclei(figure):
    unused = dict.fromkeys(["grade_limits_od", "detection_f1", "stain_agreement", "grade_agreement"])
    before, same, worse = (
        Validation(
            model_hash="",
            dots=0,
            found=0,
            paired=0,
            confusion=[],
            percent_error=error,
            **unused | {figure: share},
        )
        for error, share in ((7, 1), (3, 1), (3, 0.9))
    )

    assert (judge(before, same)[0], judge(before, worse)[0]) == (True, False)


@pytest.mark.full
def test_three_patients_teach_the_other_three(data, tmp_path):
    """Ki-67 stands in for ER. Most of these fields are too small for the shipped model to score."""
    before, after = np.transpose(
        [errors for _, *errors in benchmark.three_and_three(data / "shidc", tmp_path)]
    )

    assert len(after) == 20
    assert after.mean() <= 3 < 4 < before.mean()


@pytest.mark.full
def test_a_model_taught_to_trust_brown_still_rejects_most_carbon_and_cytoplasm(shared, tmp_path):
    slides = benchmark.patients(shared / "data" / "shidc")
    assert "more readily" in trainer.train(slides, tmp_path / "model").text()

    for image in "cases/carbon.tif", "data/slides/pancreas-cytoplasm.tif", "data/slides/stomach-bacteria.tif":
        result = allred.analyze(shared / image, settings=allred.Settings(model=tmp_path / "model"))
        assert result.status == "indeterminate" or percent(result) < 1.5
