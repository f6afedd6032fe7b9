import shutil

import pytest

from allred.study.entry import Entry
from allred.study.index import index_html
from tests.report.results import counted_result

pytestmark = pytest.mark.full
playwright = pytest.importorskip("playwright.sync_api")


def test_a_large_index_puts_doubt_first_and_filters(tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    clear, declined = counted_result((300, 0, 0, 700)).summary(), counted_result((5, 0, 0, 5)).summary()
    entries = [
        Entry(
            image=f"<img src=x onerror=alert(1)> #{n}.",
            folder=f"#{n}",
            marker="ER",
            summary=declined if n == 1500 else clear,
        )
        for n in range(2000)
    ]
    (tmp_path / "index.html").write_bytes(index_html(entries, "Study"))
    with playwright.sync_playwright() as driver:
        page, faults = driver.chromium.launch(executable_path=chromium).new_page(offline=True), []
        for event in "pageerror", "dialog":
            page.on(event, lambda fault: faults.append(fault))
        page.goto((tmp_path / "index.html").as_uri())
        assert page.locator("article a").first.get_attribute("href") == "./%231500/report.html"
        page.fill("#filter", "#1999. positive")
        shown = page.locator("article:not([hidden])")
        assert shown.count() == 1 and shown.bounding_box()["y"] < 500
    assert not faults
