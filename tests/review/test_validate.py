"""`allred validate` on folders of results whose counts are known."""

import csv
import json
import re
import shutil
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from allred.assessment import assess
from allred.cells import Cells
from allred.evaluation.statistics import differences, share
from allred.flags import Flag
from allred.report.files import result_json
from allred.result import Run
from allred.settings import Marker, MethodName
from allred.study.catalogue import publish
from allred.study.entry import Entry

WRONG_STAIN = Flag("wrong_stain", "This is H&E.", declines=True, from_image=True)


def save(folder, weak=0.0, moderate=0.0, strong=0.0, flags=(), nuclei=1000, **record):
    """A result with these percentages of each grade."""
    counts = [round(nuclei * percent / 100) for percent in (weak, moderate, strong)]
    cells = Cells.of(
        np.arange(nuclei), np.zeros(nuclei), np.repeat(range(4), [nuclei - sum(counts), *counts])
    )
    usual = {
        "marker": Marker.ER,
        "method": MethodName.DEFAULT,
        "software_version": "1",
        "model_hash": "abc123",
    }
    run = Run(**usual | {"width_px": nuclei, "height_px": 1, "image": Path(folder).name} | record)
    result, folder = assess(cells, [], run, flags), Path("results", folder)
    folder.mkdir(parents=True)
    (folder / "result.json").write_bytes(result_json(result))
    (folder / "report.html").write_text(f"<title>{folder.name}</title>")


@pytest.fixture
def validate(allred):
    def run(text, *options):
        Path("manual.csv").write_text(text, encoding="utf-8")
        ran = allred("validate", "results", "manual.csv", "--out", "v", *options)
        if not ran.error:
            ran.json, ran.page = (
                json.loads(Path("v/validation.json").read_text()),
                Path("v/validation.html").read_text(),
            )
            ran.group = ran.json["groups"][0]
        return ran

    return run


@pytest.fixture
def three(validate):
    """Negative, low positive and positive: Allred 0, 3 and 8."""
    save("a.svs")
    save("b.svs", weak=5)
    save("007.ome.tif", strong=80)


def names(rows):
    return [row["case"] for row in rows]


def counted(agreed):
    return agreed["count"], agreed["of"]


def save_fauzi_table_8(shared):
    table = shared / "papers/fauzi2022_table8.csv"
    for row in csv.DictReader(table.read_text().splitlines()):
        parts = np.array([float(row[f"auto_{grade}_percent"]) for grade in ("weak", "moderate", "strong")])
        parts *= float(row["auto_percent"]) / parts.sum()  # one row of the paper does not add up
        save(f"{row['slide']}.mrxs", *parts, nuclei=10_000, method=MethodName.FAUZI2022)
    return table.read_text()


def test_fauzi_table_8(validate, shared):
    table = save_fauzi_table_8(shared)
    ran = validate(table)

    allred, rows = ran.group["allred"], list(csv.DictReader(table.splitlines()))
    counts = "cases", "exact", "off_by_one", "off_by_two", "further", "same_treatment"
    assert [allred[name] for name in counts] == [40, 23, 7, 7, 3, 33]
    totals = [[int(row[f"{side}_allred"]) for row in rows] for side in ("manual", "auto")]
    expected = cohen_kappa_score(*totals, labels=[0, *range(2, 9)], weights="quadratic")
    assert allred["kappa"] == pytest.approx(expected)
    grades = [[int(row[f"{side}_is"]) for row in rows] for side in ("manual", "auto")]
    assert ran.group["intensity"]["kappa"] == pytest.approx(cohen_kappa_score(*grades, weights="quadratic"))
    assert [list(row.values()) for row in ran.group["table"].values()] == [
        [13, 3, 1, 0],
        [2, 11, 0, 0],
        [0, 0, 10, 0],
    ]
    assert [counted(ran.group[name]) for name in ("overall", "positive", "negative")] == [
        (34, 40),
        (21, 23),
        (13, 17),
    ]
    assert names(ran.group["discordant"]) == [
        "05305.mrxs",
        "05317.mrxs",
        "05403.mrxs",
        "05441.mrxs",
        "05379.mrxs",
        "05285.mrxs",
    ]
    assert [check["is_met"] for check in ran.group["guidance"]] == [True, False, True, False, True, False]


