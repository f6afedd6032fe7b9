from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata
from sklearn.metrics import cohen_kappa_score

from allred.evaluation.agreement import POSSIBLE_SCORES, agreement
from allred.tables.scores import read_scores

SCORE = st.sampled_from(POSSIBLE_SCORES)


def test_fauzi_table_8(allred, shared, tmp_path):
    table = shared / "papers/fauzi2022_table8.csv"
    (pair,) = allred("agreement", table, "--json").json["pairs"]
    assert (pair["first"], pair["second"]) == ("manual_allred", "auto_allred")
    counts = "cases", "exact", "off_by_one", "off_by_two", "further", "within_one", "same_treatment"
    assert [pair[name] for name in counts] == [40, 23, 7, 7, 3, 30, 33]
    assert "33 (82.5%)" in allred("agreement", table).text
    assert (tmp_path / "fauzi2022_table8-agreement.png").read_bytes().startswith(b"\x89PNG")


def test_sarikoc_table_10(allred, shared):
    pairs = allred("agreement", shared / "papers/sarikoc2013_table9.csv", "--json").json["pairs"]
    figures = "kappa", "spearman", "wilcoxon_p"
    assert {(p["first"], p["second"]): [round(p[name], 3) for name in figures] for p in pairs} == {
        ("observer_1", "observer_2"): [0.944, 0.948, 0.148],
        ("functional_tree", "observer_1"): [0.899, 0.963, 0.051],
        ("functional_tree", "observer_2"): [0.927, 0.943, 0.316],
    }
    assert {pair["kappa_band"] for pair in pairs} == {"very good"}


SUMMARY = """image;marker;status;percent_positive;ps;allred_intensity;allred_total;N;overridden;Dr A
$0_$;ER;negative;0.8;1;1;2;595;yes;2
$1_$;ER;negative;0.8;1;1;2;595;;2+1=3
$2_$;ER;negative;0.8;1;1;2;595;;
$3_$;ER;indeterminate;;;;;595;no;8
$4_$;;failed;;;;;;;0
"""


def test_summary_csv_with_a_manual_column(allred, tmp_path):
    (tmp_path / "manual.csv").write_text(SUMMARY)

    (pair,) = allred("agreement", "manual.csv", "--json", "--plot", "plot.svg").json["pairs"]

    assert (pair["first"], pair["second"]) == ("allred_total", "Dr A")
    assert (pair["cases"], pair["left_out"], pair["exact"], pair["same_treatment"]) == (2, 3, 1, 1)
    assert pair["at_1_percent"] == {"same_side": 1, "across": 1, "untold": 0}
    assert "In 1 rows a person has corrected or overridden" in allred("agreement", "manual.csv").text
    assert "Dr A" in (tmp_path / "plot.svg").read_text()


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("id,a,b\nx,2+3,3+2\ny,3,6\nz,8,8", "2 (66.7%)\n"),
        ("id,allred,percent,manual allred,manual %\nx,5,8,5,15\ny,4,12,4,1-10\nz,8,90,8,95", "2 (66.7%)\n"),
        ("id,a,b\nx,5,5\ny,3,6\nz,8,8", "1 (33.3%), and perhaps 1 more"),
    ],
)
def test_the_same_treatment_does_not_hide_cases_across_10_percent(allred, tmp_path, text, line):
    (tmp_path / "s.csv").write_text(text)
    said = allred("agreement", "s.csv").text
    assert "Same side of 3     3 (100.0%)" in said
    assert f"Across 10%         {line}" in said


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n0,2\n8,8\n5,n/a",
        "a,b\n0E+00,2E+00\n8.00E+00,8e0\n5E+00,n/a",
        "Study 3, ER, 2024\n\nFall;a;b\n1;0;2,0\n2;8/8;8\n;;\n3;5;Indeterminate",
        "age\tcase\ta\tb\tgrade\n61\t2\t0\t2\t3\n70\t4\t8\t8\t2\n55\t5\t5\t\t2",
    ],
)
def test_raters_are_found_among_other_columns(allred, tmp_path, text):
    (tmp_path / "s.csv").write_text(text)
    (pair,) = allred("agreement", "s.csv", "--json").json["pairs"]
    assert [pair[name] for name in ("first", "second", "exact", "off_by_two", "left_out")] == [
        "a",
        "b",
        1,
        1,
        1,
    ]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("id,a,b\nx,2,2\ny,1,2", [], "row 3, column 'a': '1' is not an Allred score"),
        ("id,a,b,c\nx,2,2,2\ny,2,2,2\nz,2,2,77", [], "'77' is not an Allred score"),
        ("id,a,b\nx,2,2\ny,5+2=8,2", [], "is not an Allred score"),
        ("id,a\nx,2", [], "needs two raters"),
        ("id,a,a\nx,2,2", [], "two raters of one name"),
        ("id,a,b\nx,2,\ny,,2", [], "No case has scores from two"),
        ("id,a,b\nx,2,2", ["--rater", "a", "--rater", "c"], "no column 'c'"),
        ("id,a,b\nx,2,2", ["--plot", "s.csv"], "no picture format"),
    ],
)
def test_bad_scores_are_named(allred, tmp_path, text, options, message):
    (tmp_path / "s.csv").write_text(text)
    assert message in allred("agreement", "s.csv", *options).error


@given(st.lists(st.tuples(SCORE, SCORE), min_size=1, max_size=9))
def test_kappa_and_wilcoxon_match_their_definitions(cases):
    a, b = np.array(cases).T
    (pair,) = agreement({"a": a.tolist(), "b": b.tolist()})
    differences = (a - b)[a != b]
    ranks = rankdata(abs(differences))
    sums = [abs(ranks @ signs) for signs in product((-1, 1), repeat=len(ranks))]
    assert pair.wilcoxon_p == pytest.approx(np.mean(sums >= abs(ranks @ np.sign(differences))))
    if len(cases) > 1 and np.ptp(cases):
        expected = cohen_kappa_score(a, b, labels=POSSIBLE_SCORES, weights="quadratic")
        assert pair.kappa == pytest.approx(expected)
    else:
        assert pair.kappa is None


def test_the_kappa_interval_holds_the_true_value_in_most_cohorts():
    # The second rater copies the first in 70% of cases and guesses in the rest, so kappa is 0.7.
    random, holds = np.random.default_rng(0), []
    for _ in range(40):
        a, guess = random.choice(POSSIBLE_SCORES, (2, 1200))
        (pair,) = agreement({"a": a.tolist(), "b": np.where(random.random(1200) < 0.7, a, guess).tolist()})
        low, high = pair.kappa_interval
        holds.append(low < 0.7 < high < low + 0.12)
    assert sum(holds) >= 35


def test_numbered_patients_are_no_rater_and_cores_are_cases():
    table = read_scores(b"image,core,patient,allred_total,manual\nt,A1,2,8,7\nt,A2,3,0,0\nt,A3,4,5,5")
    assert (list(table.scores), table.cases) == (["allred_total", "manual"], ["t A1", "t A2", "t A3"])
