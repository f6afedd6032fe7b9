"""The papers' methods in the job, and models trained on a person's dots."""

import io
import json
import tempfile
import zipfile

import numpy as np
import pytest
import shapely

from allred import Settings, analyze
from allred.cytomine.actions import models
from allred.methods import load_method
from allred.settings import MethodName
from tests.cytomine.lab import KEYS, TERM_NAMES, synthetic

# The shipped limits are near 0.2, 0.4 and 0.6.
THEIR_LIMITS_OD = (0.27, 0.49, 0.80)
FIELD = shapely.box(4, 4, 636, 476)


@pytest.mark.parametrize("method", [pytest.param("fauzi2022", marks=pytest.mark.full), "sarikoc2013"])
def test_a_papers_method_runs_in_the_job_under_keys_of_its_own(lab, method):
    image, _ = lab.add_outlined()
    lab.launch(image).succeeded()
    default, files = lab.properties_of(image), lab.files_of(image)

    ran = lab.launch(image, **{f"method_{method}": True}, as_process=True).succeeded()

    properties, result = lab.properties_of(image), lab.result(image, f"{method}-result.json")
    assert set(properties) == KEYS | {f"{key} ({method})" for key in KEYS}
    assert properties.items() >= default.items()
    assert lab.files_of(image)["result.json"] == files["result.json"]
    assert result["run"]["method"] == method
    assert properties[f"Allred score ({method})"] == str(result["allred"]["total"])
    assert lab.graded_dots(image, ran.user) == lab.tumor_nuclei(image, f"{method}-cells.csv.gz")


def their_dots(slide):
    """Each nucleus with the grade that a laboratory with other limits would give it."""
    cells = analyze(slide, settings=Settings(all_nuclei=True)).cells
    grades = np.array(list("NWMS"))[np.searchsorted(THEIR_LIMITS_OD, cells.dab_od, side="right")]
    rows = zip(cells.x_px, cells.y_px, grades, strict=True)
    return {(x, y): grade for x, y, grade in rows if FIELD.intersects(shapely.Point(x, y))}


def add_field(lab, seed):
    image = lab.add_image(synthetic(640, 480, seed=seed, percent_positive=80), f"case-{seed}.svs")
    lab.draw(image, FIELD)
    return image


def agreement_with_them(lab, image, user):
    theirs = their_dots(image.slide)
    return np.mean([theirs[x, y] == grade for x, y, grade in lab.graded_dots(image, user)])


@pytest.mark.full
def test_calibration_recovers_other_limits_from_manual_and_corrected_dots(lab, tmp_path):
    for name in TERM_NAMES.values():
        lab.add_term(name)
    *manual, corrected, unseen = (add_field(lab, seed) for seed in range(5))
    for image in manual:
        for xy, grade in their_dots(image.slide).items():
            lab.draw(image, shapely.Point(xy), lab.grade_term(grade))
    lab.score(corrected).succeeded()
    theirs = their_dots(corrected.slide)
    for dot in lab.dots(corrected):
        dot.terms = [lab.grade_term(theirs[dot.xy])]
    lab.score(unseen).succeeded()  # nobody checked these dots, so they teach nothing
    assert agreement_with_them(lab, unseen, lab.manager) < 0.85

    said = lab.command("train", "--project", lab.project, "--out", "model").succeeded().stdout

    record = json.loads((tmp_path / "model" / "training.json").read_text())
    assert record["training_images"] == [f"case-{n}.svs" for n in range(4)]
    assert record["after"]["grade_limits_od"] == pytest.approx(THEIR_LIMITS_OD, abs=0.03)
    assert "The new model is better" in said
    [stored] = [row for row in lab.files.values() if row["domainIdent"] == lab.project.id]
    assert stored["filename"] in said

    ran = lab.launch(unseen, model=stored["id"]).succeeded()
    assert agreement_with_them(lab, unseen, ran.user) >= 0.95
    assert record["after"]["model_hash"] in lab.descriptions[unseen.id]
    for model in stored["filename"], "model":
        lab.score(unseen, "--model", model).succeeded()
        assert lab.graded_dots(unseen, lab.manager) == lab.graded_dots(unseen, ran.user)
    lab.launch(unseen, model=stored["id"], method_sarikoc2013=True).failed(
        stored["filename"], "method default"
    )


def test_training_says_what_it_lacks(any_lab):
    lab = any_lab
    image = lab.add_image(synthetic())
    words = "train", "--project", lab.project
    lab.command(*words, user=lab.add_user("contributor")).failed("project manager")
    lab.command(*words).failed("No image has manual or corrected dots")
    lab.draw(image, shapely.Point(50, 50), lab.add_term("Weak"))
    lab.command(*words).failed("Annotate another image")
    lab.command(*words, "--method", "sarikoc2013").failed("Outline each field", "Nothing was trained")
    assert not lab.writes()


def test_an_attached_file_that_is_no_model_is_refused(lab):
    image, _ = lab.add_outlined()
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr("notes.txt", "Protocol")
    for name, content in ("protocol.pdf", b"%PDF"), ("protocol.zip", archive.getvalue()):
        lab.launch(image, model=lab.attach(lab.project, name, content)["id"]).failed(f"{name} is not a model")
    assert not lab.windows()


def test_a_picked_model_says_before_any_work_that_it_needs_a_temporary_folder(lab, monkeypatch, tmp_path):
    image, _ = lab.add_outlined()
    model = lab.attach(lab.project, "model.zip", models.packed(load_method(MethodName.DEFAULT, None).model))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    lab.launch(image, model=model["id"]).failed("temporary folder", "TMPDIR")
    assert not lab.windows()
    lab.launch(image).succeeded()
