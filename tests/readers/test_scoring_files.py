"""From files to a result, for the inputs whose handling shows only there."""

import json

import cv2
import numpy as np
import pytest
import shapely
from shapely.geometry import mapping
from typer.testing import CliRunner

from allred import AllredError, Region, Settings, analyze
from allred.cli import app
from allred.slides.synthetic import draw_slide
from tests.readers.images import write_ndpi, write_ome

ONE_WORKER = Settings(workers=1)
SQUARE_PIXELS = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}


@pytest.fixture(scope="module")
def drawn():
    return draw_slide(768, 576, glass_um=40)


def scored(image, regions):
    return analyze(image, regions, ONE_WORKER)


def test_pixels_that_are_not_square_give_the_same_nuclei(drawn, tmp_path):
    wide = cv2.resize(drawn.pixels, None, fx=2, fy=1, interpolation=cv2.INTER_CUBIC)
    narrow_pixels = SQUARE_PIXELS | {"PhysicalSizeX": 0.25}
    square = analyze(write_ome(tmp_path / "a.tif", drawn.pixels, metadata=SQUARE_PIXELS), [], ONE_WORKER)
    narrow = analyze(write_ome(tmp_path / "b.tif", wide, metadata=narrow_pixels), [], ONE_WORKER)
    assert len(square.cells) > 100
    assert len(narrow.cells) == pytest.approx(len(square.cells), rel=0.04)
    assert narrow.cells.x_px.mean() == pytest.approx(2 * square.cells.x_px.mean(), rel=0.02)


def test_one_outline_from_qupath_and_from_cytomine_holds_the_same_nuclei(drawn, tmp_path):
    image = write_ome(tmp_path / "a.tif", drawn.pixels, metadata=SQUARE_PIXELS)
    outline = shapely.Polygon([(90, 90), (680, 110), (110, 400)])
    (tmp_path / "a.geojson").write_text(json.dumps(mapping(outline)))
    (tmp_path / "a.wkt").write_text("POLYGON ((90 486, 680 466, 110 176, 90 486))")
    qupath, cytomine = (scored(image, tmp_path / name).cells for name in ("a.geojson", "a.wkt"))
    assert len(qupath) > 30
    assert np.array_equal(qupath.y_px, cytomine.y_px)


@pytest.mark.parametrize(
    ("tissue_rows", "flag", "is_scored"),
    [
        (slice(None), "frame_assumed", True),
        (slice(288), None, True),
        (slice(288, None), "frame_doubtful", False),
    ],
)
def test_an_assumed_frame_is_weighed_against_the_tissue(drawn, tmp_path, tissue_rows, flag, is_scored):
    pixels = np.full_like(drawn.pixels, drawn.pixels[0, 0])
    pixels[tissue_rows] = drawn.pixels[tissue_rows]
    image = write_ome(tmp_path / "a.tif", pixels, metadata=SQUARE_PIXELS)
    (tmp_path / "a.wkt").write_text(shapely.box(90, 576 - 90, 680, 576 - 250).wkt)
    result = scored(image, tmp_path / "a.wkt")
    assert [f.code for f in result.flags if f.code.startswith("frame")] == ([flag] if flag else [])
    assert (len(result.cells) > 30) == is_scored
    assert any(f.declines and f.from_image for f in result.flags) != is_scored
    assert result.run.reader_notes["region_frame"] == "y up from the bottom left (cytomine, assumed)"


@pytest.mark.parametrize(("mirrored_percent", "is_scored"), [(None, True), (30, True), (0, False)])
def test_a_frame_that_fits_far_better_is_doubted_only_for_another_status(
    tmp_path, mirrored_percent, is_scored
):
    upper = draw_slide(2048, 512, percent_positive=80).pixels
    lower = np.full_like(upper, 243)
    if mirrored_percent is not None:
        lower[:, :700] = draw_slide(700, 512, percent_positive=mirrored_percent).pixels
    image = write_ome(tmp_path / "a.tif", np.vstack([upper, lower]), metadata=SQUARE_PIXELS)
    (tmp_path / "a.wkt").write_text(shapely.box(20, 530, 2030, 1010).wkt)
    result = scored(image, tmp_path / "a.wkt")
    assert [f.code for f in result.flags if f.code.startswith("frame")] == ["frame_doubtful"] * (
        not is_scored
    )
    assert result.status == ("positive" if is_scored else "indeterminate")


