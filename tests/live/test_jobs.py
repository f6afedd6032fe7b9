"""What pathologists, annotators and researchers do, from start to end."""

import gzip
import json
import subprocess
from collections import Counter
from pathlib import Path

import pytest
import shapely

from tests.live.app import command, run, tumor_nuclei, watching
from tests.live.site import eventually

# Unlike itself upside down, so that a missing flip shows.
TUMOR = shapely.Polygon([(10, 8), (1520, 20), (1500, 900), (20, 1140)])
SMALL = shapely.Polygon([(20, 15), (620, 25), (600, 400), (30, 480)])
NEGATIVE, STRONG = "N (negative)", "S (strong)"


def answered(project, outline, term):
    eventually(lambda: term not in project.terms_of(outline), 300)
    return project.description(outline)


def counts(project, name="result.json"):
    return json.loads(project.files()[name])["counts"]


def served(project):
    return watching(project.app.environment, "--project", project.id)


def test_a_term_brings_the_score_and_the_dots_and_corrections_bring_a_new_score(project):
    member = project.member
    with served(project):
        outline = project.draw(member, TUMOR, "Score ER")
        said = answered(project, outline, "Score ER")

        assert project.terms_of(outline) == {"Scored ER"}
        assert said.startswith("<p><strong>Allred:</strong> ER positive: ")
        assert "request" not in said
        layers = project.app.listed(f"project/{project.id}/defaultlayer.json")
        assert [layer["user"] for layer in layers] == [project.app.id] * project.app.signs_path
        assert next(iter(project.properties())) == next(iter(project.properties(outline))) == "Allred score"
        nuclei, singles = tumor_nuclei(project.files()["cells.csv.gz"]), project.layer("Point")
        assert project.graded_dots() == nuclei
        assert 500 < len(singles) <= 1000 < len(nuclei)
        fields = shapely.union_all(
            [field.geometry.envelope for field in project.layer("LineString") if not field.terms]
        )
        assert all(fields.contains(dot.geometry) for dot in singles)
        assert not any(fields.intersects(group.geometry) for group in project.layer("MultiPoint"))

        automatic = counts(project)
        project.relabel(member, next(dot for dot in singles if dot.terms == {NEGATIVE}), STRONG)
        project.restrict()
        grouped = next(group for group in project.layer("MultiPoint") if group.terms == {NEGATIVE})
        project.draw(member, shapely.affinity.translate(grouped.geometry.geoms[0], 2), STRONG)
        project.give(member, outline, "Rescore")
        said = answered(project, outline, "Rescore")

        corrected = automatic | {"N": automatic["N"] - 2, "S": automatic["S"] + 2}
        assert counts(project, "corrected-result.json") == corrected
        assert said.startswith("<p><strong>Allred (corrected):</strong> ER positive: ")
        assert "2 relabelled, 0 added, 0 deleted" in said
        assert project.terms_of(outline) == {"Scored ER"}
        properties = project.properties()
        assert next(iter(properties)) == "Allred score (corrected)"
        assert (len(properties), len(project.files())) == (13, 5)
        assert max(len(key + value) for key, value in properties.items()) <= 42

        area = grouped.geometry.geoms[1].buffer(60, quad_segs=2).intersection(TUMOR)
        editing = project.draw(member, shapely.set_precision(area, 1), "Edit dots")
        before = project.graded_dots()
        assert "dots in this outline are single points" in answered(project, editing, "Edit dots")
        assert project.graded_dots() == before
        assert not any(editing.geometry.intersects(group.geometry) for group in project.layer("MultiPoint"))
        assert project.terms_of(editing) == {"Request done"}


def tumor_lines(project):
    return [line for line in project.layer("LineString") if line.terms == {"Counted as tumor"}]


@pytest.mark.full
def test_a_rescore_follows_new_outlines_and_a_pathologist_has_the_last_word(project):
    member, stroma, fold = project.member, shapely.box(40, 40, 260, 260), shapely.box(400, 40, 580, 200)
    with served(project):
        outline = project.draw(member, SMALL, "Score ER")
        answered(project, outline, "Score ER")
        lines = tumor_lines(project)
        assert shapely.union_all([line.geometry for line in lines]).convex_hull.contains(stroma.centroid)
        kept = next(
            d for d in project.layer("Point") if d.terms == {NEGATIVE} and stroma.contains(d.geometry)
        )
        project.relabel(member, kept, STRONG)
        project.draw(member, stroma, "Stroma example")
        project.draw(member, fold, "Exclude")
        project.give(member, outline, "Rescore")
        assert "Rescored with Stroma example" in answered(project, outline, "Rescore")

        assert [dot.id for dot in project.layer("Point") if (stroma | fold).contains(dot.geometry)] == [
            kept.id
        ]
        assert sum(counts(project, "corrected-result.json").values()) == len(project.graded_dots())
        assert {line.id for line in tumor_lines(project)} - {line.id for line in lines}
        assert f"/project/{project.id}/image/{project.image}" in project.files()["report.html"].decode()

        project.describe(member, outline, "<p>5% weak. Mostly cytoplasm</p>")
        project.give(member, outline, "Own score")
        assert f"entered by {member.username}" in answered(project, outline, "Own score")
        values = project.properties(outline)
        assert (values["Allred score (corrected)"], values["Allred override (corrected)"]) == (
            "3",
            "Own score",
        )
        project.give(member, outline, "Undo override")
        assert "no longer holds" in answered(project, outline, "Undo override")
        assert "Allred override (corrected)" not in project.properties()


