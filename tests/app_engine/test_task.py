"""The task, from the files that the App Engine provides to those that it collects."""

import subprocess
import sys

import msgspec
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial import KDTree

from allred import Region, Role, Settings, analyze
from allred.app_engine import task
from allred.display import counts_text
from allred.flags import Flag
from allred.slides.opening import open_slide
from tests.app_engine import engine
from tests.cytomine.lab import OUTLINE, synthetic

HEIGHT_PX = synthetic().height_px
ANNOTATION = engine.y_up(OUTLINE, HEIGHT_PX)
FIGURES = "allred_score", "percent_positive", "h_score"


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    return synthetic().save(tmp_path_factory.mktemp("slide") / "slide.tif")


def run(folder, code=0, by_hand=None, **form):
    """The synthetic nuclei are no test of the tumour call, so every nucleus is counted."""
    engine.provide(folder / "in", **form)
    engine.write(folder / "in", **{"score_all_nuclei": True} | (by_hand or {}))
    assert task.run_task(folder / "in", folder / "out") == code
    return engine.collect(folder / "out")


def cautions_of(outputs):
    parts = [text for key, text in outputs.items() if key.startswith("cautions") and text != "-"]
    return " ".join(parts).replace(" … ", " ")


def failure(folder, **values):
    outputs = run(folder, code=1, **values)
    assert outputs["status"] == "Failed"
    assert_no_score(outputs)
    assert outputs["dots"].is_empty
    return cautions_of(outputs)


def assert_no_score(outputs):
    assert [outputs[key] for key in FIGURES] == ["No score"] * 3


def dots_of(outputs):
    return shapely.get_coordinates(outputs["dots"])


def share_on_nuclei(xy_up):
    truth = synthetic().truth
    distances, _ = KDTree(np.column_stack([truth.x_px, HEIGHT_PX - truth.y_px])).query(xy_up)
    return np.mean(distances < 5)


def test_a_slide_with_only_an_outline_gets_the_result_of_the_library(slide, tmp_path):
    engine.provide(tmp_path / "in", image=slide, include=ANNOTATION)
    command = [sys.executable, "-m", "allred.app_engine", "in", "out"]
    log = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    outputs = engine.collect(tmp_path / "out")
    local = analyze(slide, [Region(OUTLINE)])
    score = local.allred
    assert outputs["status"] == "Positive"
    assert outputs["allred_score"] == f"{score.total} ({score.proportion} + {score.intensity})"
    assert float(outputs["percent_positive"].rstrip("%")) == pytest.approx(local.percent_positive, abs=0.06)
    assert float(outputs["h_score"].split()[0]) == pytest.approx(local.h_score, abs=0.06)
    assert outputs["cell_counts"] == counts_text(local.counts)
    assert cautions_of(outputs) == (" ".join(flag.message for flag in local.flags) or "None")
    assert log.startswith("ER positive: ") and local.run.model_hash in log and "0.5 µm" in log

    tumor = local.cells[local.cells.tumor]
    np.testing.assert_allclose(dots_of(outputs), np.column_stack([tumor.x_px, HEIGHT_PX - tumor.y_px]))
    assert share_on_nuclei(dots_of(outputs)) > 0.9


def test_outlines_leave_out_and_mark_a_control(slide, tmp_path, capsys):
    left_out, control = shapely.box(20, 20, 120, 100), shapely.box(300, 20, 430, 140)
    outputs = run(
        tmp_path,
        image=slide,
        include=ANNOTATION,
        marker="PR",
        leave_out=engine.y_up(left_out, HEIGHT_PX),
        marked_control=engine.y_up(control, HEIGHT_PX),
    )
    regions = [Region(OUTLINE), Region(left_out, role=Role.EXCLUDE), Region(control, role=Role.CONTROL)]
    local = analyze(slide, regions, Settings(all_nuclei=True))
    assert outputs["cell_counts"] == counts_text(local.counts)
    log = capsys.readouterr().out
    assert log.startswith("PR positive") and "Control: Present" in log
    assert not shapely.contains_xy(engine.y_up(left_out | control, HEIGHT_PX), dots_of(outputs)).any()


