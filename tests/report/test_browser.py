"""The report in Chromium and in Firefox."""

import base64
import re
import shutil
from datetime import date

import cv2
import numpy as np
import pytest
import shapely

from allred import Region, analyze
from allred.report.links import with_viewer_links
from allred.report.page import render_report
from allred.slides.opening import open_slide
from tests.report.results import EndlessSlide, counted_result, result_of

pytestmark = pytest.mark.full
webdriver = pytest.importorskip("selenium.webdriver")
Keys = webdriver.Keys

# Machado, Oliveira and Fernandes (2009), in linear RGB.
DEUTERANOPIA = np.array([[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]])
WATCH = """() => {
  window.faults = [];
  for (const name of ["error", "unhandledrejection", "securitypolicyviolation"])
    addEventListener(name, (e) => faults.push(`${name} ${e.message ?? e.reason ?? e.blockedURI}`));
}"""


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    is_firefox = request.param == "firefox"
    names = ("firefox-esr", "geckodriver") if is_firefox else ("chromium", "chromedriver")
    program, driver = map(shutil.which, names)
    if not (program and driver):
        pytest.skip(f"{' or '.join(names)} is not installed")
    options = webdriver.FirefoxOptions() if is_firefox else webdriver.ChromeOptions()
    options.binary_location, options.enable_bidi = program, True
    for argument in ["--headless"] if is_firefox else ["--headless", "--no-sandbox", "--disable-gpu"]:
        options.add_argument(argument)
    start, service = (
        (webdriver.Firefox, webdriver.FirefoxService)
        if is_firefox
        else (webdriver.Chrome, webdriver.ChromeService)
    )
    with start(options, service(driver)) as started:
        started.script.pin(WATCH)
        yield started


