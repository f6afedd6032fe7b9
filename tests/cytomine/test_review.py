"""Score, edit as a person would, and rescore; compare with a manual layer; agreement over a project."""

import json
from collections import Counter

import pytest
import shapely

from allred import scoring
from allred.settings import MethodName
from tests.cytomine.lab import KEYS, synthetic

FIELD = shapely.box(40, 40, 300, 220)


def corrected(lab, host):
    suffix = " (corrected)"
    return {k.removesuffix(suffix): v for k, v in lab.properties_of(host).items() if k.endswith(suffix)}


def shifted(counts, **changes):
    return {grade: count + changes.get(grade, 0) for grade, count in counts.items()}


def gaps(lab, image):
    """Points well inside the outline and far from every dot."""
    dots = shapely.MultiPoint([dot.xy for dot in lab.dots(image)])
    grid = (shapely.Point(x, y) for x in range(50, 290, 17) for y in range(50, 210, 17))
    return (point for point in grid if dots.distance(point) > 9)


def rescore(lab, image, *words):
    return lab.command("rescore", "--image", image, *words)


def test_dots_edited_in_a_persons_layer(any_lab):
    lab = any_lab
    image, outline = lab.add_outlined()
    stroma = lab.add_term("Stroma")
    lab.draw(image, shapely.Point(100, 100), stroma)  # from before the run, so no correction
    lab.score(image).succeeded()
    automatic, counts = lab.properties_of(image), lab.result(image)["counts"]
    term = lab.grade_term

    strong, negative = lab.dots_of_grade(image, "S"), lab.dots_of_grade(image, "N")
    gap = gaps(lab, image)
    lab.draw(image, next(gap), term("W"))
    lab.draw(image, next(gap), term("S"), user=lab.add_user("researcher"))
    lab.draw(image, next(gap))
    lab.draw(image, negative[5].geometry, term("S"))  # drawn on our dot
    for dot in strong[:-1]:
        dot.terms = [term("N")]
    strong[-1].terms.append(term("W"))
    negative[0].terms.append(stroma)
    negative[1].terms = []
    lab.erase(negative[2])
    negative[3].location = shapely.Point(negative[3].location.x + 3, negative[3].location.y)
    edited = lab.graded_dots(image)

    said = rescore(lab, image).succeeded().stdout

    now = shifted(counts, N=len(strong) - 5, W=2, S=1 - len(strong))
    values = corrected(lab, image)
    assert lab.corrected_counts(image) == now
    assert corrected(lab, outline).items() < values.items()
    assert values["Allred score"] == str(
        scoring.allred_score(scoring.Counts(*now.values()), MethodName.DEFAULT).total
    )
    assert values["Allred score"] != automatic["Allred score"]
    assert values["Allred corrections"] == str(len(strong) + 5)
    assert f"{len(strong) + 3} relabelled, 1 added, 1 deleted; 100" in lab.descriptions[image.id]
    assert lab.properties_of(image).items() >= automatic.items()
    assert lab.result(image, "corrected-result.json")["correction"]["automatic"]["counts"] == counts
    for words in "other people's layers", "have no grade", "older than the image's first score":
        assert words in said
        assert words in lab.descriptions[outline.id]
    assert lab.graded_dots(image) == edited

    dots = lab.graded_dots(image)
    lab.score(image).succeeded()
    assert (lab.graded_dots(image), corrected(lab, image)) == (dots, values)
    rescore(lab, image, "--layer", "researcher").succeeded()
    assert lab.corrected_counts(image) == shifted(now, S=1)


def test_a_jobs_dots_edited_in_the_review_layer(job_lab):
    lab = job_lab
    image, _ = lab.add_outlined()
    lab.launch(image).succeeded()
    counts, gap = lab.result(image)["counts"], next(gaps(lab, image))
    rejected, *negative = lab.dots_of_grade(image, "N")
    accepted = {dot: lab.accept(dot) for dot in lab.dots(image) if dot is not rejected}
    accepted[negative[0]].terms = [lab.grade_term("M")]
    lab.accept(lab.draw(image, gap, lab.grade_term("S")))

    ran = lab.launch(image, rescore=True, as_process=lab.profile.is_oldest).succeeded()
    assert "1 dots are not accepted" in ran.output
    assert lab.corrected_counts(image) == shifted(counts, N=-1, M=1, S=1)

    image.is_validated = True
    lab.launch(image, rescore=True).succeeded()
    assert lab.corrected_counts(image) == shifted(counts, N=-2, M=1, S=1)
    assert "1 relabelled, 1 added, 1 deleted" in lab.descriptions[image.id]


def test_a_validated_review_of_a_few_dots_deletes_none_and_a_dot_drawn_over_relabels(lab):
    image, _ = lab.add_outlined()
    lab.launch(image).succeeded()
    counts, negative = lab.result(image)["counts"], lab.dots_of_grade(image, "N")
    lab.accept(negative[0]).terms = [lab.grade_term("W")]
    lab.draw(image, shapely.Point(negative[1].xy[0] + 2, negative[1].xy[1]), lab.grade_term("S"))
    image.is_validated = True
    for _ in range(2):  # and the same after another job has made a new layer
        lab.launch(image, rescore=True).succeeded()
        assert lab.corrected_counts(image) == shifted(counts, N=-2, W=1, S=1)
        lab.launch(image).succeeded()


