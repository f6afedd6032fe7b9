import base64
import re
from dataclasses import replace
from html import unescape

import cv2
import msgspec
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from allred import AllredError, Region, Role
from allred.assessment import assess
from allred.cells import Cells
from allred.demo import draw_slide
from allred.report.page import render_report
from allred.result import Correction, Run
from allred.settings import Marker, MethodName
from tests.report.results import counted_result, result_of, run_of


def part(page, name):
    found = re.search(rf'<(\w+) id="{name}".*?</\1>', page, re.DOTALL)
    return found[0] if found else ""


def words(html):
    return " ".join(unescape(re.sub(r"<style.*?</style>|<[^>]*>", " ", html, flags=re.DOTALL)).split())


def pictures(html):
    encoded = re.findall(r"data:image/\w+;base64,([^\"]+)", html)
    return [cv2.imdecode(np.frombuffer(base64.b64decode(e), np.uint8), cv2.IMREAD_COLOR_RGB) for e in encoded]


def is_brown(picture, x, y):
    red, _, blue = picture[max(y - 2, 0) : y + 3, max(x - 2, 0) : x + 3].mean(axis=(0, 1))
    return red > blue - 10


def test_it_leads_with_the_result_in_clinical_order():
    page = render_report(counted_result([400, 100, 300, 200]))
    assert re.search(
        r"ER status Positive .* 60\.0% CAP range 51–60% Average intensity Moderate .* Allred score 6 / 8 "
        r"proportion 4 \+ intensity 2 H-score 130\.0 .* Control Not marked .* 56\.9% to 63\.0%",
        words(part(page, "result")),
    )
    assert page.index('id="result"') < page.index('id="flags"') < page.index('id="slide"')
    assert "Weak from 0.2" in part(page, "histogram")
    assert "synthetic" not in page


@pytest.mark.parametrize(
    ("positive", "marker", "expected"),
    [
        (96, "ER", "Negative .* 0.96% CAP range under 1%"),
        (100, "ER", "Low positive .* 1.0% CAP range 1–10%"),
        (1000, "ER", "Low positive .* 10.0% CAP range 1–10%"),
        (1001, "ER", "Positive .* 10.01% CAP range 11–20%"),
        (500, "PR", "Positive .* 5.0% CAP range 1–10%"),
        (10_000, "ER", "Positive .* 100.0% CAP range 91–100%"),
    ],
)
def test_no_figure_crosses_a_cut_off(positive, marker, expected):
    page = render_report(counted_result([10_000 - positive, 0, positive, 0], marker=Marker(marker)))
    assert re.search(f"{marker} status {expected}", words(part(page, "result")))
    assert ("endocrine therapy" in page) == expected.startswith("Low")


def test_an_indeterminate_result_shows_its_reason_and_no_score():
    page = render_report(counted_result([30, 0, 0, 30]))
    assert "Indeterminate" in part(page, "result")
    assert not re.search(r"%|Allred", words(part(page, "result")))
    assert "Only 60 tumour nuclei" in part(page, "flags")


@pytest.mark.parametrize("pixel_size_um", [0.25, 0.35, 0.5])
def test_a_low_result_shows_each_positive_nucleus_in_the_centre_of_its_picture(pixel_size_um):
    slide = draw_slide(1100, 900, percent_positive=6, grade_shares=(0, 1, 1), pixel_size_um=pixel_size_um)
    result = result_of(slide, pixel_size_um=pixel_size_um)
    crops = pictures(part(render_report(result, slide), "positives"))
    assert len(crops) == result.counts.positive > 10
    assert all(is_brown(crop, 24, 24) for crop in crops)


def test_dots_lie_on_nuclei_of_their_class():
    slide = draw_slide(1300, 900, pixel_size_um=0.25)
    page = render_report(result_of(slide, pixel_size_um=0.25), slide)
    assert not part(page, "positives")
    fields = part(page, "fields").split("<figure")[1:]
    assert len(fields) > 1
    for field in fields:
        [picture] = pictures(field)
        for key in "NS":
            path = re.search(rf'data-class="{key}"[^>]* d="([^"]*)"', field)[1]
            dots = [(int(float(x)), int(float(y))) for x, y in re.findall(r"M([\d.]+) ([\d.]+)", path)]
            assert {is_brown(picture, *dot) for dot in dots} == {key == "S"}


