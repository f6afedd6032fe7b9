"""The job, from the launch form to dots and properties."""

import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import shapely
from scipy.spatial import KDTree

from allred.cytomine import form, job
from allred.scoring import GRADE_COLOURS
from allred.slides.slide import Box
from tests.cytomine.lab import FIGURES, KEYS, OUTLINE, TERM_NAMES, Lab, counts_text, synthetic
from tests.standin import router


def test_real_tissue_gets_the_score_of_the_command_line(lab, data, tmp_path):
    file = data / "slides" / "OS-2-ndpi.ome.tif"
    image = lab.add_image(file)
    size = np.array([image.slide.width_px, image.slide.height_px])
    shell, hole = (
        [(0.03, 0.02), (0.97, 0.1), (0.7, 0.65), (0.1, 0.95)],
        [(0.2, 0.15), (0.5, 0.2), (0.3, 0.45)],
    )
    outline = shapely.Polygon(shell * size, [hole * size])
    lab.draw(image, outline)
    (tmp_path / "region.top-left.wkt").write_text(outline.wkt)

    lab.launch(image, all_nuclei=False, as_process=True).succeeded()
    subprocess.run(
        [sys.executable, "-m", "allred", "score", file, "--roi", "region.top-left.wkt", "--out", "."],
        check=True,
    )

    local = json.loads((tmp_path / file.name / "result.json").read_text())
    dots = lab.graded_dots(image)
    assert lab.properties_of(image)["Allred score"] == str(local["allred"]["total"])
    assert Counter(grade for *_, grade in dots) == +Counter(local["counts"])
    xy = np.array([dot[:2] for dot in dots])
    assert shapely.intersects_xy(outline, xy).all()

    # Nuclei are darker than what lies 6 µm away, which mirrored or shifted dots would not be.
    grey = image.slide.read(Box(0, 0, *size), 1).mean(axis=2)
    turns = np.exp(2j * np.pi * np.arange(12) / 12)
    ring = 6 / image.pixel_size_um * np.column_stack([turns.real, turns.imag])

    def share_on_nuclei(xy):
        def around(offsets):
            columns, rows = (xy[:, None] + offsets).astype(int).clip(0, size - 1).T
            return grey[rows, columns].mean(axis=0)

        return np.mean(around(ring / 4) < around(ring))

    assert share_on_nuclei(xy) > 0.85 > 0.65 > share_on_nuclei(xy * (1, -1) + (0, size[1]))


def test_a_launch_stores_dots_properties_files_and_a_description(job_lab):
    lab = job_lab
    image, outline = lab.add_outlined()
    ran = lab.launch(image, marker_pr=True, as_process=True).succeeded()

    result, dots = lab.result(image), lab.graded_dots(image, ran.user)
    assert dots == lab.tumor_nuclei(image)
    assert Counter(grade for *_, grade in dots) == +Counter(result["counts"])
    truth = synthetic().truth
    distances, _ = KDTree(np.column_stack([truth.x_px, truth.y_px])).query([dot[:2] for dot in dots])
    assert np.mean(distances < 5) > 0.9
    assert {term["name"]: term["color"] for term in lab.terms.values()} == {"Counted as tumor": "#C400C4"} | {
        TERM_NAMES[grade.name]: colour for grade, colour in GRADE_COLOURS.items()
    }

    properties = lab.properties_of(image)
    assert set(properties) == KEYS
    assert [properties[f"Allred {part}"] for part in ("proportion", "intensity", "score")] == [
        str(result["allred"][part]) for part in ("proportion", "intensity", "total")
    ]
    assert float(properties["Percent positive"]) == pytest.approx(result["percent_positive"], abs=0.05)
    assert int(properties["H-score"]) == round(result["h_score"])
    assert (properties["Receptor status"], properties["Cell counts"]) == (
        "Positive",
        counts_text(result["counts"]),
    )
    assert properties["Allred run"].startswith("PR, 20")
    assert all(
        words in lab.descriptions[image.id] for words in ("PR, method default", f"job {ran.user.job['id']}")
    )
    assert lab.properties_of(outline).items() >= {(key, properties[key]) for key in FIGURES}
    assert lab.files_of(image)["report.html"].lower().startswith(b"<!doctype html")
    assert f"= {properties['Allred score']}" in lab.descriptions[image.id]
    assert "PR positive" in ran.comment
    updates = [request.json for request in lab.writes() if request.path.startswith("job/")]
    assert [update["status"] for update in updates] == [2] * (len(updates) - 1) + [3]
    assert any(image.name in update["statusComment"] for update in updates[:-1])


