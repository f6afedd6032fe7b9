"""The default method on drawn tissue, and on the real colon that ships with scikit-image."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely
import skimage.data

import allred
from allred import scoring
from allred.corrections import correct
from allred.evaluation.matching import match_points
from allred.flags import Code
from allred.methods import runtime, shipped_model
from allred.methods.default import maps, method
from allred.methods.default.network import NucleusNetwork
from allred.methods.default.parameters import Parameters
from allred.methods.model_folder import ModelFolder
from allred.slides.stains import SlideColour
from allred.slides.synthetic import DrawnSlide, draw_slide
from allred.tables.point_set import Points
from benchmarks import restained, robustness, simulated
from benchmarks.artefacts import artefacts
from tests.engine.flags import refusal_of

COLON = skimage.data.immunohistochemistry()
"""Glands with dark brown membranes and cytoplasm, and no stained nucleus. Stroma lies between them."""


@pytest.mark.parametrize("pixel_size_um", [0.4, 0.5, 0.65])
@pytest.mark.parametrize("change", [None, *list(robustness.CHANGES)[:5]])
def test_real_brown_cytoplasm_gives_no_positive_status(pixel_size_um, change):
    light = robustness.CHANGES[change][0](COLON / np.float32(255)) if change else COLON / 255
    pixels = (255 * light).round().clip(0, 255).astype(np.uint8)
    result = allred.analyze(DrawnSlide(pixels, None, pixel_size_um))
    assert result.status in (("negative", "indeterminate") if change else ("negative",))


def test_real_glands_are_kept_and_the_stroma_between_them_is_not():
    cells = allred.analyze(DrawnSlide(COLON, None, 0.5)).cells
    glands = shapely.box(20, 20, 200, 200) | shapely.box(290, 20, 420, 200) | shapely.box(270, 350, 350, 460)
    stroma = (
        shapely.box(150, 330, 225, 500) | shapely.box(195, 262, 280, 292) | shapely.box(460, 20, 510, 500)
    )
    in_glands, in_stroma = (shapely.contains_xy(area, cells.x_px, cells.y_px) for area in (glands, stroma))
    assert min(in_glands.sum(), in_stroma.sum()) >= 30
    assert cells.tumor[in_glands].mean() > 0.85
    assert cells.tumor[in_stroma].mean() < 0.2


@pytest.mark.parametrize("percent", [0, 0.5, 3, 20, 50, 95])
def test_drawn_tumour_in_stroma_gets_its_status_and_percentage(percent):
    slide = draw_slide(1400, 1200, percent_positive=percent, stroma_share=0.5)
    result, truth = allred.analyze(slide), slide.truth.tumor_counts()
    assert result.status == scoring.status(truth, result.run.marker)
    assert result.percent_positive == pytest.approx(truth.percent_positive, rel=0.1, abs=0.2)


def test_torch_and_its_integer_export_agree(monkeypatch):
    image = DrawnSlide(np.hstack([COLON, draw_slide(1024, 512).pixels]), None, 0.5)
    exported = allred.analyze(image)

    def load_in_torch(folder, name, build):
        return runtime.torch_network(runtime.trained_module(folder, name, build()), "cpu")

    monkeypatch.setattr(method, "load_network", load_in_torch)
    defined = allred.analyze(image)
    pairs, _ = match_points(*(np.c_[r.cells.x_px, r.cells.y_px] for r in (exported, defined)), 2 / 0.5)
    assert len(pairs) > 0.97 * max(len(exported.cells), len(defined.cells))
    assert exported.allred == defined.allred
    assert exported.percent_positive == pytest.approx(defined.percent_positive, abs=0.5)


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


@pytest.fixture(scope="module", params=["drawn", "prostate"])
def field(request):
    """Unstained tissue, and the DAB of a given share of its nuclei at a given density."""
    if request.param == "drawn":
        drawn = draw_slide(1000, 700, percent_positive=0, stroma_share=0.05)
        truth = drawn.truth
        whole = restained.Tissue.of(restained.without_dab(drawn.pixels), truth.x_px, truth.y_px, truth.tumor)
    else:
        whole = restained.prostate(request.getfixturevalue("data"))
    corner = np.s_[:700, :1000]
    tissue = restained.Tissue(
        whole.haematoxylin[corner], whole.nucleus[corner], whole.inside[corner], whole.tumor
    )
    lots = np.random.default_rng(0).random(len(whole.tumor))
    return tissue, lambda share, dab_od: dab_od * (lots < share)


@pytest.mark.parametrize(
    "name", ["green ink", "red ink", "orange ink", "brown cytoplasm", "a flat cast of 0.5"]
)
def test_an_artefact_makes_no_positives(field, name, request):
    tissue, paint = field
    result = simulated.analyze_pixels(tissue.stained(paint(0, 0), 0, dict(artefacts(tissue))[name]))
    assert result.counts.positive == 0
    # The drawn field has no glass, and may be declined for that.
    assert result.status == "negative" or "drawn" in request.node.name


@pytest.mark.parametrize("name", ["haemosiderin", "melanin", "a cast of 0.15 that follows the tissue"])
def test_pigment_and_an_uneven_cast_give_no_positive_status(field, name):
    tissue, paint = field
    result = simulated.analyze_pixels(tissue.stained(paint(0, 0), 0, dict(artefacts(tissue))[name]))
    assert result.status in ("negative", "indeterminate")


def test_widespread_stain_under_the_weak_limit_is_not_called_negative(field):
    tissue, paint = field
    assert refusal_of(simulated.analyze_pixels(tissue.stained(paint(0.8, 0.12)))) == Code.UNCERTAIN_NUCLEI


def test_faint_stain_in_a_cast_is_called_neither_way(field):
    tissue, paint = field
    assert refusal_of(simulated.analyze_pixels(tissue.stained(paint(1, 0.13), 0.15))) == Code.UNCERTAIN_NUCLEI


def test_a_faint_region_is_declined_alone_and_stays_so_in_a_rescore(field):
    tissue, paint = field
    pixels = tissue.stained(paint(0.8, 0.12))
    pixels[:, 500:] = tissue.stained(paint(0.8, 0.8))[:, 500:]
    halves = [allred.Region(shapely.box(left, 0, left + 480, 700)) for left in (0, 520)]
    result = allred.analyze(DrawnSlide(pixels, None, 0.5), halves)
    unseen = correct(result, Points.of([], []), shown=np.zeros(len(result.cells), bool))
    for scored in result, unseen:
        assert [refusal_of(reading) for reading in (*scored.regions, scored)] == [
            Code.UNCERTAIN_NUCLEI,
            None,
            None,
        ]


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


def test_black_ink_gives_no_positive_status(field):
    tissue, paint = field
    pixels = tissue.stained(paint(0, 0), 0, dict(artefacts(tissue))["black ink"])
    assert simulated.analyze_pixels(pixels).status in ("negative", "indeterminate")


def test_an_uncertain_allred_score_is_given_with_its_range(field):
    tissue, paint = field
    result = simulated.analyze_pixels(tissue.stained(np.maximum(paint(0.25, 0.3), paint(0.6, 0.1))))
    (doubt,) = (flag for flag in result.flags if flag.code == Code.UNCERTAIN_NUCLEI)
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