@pytest.mark.parametrize(("mode", "is_picked_twice"), [("local", False), ("local", True), ("cluster", True)])
@settings(max_examples=3)
@given(left=st.floats(0, 90), bottom=st.floats(0, 70))
def test_a_crops_dots_land_on_the_slides_nuclei_inside_the_annotation(
    tmp_path_factory, mode, is_picked_twice, left, bottom
):
    folder = tmp_path_factory.mktemp("crop")
    shell = np.add([(0, 0), (350, 30), (320, 280), (40, 200)], (left, bottom))
    annotation = shapely.Polygon(shell) - shapely.Point(left + 120, bottom + 90).buffer(45)
    offset = engine.provide_crop(folder / "in", synthetic(), annotation, mode)

    outputs = run(folder, pixel_size_um=0.5, include=annotation if is_picked_twice else None)
    on_slide = dots_of(outputs) + offset

    assert share_on_nuclei(on_slide) > 0.9
    assert shapely.intersects_xy(annotation.buffer(0.01), on_slide).all()
    truth = synthetic().truth
    due = shapely.contains_xy(annotation, truth.x_px, HEIGHT_PX - truth.y_px).sum()
    assert len(on_slide) == pytest.approx(due, rel=0.15)


def test_real_tissue_scores_alike_as_a_slide_and_as_a_crop(data, tmp_path):
    file = data / "slides" / "OS-2-ndpi.ome.tif"
    with open_slide(file) as real:
        shell = np.array([(0.03, 0.02), (0.97, 0.1), (0.7, 0.65), (0.1, 0.95)])
        annotation = shapely.Polygon(shell * (real.width_px, real.height_px))
        pixel_size_um = real.pixel_size.x_um
        offset = engine.provide_crop(tmp_path / "in", real, annotation, "cluster", pixel_size_um)
    (whole := tmp_path / "whole").mkdir()

    tumor_only = {"score_all_nuclei": False}
    as_crop = run(tmp_path, include=annotation, by_hand=tumor_only)
    as_slide = run(whole, image=file, include=annotation, by_hand=tumor_only)

    assert as_crop["status"] == as_slide["status"] == "Positive"
    ours, theirs = (float(outputs["percent_positive"].rstrip("%")) for outputs in (as_crop, as_slide))
    assert ours == pytest.approx(theirs, abs=3)
    distances, _ = KDTree(dots_of(as_slide)).query(dots_of(as_crop) + offset)
    assert np.mean(distances * pixel_size_um < 2) > 0.85


def test_an_indeterminate_result_has_no_figure_and_a_negative_one_has_zeros(slide, tmp_path):
    outputs = run(tmp_path, image=slide, include=shapely.box(50, 50, 170, 170))
    assert outputs["status"] == "Indeterminate"
    assert_no_score(outputs)
    assert "a score needs 100" in outputs["cautions_1"]
    assert len(dots_of(outputs)) > 0

    unstained = synthetic(percent_positive=0).save(tmp_path / "unstained.tif")
    outputs = run(tmp_path, image=unstained, include=ANNOTATION)
    assert outputs["status"] == "Negative"
    assert [outputs[key] for key in FIGURES] == ["0 (0 + 0)", "0.0%", "0.0 of 300"]


def test_bare_glass_still_gives_every_output(tmp_path):
    Image.new("RGB", (300, 200), "white").save(glass := tmp_path / "glass.png")
    outputs = run(tmp_path, image=glass, pixel_size_um=0.5, include=shapely.box(0, 0, 300, 200))
    assert outputs["status"] == "Indeterminate"
    assert_no_score(outputs)
    assert outputs["dots"].is_empty


def test_fewer_dots_do_not_change_the_score(slide, tmp_path):
    sampled, positive, every = (
        run(
            tmp_path,
            image=slide,
            include=ANNOTATION,
            by_hand={"show_at_most": most, "show_positive_only": only},
        )
        for most, only in [(60, False), (0, True), (0, False)]
    )

    for key in *FIGURES, "cell_counts":
        assert sampled[key] == positive[key] == every[key]
    negative, *stained = (int(count[2:]) for count in every["cell_counts"].split(", "))
    assert (len(dots_of(positive)), len(dots_of(every))) == (sum(stained), negative + sum(stained))
    assert "Only positive nuclei" in cautions_of(positive)
    assert 0 < len(dots_of(sampled)) <= 60 and every["dots"].covers(sampled["dots"])
    assert f"{len(dots_of(sampled))} of {len(dots_of(every))} dots" in cautions_of(sampled)


@pytest.mark.parametrize(
    "lengths", [[], [255], [256, 40], [120, 120, 120, 120], [255] * 3, [250] * 4, [90] * 20, [900]]
)
def test_no_caution_is_cut_off_in_silence(slide, tmp_path, monkeypatch, capsys, lengths):
    messages = [(f"Caution {n} " * length)[: length - 1] + "." for n, length in enumerate(lengths)]
    flags = tuple(Flag("made_up", message) for message in messages)
    monkeypatch.setattr(task, "analyze", lambda *given: msgspec.structs.replace(analyze(*given), flags=flags))

    shown = cautions_of(run(tmp_path, image=slide, include=shapely.box(50, 50, 99, 99)))

    log, whole = capsys.readouterr().out, " ".join(messages)
    assert all(f"Caution: {message}\n" in log for message in messages)
    if sum(lengths) <= 3 * engine.COLUMN_CHARACTERS:
        assert shown == (whole or "None")
    else:
        assert shown.startswith(whole[:500]) and shown.endswith("[More in the run's log: read it.]")