def test_terms_choose_the_regions_to_score_to_leave_out_and_the_controls(lab):
    image, unlabelled = lab.add_outlined(synthetic(640, 480))
    colleague = lab.add_user("colleague")
    tumour, necrosis, normal = map(lab.add_term, ("Tumour", "Necrosis", "Normal"))
    left = lab.draw(image, shapely.box(0, 0, 300, 480), tumour, user=colleague)
    right = lab.draw(image, shapely.box(250, 0, 640, 300), tumour)
    excluded = lab.draw(image, shapely.box(20, 20, 120, 120), necrosis, tumour)
    control = lab.draw(image, shapely.box(400, 320, 640, 480), normal)

    lab.launch(image, region_term=tumour, exclude_term=necrosis, control_term=normal).succeeded()

    xy = [dot.xy for dot in lab.dots(image)]
    assert len(set(xy)) == len(xy) == sum(lab.result(image)["counts"].values())
    assert shapely.intersects_xy((left.geometry | right.geometry) - excluded.geometry, xy).all()
    assert lab.result(image)["control"] == "stained"
    assert lab.properties_of(control)["Allred control"] == "Stained"
    assert not lab.properties_of(control).keys() & FIGURES
    assert lab.properties_of(left)["Cell counts"] != lab.properties_of(right)["Cell counts"]
    assert lab.properties_of(unlabelled) == lab.properties_of(excluded) == {}


def test_without_a_term_only_the_launchers_bare_outlines_count(lab):
    image, outline = lab.add_outlined()
    lab.draw(image, shapely.box(300, 300, 448, 352), user=lab.add_user("colleague"))
    lab.draw(image, shapely.box(300, 300, 448, 352), lab.add_term("Teaching"))
    lab.draw(image, shapely.LineString([(0, 0), (448, 352)]))
    lab.launch(image).succeeded()
    assert [region["name"] for region in lab.result(image)["regions"]] == [f"Region {outline.id}"]


def test_a_reviewed_outline_replaces_its_original(lab):
    image, outline = lab.add_outlined()
    redrawn = lab.accept(outline)
    redrawn.location = image.flipped(shapely.box(0, 0, 448, 200))
    lab.launch(image).succeeded()
    assert max(dot.xy[1] for dot in lab.dots(image)) <= 200
    assert "Cell counts" in lab.properties_of(redrawn)


def test_one_bad_image_does_not_stop_the_others_and_all_are_checked_first(lab):
    good, _ = lab.add_outlined()
    bare = lab.add_image(synthetic(), "bare.svs")
    unsized, _ = lab.add_outlined(name="unsized.svs")
    unsized.pixel_size_um = None

    ran = lab.launch(good, bare, unsized).failed("2 of 3 images failed", "bare.svs", '"Score all tissue"')

    assert '"Pixel size (µm)"' in ran.output
    assert "--" not in ran.output
    assert ran.output.index("unsized.svs") < ran.output.index("Allred")
    assert set(lab.properties_of(good)) == KEYS
    assert not [r for r in lab.requests if r.path.endswith(".png") and f"/{good.id}/" not in r.path]

    lab.launch(bare, unsized, all_tissue=True, pixel_size_um=0.5).succeeded()
    assert "no_tumor_outlined" in [flag["code"] for flag in lab.result(bare)["flags"]]
    assert lab.result(unsized)["counts"] == lab.result(good)["counts"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"method_fauzi2022": True, "method_sarikoc2013": True}, '"Method"'),
        ({"rescore": True, "compare": True}, "both ticked"),
        ({"upload_disagreements": True}, '"Compare with manual points"'),
        ({"max_points": -5}, '"Most dots for an image" cannot be -5'),
        ({"max_points": 2.5}, '"Most dots for an image"'),
        ({"pixel_size_um": 40}, '"Pixel size (µm)"'),
        ({"region_term": 1}, "no term 1"),
        ({"model": 1}, '"Model"'),
        ({"rescore": True}, "Score it first"),
    ],
)
def test_a_fault_in_the_form_fails_the_job_before_any_work(lab, fields, words):
    image, _ = lab.add_outlined()
    lab.launch(image, **fields).failed(words)
    assert not lab.windows()
    assert all(request.path.startswith("job/") for request in lab.writes())


def test_permissions_are_checked_before_any_work(lab):
    contributor = lab.add_user("contributor")
    image, _ = lab.add_outlined(user=contributor)
    lab.launch(image, user=contributor).failed("may not create the terms", '"Term for"')
    lab.project.is_read_only = True
    lab.launch(image, user=contributor).failed("read-only")
    lab.project.is_read_only, lab.project.ontology = False, None
    lab.launch(image, user=contributor).failed("no ontology")
    assert not lab.windows()


