"""Every boundary of the scoring rules, through the function that analyses and rescores share."""

from fractions import Fraction

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from allred.assessment import assess
from allred.cells import Cells
from allred.display import percent_text
from allred.flags import Flag
from allred.quality import is_clearly_another_status
from allred.regions.areas import Region, Role
from allred.result import Run
from allred.scoring import Counts
from allred.settings import Marker, MethodName

TUMOUR = Region(shapely.box(0, 0, 10, 10), "Tumour")
CONTROL = Region(shapely.box(20, 0, 30, 10), "Glands", Role.CONTROL)


def cells_at(x_px, counts, tumor=True):
    grade = np.repeat(range(4), counts)
    return Cells.of(np.full(len(grade), x_px), 5, grade, tumor)


def score(*counts, marker="ER", method="default", more=(), regions=(TUMOUR,), flags=()):
    run = Run(marker=Marker(marker), method=MethodName(method), software_version="test")
    return assess(Cells.concatenate(cells_at(5, counts), *more), regions, run, flags)


def codes(result):
    return {flag.code for flag in result.flags}


@pytest.mark.parametrize(
    ("positive", "proportion", "er", "pr"),
    [
        (0, 0, "negative", "negative"),
        (29, 1, "negative", "negative"),
        (30, 2, "low_positive", "positive"),
        (300, 2, "low_positive", "positive"),
        (301, 3, "positive", "positive"),
        (1000, 3, "positive", "positive"),
        (1001, 4, "positive", "positive"),
        (2000, 4, "positive", "positive"),
        (2001, 5, "positive", "positive"),
        (3000, 5, "positive", "positive"),
    ],
)
def test_proportion_and_status_of_3000_nuclei(positive, proportion, er, pr):
    result = score(3000 - positive, positive, 0, 0)
    assert (result.allred.proportion, result.status) == (proportion, er)
    assert score(3000 - positive, positive, 0, 0, marker="PR").status == pr


@pytest.mark.parametrize(
    ("positives", "mean", "commonest"),
    [
        ((100, 200, 0), 1, 2),
        ((99, 201, 0), 2, 2),
        ((0, 200, 100), 2, 2),
        ((0, 199, 101), 3, 2),
        ((100, 100, 100), 2, 1),
        ((0, 150, 150), 3, 2),
        ((135, 30, 136), 2, 3),
    ],
)
def test_intensity(positives, mean, commonest):
    assert score(0, *positives).allred.intensity == mean
    assert score(0, *positives, method="sarikoc2013").allred.intensity == mean
    assert score(0, *positives, method="fauzi2022").allred.intensity == commonest


def test_noise_floor_ends_at_a_tenth_of_a_percent_and_is_the_default_methods_alone():
    under, at = score(1000, 0, 0, 1), score(999, 0, 0, 1)
    assert (under.allred.total, under.counts.strong) == (0, 1)
    assert at.allred.total == 4
    assert "noise_floor" in codes(under) - codes(at)
    assert score(1000, 0, 0, 1, method="fauzi2022").allred.total == 4


def test_the_treatment_rule_is_flagged_where_it_contradicts_the_status():
    assert "rules_disagree" in codes(score(995, 0, 5, 0))
    assert "rules_disagree" not in codes(score(995, 5, 0, 0)) | codes(score(990, 0, 10, 0))


def test_too_few_and_few_nuclei():
    declined = score(0, 0, 0, 99)
    assert declined.status == "indeterminate"
    assert (declined.percent_positive, declined.allred, declined.h_score) == (None, None, None)
    assert declined.counts.strong == 99
    assert score(0, 0, 0, 100).allred.total == 8
    assert "few_cells" in codes(score(499, 0, 0, 0)) - codes(score(500, 0, 0, 0))
    assert score(0, 0, 0, 0).status == "indeterminate"


@pytest.mark.parametrize(
    ("negative", "positive", "control"),
    [(990, 10, "stained"), (991, 10, "unstained"), (0, 10, "stained"), (0, 9, "unstained")],
)
def test_a_control_needs_ten_nuclei_and_one_percent(negative, positive, control):
    glands = cells_at(25, (negative, positive, 0, 0), tumor=False)
    result = score(900, 100, 0, 0, more=[glands], regions=[TUMOUR, CONTROL])
    assert result.control == control
    assert result.status == ("low_positive" if control == "stained" else "indeterminate")
    assert result.counts.total == 1000


def test_the_control_matters_only_up_to_ten_percent():
    result = score(899, 101, 0, 0, more=[cells_at(25, (50, 0, 0, 0))], regions=[TUMOUR, CONTROL])
    assert (result.status, result.control, result.counts.total) == ("positive", "unstained", 1000)
    assert "no_control" in codes(score(900, 100, 0, 0)) - codes(score(899, 101, 0, 0))


def test_regions_are_scored_alone_and_pooled_by_nucleus():
    wide = Region(shapely.box(0, 0, 30, 10), "Wide")
    result = score(0, 0, 0, 100, more=[cells_at(25, (900, 0, 0, 0))], regions=[TUMOUR, wide])
    assert [region.percent_positive for region in result.regions] == [100, 10]
    assert (result.counts.total, result.percent_positive) == (1000, 10)


