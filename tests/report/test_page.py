import base64
import json
import re
from dataclasses import replace
from datetime import date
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
from allred.flags import Flag
from allred.overrides import Decision, OwnScore, Step
from allred.report.page import render_report
from allred.result import Correction, Run
from allred.settings import Marker, MethodName
from allred.slides.synthetic import draw_slide
from tests.report.results import EndlessSlide, counted_result, result_of, run_of


def part(page, name):
    found = re.search(rf'<(\w+) id="{name}".*?</\1>', page, re.DOTALL)
    return found[0] if found else ""


def words(html):
    return " ".join(
        unescape(re.sub(r"<(style|script).*?</\1>|<!--.*?-->|<[^>]*>", " ", html, flags=re.DOTALL)).split()
    )


def pictures(html):
    encoded = re.findall(r"data:image/\w+;base64,([^\"]+)", html)
    return [cv2.imdecode(np.frombuffer(base64.b64decode(e), np.uint8), cv2.IMREAD_COLOR_RGB) for e in encoded]


def viewer(page):
    return json.loads(re.search(r'id="scene">(.*?)</script>', page)[1])


def dots(page):
    """The x, y and mark of each of the viewer's dots."""
    scene = viewer(page)
    packed = np.frombuffer(base64.b64decode(scene["dots"]["bytes"]), np.uint8).reshape(-1, 3).astype(int)
    tiles = np.repeat(scene["dots"]["tiles"], scene["dots"]["counts"]).astype(int)
    rows, columns = np.divmod(tiles, -(-scene["size"][0] // 256))
    return packed[:, 0] + 256 * columns, packed[:, 1] + 256 * rows, packed[:, 2]


def has_detail(page, x_px, y_px):
    tiles = viewer(page)["layers"][-1]["tiles"]
    return np.array([f"{x // 256},{y // 256}" in tiles for x, y in zip(x_px, y_px, strict=True)])


def statement(page):
    return words(re.search(r"<details>.*?<p>(.*?)</p>", page, re.DOTALL)[1])


def changed(result, **changes):
    return msgspec.structs.replace(result, **changes)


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


WRONG_STAIN = Flag("wrong_stain", "It is H&E. Choose another slide.", declines=True, from_image=True)
UNSTAINED_CONTROL = Region(shapely.box(-99, -99, -9, -9), "Glands", Role.CONTROL)


@pytest.mark.parametrize(
    ("flags", "regions", "reason"),
    [([WRONG_STAIN], [], "H&E. Choose another"), ([], [UNSTAINED_CONTROL], "Check the control, or repeat")],
)
def test_a_declined_slide_shows_reason_remedy_and_tissue_but_no_score(flags, regions, reason, low_drawn):
    pieces = [Region(shapely.box(left, 0, left + 384, 576), f"Piece {left}", Role.PIECE) for left in (0, 384)]
    page = render_report(assess(low_drawn.truth, [*pieces, *regions], run_of(), flags), low_drawn)
    assert reason in words(part(page, "flags"))
    assert re.search(f"cannot be determined .*{reason}", statement(page))
    assert pictures(part(page, "fields"))
    told = words(page).replace("10% or less may be", "")
    assert not re.search(r"%|Allred|H-score|called positive|tumour nuclei|was scored", told)
    assert not re.search(r'id="(positives|histogram|gallery|rings)"|class="(positivity|dots)"', page)
    # On the right stain, the dots help to decide whether to lift the refusal. They start hidden.
    assert (
        bool(len(dots(page)[0])) == bool(re.search('id="all-dots" autocomplete="off" >', page)) == (not flags)
    )


def test_a_negative_slide_does_not_contradict_itself():
    x_px, y_px = np.random.default_rng(0).random((2, 4000)) * [[690], [700]]
    grade = np.zeros(4000)
    grade[np.flatnonzero(x_px < 70)[:2]] = 2
    pieces = {"Small": (0, 70), "Crumb": (70, 75), "Large": (75, 700)}
    regions = [Region(shapely.box(a, 0, b, 700), name, Role.PIECE) for name, (a, b) in pieces.items()]
    page = render_report(assess(Cells.of(x_px, y_px, grade), regions, run_of(700, 700)))
    assert "intensity Not scored too few positives" in words(part(page, "result"))
    assert re.search(
        r"Small Negative 0\.5% – – .* Crumb Indeterminate Only \d+ tumour nuclei",
        words(part(page, "regions")),
    )
    assert "Negative (less than 1%)" in statement(page)
    assert "intensity" not in statement(page)


def test_fields_fall_in_positivity_and_their_captions_count_their_dots():
    slide = draw_slide(1500, 1100)
    fields = part(render_report(result_of(slide), slide), "fields").split("<figure")[1:]
    shares = []
    for field in fields:
        drawn = {key: path.count("M") for key, path in re.findall(r'id="dots-.([NWMS])" d="([^"]*)"', field)}
        total = sum(drawn.values())
        assert f"{total - drawn['N']} of {total} tumour nuclei" in field
        shares += [1 - drawn["N"] / total] * ("doubtful" not in field)
    assert len(shares) == 4
    assert shares == sorted(shares, reverse=True)


def test_the_statement_has_caps_fields_the_slide_the_control_and_the_cautions():
    page = render_report(counted_result([380, 5, 15, 0]))
    assert re.fullmatch(
        r"Slide case.tif. Estrogen receptor \(ER\) status: Low Positive; cells with nuclear positivity: 5.0% "
        r"\(1–10%\); average intensity of staining: moderate; "
        r"Allred score: 4 \(proportion 2 \+ intensity 2\). "
        r"Control: none marked. Comment: .*endocrine.* Cautions: .*only 400 tumour nuclei.* research use; "
        f"{date.today()}.",
        statement(page),
    )
    assert f"Report of {date.today()}" in words(page)


@pytest.mark.parametrize("counts", [[950, 50, 0, 0], [20, 0, 0, 0], [0, 0, 0, 0]])
def test_a_persons_own_score_is_kept_apart_from_the_count(counts, drawn):
    decision = Decision(OwnScore.parse("80", "strong"), "Dr <b>", "Seen")
    result = decision.applied_to(counted_result(counts, side_px=570))
    result = changed(result, override=changed(result.override, at="2027-01-04T09:30:12+01:00"))
    page = render_report(result, drawn)
    headline = words(part(page, "result"))
    assert re.search(r"entered by a person Positive .* 80\.0% CAP range 71–80% .* Strong .* 8 / 8", headline)
    assert not re.search("H-score|interval|Tumour nuclei", headline)
    told = "entered by Dr <b> on 2027-01-04 08:30 UTC. Reason: Seen."
    automatic = "Low positive, 5.0%" if counts[1] else "Indeterminate. Only"
    for text in statement(page), words(part(page, "override")):
        assert f"{told} The automatic result was: {automatic}" in text
    assert ("All scored tissue Low positive 5.0%" in words(page)) == bool(counts[1])
    assert "80.0" not in part(page, "regions")


def test_a_lifted_refusal_shows_who_lifted_what():
    refused = assess(counted_result([400, 0, 600, 0]).cells, [], run_of(), [WRONG_STAIN])
    text = words(render_report(Decision(Step.LIFT, "Dr <b>").applied_to(refused)))
    assert re.search(r"refusal lifted Positive .* lifted by Dr <b> .* was: Indeterminate.* It is H&E", text)


def test_tumour_stroma_and_examples_are_drawn_and_examples_are_not_scored(drawn):
    examples = [
        Region(shapely.Point(200, 200).buffer(60), "Nest", Role.TUMOR_EXAMPLE),
        Region(shapely.Point(600, 400).buffer(60), "Scar", Role.STROMA_EXAMPLE),
    ]
    result = result_of(drawn, examples)
    page = render_report(result, drawn)
    assert re.findall(r'class="outline (\w+)"', part(page, "outlines")) == [
        "tumor_area",
        "tumor_example",
        "stroma_example",
    ]
    assert "Examples were used" in part(page, "examples")
    assert "with tumour and stroma examples" in statement(page)
    assert "1 Nest Tumour example 2 Scar Stroma example All scored" in words(page)
    left_out = np.count_nonzero(~result.cells.tumor)
    assert np.count_nonzero(dots(page)[2] == 4) == left_out > 0
    assert f"Left out as stroma {left_out}" in words(part(page, "result"))


@pytest.mark.parametrize("pixel_size_um", [0.25, 0.35, 0.5])
def test_a_low_result_shows_each_positive_nucleus_in_the_centre_of_its_picture(pixel_size_um):
    slide = draw_slide(1100, 900, percent_positive=6, grade_shares=(0, 1, 1), pixel_size_um=pixel_size_um)
    result = result_of(slide, pixel_size_um=pixel_size_um)
    crops = pictures(part(render_report(result, slide), "positives"))
    assert len(crops) == result.counts.positive > 10
    assert all(is_brown(crop, 24, 24) for crop in crops)


@pytest.mark.parametrize("regions", [[], [Region(shapely.box(601, 333, 1700, 1250))]])
def test_dots_lie_on_nuclei_of_their_class_in_the_fields_and_in_the_viewer(regions):
    slide = draw_slide(2400, 1600, pixel_size_um=0.25)
    result = result_of(slide, regions, pixel_size_um=0.25)
    page = render_report(result, slide)
    assert not part(page, "positives")
    for field in part(page, "fields").split("<figure")[1:]:
        [picture] = pictures(field)
        left, top = map(int, re.search(r'viewBox="(\d+) (\d+)', field).groups())
        for key in "NS":
            path = re.search(rf'id="dots-.{key}" d="([^"]*)"', field)[1]
            points = [(int(x) - left, int(y) - top) for x, y in re.findall(r"M(\d+)\.5 (\d+)", path)]
            assert {is_brown(picture, *point) for point in points} == {key == "S"}
    tiles = {key: pictures(url)[0] for key, url in viewer(page)["layers"][0]["tiles"].items()}
    seen = [
        (mark, is_brown(tiles[f"{x // 256},{y // 256}"], x % 256, y % 256))
        for x, y, mark in zip(*dots(page), strict=True)
    ]
    assert len(seen) == len(result.cells)
    assert {pair for pair in seen if pair[0] in (0, 3)} == {(0, False), (3, True)}


def test_one_core_of_a_large_slide_shows_and_reads_only_its_surroundings(drawn):
    slide, core = EndlessSlide(drawn.pixels, 60_000), shapely.Point(41_000, 21_000).buffer(1000)
    x_px, y_px = np.random.default_rng(0).random((2, 4000)) * 2000 + [[40_000], [20_000]]
    result = assess(Cells.of(x_px, y_px, 2), [Region(core, "B7")], run_of(60_000, 60_000))
    result = changed(result, overview=slide.overview(2000))
    assert pictures(part(render_report(result, slide), "locator"))
    page = render_report(changed(result, run=changed(result.run, reader_notes={"core": "B7"})), slide)
    assert not part(page, "locator")
    assert "<h1>case.tif, core B7</h1>" in page
    assert shapely.box(39_800, 19_800, 42_200, 22_200).contains(
        shapely.union_all([shapely.box(*b) for b in slide.reads])
    )
    assert has_detail(page, *dots(page)[:2]).all()
    assert "Only the outlined part" in page


def test_the_tumour_outline_stays_inside_what_was_scored():
    outline, dcis = shapely.box(0, 0, 400, 700), shapely.box(100, 100, 130, 130)
    page = render_report(
        counted_result([3000, 0, 0, 0], [Region(outline), Region(dcis, "DCIS", Role.EXCLUDE)])
    )
    path = re.search('class="outline tumor_area" d="([^"]*)"', page)[1]
    rings = [np.array(re.findall(r"(\d+),(\d+)", ring), int) for ring in path.split("M")[1:]]
    area = shapely.build_area(shapely.MultiLineString(rings))
    assert (outline - dcis).covers(area)
    assert area.area > 0.9 * outline.area


@pytest.mark.parametrize(("side_px", "reduction"), [(7000, 2), (12_000, 4)])
def test_reduced_tiles_lie_where_their_pixels_do(side_px, reduction):
    ramp = np.abs(np.arange(510) - 255).astype(np.uint8)
    slide = EndlessSlide(np.dstack(np.broadcast_arrays(ramp[:, None], ramp, np.uint8(0))), 40_000)
    x_px, y_px = np.random.default_rng(0).random((2, 9000)) * side_px + [[5003], [9001]]
    region = Region(shapely.box(5003, 9001, 5003 + side_px, 9001 + side_px))
    scene = viewer(render_report(assess(Cells.of(x_px, y_px, 2), [region], run_of(40_000, 40_000)), slide))
    [tile], (left, top) = pictures(scene["layers"][0]["tiles"]["7,3"]), scene["corner"]
    rows, columns = (corner + reduction * (256 * n + np.arange(256)) for corner, n in ((top, 3), (left, 7)))
    assert np.abs(tile[..., 0] - ramp[rows % 510, None].astype(int)).mean() < 2.5
    assert np.abs(tile[..., 1] - ramp[columns % 510].astype(int)).mean() < 2.5


def scattered(side_px, count, positives):
    result = counted_result([count - positives, 0, positives, 0], side_px=side_px)
    return changed(result, cells=replace(result.cells, dab_od=np.float32(0.25 * result.cells.grade)))


def test_a_slide_too_large_for_full_detail_keeps_it_for_positives_and_doubtful_places(drawn):
    result = scattered(8000, 30_000, 120)
    is_doubtful = (result.cells.x_px > 7800) & (result.cells.y_px > 7800)
    result.cells.dab_od[is_doubtful] = 0.19
    page = render_report(result, EndlessSlide(drawn.pixels, 8000))
    x_px, y_px, marks = dots(page)
    assert len(marks) == 30_000
    assert not has_detail(page, x_px, y_px).all()
    for shift in -50, 0, 50:
        assert has_detail(page, *((axis[marks > 0] + shift).clip(0, 7999) for axis in (x_px, y_px))).all()
    assert has_detail(page, [7900], [7900]).all()
    ground = viewer(page)["layers"][0]
    assert (ground["reduction"], len(ground["tiles"])) == (2, 16 * 16)
    assert 100 < re.search('id="rings" d="([^"]*)"', page)[1].count("M") <= 120
    assert len(page.encode()) < 15_000_000


def test_a_server_is_asked_for_few_windows(drawn):
    slide = EndlessSlide(drawn.pixels, 30_000, waiting_readers=6)
    page = render_report(scattered(30_000, 50_000, 25_000), slide)
    assert 6 < len(slide.reads) <= 16 + 4 * 5
    assert max(max(box.width, box.height) for box in slide.reads) == 1280
    assert all(picture.std() > 10 for picture in pictures(part(page, "gallery") + part(page, "fields")))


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
    flag = Flag("no_record", "This table came with no record.")
    page = render_report(assess(Cells.of(np.arange(200) - 50, 3, 2), [], run, [flag]))
    assert words(page).index(flag.message) < words(page).index("PR status")
    assert flag.message in statement(page)
    assert len(dots(page)[0]) == 200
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
    assert "<script>alert" not in page
    assert name in words(part(page, "regions"))


def test_the_same_result_gives_the_same_page_from_few_reads(low_drawn):
    boxes = []
    counting = replace(low_drawn)
    counting.read = lambda box, reduction: boxes.append(box) or low_drawn.read(box, reduction)
    assert render_report(result_of(low_drawn), counting) == render_report(result_of(low_drawn), low_drawn)
    assert len(boxes) == 1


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
    assert not re.search(r"\b(nan|inf)\b", re.sub(r"base64,[^\"]+|<script.*", "", page, flags=re.DOTALL))
