"""The shipped network on real tissue. These bounds catch regressions; see docs/accuracy.md."""

import cv2
import numpy as np
import pytest
import shapely

import allred
from allred.corrections import correct
from allred.demo import DrawnSlide, draw_slide
from allred.evaluation.matching import match_points
from allred.methods import runtime, shipped_model
from allred.methods.default import method
from allred.methods.default.network import NucleusNetwork
from allred.methods.default.parameters import Parameters
from allred.methods.model_folder import ModelFolder
from allred.tables.point_set import Points
from benchmarks import accuracy, restained, simulated
from benchmarks.artefacts import artefacts

MISSED = pytest.mark.xfail(strict=True, raises=AssertionError, reason="the shipped weights miss this target")


def test_torch_and_its_integer_export_agree(data, monkeypatch):
    image = data / "slides" / "OS-2-ndpi.ome.tif"
    exported = allred.analyze(image)

    def load_in_torch(folder, name, build):
        return runtime.torch_network(runtime.trained_module(folder, name, NucleusNetwork()), "cpu")

    monkeypatch.setattr(method, "load_network", load_in_torch)
    defined = allred.analyze(image)
    pairs, _ = match_points(*(np.c_[r.cells.x_px, r.cells.y_px] for r in (exported, defined)), 2 / 0.227)
    assert len(pairs) > 0.97 * max(len(exported.cells), len(defined.cells))
    assert exported.allred == defined.allred
    assert exported.percent_positive == pytest.approx(defined.percent_positive, abs=0.5)


@pytest.mark.parametrize(
    ("name", "least_f1"), [("endonuke", 0.88), ("endonuke-40x", 0.85), ("two-readers", 0.82)]
)
def test_detection_by_the_referee(shared, name, least_f1):
    figures = accuracy.referee(shared, name)
    assert figures["f1"] >= least_f1
    assert figures["declined"] == 0
    if name == "endonuke":
        assert figures["stroma_called_tumor"] <= 0.2


def test_breast_tumour_is_kept_and_its_stain_read(shared):
    figures = accuracy.referee(shared, "bcdata")
    assert min(figures["kept_as_tumor_positive"], figures["kept_as_tumor_negative"]) >= 0.9
    assert figures["f1"] >= 0.82
    assert figures["stain_accuracy"] >= 0.965
    assert figures["percent_error"] <= 6
    assert figures["declined"] == 0


def test_no_core_is_declined(shared):
    assert accuracy.referee(shared, "cores")["declined"] == 0


def test_two_scanners_agree(data):
    figures = accuracy.two_scanners(data)
    assert figures["points_apart"] <= 2
    assert figures["h_score_percent_apart"] <= 10


@pytest.mark.parametrize("all_nuclei", [False, True])
def test_the_negative_slide_scores_zero(data, all_nuclei):
    figures = accuracy.lymph_node(data, all_nuclei=all_nuclei)
    assert (figures["status"], figures["allred"]) == ("negative", 0)
    assert figures["percent_called_positive"] <= 0.1
    assert all_nuclei or figures["percent_called_tumor"] <= 10


@pytest.mark.parametrize("grade", [1, 2, 3])
def test_an_evenly_stained_slide_keeps_its_grade_and_its_contrast(grade):
    slide = draw_slide(grade_shares=np.eye(3)[grade - 1])
    result = allred.analyze(slide)
    assert result.allred.intensity == grade
    assert "contrast_corrected" not in {flag.code for flag in result.flags}


def test_a_brown_cast_is_flagged_and_makes_no_positives():
    slide = draw_slide(percent_positive=0, glass_um=30)
    pixels = slide.pixels.astype(float)
    pixels[60:-60, 60:-60] *= 10 ** (-0.2 * np.array(restained.DAB))
    result = allred.analyze(DrawnSlide(pixels.astype(np.uint8), None, 0.5))
    assert (result.status, result.allred.total) == ("negative", 0)
    assert "background_stain" in {flag.code for flag in result.flags}


@pytest.fixture(scope="module")
def field(data):
    """A corner of the re-stained prostate, and the DAB of a given share of its nuclei at a given density."""
    whole = restained.prostate(data)
    corner = np.s_[:700, :1000]
    tissue = restained.Tissue(
        whole.haematoxylin[corner], whole.nucleus[corner], whole.inside[corner], whole.tumor
    )
    lots = np.random.default_rng(0).random(len(whole.tumor))
    return tissue, lambda share, dab_od: dab_od * (lots < share)


def refusal_of(result):
    return next((flag.code for flag in result.flags if flag.declines), None)


@pytest.mark.parametrize(
    "name", ["green ink", "red ink", "orange ink", "brown cytoplasm", "a flat cast of 0.5"]
)
def test_an_artefact_makes_no_positives(field, name):
    tissue, paint = field
    result = simulated.analyze_pixels(tissue.stained(paint(0, 0), 0, dict(artefacts(tissue))[name]))
    assert (result.status, result.allred.total) == ("negative", 0)


@pytest.mark.parametrize("name", ["haemosiderin", "melanin", "a cast of 0.15 that follows the tissue"])
def test_pigment_and_an_uneven_cast_leave_the_status_negative(field, name):
    tissue, paint = field
    result = simulated.analyze_pixels(tissue.stained(paint(0, 0), 0, dict(artefacts(tissue))[name]))
    assert result.status == "negative"


