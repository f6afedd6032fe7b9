"""The shipped networks on real tissue. These bounds catch regressions; see docs/accuracy.md."""

from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely

import allred
from allred.corrections import correct
from allred.demo import DrawnSlide, draw_slide
from allred.evaluation.matching import match_points
from allred.methods import runtime, shipped_model
from allred.methods.default import maps, method
from allred.methods.default.network import NucleusNetwork
from allred.methods.default.parameters import Parameters
from allred.methods.model_folder import ModelFolder
from allred.quality import DOUBT
from allred.stains import SlideColour
from allred.tables.point_set import Points
from benchmarks import accuracy, restained, robustness, simulated
from benchmarks.artefacts import artefacts


def test_torch_and_its_integer_export_agree(data, monkeypatch):
    image = data / "slides" / "OS-2-ndpi.ome.tif"
    exported = allred.analyze(image)

    def load_in_torch(folder, name, build):
        return runtime.torch_network(runtime.trained_module(folder, name, build()), "cpu")

    monkeypatch.setattr(method, "load_network", load_in_torch)
    defined = allred.analyze(image)
    pairs, _ = match_points(*(np.c_[r.cells.x_px, r.cells.y_px] for r in (exported, defined)), 2 / 0.227)
    assert len(pairs) > 0.97 * max(len(exported.cells), len(defined.cells))
    assert exported.allred == defined.allred
    assert exported.percent_positive == pytest.approx(defined.percent_positive, abs=0.5)


@pytest.mark.parametrize(
    ("name", "least_f1"), [("endonuke", 0.885), ("endonuke-40x", 0.86), ("two-readers", 0.83)]
)
def test_detection_by_the_referee(shared, name, least_f1):
    figures = accuracy.referee(shared, name)
    assert figures["f1"] >= least_f1
    assert figures["declined"] == 0


def test_the_tumour_is_counted_and_not_the_stroma(shared):
    figures = accuracy.referee(shared, "outlined")
    assert figures["tumor_kept"] >= 0.93
    assert figures["least_tumor_kept"] >= 0.85
    assert figures["other_kept"] <= 0.12
    assert figures["percent_error"] <= 3
    assert figures["declined"] == 0


def test_breast_tumour_is_kept_and_its_stain_read(shared):
    figures = accuracy.referee(shared, "bcdata")
    assert min(figures["kept_as_tumor_positive"], figures["kept_as_tumor_negative"]) >= 0.85
    assert figures["f1"] >= 0.78
    assert figures["stain_accuracy"] >= 0.965
    assert figures["percent_error"] <= 4.5
    assert figures["declined"] == 0


def test_violet_on_cream_is_an_ordinary_stain(shared):
    figures = accuracy.referee(shared, "shidc")
    assert figures["declined"] <= 1  # a field whose few faint positives put it on either side of 1%
    assert figures["f1"] >= 0.65
    assert figures["percent_error"] <= 4.6


def test_the_cores_read_as_the_pathologist_did(shared):
    figures = accuracy.referee(shared, "cores")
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


@pytest.mark.parametrize("name", ["ycbcr-tagged-rgb", "red-blue-swapped"])
def test_colours_that_the_stains_cannot_make_are_declined(shared, name):
    assert refusal_of(allred.analyze(shared / "cases" / f"{name}.tif")) == "impossible_colour"


def test_h_and_e_is_declined_however_blue(data):
    for image in sorted((data / "brca-m2c").glob("TCGA-A8*.jpg"))[::3]:
        result = allred.analyze(image, settings=allred.Settings(pixel_size_um=0.5))
        assert refusal_of(result) == "wrong_stain", image.name


def test_pale_h_and_e_with_no_glass_is_declined(data):
    result = allred.analyze(data / "tnbc" / "20.jpg", settings=allred.Settings(pixel_size_um=0.25))
    assert refusal_of(result) == "wrong_stain"


