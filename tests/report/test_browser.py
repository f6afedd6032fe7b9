import re
import shutil

import numpy as np
import pytest
import shapely

from allred import Region, analyze
from allred.demo import DrawnSlide
from allred.report.page import render_report
from allred.slides.files import open_slide
from tests.report.results import counted_result, result_of

pytestmark = pytest.mark.full
playwright = pytest.importorskip("playwright.sync_api")


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report offline. Any error, dialog or request for another file fails the test."""
    page, faults = browser.new_page(viewport={"width": 1200, "height": 900}, offline=True), []
    file = tmp_path / "report.html"
    for event in "console", "pageerror", "dialog":
        page.on(event, lambda fault: faults.append(fault))
    page.on("request", lambda r: r.url.startswith(("data:", file.as_uri())) or faults.append(r.url))

    def open_page(result, slide):
        file.write_text(render_report(result, slide), encoding="utf-8")
        page.goto(file.as_uri())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        return page

    yield open_page
    page.close()
    assert not faults


def test_dots_are_switched_by_class_and_differ_in_shape(show, drawn):
    page = show(result_of(drawn), drawn)
    page.get_by_label("Strong", exact=True).uncheck()
    assert page.locator('.dots[data-class="S"]:visible').count() == 0
    assert page.locator('.dots[data-class="W"]:visible').count() == page.locator(".zoomable").count() > 0
    page.get_by_label("Strong", exact=True).check()
    assert page.locator('.dots[data-class="S"]').first.is_visible()
    assert len({path.get_attribute("d") for path in page.locator(".switches path").all()}) == 5


def test_a_field_zooms_and_pans_and_its_scale_bar_follows(show, drawn):
    page = show(result_of(drawn), drawn)
    field = page.locator(".zoomable").first

    def view():
        return [float(number) for number in field.locator("svg").get_attribute("viewBox").split()]

    bar_px = field.locator(".scale").bounding_box()["width"]
    field.get_by_label("Zoom in").click()
    assert view() == pytest.approx([96, 72, 320, 240])
    assert field.locator(".scale").bounding_box()["width"] == pytest.approx(1.6 * bar_px, abs=1)
    field.locator("svg").hover()
    page.mouse.down()
    page.mouse.move(1190, 890)
    page.mouse.up()
    assert view()[0] == 0
    field.get_by_label("Zoom out").click()
    assert view() == pytest.approx([0, 0, 512, 384])


@pytest.mark.parametrize(("media", "width_px"), [("screen", 1200), ("screen", 390), ("print", 688)])
def test_names_stay_text_and_nothing_spills_off_the_page(media, width_px, show, low_drawn):
    name = "<script>alert(1)</script><img src=x>" + "long" * 30
    page = show(result_of(low_drawn, [Region(shapely.box(0, 0, 700, 500), name)], image=name), low_drawn)
    page.emulate_media(media=media)
    page.set_viewport_size({"width": width_px, "height": 900})
    assert page.locator("h1").inner_text() == name
    assert page.evaluate("document.documentElement.scrollWidth") <= width_px


def test_real_tissue_prints_on_a_few_pages(show, data):
    with open_slide(data / "slides" / "OS-2-ndpi.ome.tif") as slide:
        page = show(analyze(slide), slide)
    assert 2 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 4
    page.emulate_media(media="print")
    assert page.locator("button:visible").count() == 0


def test_a_million_cells_make_a_small_light_page(show, tmp_path):
    result = counted_result([950_000, 20_000, 20_000, 10_000], side_px=20_000)
    # Noise is the worst case for the pictures' size.
    noise = np.random.default_rng(0).integers(0, 255, (1200, 1200, 3), np.uint8)
    slide = DrawnSlide(noise, result.cells, 0.5)
    slide.width_px = slide.height_px = 20_000
    slide.read = lambda box, _: noise[: box.height, : box.width]
    page = show(result, slide)
    assert page.locator("#positives img").count() == 96
    assert page.locator("*").count() < 3000
    assert (tmp_path / "report.html").stat().st_size < 15_000_000
