import csv
import json
import subprocess
import sys

import numpy as np
import pytest

from allred.evaluation.comparison import ImagePoints, compare
from allred.flags import Flag
from allred.tables.points import Points

N, W, M, S = range(4)


def compared(counts):
    """From the number of nuclei for each (true, predicted) grade; None is no point on that side."""
    grades = np.repeat(np.array(list(counts), float), list(counts.values()), axis=0)
    x_px = 100.0 * np.arange(len(grades))
    truth, predicted = (Points.of(x_px[~np.isnan(g)], 0, g[~np.isnan(g)]) for g in grades.T)
    return compare([ImagePoints("a", predicted, truth, 0.25)])[0].pooled


def rounded(rates):
    return [round(figure, 2) for figure in (rates.accuracy, *rates.ppv.values(), *rates.tpr.values())]


def test_the_papers_table_4_gives_its_tables_3_and_5():
    pooled = compared(
        {(S, S): 238, (S, N): 12, (N, S): 1, (N, N): 1077, (None, S): 5, (None, N): 57, (N, None): 97}
    )
    found = pooled.detection
    assert (found.true_positives, found.false_positives, found.false_negatives) == (1328, 62, 97)
    assert (round(found.recall, 2), round(found.precision, 2)) == (0.93, 0.96)
    for rates, printed in [
        (pooled.stain.with_false_detections, [0.95, 0.93, 0.95]),
        (pooled.stain.without_false_detections, [0.99, 0.95, 1.0]),
    ]:
        assert [rounded(rates)[0], *rounded(rates)[3:]] == printed


def test_the_papers_table_6_gives_its_table_7():
    true = {(S, S): 48, (S, M): 10, (M, S): 6, (M, M): 86, (M, W): 7, (W, M): 1, (W, W): 80}
    intensity = compared(true | {(N, W): 1, (None, S): 1, (None, W): 4}).intensity
    assert rounded(intensity.with_false_detections) == [0.88, 0.87, 0.89, 0.87, 0.83, 0.87, 0.99]
    assert rounded(intensity.without_false_detections)[:4] == [0.90, 0.89, 0.89, 0.92]


def test_the_noise_floor_is_not_applied_to_a_person():
    pooled = compared({(N, N): 2000, (S, S): 1})
    assert (pooled.truth_score.allred.total, pooled.predicted_score.allred.total) == (4, 0)


def test_two_pathologists_agree_as_the_referee_finds(allred, data):
    readers = data / "two-readers"
    for size in ["--mpp", "0.23"], []:
        found = allred(
            "compare", readers / "points_second_reader.csv", readers / "points.csv", *size, "--json"
        ).json
        assert round(found["pooled"]["detection"]["f1"], 3) == 0.861
        assert (len(found["images"]), found["tumor_only"], found["pooled"]["stain"]) == (6, False, None)


def test_stain_labels_are_judged_as_the_referee_judges_them(allred, shared, tmp_path):
    random = np.random.default_rng(0)
    with (shared / "data/bcdata/points.csv").open() as file:
        lines = [
            f"{p['image']},{float(p['x']) + random.normal(0, 7)},{p['y']},{int(random.random() < 0.8)},"
            + "NS"[(p["stain"] == "positive") == (random.random() < 0.9)]
            for p in csv.DictReader(file)
        ]
    (tmp_path / "p.csv").write_text("\n".join(["image,x,y,tumor,grade", *lines]))
    command = [sys.executable, shared / "tools/referee.py", shared / "data/bcdata", tmp_path / "p.csv"]
    expected = json.loads(subprocess.check_output(command))

    pooled = allred("compare", "p.csv", shared / "data/bcdata", "--json").json["pooled"]

    ours = pooled["detection"] | {"stain_accuracy": pooled["stain"]["without_false_detections"]["accuracy"]}
    for figure in "f1", "precision", "recall", "stain_accuracy":
        assert round(ours[figure], 3) == expected[figure]
    assert (pooled["intensity"], pooled["truth_score"]["allred"]) == (None, None)


def test_a_results_folder_is_compared_by_image(allred, scored, tmp_path):
    for image in "a.svs", "b.svs", "c.svs":
        scored(image=image)
    (tmp_path / "t.csv").write_text("image,x,y,grade\nA,11,10,W\nA,900,900,W\nb.svs,10,10,N\nd,1,1,N")
    found = allred("compare", "results", "t.csv", "--json").json
    assert [(i["image"], i["detection"]["false_positives"]) for i in found["images"]] == [
        ("A", 599),
        ("b.svs", 599),
    ]
    assert found["pooled"]["detection"]["recall"] == 1
    assert found["pooled"]["stain"]["without_false_detections"]["accuracy"] == 0.5
    text = allred("compare", "results", "t.csv").text
    for note in (
        "Only tumour",
        "no prediction: d.",
        "no truth: c.svs.",
        "1 true points of A",
        "give its outline",
    ):
        assert note in text
    assert (
        allred("compare", "results/b.svs/cells.csv", "t.csv", "--json").json["images"] == found["images"][1:]
    )


