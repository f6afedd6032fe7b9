"""Points in another frame or unit give the right F1, or a message that names the frame."""

import numpy as np
import pytest

from allred.assessment import assess
from allred.cells import Cells
from allred.report.files import write_result
from allred.result import Run
from allred.settings import Marker, MethodName

WIDTH, HEIGHT, ORIGIN = 1000, 800, (3100, 520)
DOWNLOAD = "Id;X;Y;Image Id;Image Filename;User;Term;View annotation on image"


def nuclei(seed):
    """About as close as a carcinoma's, at 0.25 µm a pixel."""
    random, kept = np.random.default_rng(seed), np.empty((0, 2))
    for xy in random.random((500, 2)) * (WIDTH, HEIGHT):
        if (np.hypot(*(kept - xy).T) > 28).all():
            kept = np.vstack([kept, xy])
    return kept.round(1)


FOUND = nuclei(0)
MARKED = (FOUND + np.random.default_rng(1).normal(0, 3, FOUND.shape))[40:].round(1)
X, Y = MARKED.T
RIGHT_F1 = 2 * len(MARKED) / (len(MARKED) + len(FOUND))


def write(path, x, y):
    np.savetxt(path, np.c_[x, y], "%.4f", ",", header="x,y", comments="")


@pytest.fixture(autouse=True)
def _both_kinds_of_prediction(tmp_path):
    write(tmp_path / "plain.csv", *FOUND.T)
    sizes = {"width_px": WIDTH, "height_px": HEIGHT, "pixel_size_um": 0.25, "bounds_origin_px": ORIGIN}
    run = Run(marker=Marker.ER, method=MethodName.DEFAULT, software_version="0", image="a.svs", **sizes)
    write_result(assess(Cells.of(*FOUND.T, 0), [], run), tmp_path / "result")


def f1(ran):
    return ran.json["pooled"]["detection"]["f1"]


@pytest.mark.parametrize(
    ("x", "y", "words"),
    [
        (X, HEIGHT - Y, "y counted up from the bottom"),
        (WIDTH - X, Y, "mirrored left to right"),
        (Y, X, "x and y swapped"),
        (HEIGHT - Y, X, "turned by"),
        (X / 4, Y / 4, "in microns"),
        (X / 4, (HEIGHT - Y) / 4, "in microns (or pixels 4 times as large), and with y counted up"),
        (X / 2, Y / 2, "pixels 2 times as large"),
        (X / 4000, Y / 4000, "in millimetres"),
        (X - 250, Y + 90, "another origin, at x 250, y -90 px"),
    ],
)
@pytest.mark.parametrize("predicted", ["result", "plain.csv"])
def test_another_frame_is_named_and_can_be_fitted(allred, tmp_path, predicted, x, y, words):
    write(tmp_path / "t.csv", x, y)
    command = "compare", predicted, "t.csv", "--mpp", "0.25", "--json"
    refused = allred(*command).error
    assert "t.csv seem to be" in refused
    assert words in refused
    fitted = allred(*command, "--fit-frame")
    assert f1(fitted) == pytest.approx(RIGHT_F1, abs=0.005)
    assert words in fitted.json["notes"][0]


def test_qupaths_corner_is_named(allred, tmp_path):
    write(tmp_path / "t.csv", X - ORIGIN[0], Y - ORIGIN[1])
    assert "corner of the scanned area, as in QuPath" in allred("compare", "result", "t.csv").error


def test_predictions_in_microns_are_the_ones_named(allred, tmp_path):
    write(tmp_path / "t.csv", X / 4, Y / 4)
    assert "t.csv seem to be in microns" in allred("compare", "t.csv", "plain.csv", "--mpp", "0.25").error


@pytest.mark.parametrize("predicted", ["result", "plain.csv"])
def test_cytomines_download_states_its_frame(allred, tmp_path, predicted):
    rows = [f"{row};{x};{HEIGHT - y};7;a.svs;reader;tumor;" for row, (x, y) in enumerate(MARKED)]
    (tmp_path / "t.csv").write_text("\n".join([DOWNLOAD, *rows]))
    assert f1(allred("compare", predicted, "t.csv", "--mpp", "0.25", "--json")) == pytest.approx(RIGHT_F1)


def test_another_images_points_are_not_fitted_and_not_passed_in_silence(allred, tmp_path):
    write(tmp_path / "t.csv", *nuclei(2).T)
    text = allred("compare", "plain.csv", "t.csv", "--mpp", "0.25", "--fit-frame").text
    assert "check the frame and unit" in text.splitlines()[1]
    assert "no better than by chance" in text
    assert "was read" not in text


def test_a_poor_detector_in_the_right_frame_is_only_poor(allred, tmp_path):
    write(tmp_path / "t.csv", *np.vstack([MARKED[::4], nuclei(2)[:200]]).T)
    found = allred("compare", "result", "t.csv", "--json")
    assert f1(found) < 0.5
    assert not found.json["doubts_frame"]


def test_packed_nuclei_are_not_doubted_in_the_right_frame_and_are_refused_in_another(allred, tmp_path):
    random = np.random.default_rng(0)
    packed = 19 * (np.mgrid[:52, :42].reshape(2, -1).T + random.uniform(0.2, 0.8, (52 * 42, 2)))
    write(tmp_path / "plain.csv", *packed.T)
    marked = packed + random.normal(0, 3, packed.shape)
    command = "compare", "plain.csv", "t.csv", "--mpp", "0.25", "--json"
    write(tmp_path / "t.csv", *marked.T)
    assert not allred(*command).json["doubts_frame"]
    write(tmp_path / "t.csv", *marked.T[::-1])
    assert "x and y swapped" in allred(*command).error


def test_the_reported_files(allred, shared, tmp_path):
    rows = (shared / "data/bcdata/points.csv").read_text().splitlines()
    (tmp_path / "p.csv").write_text("\n".join(row for row in rows if row.startswith(("image", "00.jpg"))))
    command = "compare", "p.csv", "--mpp", "0.25", "--json"
    assert f1(allred(*command, shared / "cases/cytomine-download.csv")) == 1
    assert "in microns" in allred(*command, shared / "cases/imagej-microns.csv").error