def test_sarikoc_table_10(validate, shared):
    rows = list(csv.DictReader((shared / "papers/sarikoc2013_table9.csv").read_text().splitlines()))
    staining = {
        0: {},
        4: {"weak": 20},
        5: {"weak": 50},
        6: {"weak": 90},
        7: {"moderate": 90},
        8: {"strong": 90},
    }
    for row in rows:
        save(f"{row['image']}.jpg", **staining[int(row["functional_tree"])])
    lines = [f"{row['image']},{row['observer_1']},{row['observer_2']}" for row in rows]
    table = "\n".join(["image,Observer 1 Allred,Observer 2 Allred", *lines])
    assert "observer 1, observer 2" in validate(table).error
    for reader, figures in ("observer 1", [0.899, 0.963, 0.051]), ("Observer 2", [0.927, 0.943, 0.316]):
        allred = validate(table, "--reader", reader).group["allred"]
        assert [round(allred[name], 3) for name in ("kappa", "spearman", "wilcoxon_p")] == figures


@given(st.integers(0, 60), st.integers(1, 60), st.lists(st.integers(-100, 100), min_size=2, unique=True))
def test_the_intervals_are_scipys(agree, differ, points):
    for hits, cases in (agree, agree + differ), (differ, differ):
        expected = stats.binomtest(hits, cases).proportion_ci(method="wilson")
        found = share(case < hits for case in range(cases))
        assert found.interval == pytest.approx(100 * np.array(expected), abs=1e-5)
    found = differences(points)
    assert found.bias_interval == pytest.approx(stats.ttest_1samp(points, 0).confidence_interval(), abs=1e-9)
    limits = stats.norm.interval(0.95, np.mean(points), stats.tstd(points))
    assert found.limits == pytest.approx(limits, abs=0.01)


@pytest.mark.parametrize(
    "text",
    [
        "image,status\na.svs,negative\nb.svs,low_positive\n007.ome.tif,positive",
        "Slide ID;ER\nA;neg\nB;Low Positive (1-10%)\n7;ER+",
        "ER validation, Allred scores\n\nFall;Percent\na;0,2\nb;5,0\n;\n007;80",
        "case\t% positive cells\tHER2 status\tTumour %\na\t<1%\tpositive\t90\nb\t1–10\t0\t50\n"
        "C:\\x\\007.ome.tif\t71-80%\t0\t5",
        "file,fraction positive\na,0\nb,0.05\n007,0.8",
        "image,percent,status\na,<1%,neg\nb,0.05,pos\n007,0.8,pos",
        "image,Allred\na,0+0\nb,2 + 1 = 3\n007,8 (5+3)",
        "image,PS,IS\na,0,0\nb,2,1\n007,5E+00,3",
        "image,Allred,percent\na,2,\nb,4,10\n007,8/8,>95%",
        "image,H-score\na,0\nb,3\n007,240/300",
        "image,reader,marker,ManualPercent\na,Dr A,ER,0\nb,Dr B,er,5\n007,Dr A,Oestrogen,80\n007,Dr B,ER,80",
        "image,status,percent_positive,flags,Dr A %\na,positive,50,,0\nb,positive,50,,5\n007,negative,0,,80",
    ],
)
@pytest.mark.usefixtures("three")
def test_reads_as_people_save_them(validate, text):
    group = validate(text).group
    assert [row["manual_status"] for row in group["cases"]] == ["negative", "low_positive", "positive"]
    assert counted(group["same_status"]) == (3, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,percent\na,0\nb,0.05\n007,0.8", "row 4, column 'percent': '0.8' may be 0.8% or 80%"),
        ("image,percent\na,<1%\n007,1", "may be 1% or 100%"),
        ("image,percent\nb,10-Jan", "made a date of it"),
        ("image,percent\nb,180", "is not a percentage"),
        ("image,Allred\nb,3+5", "is not an Allred score"),
        ("image,Allred\nb,1", "is not an Allred score"),
        ("image,ps,is,allred\nb,2,1,4", "is not the sum"),
        ("image,status\nb,weak positive", "is not a status"),
        ("image,status\na,0\nb,1", "is not a status"),
        ("image,status,percent\nb,negative,5", "contradicts"),
        ("image,percent,allred\nb,5,8", "contradicts"),
        ("image,status,percent\nb,indeterminate,5", "both a score and none"),
        ("image,score\na,0\nb,3", "'3' does not say what it measures"),
        ("image,Ki67 %\nb,5", "no manual reads"),
        ("image,status,flags\nb,positive,", "no manual reads"),
        ("image,marker,percent\nb,HER2,5", "neither ER nor PR"),
        ("image,percent\nb,5\nB.SVS,6", "give different reads of b.svs"),
        ("image,percent\nx,5", "No names match"),
        ("image,PR %\nb,5", "b (PR; scored as ER)"),
        ("image,status\nb,PR+", "b (PR; scored as ER)"),
        ("image,marker,ER %\nb,PR,5", "both ER and PR"),
        ("percent,allred\n5,3", "names no cases"),
    ],
)
@pytest.mark.usefixtures("three")
def test_a_read_that_could_be_misread_is_refused(validate, text, message):
    assert message in validate(text).error
    assert not Path("v").exists()