def test_only_the_annotated_region_counts_and_disagreements_are_listed(allred, scored, tmp_path):
    folder = scored(image="=1+1")
    (tmp_path / "t.csv").write_text("x,y,grade\n10,10,W\n30,10,S\n50,10,N\n70,10,positive\n80,2,N\n110,10,S")
    (tmp_path / "r.top-left.wkt").write_text("POLYGON((0 0, 100 0, 100 20, 0 20, 0 0))")
    run = allred(
        "compare", folder / "cells.csv", "t.csv", "--roi", "r.top-left.wkt", "--disagreements", "d.csv"
    )
    assert "0.800" in run.text
    assert list(csv.reader((tmp_path / "d.csv").read_text().splitlines()))[1:] == [
        ["'=1+1", "80.0", "2.0", "missed", "negative", ""],
        ["'=1+1", "30.0", "10.0", "wrong intensity", "strong", "weak"],
        ["'=1+1", "50.0", "10.0", "wrong stain", "negative", "weak"],
        ["'=1+1", "90.0", "10.0", "false detection", "", "weak"],
    ]


def test_an_outline_that_holds_the_truth_only_when_mirrored_is_refused(allred, scored, tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n10,10\n30,10")
    (tmp_path / "r.wkt").write_text("POLYGON((0 0, 100 0, 100 20, 0 20, 0 0))")
    command = "compare", scored(), "t.csv", "--roi", "r.wkt"
    assert "give --roi-frame top-left" in allred(*command).error
    stated = allred(*command, "--roi-frame", "top-left", "--json").json
    (tmp_path / "r.wkt").write_text("POLYGON((0 1000, 100 1000, 100 980, 0 980, 0 1000))")
    assert allred(*command, "--json").json["pooled"] == stated["pooled"]
    assert "r.wkt was read with y up" in allred(*command).text


@pytest.mark.parametrize(
    ("truth", "options", "found"),
    [
        ("x,y\n10,10", [], 700),
        ("x,y\n10,10", ["--tumor-only"], 600),
        ("x,y,cell_type\n10,10,tumor", [], 600),
        ("x,y,cell_type\n10,10,stroma", [], 700),
        ("x,y,stain\n10,10,positive", ["--all-nuclei"], 700),
    ],
)
def test_the_truths_labels_decide_which_nuclei_compete(allred, scored, tmp_path, truth, options, found):
    (tmp_path / "t.csv").write_text(truth)
    detection = allred("compare", scored(), "t.csv", *options, "--json").json["pooled"]["detection"]
    assert (detection["true_positives"], detection["false_positives"]) == (1, found - 1)


@pytest.mark.parametrize(
    ("truth", "options", "message"),
    [
        ("x,y\n1,1", [], "--mpp"),
        ("x,y\n1,1", ["--mpp", "0"], "not a possible pixel size"),
        ("x,y\n1,1", ["--mpp", "1", "--radius-um", "-1"], "radius"),
        ("x,y\n1,1", ["--mpp", "1", "--disagreements", "t.csv"], "exists already"),
        ("x,y", ["--mpp", "1"], "The truth has no"),
        ("image,x,y\na,1,1\nb,1,1", ["--mpp", "1"], "column image"),
    ],
)
def test_a_comparison_that_would_be_a_guess_is_refused(allred, tmp_path, truth, options, message):
    (tmp_path / "p.csv").write_text("x,y,tumor,grade\n1,1,1,N")
    (tmp_path / "t.csv").write_text(truth)
    assert message in allred("compare", "p.csv", "t.csv", *options).error


def test_an_image_with_no_predicted_row_counts_as_missed(allred, tmp_path):
    (tmp_path / "p.csv").write_text("image,x,y\na,1,1")
    (tmp_path / "t.csv").write_text("image,x,y\na,1,1\nb,1,1")
    command = "compare", "p.csv", "t.csv", "--mpp", "1", "--json"
    assert allred(*command).json["pooled"]["detection"]["recall"] == 0.5
    assert allred(*command, "--skip-missing").json["pooled"]["detection"]["recall"] == 1


def test_the_summary_comes_first_and_gives_the_percent_error(allred, scored, tmp_path):
    cells = (scored() / "cells.csv").read_text()
    (tmp_path / "t.csv").write_text(cells.replace(",1,N,", ",1,W,", 55))
    assert allred("compare", "results", "t.csv").text.splitlines()[:6] == [
        "Compared   1 image, 600 true tumour nuclei, paired one to one within 3 µm",
        "Detection  F1 1.000, precision 1.000, recall 1.000",
        "Stain      positive or negative accuracy 0.908, intensity accuracy 1.000",
        "Percent    error -9.2 points: 0.8% predicted, 10.0% true",
        "Status     negative (Allred 2) predicted, low positive (Allred 3) true",
        "",
    ]


def test_a_declined_image_has_no_score_alone_or_pooled(allred, scored, tmp_path):
    scored(image="a.svs")
    declined = scored([Flag("wrong_stain", "This is H&E.", declines=True, from_image=True)], image="b.svs")
    (tmp_path / "t.csv").write_text("image,x,y,grade\na,10,10,W\nb,10,10,N")

    found = allred("compare", "results", "t.csv", "--json").json
    assert (found["images"][1]["predicted_score"], found["images"][1]["percent_error"]) == (None, None)
    assert [found["pooled"][side]["nuclei"] for side in ("truth_score", "predicted_score")] == [1, 600]
    assert not allred("override", declined, "--percent", "50", "--intensity", "3", "--by", "A").error
    text = allred("compare", declined, "t.csv").text
    assert "Percent    no score, since the app declined" in text
    assert "This is H&E." in text
    assert "0.8%" not in text