@pytest.mark.full
def test_a_refusal_is_lifted_in_the_viewer(project):
    with served(project):
        outline = project.draw(project.member, shapely.box(50, 50, 300, 250), "Score ER")
        assert "ER indeterminate" in answered(project, outline, "Score ER")
        project.give(project.member, outline, "Lift refusal")
        assert f"lifted by {project.member.username}" in answered(project, outline, "Lift refusal")
    values = project.properties()
    assert (values["Receptor status (corrected)"], values["Receptor status"]) == ("Positive", "Indeterminate")


@pytest.mark.full
def test_two_people_ask_at_once_and_a_bad_request_is_answered_too(project):
    other = shapely.affinity.translate(SMALL, 800, 500)
    with served(project):
        point = project.draw(project.member, shapely.Point(700, 700), "Score PR")
        first = project.draw(project.member, SMALL, "Score PR")
        second = project.draw(project.admin, other, "Score PR")

        assert "Give the term to a closed outline" in answered(project, point, "Score PR")
        for outline in first, second:
            answered(project, outline, "Score PR")
        for outline in first, second:
            assert project.terms_of(outline) == {"Scored PR"}
            assert "All 2 outlines together: PR positive" in project.description(outline)
        assert project.terms_of(point) == {"Request failed"}
        assert project.graded_dots() == tumor_nuclei(project.files()["cells.csv.gz"])


@pytest.mark.full
def test_a_service_that_is_killed_during_the_upload_finishes_after_a_restart(project):
    with served(project) as service:
        outline = project.draw(project.member, TUMOR, "Score ER")
        eventually(lambda: project.layer("MultiPoint"))
        service.kill()
        service.wait()
    with served(project):
        assert "stored" not in answered(project, outline, "Score ER")
    assert project.graded_dots() == tumor_nuclei(project.files()["cells.csv.gz"])


def test_the_command_line_gives_the_result_of_the_file_and_a_rerun_spares_peoples_work(project, slide_file):
    outline = project.draw(project.member, SMALL)
    run(project, "score", "--layer", project.member.username)

    Path("tumor.top-left.wkt").write_text(SMALL.wkt)
    subprocess.run(command("score", slide_file, "--roi", "tumor.top-left.wkt", "--out", "."), check=True)
    table = Path(slide_file.name, "cells.csv").read_text().replace("Region", f"Region {outline.id}")
    assert gzip.decompress(project.files()["cells.csv.gz"]).decode() == table

    two_terms = next(d for d in project.layer("Point") if d.geometry.y > 400 and d.terms == {NEGATIVE})
    project.give(project.member, two_terms, STRONG)
    project.add_term("Tumor")
    project.draw(project.member, shapely.box(20, 15, 620, 390), "Tumor")
    run(project, "score", "--region-term", "Tumor")

    nuclei = tumor_nuclei(project.files()["cells.csv.gz"])
    kept = (*shapely.get_coordinates(two_terms.geometry).round(2)[0], "NS")
    assert project.graded_dots() == sorted([*nuclei, kept])
    assert "1 edited or new dots lie outside" in run(project, "rescore")
    assert counts(project, "corrected-result.json") == counts(project)


@pytest.mark.full
def test_a_researchers_points_are_compared_with_the_result(project):
    project.add_term("Tumor")
    project.draw(project.member, SMALL, "Tumor")
    run(project, "score", "--region-term", "Tumor", "--all-nuclei")
    field = shapely.box(100, 100, 300, 260)
    project.draw(project.member, field)
    truth = [dot for dot in project.layer("Point") if field.intersects(dot.geometry)][2:]
    for dot in truth:
        project.draw(project.member, dot.geometry, *dot.terms)

    words = "--layer", project.member.username, "--json", "--upload-disagreements"
    detection = json.loads(run(project, "compare", *words))["pooled"]["detection"]

    assert (detection["true_positives"], detection["false_positives"]) == (len(truth), 2)
    terms = Counter(term for dot in project.layer("Point") for term in dot.terms)
    assert terms["Disagreement: false detection"] == 2
