"""Overrides, outlines that are drawn after a run, and the outline of the tumour."""

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from allred.cytomine.publish.redrawing import MOST_LINES, few_lines
from tests.cytomine.lab import synthetic
from tests.cytomine.test_watch import ask, served, terms_of

STROMA, FOLD = shapely.box(20, 20, 150, 150), shapely.box(340, 20, 430, 100)


def override(lab, image, *words):
    return lab.command("override", "--image", image, *words)


def dots_in(lab, image, area, user=None):
    return [dot for dot in lab.dots(image, user) if area.intersects(dot.geometry)]


def corrected(lab, image):
    return lab.result(image, "corrected-result.json")


def test_an_override_stands_until_the_result_changes_and_is_then_named(any_lab):
    lab = any_lab
    image = lab.add_image(synthetic())
    outline = lab.draw(image, shapely.box(0, 0, 250, 200))
    lab.score(image).succeeded()
    override(lab, image, "--lift", "--reason", "A <b>tiny biopsy").succeeded()
    made = corrected(lab, image)["override"]
    assert (made["by"], made["automatic"]["status"]) == ("manager", "indeterminate")
    assert "Reason: A &lt;b&gt;tiny biopsy" in lab.descriptions[outline.id]

    lab.score(image).succeeded()
    lab.command("rescore", "--image", image).succeeded()
    assert corrected(lab, image)["override"] == made
    for host in image, outline:
        values = lab.properties_of(host)
        assert (values["Receptor status (corrected)"], values["Receptor status"]) == (
            "Positive",
            "Indeterminate",
        )
        assert values["Allred override (corrected)"] == "Refusal lifted"

    said = lab.score(image, "--marker", "PR").succeeded().stdout
    assert not [key for key in lab.properties_of(image) if "corrected" in key]
    lab.command("rescore", "--image", image).succeeded()
    for text in said, lab.descriptions[image.id], str(corrected(lab, image)["flags"]):
        assert "no longer holds, since the result has changed since. It said: The refusal" in text
    assert corrected(lab, image)["status"] == "indeterminate"


def test_an_override_counts_the_points_that_the_rescore_counted(lab):
    image, _ = lab.add_outlined()
    lab.score(image).succeeded()
    override(lab, image, "--lift").failed("was not declined")
    assert "corrected-result.json" not in lab.files_of(image)
    dot = lab.dots_of_grade(image, "N")[0]
    lab.draw(image, dot.geometry, lab.grade_term("S"), user=lab.add_user("reader"))
    lab.command("rescore", "--image", image, "--layer", "reader").succeeded()
    counts = lab.corrected_counts(image)

    override(lab, image, "--percent", "0.5", "--intensity", "weak", "--by", "Dr X").succeeded()
    made, values = corrected(lab, image)["override"], lab.properties_of(image)
    assert (made["by"], made["automatic"]["counts"]) == ("Dr X (account manager)", counts)
    assert (values["Percent positive (corrected)"], values["Allred score (corrected)"]) == ("0.5", "2")
    assert "</strong> ER negative: 0.5%" in lab.descriptions[image.id]

    lab.erase(lab.dots_of_grade(image, "W")[0])
    assert "no longer holds" in lab.command("rescore", "--image", image).succeeded().stdout
    assert "Allred override (corrected)" not in lab.properties_of(image)


@pytest.mark.full
def test_an_own_score_is_read_from_what_the_asker_typed(lab):
    image, outline = lab.add_outlined()
    pathologist = lab.add_user("pathologist")
    with served(lab):
        ask(lab, outline, "Score ER")
        for typed, problem in [
            ("", "No score was found"),
            (
                "<p>not 80% strong</p><p>80-90% strong</p><p>&lt;1% weak</p><p>9% weak to moderate</p>",
                "No score",
            ),
            ("<p>80%</p>", "it is missing"),
            ("<p>80% strong<br>70% strong</p>", "Several different"),
        ]:
            note = lab.draw(image, shapely.Point(5, 345), user=pathologist)
            lab.descriptions[note.id] = typed
            assert problem in ask(lab, note, "Own score")
        lab.descriptions[note.id] = "<p>Seen twice</p><p><strong>Moderate</strong>,&nbsp;12,5 %; patchy</p>"
        assert "Own score done" in ask(lab, note, "Own score")
        made = corrected(lab, image)
        assert (made["percent_positive"], made["allred"]["total"]) == (12.5, 5)
        assert (made["override"]["by"], made["override"]["reason"]) == ("pathologist", "patchy")

        lab.add_property(outline, "own score", "0%")
        assert "ER negative" in ask(lab, outline, "Own score")
        assert "a newer one replaces it" in lab.descriptions[image.id]
    assert terms_of(lab, outline) == {"Scored ER"}


