"""A project's scores against manual reads that are typed as properties."""

import json

import pytest

from tests.cytomine.lab import synthetic


@pytest.fixture
def images(lab):
    """Two that are scored as positive, and one that is not scored."""
    images = [lab.add_outlined(name=f"{name}.svs")[0] for name in "abc"]
    for image in images[:2]:
        lab.score(image).succeeded()
    return images


def test_properties_are_validated_and_the_reports_come_along(lab, images, tmp_path):
    a, b, c = images
    command = "validate", "--project", lab.project, "--out", "v"
    lab.command(*command).failed("no manual reads", "Manual percent")  # the app's own properties are none
    percent = lab.result(a)["percent_positive"]
    for image, key, value in [
        (a, "Manual percent", f"{round(percent)},0"),
        (a, "Scanner", "GT450"),
        (b, "manual  PERCENT", "<1%"),
        (b, "Allred score (manual)", "1+1"),
        (c, "Manual status", "positive"),
    ]:
        lab.add_property(image, key, value)
    writes = len(lab.writes())

    said = lab.command(*command).succeeded().stdout

    found = json.loads((tmp_path / "v/validation.json").read_text())
    [group] = found["groups"]
    assert group["setups"][0]["model_hash"] == lab.result(a)["run"]["model_hash"]
    assert (group["overall"]["count"], group["overall"]["of"], group["allred"]["cases"]) == (1, 2, 1)
    assert group["percent"]["bias"] == pytest.approx((2 * percent - round(percent) - 0.5) / 2)
    [discordant] = group["discordant"]
    assert discordant["case"] == "b.svs"
    assert (tmp_path / "v" / discordant["reports"][0]).read_bytes() == lab.files_of(b)["report.html"]
    assert "Manual reads with no result: c.svs" in said
    assert len(lab.writes()) == writes

    lab.add_property(a, "Manual percent", "0")
    lab.command(*command).failed("a.svs, property 'Manual percent'", "contradicts")


@pytest.mark.full
def test_a_correction_is_named_and_not_taken_for_the_apps_reading(lab, tmp_path):
    image, _ = lab.add_outlined(synthetic(), "secret.svs")
    lab.score(image).succeeded()
    for dot in lab.dots(image):
        dot.terms = [lab.grade_term("N")]
    lab.command("rescore", "--image", image).succeeded()
    lab.add_property(image, "ER status", "negative")
    lab.project.is_blind = True

    said = lab.command("validate", "--image", image, "--out", "v").succeeded().stdout

    [group] = json.loads((tmp_path / "v/validation.json").read_text())["groups"]
    assert group["table"]["negative"]["positive"] == 1
    assert "A person corrected or overrode 1" in said
    assert "secret" not in (tmp_path / "v/validation.html").read_text()


@pytest.mark.full
def test_the_job_keeps_the_page(lab, images):
    lab.add_property(images[0], "Manual Allred", "0")
    ran = lab.launch(*images, validate=True).succeeded()
    assert "validation.html is among this job's files" in ran.comment
    assert "Discordant        a.svs" in ran.output
    lab.launch(*images, validate=True, rescore=True).failed("Untick")
