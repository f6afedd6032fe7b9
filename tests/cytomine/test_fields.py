"""Past the limit on points, and the windows that are fetched."""

import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st

from allred.cells import Cells
from allred.cytomine.server import remote_slide as remote
from allred.cytomine.server.credentials import Credentials
from allred.cytomine.server.gateway import Gateway
from allred.cytomine.server.records import Image, User
from allred.report.sample_fields import choose_shown
from allred.slides.slide import Box
from allred.slides.synthetic import DrawnSlide
from tests.cytomine.lab import counts_text, synthetic
from tests.standin.messages import Reply
from tests.standin.project_api import png


def scattered(count, positive_share, seed):
    rng = np.random.default_rng(seed)
    x_px, y_px = (rng.random((2, count)) * 7999).round(1)
    return Cells.of(x_px, y_px, 3 * (rng.random(count) < positive_share), region=(x_px > 7000))


def within(fields, cells):
    area = shapely.union_all([shapely.box(*field) for field in fields])
    return shapely.intersects_xy(area, cells.x_px, cells.y_px)


@given(st.integers(20, 4000), st.sampled_from([0, 0.002, 0.05, 0.6]), st.integers(0, 99))
def test_the_dots_are_exactly_the_nuclei_of_whole_fields_and_nearly_fill_the_limit(limit, share, seed):
    cells = scattered(5000, share, seed)
    shown, fields = choose_shown(cells, limit, 0.5, (8000, 8000))
    assert 0.8 * limit <= len(shown) <= limit
    assert shown.x_px.tolist() == cells.x_px[within(fields, cells)].tolist()


def test_fields_are_spread_over_the_regions():
    shown, _ = choose_shown(scattered(50_000, 0.6, 0), 5000, 0.5, (8000, 8000))
    assert set(shown.region) == {0, 1}
    assert len(set(zip(shown.x_px // 4000, shown.y_px // 4000, strict=True))) == 4


def test_a_low_result_shows_its_positive_nuclei_first():
    cells = scattered(50_000, 0, 0)
    cells.grade[[5, 777, 31_000, 49_000]] = 1
    assert choose_shown(cells, 5000, 0.5, (8000, 8000)).cells.tumor_counts().positive == 4


def test_past_the_limit_all_are_scored_and_the_fields_are_outlined(any_lab):
    lab = any_lab
    image, outline = lab.add_outlined()
    for _ in range(2):
        lab.score(image, "--max-points", 60).succeeded()

    nuclei, fields = lab.tumor_nuclei(image), [each.geometry.bounds for each in lab.rectangles(image)]
    area = shapely.union_all([shapely.box(*field) for field in fields])
    assert lab.graded_dots(image) == [n for n in nuclei if area.intersects(shapely.Point(n[:2]))]
    assert 45 <= len(lab.dots(image)) <= 60 < len(nuclei)
    properties, result = lab.properties_of(image), lab.result(image)
    assert properties["Cell counts"] == counts_text(result["counts"])
    assert properties["Allred dots"] == f"{len(lab.dots(image))} of {len(nuclei)}"
    assert f"{len(fields)} outlined fields" in lab.descriptions[image.id]
    assert [region["name"] for region in result["regions"]] == [f"Region {outline.id}"]

    lab.score(image, "--max-points", 0).succeeded()
    assert lab.graded_dots(image) == nuclei
    assert not lab.rectangles(image)
    assert "Allred dots" not in lab.properties_of(image)


def test_no_window_of_glass_is_fetched_from_a_large_slide(lab, monkeypatch):
    monkeypatch.setattr(remote, "EXACT_UP_TO_PX", 2**22)
    tissue = synthetic()
    pixels = np.tile(np.array([243, 242, 244], np.uint8), (2600, 3200, 1))
    pixels[1900:2252, 300:748] = tissue.pixels
    image = lab.add_image(DrawnSlide(pixels, tissue.truth, 0.5))
    lab.launch(image, all_tissue=True).succeeded()

    assert len(lab.dots(image)) > 100
    near_tissue = shapely.box(300, 1900, 748, 2252)
    assert all(near_tissue.intersects(shapely.box(x, y, x + w, y + h)) for x, y, w, h in lab.windows())


def remote_slide(lab, image):
    gateway = Gateway(Credentials(lab.url, lab.manager.public_key, lab.manager.private_key))
    gateway.sign_in(User)
    return remote.RemoteSlide(gateway, gateway.get(f"imageinstance/{image.id}.json", Image), "remote")


def test_a_read_larger_than_a_window_is_pieced_together(any_lab, monkeypatch):
    monkeypatch.setattr(remote, "_WINDOW_PX", 100)
    slide, box = remote_slide(any_lab, any_lab.add_image(synthetic())), Box(8, 16, 448, 352)
    for reduction in 1, 2, 8:
        assert np.array_equal(slide.read(box, reduction), synthetic().read(box, reduction))
    assert max(max(window[2:]) for window in any_lab.windows()) <= 100


def test_a_window_that_is_a_pixel_off_is_used(lab):
    slide = remote_slide(lab, lab.add_image(synthetic()))
    lab.intercept = lambda request, serve: Reply(png(synthetic().pixels[:199, :301]))
    assert slide.read(Box(0, 0, 300, 200), 1).shape == (200, 300, 3)