@pytest.mark.parametrize("is_job", [True, pytest.param(False, marks=pytest.mark.full)])
def test_a_rescore_follows_new_outlines_and_edited_dots_win(lab, is_job):
    def rescore():
        if is_job:
            return lab.launch(image, rescore=True, exclude_term=own_term).succeeded()
        return lab.command("rescore", "--image", image, "--exclude-term", own_term).succeeded()

    image, _ = lab.add_outlined(synthetic(percent_positive=50))
    (lab.launch(image) if is_job else lab.score(image)).succeeded()
    before, lines, own_term = lab.tumor_nuclei(image), lab.tumor_lines(image), lab.add_term("Pli")
    relabelled = next(dot for dot in dots_in(lab, image, STROMA) if dot.terms == [lab.grade_term("N")])
    (lab.accept(relabelled) if is_job else relabelled).terms = [lab.grade_term("S")]
    deleted = dots_in(lab, image, shapely.box(200, 150, 300, 250))[0]
    lab.erase(deleted)
    lab.draw(image, STROMA, lab.add_term("Stroma example"))
    fold = lab.draw(image, FOLD, own_term)

    def expected(left_out):
        rest = [
            g for x, y, g in before if not left_out.intersects(shapely.Point(x, y)) and (x, y) != deleted.xy
        ]
        return {grade: [*rest, "S"].count(grade) for grade in "NWMS"}

    ran = rescore()
    assert lab.corrected_counts(image) == expected(STROMA | FOLD)
    assert dots_in(lab, image, STROMA | FOLD, ran.user) == [relabelled] * (not is_job)
    assert {"examples_used", "outlines_revised"} <= {flag["code"] for flag in corrected(lab, image)["flags"]}
    now = lab.tumor_lines(image, ran.user)
    assert not any(line.geometry.intersects(FOLD.buffer(-1)) for line in now)
    assert now
    assert not set(now) & set(lines)

    dots = lab.graded_dots(image)
    assert "Rescored with" not in rescore().stdout
    assert (lab.corrected_counts(image), lab.graded_dots(image)) == (expected(STROMA | FOLD), dots)
    lab.erase(fold)
    assert "without Pli" in rescore().stdout
    assert lab.corrected_counts(image) == expected(STROMA)


def test_a_dry_run_writes_nothing_and_without_the_model_only_leaving_out_works(lab):
    image, _ = lab.add_outlined()
    lab.score(image).succeeded()
    lab.draw(image, FOLD, lab.add_term("Fold"))
    rest = len(lab.dots(image)) - len(dots_in(lab, image, FOLD))
    lab.requests.clear()
    assert f"of {rest} tumour" in lab.command("rescore", "--image", image, "--dry-run").succeeded().stdout
    assert not lab.writes()

    [record] = [row for row in lab.files.values() if row["filename"] == "result.json"]
    record["content"] = record["content"].replace(b'"model_hash": "', b'"model_hash": "old')
    assert f"of {rest} tumour" in lab.command("rescore", "--image", image).succeeded().stdout
    assert len(lab.dots(image)) == rest
    lab.draw(image, STROMA, lab.add_term("Tumor example"))
    lab.command("rescore", "--image", image).failed("analysed again", "--model")


def test_the_tumour_is_outlined_once_and_the_report_links_to_the_viewer(any_lab):
    lab = any_lab
    image, outline = lab.add_outlined()
    lab.score(image).succeeded()
    lines = lab.tumor_lines(image)
    assert {lab.terms[term]["name"] for line in lines for term in line.terms} == {"Counted as tumor"}
    area = shapely.build_area(shapely.union_all([line.geometry for line in lines]))
    assert np.mean([area.intersects(dot.geometry) for dot in lab.dots(image)]) > 0.9

    lab.score(image, ALLRED_VIEWER_URL="viewer.example.org/#/projects").succeeded()
    assert lab.tumor_lines(image) == lines
    assert [region["name"] for region in lab.result(image)["regions"]] == [f"Region {outline.id}"]
    files, route = lab.files_of(image), "" if lab.profile.is_monorepo else "/#"
    assert (
        f"https://viewer.example.org{route}/project/{lab.project.id}/image/{image.id}".encode()
        in files["report.html"]
    )
    assert all(str(dot.id).encode() in files["report.html"] for dot in lab.dots(image))


@settings(max_examples=5, deadline=None)
@given(st.integers(0, 10**6))
def test_many_nests_become_few_short_lines_around_the_largest(seed):
    random = np.random.default_rng(seed)
    centres = shapely.points(random.uniform(0, 9000, (random.integers(1, 300), 2)))
    area = shapely.union_all(shapely.buffer(centres, 90, quad_segs=random.integers(2, 30)))
    lines, is_whole = few_lines(area)
    assert len(lines) <= MOST_LINES
    assert max(map(len, lines)) < 100
    drawn = shapely.build_area(shapely.union_all([shapely.LineString(line) for line in lines]))
    assert is_whole == ((drawn ^ area).area <= 0.05 * area.area)
    assert drawn.contains(max(shapely.get_parts(area), key=lambda part: part.area).point_on_surface())