class Page:
    def __init__(self, browser):
        self.browser, self.run = browser, browser.execute_script

    def __getitem__(self, selector):
        return self.browser.find_element("css selector", selector)

    def until(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        return WebDriverWait(self.browser, 30, 0.05).until(lambda _: condition())

    def told(self, pattern):
        """Waits for the line under the viewer."""
        return self.until(lambda: re.search(pattern, self["#here"].text))

    def centre(self):
        return tuple(map(int, self.told(r"Centre at (\d+), (\d+)").groups()))

    def press(self, *keys):
        webdriver.ActionChains(self.browser).send_keys(*keys).perform()

    def picture(self):
        """The viewer, once its tiles are in."""
        self.until(
            lambda: self.run("return !document.querySelector('.leaflet-tile:not(.leaflet-tile-loaded)')")
        )
        return cv2.imdecode(np.frombuffer(self["#map"].screenshot_as_png, np.uint8), cv2.IMREAD_COLOR_RGB)

    def middle(self, reach_px):
        picture = self.picture()
        y, x = np.array(picture.shape[:2]) // 2
        return picture[y - reach_px : y + reach_px, x - reach_px : x + reach_px]

    def touch(self, *strokes):
        """Each finger's start and end, from the middle of the viewer."""
        from selenium.webdriver.common.actions.action_builder import ActionBuilder

        self.run("arguments[0].scrollIntoView({block: 'center'})", self["#map"])
        actions = ActionBuilder(self.browser)
        for number, (start, end) in enumerate(strokes):
            finger = actions.add_pointer_input("touch", f"finger {number}")
            finger.create_pointer_move(0, *start, origin=self["#map"])
            finger.create_pointer_down(button=0)
            for x, y in np.linspace(start, end, 5).tolist() if start != end else ():
                finger.create_pointer_move(40, x, y, origin=self["#map"])
            finger.create_pointer_up(0)
        actions.perform()


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report. Any error, dialog or request for another file fails the test."""

    def open_page(html, width_px=1200):
        (file := tmp_path / "report.html").write_text(html, encoding="utf-8")
        viewport = {"width": width_px, "height": 900}
        browser.browsing_context.set_viewport(context=browser.current_window_handle, viewport=viewport)
        browser.get(file.as_uri())
        return Page(browser)

    yield open_page
    assert browser.execute_script("return faults") == []


@pytest.fixture(scope="module")
def low(low_drawn):
    return render_report(result_of(low_drawn), low_drawn)


def red_pixels(picture):
    return np.count_nonzero((picture[..., 0] > 200) & (picture[..., 1:].max(axis=2) < 70))


def test_one_switch_hides_all_dots_and_others_hide_a_class(show, drawn):
    page = show(render_report(result_of(drawn), drawn))
    assert red_pixels(page.picture()) > 200
    page['input[data-mark="S"]'].click()
    assert not red_pixels(page.picture())
    assert [page[f'.dots[data-mark="{key}"]'].is_displayed() for key in "SW"] == [False, True]
    page['input[data-mark="S"]'].click()
    page["#all-dots"].click()
    assert not red_pixels(page.picture())
    assert not any(dots.is_displayed() for dots in page.browser.find_elements("css selector", ".dots"))
    assert page["#map .tumor_area"].is_displayed()


def test_each_positive_opens_with_its_surroundings_by_keyboard(show, low, low_drawn):
    page, truth = show(low), low_drawn.truth
    crop = page["#positives .crop:last-child"]
    crop.send_keys(Keys.ENTER)
    page.told(r"Positive \d+ of \d+: strong")
    assert red_pixels(page.middle(4)) > 20
    before = page.centre()
    page.press(Keys.ARROW_UP if before[1] > 288 else Keys.ARROW_DOWN)
    page.until(lambda: abs(page.centre()[1] - before[1]) > 20)
    page.press(Keys.HOME)
    page.told("Centre at 384, 288")
    page.press(Keys.ESCAPE)
    assert page.browser.switch_to.active_element == crop

    positives, visited = truth[truth.tumor & (truth.grade > 0)], []
    for _ in range(len(positives)):
        page['[data-step="1"]'].send_keys(Keys.SPACE)
        visited.append(np.hypot(*(np.array([positives.x_px, positives.y_px]).T - page.centre()).T).argmin())
    assert sorted(visited) == list(range(len(positives)))


@pytest.mark.parametrize("grade", ["Weak", "Strong"])
def test_dots_stand_out_on_black_nuclei_without_red_and_green(grade, show):
    black = EndlessSlide(np.full((8, 8, 3), (45, 25, 15), np.uint8), 700)
    page = show(render_report(counted_result([80, 15, 0, 15]), black))
    page[f'#gallery .crop:has([alt^="{grade}"])'].click()
    luminance = (page.middle(10) / 255) ** 2.2 @ DEUTERANOPIA.T @ [0.2126, 0.7152, 0.0722]
    contrast = (luminance + 0.05) / (luminance.min() + 0.05)
    assert np.count_nonzero(contrast > 7) > 40


def test_on_a_phone_a_tap_opens_a_place_and_fingers_move_and_zoom_it(show, drawn):
    page = show(render_report(result_of(drawn), drawn), 390)

    def in_view():
        return int(page.told(r"of (\d+) tumour")[1])

    whole = in_view()
    page.touch([(-40, 0)] * 2)
    page.until(lambda: in_view() < whole / 4)
    (x_px, _), close = page.centre(), in_view()
    assert x_px < 320
    page.touch([(-120, 0), (120, 0)])
    page.until(lambda: page.centre()[0] < x_px - 50)
    page["#whole"].click()
    page.touch([(-20, 0), (-90, 0)], [(20, 0), (90, 0)])
    page.until(lambda: close / 4 < in_view() < whole / 2)


@pytest.mark.parametrize("width_px", [1200, 360])
def test_names_stay_text_and_nothing_spills_off_the_page(width_px, show, low_drawn):
    name = "</script><script>alert(1)</script><img src=x>" + "long" * 30
    result = result_of(low_drawn, [Region(shapely.box(0, 0, 700, 500), name)], image=name)
    page = show(render_report(result, low_drawn), width_px)
    page["summary"].click()
    assert page["h1"].text == name
    assert page.run("return document.documentElement.scrollWidth") <= width_px


def test_the_button_copies_the_statement(show, low):
    page = show(low)
    page["#copy"].send_keys(Keys.ENTER)
    page.until(lambda: page["#copied"].text == "Copied.")
    page.run("document.body.prepend(document.createElement('textarea'))")
    page["textarea"].send_keys(Keys.CONTROL, "v")
    pasted = page.until(lambda: page["textarea"].get_property("value"))
    assert re.fullmatch(
        f"Slide case.tif. .*Low Positive.* Control: none marked.* Cautions: .*{date.today()}.", pasted
    )


def test_a_place_links_to_the_closest_annotation_in_cytomine(show, low):
    assert not show(low)["#elsewhere"].is_displayed()
    image = "https://cytomine.example/#/project/1/image/2"
    anchors = [((0, 0, 768, 576), 5), ((300, 200, 400, 300), 6), ((700, 500, 700, 500), 7)]
    page = show(with_viewer_links(low, image, anchors))
    assert page["#elsewhere"].get_property("href") == image
    page["#map"].send_keys(Keys.ENTER)
    assert page["#elsewhere"].get_property("href") == f"{image}/annotation/6"


def test_the_print_has_the_date_and_ignores_zoom_and_hidden_dots(show, data):
    pdfium = pytest.importorskip("pypdfium2")
    with open_slide(data / "slides" / "OS-2-ndpi.ome.tif") as slide:
        page = show(render_report(analyze(slide), slide))
    untouched = pdfium.PdfDocument(base64.b64decode(page.browser.print_page()))
    for control in "#gallery .crop", 'input[data-mark="S"]', "#all-dots", "#all-outlines", "summary":
        page[control].click()
    touched = pdfium.PdfDocument(base64.b64decode(page.browser.print_page()))
    assert 2 <= len(untouched) <= 4
    assert str(date.today()) in untouched[0].get_textpage().get_text_range()
    for first, second in zip(untouched, touched, strict=True):
        assert np.array_equal(first.render().to_numpy(), second.render().to_numpy())


def test_millions_of_cells_on_noise_make_a_page_of_15_mb_that_opens_any_place(show):
    result = counted_result([1_900_000, 40_000, 40_000, 20_000], side_px=30_000)
    # Noise is the worst case for the pictures' size.
    noise = np.random.default_rng(0).integers(0, 255, (1200, 1200, 3), np.uint8)
    html = render_report(result, EndlessSlide(noise, 30_000))
    assert len(html.encode()) < 15_000_000
    page = show(html)
    page["#positives .crop:last-child"].click()
    page.told("of 100000: strong")
    assert red_pixels(page.middle(4)) > 20
    assert page.run("return document.querySelectorAll('*').length") < 3000