def test_corrections_in_the_shown_fields_are_merged_into_the_whole_table(any_lab):
    lab = any_lab
    image, _ = lab.add_outlined()
    lab.score(image, "--max-points", 60).succeeded()
    counts, shown = lab.result(image)["counts"], len(lab.dots(image))
    lab.dots_of_grade(image, "N")[0].terms = [lab.grade_term("S")]

    lab.requests.clear()
    assert "Allred score (corrected)" in rescore(lab, image, "--dry-run").succeeded().stdout
    assert not lab.writes()
    rescore(lab, image).succeeded()

    assert lab.corrected_counts(image) == shifted(counts, N=-1, S=1)
    share = lab.result(image, "corrected-result.json")["correction"]["shown_percent"]
    assert share == pytest.approx(100 * shown / sum(counts.values()))


def test_a_dot_with_two_new_grades_is_refused_by_name(lab):
    image, _ = lab.add_outlined()
    lab.score(image).succeeded()
    dot = lab.dots_of_grade(image, "N")[0]
    dot.terms = [lab.grade_term("W"), lab.grade_term("S")]
    rescore(lab, image).failed(f"Annotation {dot.id}")
    assert set(lab.properties_of(image)) == KEYS


def mark_a_field(lab, image, user):
    """Our dots in a field, less three, with two regraded, plus one. Returns the field's true positives."""
    ours = [dot for dot in lab.dots(image) if FIELD.intersects(dot.geometry)]
    gap, negative = next(gaps(lab, image)), lab.grade_term("N")
    regraded = [dot for dot in ours[3:] if dot.terms != [negative]][:2]
    lab.draw(image, FIELD, user=user)
    lab.draw(image, gap, negative, user=user)
    for dot in ours[3:]:
        lab.draw(image, dot.geometry, *([negative] if dot in regraded else dot.terms), user=user)
    return len(ours) - 3


def assert_figures(figures, paired):
    detection = figures["pooled"]["detection"]
    assert [detection[key] for key in ("true_positives", "false_positives", "false_negatives")] == [
        paired,
        3,
        1,
    ]
    assert detection["f1"] == pytest.approx(2 * paired / (2 * paired + 4))
    assert figures["pooled"]["stain"]["confusion"]["negative"]["positive"] == 2


def disagreements(lab, image, user):
    names = Counter(lab.terms[term]["name"] for dot in lab.dots(image, user) for term in dot.terms)
    return {name.removeprefix("Disagreement: "): n for name, n in names.items() if "Disagreement" in name}


def test_comparison_with_manual_points_in_the_layer_that_holds_our_dots(any_lab):
    lab = any_lab
    image, _ = lab.add_outlined()
    lab.score(image).succeeded()
    lab.add_image(synthetic())
    lab.command("compare", "--image", image).failed("no manual points", "--layer")
    paired = mark_a_field(lab, image, lab.manager)
    lab.requests.clear()

    assert f"{paired} matched" in lab.command("compare", "--image", image).succeeded().stdout
    assert not lab.writes()
    for _ in range(2):
        ran = lab.command("compare", "--project", lab.project, "--json", "--upload-disagreements").succeeded()
        assert_figures(json.loads(ran.stdout), paired)
        assert disagreements(lab, image, lab.manager) == {"missed": 1, "false detection": 3, "wrong stain": 2}


def test_comparison_from_the_launch_form(lab):
    image, _ = lab.add_outlined()
    lab.launch(image).succeeded()
    reader = lab.add_user("reader")
    paired = mark_a_field(lab, image, reader)
    lab.launch(image, compare=True).failed('"Annotator"')

    ran = lab.launch(image, compare=True, annotator=reader, upload_disagreements=True).succeeded()

    [figures] = [row["content"] for row in lab.job_files.values() if row["filename"] == "comparison.json"]
    assert_figures(json.loads(figures), paired)
    assert f"{paired} matched" in ran.comment
    assert disagreements(lab, image, ran.user) == {"missed": 1, "false detection": 3, "wrong stain": 2}


def test_manual_points_need_an_outline_and_no_grades(lab):
    image, _ = lab.add_outlined()
    lab.launch(image).succeeded()
    reader = lab.add_user("reader")
    ours = [dot.xy for dot in lab.dots(image) if FIELD.intersects(dot.geometry)]
    lab.draw(image, shapely.MultiPoint(ours), user=reader)
    words = "compare", "--image", image, "--layer", "reader", "--json"
    lab.command(*words).failed("Outline each field")
    lab.draw(image, FIELD, user=reader)
    figures = json.loads(lab.command(*words).succeeded().stdout)["pooled"]
    assert (figures["detection"]["f1"], figures["stain"]) == (1, None)


def test_agreement_with_manual_scores_in_a_property(any_lab, tmp_path):
    lab = any_lab
    for automatic, manual in ("8", "5+3=8"), ("7", "6"), ("0", "4"), ("3", "3"), (None, "5"):
        image = lab.add_image(synthetic())
        lab.add_property(image, "Manual Allred", manual)
        if automatic:
            lab.add_property(image, "Allred score", automatic)
    words = "agreement", "--project", lab.project, "--json", "--property"

    [pair] = json.loads(lab.command(*words, "manual allred").succeeded().stdout)["pairs"]

    assert [pair[key] for key in ("cases", "left_out", "exact", "within_one", "same_treatment")] == [
        4,
        1,
        2,
        3,
        3,
    ]
    lab.command(*words, "Manual").failed("No image has the property", "manual allred")
    lab.add_property(image, "Manual Allred", "9")
    lab.command(*words, "Manual Allred").failed("'9' is not an Allred score")


def test_agreement_draws_its_plot_from_a_real_score(lab, tmp_path):
    image, _ = lab.add_outlined()
    lab.score(image).succeeded()
    lab.add_property(image, "Manual", lab.properties_of(image)["Allred score"])
    lab.command("agreement", "--image", image, "--property", "Manual", "--plot", "scores.png").succeeded()
    assert (tmp_path / "scores.png").read_bytes().startswith(b"\x89PNG")