@pytest.mark.usefixtures("three")
def test_a_read_says_no_more_than_it_knows(validate):
    group = validate("image,status\na,-\nb,+\n007,+").group
    assert group["table"]["low_positive_or_positive"] == {
        "negative": 0,
        "low_positive": 1,
        "positive": 1,
        "indeterminate": 0,
    }
    assert (counted(group["overall"]), counted(group["same_status"]), group["discordant"]) == (
        (3, 3),
        (1, 1),
        [],
    )

    ran = validate("image,allred\na,4\nb,3\n007,8")
    assert (counted(ran.group["overall"]), ran.group["allred"]["cases"]) == ((1, 1), 3)
    assert [row["finding"] for row in ran.group["discordant"]] == ["Across Allred 3"]
    assert "2 allow both sides of 1%" in ran.page

    ran = validate("image,range,intensity\na,0,none\nb,>10%,weak to moderate\n007,91-100,3+")
    assert (ran.group["percent"]["cases"], ran.group["percent"]["bias"]) == (2, -7.75)
    assert (ran.group["allred"]["cases"], ran.group["allred"]["exact"]) == (2, 2)
    assert "1 give a range too wide" in ran.text


@pytest.mark.usefixtures("three")
def test_every_case_is_accounted_for_and_linked(validate):
    save("<i>#1 & 2.svs", weak=12)
    save("he.svs", flags=[WRONG_STAIN])
    save("spare.svs")
    save("fold.svs", weak=50)
    ran = validate(
        "image,percent\na,0\nb,5\n007,30\n<i>#1 & 2,8\nhe,90\nlost,5\nspare,\nfold,uninterpretable"
    )

    group = ran.group
    assert (counted(group["overall"]), counted(group["same_status"])) == ((4, 4), (3, 4))
    assert [names(group[kind]) for kind in ("discordant", "far_apart", "declined", "declined_by_reader")] == [
        ["<i>#1 & 2.svs"],
        ["007.ome.tif"],
        ["he.svs"],
        ["fold.svs"],
    ]
    assert (group["declined"][0]["app"], group["table"]["positive"]["indeterminate"]) == ("This is H&E.", 1)
    assert (ran.json["reads_without_result"], ran.json["results_without_read"]) == (
        ["lost"],
        ["spare.svs (ER)"],
    )
    links = re.findall('href="(.*?)"', ran.page)
    assert [Path("v", unquote(link)).is_file() for link in links] == [True] * 4
    assert "<i>" not in ran.page
    assert all(word in ran.page for word in ("abc123", "lost", "spare.svs", "Signature"))


@pytest.mark.usefixtures("three")
def test_other_models_and_settings_are_validated_apart(validate):
    save("c.svs", model_hash="def456")
    save("d.svs", settings={"all_nuclei": True})
    save("e.svs", settings={"workers": 7})
    ran = validate("image,percent\na,0\nb,5\nc,0\nd,0\ne,0")
    assert [names(group["cases"]) for group in ran.json["groups"]] == [
        ["a.svs", "b.svs", "e.svs"],
        ["c.svs"],
        ["d.svs"],
    ]
    assert "mix 3 models or sets of settings" in ran.text


def test_a_running_number_does_not_outvote_the_images_name(validate):
    save("1.svs")
    save("2.svs", weak=50)
    ran = validate("No,image,percent\n1,2.svs,50\n2,mistyped,0")
    assert (names(ran.group["cases"]), ran.json["reads_without_result"]) == (["2.svs"], ["mistyped"])
    assert counted(ran.group["outlined"]) == (0, 1)


def test_the_apps_own_percentages_are_no_manual_reads(validate):
    for name in range(1, 4):
        save(f"{name}.svs", weak=name + 0.3)
    assert "the app's own" in validate("image,percent_positive\n1,1.3\n2,2.3\n3,3.3").error


@pytest.mark.parametrize("steps", [["edit"], ["override"], ["edit", "override"], ["override", "edit"]])
def test_a_persons_changes_do_not_pass_as_the_apps_reading(allred, validate, scored, steps):
    folder = scored()
    for step in steps:
        cells = folder / "cells.csv"
        if step == "edit":
            cells.write_text(cells.read_text().replace(",1,N,", ",1,S,", 300))
            assert not allred("rescore", cells, "--out", folder).error
        else:
            assert not allred("override", folder, "--percent", "50", "--intensity", "3", "--by", "A").error
    assert json.loads((folder / "result.json").read_text())["status"] == "positive"

    ran = validate("image,percent\na,50")

    assert (ran.group["table"]["positive"]["negative"], ran.group["discordant"][0]["was_changed"]) == (
        1,
        True,
    )
    assert "A person corrected or overrode 1" in ran.page