def test_by_hand_absent_files_and_stray_spaces_mean_the_defaults(slide, tmp_path, capsys):
    engine.write(tmp_path / "in", image=slide, leave_out="", score_all_tissue="\ufeff true\r\n")
    assert task.run_task(tmp_path / "in", tmp_path / "out") == 0
    assert "No tumour was outlined" in cautions_of(engine.collect(tmp_path / "out"))
    log = capsys.readouterr().out
    assert log.startswith("ER ") and "Method: default" in log


def test_a_cleared_pixel_size_means_the_slides_own(slide, tmp_path):
    assert run(tmp_path, image=slide, include=ANNOTATION, pixel_size_um=None)["status"] == "Positive"


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"include": None}, "No tumour is outlined"),
        ({"include": None, "leave_out": ANNOTATION}, '"Tumour outline"'),
        ({"include": shapely.Point(5, 5)}, "encloses no area"),
        ({"include": "POLYGON ((0 0, 1 1, 0 1, 0 0))"}, "not a GeoJSON geometry"),
        ({"include": shapely.box(100, 100, 900, 300)}, "reaches outside the image"),
        ({"pixel_size_um": 25}, '"Pixel size (µm)"'),
        ({"pixel_size_um": "NaN"}, '"Pixel size (µm)"'),
        ({"pixel_size_um": "0,5"}, "pixel_size_um"),
        ({"marker": "HER2"}, "marker"),
        ({"by_hand": {"show_at_most": -1}}, "show_at_most"),
        ({"image": "<b>not a picture</b>"}, '"Image" is in an unsupported format'),
    ],
)
def test_bad_input_is_explained_in_the_outputs(slide, tmp_path, capsys, values, words):
    message = failure(tmp_path, **{"image": slide, "include": ANNOTATION} | values)
    assert words in message and "--mpp" not in message
    assert capsys.readouterr().err == f"Failed. {message}\n"


def test_a_missing_image_is_named(tmp_path):
    assert "image does not exist" in failure(tmp_path, include=ANNOTATION)


@pytest.mark.parametrize("mode", engine.MODES)
def test_a_crop_that_cannot_be_placed_or_scaled_is_refused(tmp_path, mode):
    engine.provide_crop(tmp_path / "in", synthetic(), ANNOTATION, mode)
    assert '"Pixel size (µm)"' in failure(tmp_path, include=ANNOTATION)
    # It fits in the crop's frame, where it would be scored in the wrong place.
    other = shapely.box(9, 9, 250, 200)
    for key, name in ("include", "Tumour"), ("leave_out", "Outline to leave"), ("marked_control", "Control"):
        message = failure(tmp_path, pixel_size_um=0.5, **{"include": ANNOTATION, key: other})
        assert f'"{name}' in message and "cannot be placed" in message

    with Image.open(tmp_path / "in" / "image") as crop:
        crop.reduce(2).save(tmp_path / "in" / "image", "PNG")
    message = failure(tmp_path, pixel_size_um=0.5, include=ANNOTATION)
    assert {"local": "but its picture has", "cluster": "another size"}[mode] in message


def test_a_crop_that_lost_its_outline_is_not_scored_as_a_box(tmp_path):
    engine.provide_crop(tmp_path / "in", synthetic(), ANNOTATION, "cluster", pixel_size_um=0.5)
    message = failure(tmp_path)
    assert "No outline came with it" in message and 'both "Image" and "Tumour outline"' in message


def test_a_picture_that_a_tag_turns_is_refused(tmp_path):
    exif = Image.Exif()
    exif[274] = 3
    Image.fromarray(synthetic().pixels).save(photo := tmp_path / "photo.jpg", exif=exif)
    assert "orientation tag" in failure(tmp_path, image=photo, include=ANNOTATION, pixel_size_um=0.5)


def test_a_crash_replaces_an_earlier_score_with_a_failure(slide, tmp_path, monkeypatch, capsys):
    run(tmp_path, image=slide, include=ANNOTATION)
    monkeypatch.setattr(task, "analyze", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in failure(tmp_path, image=slide, include=ANNOTATION)
    assert "Traceback" in capsys.readouterr().err


def test_missing_folders_get_a_message(tmp_path, capsys):
    assert task.run_task(tmp_path / "absent", tmp_path / "out") == 1
    (tmp_path / "file").touch()
    assert task.run_task(tmp_path, tmp_path / "file") == 1
    first, second = capsys.readouterr().err.splitlines()
    assert "App Engine task" in first and "Cannot write" in second