def test_existing_terms_are_taken(lab):
    image, _ = lab.add_outlined()
    picked = {f"term_{g}": lab.add_term(f"Class {g}") for g in ("negative", "weak", "moderate", "strong")}
    ran = lab.launch(image, **picked).succeeded()
    negatives = [dot for dot in lab.dots(image, ran.user) if dot.terms == [picked["term_negative"]]]
    assert len(negatives) == lab.result(image)["counts"]["N"]
    lab.launch(image, term_weak=picked["term_weak"]).failed("four different terms")

    customary = [lab.add_term(name) for name in ("Negative", "WEAK", "moderate ", "Strong")]
    ran = lab.launch(image).succeeded()
    assert {dot.terms[0] for dot in lab.dots(image, ran.user)} <= set(customary)
    assert len(lab.terms) == 9


def test_a_second_job_replaces_the_figures_and_an_indeterminate_one_removes_them(lab):
    image, outline = lab.add_outlined()
    first = lab.launch(image).succeeded()
    dots = lab.graded_dots(image, first.user)

    lab.erase(outline)
    small = lab.draw(image, shapely.box(0, 0, 100, 100))
    second = lab.launch(image).succeeded()

    for host in image, small:
        properties = lab.properties_of(host)
        assert not properties.keys() & FIGURES
        assert properties["Receptor status"] == "Indeterminate"
        assert "ER indeterminate" in lab.descriptions[host.id]
    assert lab.result(image)["allred"] is None
    assert "indeterminate" in second.comment
    assert "positive" not in lab.descriptions[image.id]
    assert lab.graded_dots(image, first.user) == dots


def test_a_restricted_project_gets_the_scores_on_rectangles_of_the_jobs_own(job_lab):
    lab, contributor = job_lab, job_lab.add_user("contributor")
    image, outline = lab.add_outlined(user=contributor)
    lab.project.is_restricted = True
    for name in TERM_NAMES.values():
        lab.add_term(name)

    ran = lab.launch(image, user=contributor).succeeded()

    assert "restricted" in ran.comment
    assert lab.properties_of(image) == lab.properties_of(outline) == {}
    frame, holder = lab.rectangles(image, ran.user)
    assert set(lab.properties_of(frame)) == KEYS
    assert lab.graded_dots(image) == lab.tumor_nuclei(frame)
    assert holder.geometry.bounds == OUTLINE.bounds
    assert lab.properties_of(holder)["Allred region"] == f"Region {outline.id}"

    again = lab.launch(image, user=contributor, rescore=True).succeeded()
    corrected = lab.properties_of(lab.rectangles(image, again.user)[0])
    assert corrected["Allred score (corrected)"] == lab.properties_of(frame)["Allred score"]


def test_a_blinded_project_shows_no_file_name(lab):
    image, _ = lab.add_outlined(name="Surname-1961.svs")
    unsized, _ = lab.add_outlined(name="Surname-1962.svs")
    unsized.pixel_size_um, lab.project.is_blind = None, True
    ran = lab.launch(image, unsized).failed(f"Blinded image {unsized.base_image}")
    written = [ran.output, ran.comment, lab.properties, lab.descriptions, lab.files_of(image)]
    assert "Surname" not in repr(written)
    assert lab.result(image)["run"]["image"] == f"Blinded image {image.base_image}"


def test_a_persons_keys_create_the_job(lab):
    image, _ = lab.add_outlined()
    assert job.main(router.arguments(lab, lab.manager, images=[image], all_nuclei=True)) == 0
    [created] = lab.jobs.values()
    assert created["status"] == 3
    assert lab.graded_dots(image, lab.users[created["userJob"]]) == lab.tumor_nuclei(image)


def test_a_server_without_jobs_points_to_the_command_line(capsys):
    with Lab("java-5") as lab:
        assert job.main(router.arguments(lab, lab.manager, images=[1])) == 1
    assert "allred cytomine score" in capsys.readouterr().err


def test_the_descriptor_is_one_that_the_router_and_the_form_can_use(lab):
    inputs, line = router.DESCRIPTOR["inputs"], router.DESCRIPTOR["command-line"]
    assert [each["id"] for each in inputs[3:]] == list(form.Form.__struct_fields__)
    assert line.split()[2:] == [f"[{each['id'].upper()}]" for each in inputs]
    assert len(line) < 5000
    for each in inputs[5:]:
        assert each["type"] in ("Boolean", "Number") or "uri" in each, "free text would reach two shells"
        assert each["type"] != "Boolean" or each["default-value"] is False, "it could not be switched off"
        assert each["optional"] or each["id"] == "images"
    labels = {f'"{each["name"].removeprefix("Advanced: ")}"' for each in inputs}
    assert [each["name"].startswith("Advanced: ") for each in inputs[5:]].count(False) == 6
    assert {label for label in vars(form.WORDING).values() if label.startswith('"')} <= labels

    defaults = form.Launch(router.arguments(lab, lab.manager, images=[1])).form()
    assert defaults == form.Form(lab.project.id, lab.software, "1")