def test_the_overview_does_not_set_the_colours():
    class Served(DrawnSlide):
        def overview(self, max_side_px):
            return super().overview(max_side_px) - np.uint8([2, 0, 3])

    drawn = draw_slide(1400, 1200, glass_um=70)
    stored, served = allred.analyze(drawn), allred.analyze(Served(drawn.pixels, None, 0.5))
    assert served.run.white_point_rgb == stored.run.white_point_rgb
    assert served.counts == stored.counts


def test_an_ordinary_outlined_case_has_no_flag():
    slide = draw_slide(1024, 768, percent_positive=85, grade_shares=(0, 1, 4))
    assert allred.analyze(slide, [allred.Region(shapely.box(20, 20, 1000, 750))]).flags == ()


def test_a_model_folder_of_release_0_2_scores_with_the_shipped_tissue_network():
    folder, slide = Path(__file__).parent / "model_0_2", draw_slide()
    result = allred.analyze(slide, settings=allred.Settings(model=folder))
    assert result.run.grade_limits_od == (0.16, 0.4, 0.6)
    assert result.percent_positive == pytest.approx(60, abs=3)
    assert "earlier_model" in {flag.code for flag in result.flags}
    assert result.counts.total < len(result.cells)

    # On a GPU, and in training, its weights go through torch.
    module = runtime.trained_module(ModelFolder.open(folder), "nuclei", NucleusNetwork())
    codes = maps.encode(SlideColour((243, 243, 243)).optical_density(slide.pixels)).astype(np.uint8)[None]
    exported = runtime.onnx_network((folder / "nuclei.onnx").read_bytes())(codes)[:, maps.STAINED]
    defined = runtime.torch_network(module, "cpu")(codes)[:, maps.STAINED]
    assert np.mean((exported > 0) == (defined > 0)) > 0.99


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


def test_a_brown_cast_makes_no_positives():
    slide = draw_slide(percent_positive=0, glass_um=30)
    pixels = slide.pixels.astype(float)
    pixels[60:-60, 60:-60] *= 10 ** (-0.2 * np.array(restained.DAB))
    result = allred.analyze(DrawnSlide(pixels.astype(np.uint8), None, 0.5))
    assert (result.status, result.allred.total) == ("negative", 0)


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
def test_pigment_and_an_uneven_cast_give_no_positive_status(field, name):
    tissue, paint = field
    result = simulated.analyze_pixels(tissue.stained(paint(0, 0), 0, dict(artefacts(tissue))[name]))
    assert result.status in ("negative", "indeterminate")


def test_widespread_stain_under_the_weak_limit_is_not_called_negative(field):
    tissue, paint = field
    assert refusal_of(simulated.analyze_pixels(tissue.stained(paint(0.8, 0.12)))) == DOUBT


def test_faint_stain_in_a_cast_is_called_neither_way(field):
    tissue, paint = field
    assert refusal_of(simulated.analyze_pixels(tissue.stained(paint(1, 0.13), 0.15))) == DOUBT


def test_a_faint_region_is_declined_alone_and_stays_so_in_a_rescore(field):
    tissue, paint = field
    pixels = tissue.stained(paint(0.8, 0.12))
    pixels[:, 500:] = tissue.stained(paint(0.8, 0.8))[:, 500:]
    halves = [allred.Region(shapely.box(left, 0, left + 480, 700)) for left in (0, 520)]
    result = allred.analyze(DrawnSlide(pixels, None, 0.5), halves)
    unseen = correct(result, Points.of([], []), shown=np.zeros(len(result.cells), bool))
    for scored in result, unseen:
        assert [refusal_of(reading) for reading in (*scored.regions, scored)] == [DOUBT, None, None]


def test_stain_in_an_over_vivid_scan_is_not_dismissed_as_ink(data):
    pixels = restained.read_field(data / "bcdata" / "00.jpg", 0.25).astype(float)
    grey = pixels.mean(axis=2, keepdims=True)
    result = simulated.analyze_pixels((2.2 * pixels - 1.2 * grey).clip(0, 255).astype(np.uint8))
    assert result.status in ("positive", "indeterminate")