def test_widespread_stain_under_the_weak_limit_is_not_called_negative(field):
    tissue, paint = field
    assert refusal_of(simulated.analyze_pixels(tissue.stained(paint(0.8, 0.12)))) == "faint_stain"


def test_faint_stain_in_a_cast_is_called_neither_way(field):
    tissue, paint = field
    assert refusal_of(simulated.analyze_pixels(tissue.stained(paint(1, 0.18), 0.15))) == "nonspecific_stain"


def test_a_faint_region_is_declined_alone_and_stays_so_in_a_rescore(field):
    tissue, paint = field
    pixels = tissue.stained(paint(0.8, 0.12))
    pixels[:, 500:] = tissue.stained(paint(0.8, 0.8))[:, 500:]
    halves = [allred.Region(shapely.box(left, 0, left + 480, 700)) for left in (0, 520)]
    result = allred.analyze(DrawnSlide(pixels, None, 0.5), halves)
    unseen = correct(result, Points.of([], []), shown=np.zeros(len(result.cells), bool))
    for scored in result, unseen:
        assert [refusal_of(reading) for reading in (*scored.regions, scored)] == ["faint_stain", None, None]


def test_stain_in_an_over_vivid_scan_is_not_dismissed_as_ink(data):
    pixels = restained.read_field(data / "bcdata" / "00.jpg", 0.25).astype(float)
    grey = pixels.mean(axis=2, keepdims=True)
    result = simulated.analyze_pixels((2.2 * pixels - 1.2 * grey).clip(0, 255).astype(np.uint8))
    assert refusal_of(result) == "odd_colour"


def test_a_brown_edge_gives_no_positive_status(data):
    tissue = restained.breast(data)
    edge = next(density for name, density in artefacts(tissue) if name == "a brown edge")
    result = simulated.analyze_pixels(tissue.stained(np.zeros(len(tissue.tumor)), 0, edge))
    assert refusal_of(result) == "brown_patches"


def test_a_weak_tumour_under_a_heavy_cast_is_positive(field):
    tissue, paint = field
    assert simulated.analyze_pixels(tissue.stained(paint(1, 0.26), 0.35)).status == "positive"


def test_black_nuclei_elsewhere_do_not_cost_weak_ones_their_status(field):
    tissue, paint = field
    pixels = tissue.stained(paint(0.04, 0.24))
    pixels[:, 700:] = tissue.stained(paint(0.8, 2.5))[:, 700:]
    result = allred.analyze(DrawnSlide(pixels, None, 0.5), [allred.Region(shapely.box(0, 0, 600, 700))])
    assert "contrast_corrected" in {flag.code for flag in result.flags}
    assert result.status == "low_positive"


def test_measured_dab_does_not_depend_on_the_grade_limits(field, tmp_path):
    tissue, paint = field
    pixels = tissue.stained(np.maximum(paint(0.5, 0.33), paint(0.1, 2.5)))
    files = ModelFolder.open(shipped_model("default")).files()
    ModelFolder.write(tmp_path, "default", Parameters(grade_limits_od=(0.29, 0.5, 0.9)), files)
    shipped, calibrated = (simulated.analyze_pixels(pixels, model=model) for model in (None, tmp_path))
    assert "contrast_corrected" in {flag.code for flag in shipped.flags}
    assert np.array_equal(shipped.cells.dab_od, calibrated.cells.dab_od)
    assert calibrated.counts.positive < shipped.counts.positive / 2


def test_a_stained_patch_out_of_focus_declines_the_score(field):
    tissue, paint = field
    pixels = tissue.stained(paint(0, 0))
    pixels[:, :330] = cv2.GaussianBlur(tissue.stained(paint(0.8, 0.6)), (0, 0), 2.5)[:, :330]
    assert refusal_of(simulated.analyze_pixels(pixels)) == "blurred_patches"


def test_a_small_outline_on_a_pale_scan_is_graded_like_the_whole(data):
    image, outline = data / "slides" / "OS-2-vsi.ome.tif", shapely.box(960, 480, 1440, 960)
    whole, part = allred.analyze(image).cells, allred.analyze(image, [allred.Region(outline)]).cells
    inside = whole[shapely.contains_xy(outline, whole.x_px, whole.y_px)]
    assert np.sum(part.grade == 3) == np.sum(inside.grade == 3) > 10


@pytest.mark.full
@pytest.mark.parametrize("source", [restained.breast, restained.prostate])
def test_every_simulated_status_is_right(data, source):
    cases = simulated.graded_series(source(data))
    assert [case.result.status for case in cases] == [case.true_status for case in cases]
    assert [case.result.allred.total for case in cases if case.percent == 0] == [0, 0]
    assert min(len(case.result.cells) for case in cases) >= 2000


@pytest.mark.full
def test_dilution_never_gives_a_wrong_status(data):
    for case in simulated.graded_series(restained.breast(data), tumor_only=True):
        if case.result.status != case.true_status:
            assert refusal_of(case.result) == "may_be_diluted"
            assert case.percent in (2, 15)


@pytest.mark.full
@pytest.mark.parametrize("name", ["two-readers", "bcdata", pytest.param("endonuke", marks=MISSED)])
def test_dab_hardly_changes_the_tumour_call(data, name):
    assert max(simulated.tumor_call_changes(data / name).values()) < 0.05