def test_a_cohort_finds_a_file_that_states_its_frame_and_notices_a_change_of_frame(drawn, tmp_path):
    image = write_ome(tmp_path / "a [1].tif", drawn.pixels, metadata=SQUARE_PIXELS)
    outline = tmp_path / "a [1].cytomine.wkt"
    outline.write_text("POLYGON ((90 90, 680 90, 680 250, 90 250, 90 90))")

    def mean_y_px(*options):
        arguments = [image, "--roi", tmp_path, "--out", tmp_path / "out", *options]
        assert "Region frame" in CliRunner().invoke(app, ["score", *map(str, arguments)]).stdout
        return np.loadtxt(tmp_path / "out/a [1].tif/cells.csv", delimiter=",", skiprows=1, usecols=1).mean()

    assert mean_y_px() > 576 - 250
    outline = outline.rename(tmp_path / "a [1].top-left.wkt")
    assert mean_y_px() < 250
    outline.rename(tmp_path / "a [1].WKT")
    assert mean_y_px() > 576 - 250
    assert mean_y_px("--roi-frame", "top-left") < 250


def test_an_ndpa_outline_holds_the_nuclei_that_it_was_drawn_around(drawn, tmp_path):
    image = write_ndpi(tmp_path / "slide.ndpi", drawn.pixels, 0.5, (4_000_000, -900_000))
    outline = shapely.Polygon([(90, 90), (680, 110), (110, 400)])
    points = "".join(
        f"<point><x>{(x - 384) * 500 + 4_000_000}</x><y>{(y - 288) * 500 - 900_000}</y></point>"
        for x, y in outline.exterior.coords
    )
    (ndpa := tmp_path / "slide.ndpi.ndpa").write_text(
        '<annotations><ndpviewstate><title>Tumeur</title><annotation type="freehand">'
        f"<pointlist>{points}</pointlist></annotation></ndpviewstate></annotations>"
    )
    cells = analyze(image, ndpa, Settings(workers=1, meanings=("Tumeur=Tumor",))).cells
    assert len(cells) > 30
    assert np.array_equal(cells.y_px, scored(image, [Region(outline)]).cells.y_px)


def test_regions_on_glass_and_off_the_slide_are_reported_not_negative(drawn, tmp_path):
    image = write_ome(tmp_path / "a.tif", drawn.pixels, metadata=SQUARE_PIXELS)
    boxes = shapely.box(-100, -100, 40, 300), shapely.box(5000, 0, 5100, 100)
    (tmp_path / "a.geojson").write_text(json.dumps([mapping(box) for box in boxes]))
    result = scored(image, tmp_path / "a.geojson")
    assert [reading.status for reading in (result, *result.regions)] == ["indeterminate"] * 3
    assert any("Region 1, Region 2" in flag.message for flag in result.flags)


@pytest.mark.parametrize(
    ("file", "cause"), [("CMU-1-Small-Region.svs", "wrong stain"), ("test3-DAPI-2-(387).ndpi", "brightfield")]
)
def test_scans_of_other_stains_are_indeterminate(data, file, cause):
    result = analyze(data / "formats" / file, [], ONE_WORKER)
    assert result.status == "indeterminate"
    assert cause in result.flags[0].message
    assert [flag.code for flag in result.flags[1:]] == ["no_tumor_outlined"]


@pytest.mark.parametrize(("given_um", "is_flagged"), [(None, False), (0.52, False), (0.25, True)])
def test_a_given_pixel_size_that_contradicts_the_file_is_flagged(drawn, tmp_path, given_um, is_flagged):
    image = write_ome(tmp_path / "a.tif", drawn.pixels, metadata=SQUARE_PIXELS)
    result = analyze(image, [], Settings(pixel_size_um=given_um))
    assert any(flag.code == "pixel_size_replaced" for flag in result.flags) == is_flagged


def test_a_damaged_fluorescence_scan_is_never_scored(data):
    try:
        outcome = analyze(data / "formats/Mirax2-Fluorescence-2.mrxs", [], ONE_WORKER).status
    except AllredError as error:
        outcome = str(error)
    assert outcome == "indeterminate" or "is damaged" in outcome