def test_other_nuclei_leave_the_count_and_are_flagged_only_if_they_would_raise_the_status():
    result = score(100, 0, 0, 100, more=[cells_at(5, (1800, 0, 0, 0), tumor=False)])
    assert (result.percent_positive, result.percent_positive_all_nuclei) == (50, 5)
    stain_left_out = score(200, 0, 0, 0, more=[cells_at(5, (0, 0, 0, 50), tumor=False)])
    assert "tumor_filter_decides" in codes(stain_left_out) - codes(result)


def test_a_result_near_a_cut_off_gives_its_interval():
    (flag,) = (flag for flag in score(990, 10, 0, 0).flags if flag.code == "near_1_percent")
    assert "0.5% to 1.8%" in flag.message
    assert "near_10_percent" in codes(score(900, 100, 0, 0)) - codes(score(700, 300, 0, 0))


def test_a_refusal_of_the_image_holds_for_every_region():
    result = score(0, 0, 0, 1000, flags=[Flag("wrong_stain", "Pink.", declines=True, from_image=True)])
    assert [result.status, result.regions[0].status] == ["indeterminate"] * 2


@pytest.mark.parametrize(
    ("bulk", "status"), [((5000, 0, 0, 0), "indeterminate"), ((0, 5000, 0, 0), "positive")]
)
def test_a_positive_piece_beside_a_negative_bulk_may_be_a_control(bulk, status):
    pieces = [Region(region.geometry, region.name, Role.PIECE) for region in (TUMOUR, CONTROL)]
    assert score(*bulk, more=[cells_at(25, (100, 0, 0, 300))], regions=pieces).status == status


@given(st.tuples(st.integers(100, 900), *[st.integers(0, 400)] * 3))
def test_scores_match_exact_fractions(counts):
    result = score(*counts, method="sarikoc2013")
    positive, grade_sum = sum(counts[1:]), sum(grade * n for grade, n in enumerate(counts))
    share = Fraction(positive, sum(counts))
    proportion = (share >= Fraction(1, 100)) + sum(
        share > Fraction(*f) for f in [(0, 1), (1, 10), (1, 3), (2, 3)]
    )
    intensity = positive and 1 + sum(Fraction(grade_sum, positive) > Fraction(n, 3) for n in (5, 7))
    assert result.allred.total == proportion + intensity
    assert result.h_score == pytest.approx(100 * grade_sum / sum(counts))


@given(st.integers(0, 3000), st.integers(1, 30_000))
def test_a_printed_percentage_stays_on_its_side_of_each_cut_off(positive, negative):
    percent = 100 * positive / (positive + negative)
    printed = float(percent_text(percent))
    assert (printed > 0, printed < 1, printed > 10) == (percent > 0, percent < 1, percent > 10)


def test_rounding_examples():
    assert [percent_text(p) for p in (0.96, 10.04, 47.26, 100 / 3)] == ["0.96", "10.04", "47.3", "33.3"]


@pytest.mark.parametrize("control", [(20, 0, 0, 40), (730, 70, 0, 0)])
def test_a_small_or_a_low_expressing_control_gives_no_score_to_a_negative_specimen(control):
    pieces = [Region(region.geometry, region.name, Role.PIECE) for region in (TUMOUR, CONTROL)]
    result = score(1200, 0, 0, 0, more=[cells_at(25, control)], regions=pieces)
    assert (result.status, result.flags[0].code) == ("indeterminate", "possible_control")


def test_a_specimen_with_no_tumour_found_does_not_get_the_score_of_a_separate_piece():
    pieces = [Region(region.geometry, region.name, Role.PIECE) for region in (TUMOUR, CONTROL)]
    more = [cells_at(5, (3000, 0, 0, 0), tumor=False), cells_at(25, (100, 0, 0, 300))]
    result = score(40, 0, 0, 0, more=more, regions=pieces)
    assert (result.status, result.flags[0].code) == ("indeterminate", "possible_control")


def test_a_flag_lists_only_the_first_of_many_empty_regions():
    empty = [Region(CONTROL.geometry, f"R{number}") for number in range(50)]
    assert "R8, R9 and 40 more." in score(600, 0, 0, 0, regions=[TUMOUR, *empty]).flags[-1].message


@pytest.mark.parametrize(
    ("counted", "other", "marker", "is_another"),
    [
        (90, 110, "ER", False),
        (90, 140, "ER", True),
        (90, 140, "PR", False),
        (30, 0, "ER", True),
        (12, 8, "ER", False),
        (7, 11, "ER", True),
        (0, 11, "ER", False),
        (0, 16, "ER", True),
        (0, 40, "PR", True),
    ],
)
def test_only_a_count_well_across_a_cut_off_is_another_status(counted, other, marker, is_another):
    first, second = (Counts(1000 - positive, positive, 0, 0) for positive in (counted, other))
    assert is_clearly_another_status(second, first, Marker(marker)) is is_another