def test_the_map_is_hot_where_the_positives_are():
    x_px, y_px = np.random.default_rng(0).random((2, 20_000)) * 2000
    cells = Cells.of(x_px, y_px, 3 * ((x_px > 1000) & (y_px < 1000)))
    [heat] = pictures(part(render_report(assess(cells, [], run_of(2000, 2000))), "slide"))
    assert [is_brown(heat, x, y) for y in (4, 15) for x in (4, 15)] == [False, True, False, False]


def test_regions_and_the_control_have_their_rows(drawn):
    regions = [
        Region(shapely.box(0, 0, 500, 576), "Left"),
        Region(shapely.box(0, 0, 90, 90), "DCIS", Role.EXCLUDE),
        Region(shapely.box(520, 0, 768, 576), "Glands", Role.CONTROL),
    ]
    page = render_report(result_of(drawn, regions), drawn)
    assert re.search(r"1 Left Positive .* 2 DCIS Left out 3 Glands Control, stained", words(page))
    assert "Present and stained" in part(page, "result")
    assert "The control" in part(page, "fields")
    assert "Control, stained" in part(page, "gallery")


@pytest.mark.parametrize(
    ("changes", "told"), [(7, "relabelled 7, added 7 and deleted 7"), (None, "not known")]
)
def test_a_corrected_result_shows_both_scores(changes, told):
    automatic = counted_result([950, 50, 0, 0]).summary()
    correction = Correction(
        automatic=automatic, relabelled=changes, added=changes, deleted=changes, shown_percent=40.0
    )
    corrected = msgspec.structs.replace(counted_result([1000, 0, 0, 0]), correction=correction)
    text = words(part(render_report(corrected), "correction"))
    assert re.search(r"Corrected Negative 0\.0% 0 .* Automatic Low positive 5\.0% 3 ", text)
    assert told in text
    assert "40.0% of the tumour nuclei were shown" in text


def test_a_table_with_no_record_gets_a_report():
    run = Run(marker=Marker.PR, method=MethodName.DEFAULT, software_version="0")
    page = render_report(assess(Cells.of(np.arange(200) - 50, 3, 2), [], run))
    assert "PR status Positive" in words(page)
    assert "without the image" in page
    assert "None" not in words(page)


def test_a_slide_that_fails_after_scoring_costs_only_the_pictures(drawn):
    def fail(*_):
        raise AllredError("patient-name.svs is gone")

    gone = replace(drawn)
    gone.read = fail
    page = render_report(result_of(drawn), gone)
    assert "could not be read again" in page
    assert "Positive" in part(page, "result")
    assert "patient-name" not in page


def test_names_stay_text(drawn):
    name = '<script>alert("x")</script>{{ 7 * 7 }}'
    regions = [Region(shapely.box(0, 0, 700, 500), name), Region(shapely.box(900, 900, 990, 990), f"{name}2")]
    page = render_report(result_of(drawn, regions, image=name, reader_notes={name: name}), drawn)
    assert page.count("<script>") == 1
    assert name in words(part(page, "regions"))


def test_the_same_result_gives_the_same_page_from_few_reads(low_drawn):
    boxes = []
    counting = replace(low_drawn)
    counting.read = lambda box, reduction: boxes.append(box) or low_drawn.read(box, reduction)
    assert render_report(result_of(low_drawn), counting) == render_report(result_of(low_drawn), low_drawn)
    assert len(boxes) <= 6


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.floats(-50, 900), st.floats(-50, 900), st.integers(0, 3), st.booleans()), max_size=8
    )
)
def test_any_few_nuclei_on_or_off_the_slide_give_a_page(drawn, nuclei):
    cells = Cells.of(*np.array(nuclei).reshape(-1, 4).T, dab_od=0.1)
    page = render_report(assess(cells, [], run_of()), drawn)
    assert pictures(part(page, "fields"))
    assert not re.search(r"\b(nan|inf)\b", re.sub(r"base64,[^\"]+", "", page))