def test_a_brown_edge_gives_no_positive_status(data):
    tissue = restained.breast(data)
    edge = next(density for name, density in artefacts(tissue) if name == "a brown edge")
    result = simulated.analyze_pixels(tissue.stained(np.zeros(len(tissue.tumor)), 0, edge))
    assert refusal_of(result) == DOUBT


def test_a_weak_tumour_under_a_heavy_cast_is_positive(field):
    tissue, paint = field
    assert simulated.analyze_pixels(tissue.stained(paint(1, 0.26), 0.35)).status == "positive"


@pytest.mark.parametrize("role", [None, "control", "include"])
def test_black_nuclei_elsewhere_do_not_move_an_outlines_score(field, role):
    tissue, paint = field
    alone = tissue.stained(paint(0.5, 0.45))
    beside = alone.copy()
    beside[:, 750:] = tissue.stained(paint(0.8, 2.5))[:, 750:]
    regions = [allred.Region(shapely.box(0, 0, 580, 700))]
    regions += [allred.Region(shapely.box(750, 0, 1000, 700), role=role)] if role else []
    first, second = (allred.analyze(DrawnSlide(p, None, 0.5), regions).regions[0] for p in (alone, beside))
    assert second.allred == first.allred
    assert second.h_score == pytest.approx(first.h_score, rel=0.05)  # the counterstain's colour is shared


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


def test_black_ink_gives_no_positive_status(field):
    tissue, paint = field
    pixels = tissue.stained(paint(0, 0), 0, dict(artefacts(tissue))["black ink"])
    assert simulated.analyze_pixels(pixels).status in ("negative", "indeterminate")


def test_an_uncertain_allred_score_is_given_with_its_range(field):
    tissue, paint = field
    result = simulated.analyze_pixels(tissue.stained(np.maximum(paint(0.25, 0.3), paint(0.6, 0.1))))
    (doubt,) = (flag for flag in result.flags if flag.code == DOUBT)
    assert (result.status, doubt.declines) == ("positive", False)
    assert "Allred is 4 to 5" in doubt.message


def test_measured_dab_does_not_depend_on_the_grade_limits(field, tmp_path):
    tissue, paint = field
    pixels = tissue.stained(np.maximum(paint(0.5, 0.33), paint(0.1, 2.5)))
    files = ModelFolder.open(shipped_model("default")).files()
    ModelFolder.write(tmp_path, "default", Parameters(grade_limits_od=(0.29, 0.5, 0.9)), files)
    shipped, calibrated = (simulated.analyze_pixels(pixels, model=model) for model in (None, tmp_path))
    assert np.array_equal(shipped.cells.dab_od, calibrated.cells.dab_od)
    assert calibrated.counts.positive < shipped.counts.positive / 2


def test_a_stained_patch_out_of_focus_is_not_lost(field):
    tissue, paint = field
    pixels = tissue.stained(paint(0, 0))
    pixels[:, :330] = cv2.GaussianBlur(tissue.stained(paint(0.8, 0.6)), (0, 0), 2.5)[:, :330]
    assert simulated.analyze_pixels(pixels).status in ("positive", "indeterminate")


@pytest.mark.full
def test_dilution_never_gives_a_wrong_status(data):
    for case in simulated.graded_series(restained.breast(data)):
        if case.result.status != case.true_status:
            assert refusal_of(case.result) == DOUBT
            assert case.percent in (2, 15)
        if case.percent == 0:
            assert case.result.allred.total == 0


@pytest.mark.full
def test_another_scan_of_a_field_moves_its_score_little(data):
    figures = robustness.moves(data, ("bcdata",))
    assert figures["median"] <= 2
    assert figures["declined"] == []
