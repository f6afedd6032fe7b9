"""`allred cytomine train` on examples, loose dots, relabelled stroma and manual scores."""

import json

import pytest
import shapely

from allred import Settings, analyze
from tests.training.sets import faded
from tests.training.test_teaching import (
    assert_taught_the_pale_stain,
    assert_taught_the_right_half,
    two_tissues,
)


def trained(lab, *words):
    said = lab.command("train", "--project", lab.project, "--out", "model", *words).succeeded().stdout
    [stored] = [row for row in lab.files.values() if row["domainIdent"] == lab.project.id]
    assert stored["filename"] in said
    return said


def test_manual_scores_in_properties_teach_the_stain(lab, tmp_path):
    for seed, percent in enumerate((20, 50, 80)):
        image = lab.add_image(faded(seed, percent), f"case-{seed}.svs")
        lab.add_property(image, "Manual percent", f"{percent}%")
        lab.add_property(image, "Manual intensity", "moderate")
    lab.add_property(lab.add_image(faded(4, 0), "unread.svs"), "Ki-67 percent", "90")

    trained(lab)

    assert_taught_the_pale_stain(tmp_path / "model", unseen := faded(3, 60))
    assert analyze(unseen, settings=Settings(model=tmp_path / "model")).allred.intensity == 2
    assert len(json.loads((tmp_path / "model" / "training.json").read_text())["training_images"]) == 3


@pytest.mark.full
def test_ungraded_dots_need_no_outline(lab, tmp_path):
    terms = lab.add_term("Negative"), lab.add_term("Positive")
    for seed in range(3):
        image = lab.add_image(slide := faded(seed, 50), f"case-{seed}.svs")
        cells = slide.truth[slide.truth.tumor][::3]
        for x_px, y_px, grade in zip(cells.x_px, cells.y_px, cells.grade, strict=True):
            lab.draw(image, shapely.Point(x_px, y_px), terms[bool(grade)])

    trained(lab)

    assert_taught_the_pale_stain(tmp_path / "model", faded(3, 60))


@pytest.mark.full
def test_example_outlines_teach_the_tumour_call(lab, tmp_path):
    terms = {150: lab.add_term("Tumor example"), 490: lab.add_term("Stroma example")}
    for seed in range(3):
        image = lab.add_image(two_tissues(seed), f"case-{seed}.svs")
        for x_px, term in terms.items():
            lab.draw(image, shapely.Point(x_px, 190).buffer(120), term)

    assert "The new model is better" in trained(lab)
    assert_taught_the_right_half(tmp_path / "model")


@pytest.mark.full
@pytest.mark.parametrize("is_outlined", [True, False])
def test_dots_relabelled_as_stroma_teach_the_tumour_call(lab, tmp_path, is_outlined):
    stroma = lab.add_term("Stroma")
    for seed in range(3):
        image = lab.add_image(two_tissues(seed), f"case-{seed}.svs")
        if is_outlined:
            lab.draw(image, shapely.box(4, 4, 636, 380))
        lab.score(image, *([] if is_outlined else ["--all-tissue"])).succeeded()
        for dot in lab.dots(image):
            if dot.xy[0] >= 320:
                dot.terms = [stroma]

    trained(lab)

    assert_taught_the_right_half(tmp_path / "model")


def test_limits_set_by_hand_need_no_labels(lab, tmp_path):
    lab.add_image(slide := faded(0, 50))

    trained(lab, "--grade-limits", "0.05,0.1,0.2")

    assert analyze(slide, settings=Settings(model=tmp_path / "model")).run.grade_limits_od == (0.05, 0.1, 0.2)