@pytest.fixture
def arrays(validate):
    """An ER and a PR section of one array. P1 has two cores, and P3's is lost."""
    entries = []
    for marker, percents in (Marker.ER, (60, 80, 5)), (Marker.PR, (0, 0, 5)):
        image = f"tma-{marker}.tif"
        for core, patient, percent in zip(("A1", "A2", "B1"), ("P1", "P1", "P2"), percents, strict=True):
            save(f"{image}/{core}", percent, marker=marker, image=image)
            entries.append(Entry(image=image, core=core, patient=patient, folder=f"{image}/{core}"))
        entries.append(Entry(image=image, core="B2", patient="P3", kind="missing", marker=marker))
    publish(Path("results"), entries, with_patients=True)


@pytest.mark.usefixtures("arrays")
def test_patients_keep_er_and_pr_apart(validate):
    ran = validate("Patient ID,ER %,PgR %\np1,70,0\nP2,20,20\nP3,90,")
    er, pr = ran.json["groups"]
    assert (er["marker"], names(er["discordant"]), names(er["declined"])) == ("ER", ["P2"], ["P3"])
    assert (er["cases"][0]["app_percent"], len(er["cases"][0]["reports"])) == (70, 2)
    assert (pr["marker"], pr["discordant"], list(pr["table"])) == ("PR", [], ["negative", "positive"])
    assert ran.json["results_without_read"] == ["P3 (PR)"]

    assert "has an ER and a PR result" in validate("patient,percent\nP1,0").error
    [only] = validate("patient,percent\nP1,0", "--marker", "pr").json["groups"]
    assert (only["marker"], counted(only["negative"])) == ("PR", (1, 1))


@pytest.mark.usefixtures("arrays")
def test_cores_are_known_by_their_array(validate):
    group = validate("array,core,patient,percent\ntma-ER,A-01,P1,50\ntma-er.tif,a2,P1,90").group
    assert (names(group["cases"]), group["percent"]["bias"]) == (["tma-ER.tif A1", "tma-ER.tif A2"], 0)
    assert "fits tma-" in validate("core,percent\nA1,50").error
    assert names(validate("core,ER %\nA1,50").group["cases"]) == ["tma-ER.tif A1"]


@pytest.mark.full
def test_forty_cases_print_on_one_sheet(validate):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    percents = [0] * 20 + list(range(3, 100, 5))
    for case, percent in enumerate(percents):
        save(f"{case}.svs", percent)
    lines = [
        f"{case},{percent + 3 * (case > 16) - 4 * (case > 30)},weak,{percent}"
        for case, percent in enumerate(percents)
    ]
    ran = validate("\n".join(["image,percent,intensity,H-score", *lines]))
    assert len(ran.group["discordant"]) == 4
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page(offline=True)
        page.goto(Path("v/validation.html").resolve().as_uri())
        assert page.locator("svg .dot").count() == 40
        for paper in "A4", "Letter":
            assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper))) == 1
        page.locator(".discordant a").first.click()
        assert page.title() == "17.svs"


@pytest.mark.parametrize(
    "text",
    [
        "image,Allred % score,Allred intensity\na,0,0\nb,2,1\n7,5,3",
        "image,Proportion score,Intensity score,Total\na,0,0,0\nb,2,1,3\n7,5,3,8",
        "image,ER percent,Manual cellularity %\na,0,40\nb,5,60\n7,80,5",
        "image,percent,Lab no\na,0,1234\nb,5,1235\n7,80,1236",
    ],
)
def test_other_numbers_are_not_taken_for_percentages(three, validate, text):
    assert [row["manual_status"] for row in validate(text).group["cases"]] == [
        *("negative", "low_positive", "positive")
    ]


def test_steps_of_an_unknown_scale_are_not_percentages(three, validate):
    assert "step on a scale" in validate("image,percentage score\na,0\nb,1\n7,4").error


def test_reads_that_give_a_core_to_another_patient_are_refused(validate):
    cores = {"A1": "P1", "A2": "P2"}
    for core in cores:
        save(f"tma/{core}", strong=80)
    entries = [Entry(image="tma", core=core, patient=cores[core], folder=f"tma/{core}") for core in cores]
    publish(Path("results"), entries)
    assert "gives A1 to patient P2" in validate("core,patient,percent\nA1,P2,80\nA2,P1,70").error
    assert validate("core,patient,percent\nA1,p-1,80\nA2,H77,70").group["compared"] == 2
