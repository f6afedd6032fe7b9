"""descriptor.yml and the bundle, against what the App Engine's loader and Cytomine's core demand."""

import io
import json
import re
import subprocess
import sys
import tarfile
from zipfile import ZipFile

import jsonschema
import msgspec
import pytest
import yaml

from allred import __version__
from allred.app_engine.inputs import IMAGE, OUTLINES, Choices
from allred.display import status_text
from allred.scoring import Status
from allred.settings import Marker
from tests.app_engine.engine import COLUMN_CHARACTERS, DESCRIPTOR, ROOT

INPUTS, OUTPUTS = DESCRIPTOR["inputs"], DESCRIPTOR["outputs"]
NAME = f"{DESCRIPTOR['namespace']}-{__version__}"


def bundle(*words, cwd=ROOT):
    command = [sys.executable, "-m", "allred", "bundle", *words]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


def save(path, tags=("allred:latest",), first="application/vnd.oci.image.manifest.v1+json"):
    """The two lists that `docker save` writes."""
    lists = {"index.json": {"manifests": [{"mediaType": first}]}, "manifest.json": [{"RepoTags": tags}]}
    with tarfile.open(path, "w") as archive:
        for name, content in lists.items():
            member, text = tarfile.TarInfo(name), json.dumps(content).encode()
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))
    return path


@pytest.fixture
def saved_image(tmp_path):
    return save(tmp_path / "saved.tar")


def test_the_descriptor_fits_the_engines_schema(shared):
    schema = json.loads((shared / "reference" / "app-engine-task.schema.json").read_text())
    validator = jsonschema.Draft201909Validator(schema, format_checker=jsonschema.FormatChecker())
    validator.validate(DESCRIPTOR)
    assert not validator.is_valid(DESCRIPTOR | {"outputs": {"x": {"description": "", "type": "colour"}}})


def test_the_descriptor_meets_the_loaders_unwritten_rules():
    configuration = DESCRIPTOR["configuration"]
    assert DESCRIPTOR["name_short"] and configuration["input_folder"] and configuration["output_folder"]
    assert all(each["display_name"] for each in (*INPUTS.values(), *OUTPUTS.values()))
    described = DESCRIPTOR, *INPUTS.values(), *OUTPUTS.values()
    assert all(0 < len(each["description"]) <= COLUMN_CHARACTERS for each in described)
    # The tar's name is split at its first hyphen, and becomes a Docker name and tag.
    assert re.fullmatch(r"[a-z0-9]+(\.[a-z0-9]+)+", DESCRIPTOR["namespace"])
    assert (DESCRIPTOR["version"], configuration["image"]["file"]) == (__version__, f"/{NAME}.tar")
    # Parameters are found by name alone, in any letter case.
    assert len({key.lower() for key in (*INPUTS, *OUTPUTS)}) == len(INPUTS) + len(OUTPUTS)
    # A crop needs exactly one geometry output derived from it.
    [dots] = [each for each in OUTPUTS.values() if "geometry" in str(each["type"]) or "dependencies" in each]
    assert dots["type"] == {"id": "geometry"}
    assert dots["dependencies"] == {"derived_from": f"inputs/{IMAGE}"}


def test_the_descriptor_declares_what_the_task_reads():
    defaults = {key: each["default"] for key, each in INPUTS.items() if "default" in each}
    assert defaults.items() <= msgspec.to_builtins(Choices()).items()
    assert len(INPUTS) <= 6
    assert INPUTS.keys() == {IMAGE, *OUTLINES, *defaults}
    assert all(INPUTS[key]["display_name"] == name for key, (name, _) in OUTLINES.items())
    assert INPUTS["marker"]["type"]["values"] == list(Marker)
    assert OUTPUTS["status"]["type"]["values"] == [*map(status_text, Status), "Failed"]


def test_the_bundle_holds_the_descriptor_and_then_the_image(saved_image, tmp_path):
    done = bundle(saved_image, "--out", tmp_path / "dist")
    [path] = (tmp_path / "dist").iterdir()
    assert (done.stdout, path.name) == (f"{path}\n", f"{NAME}.zip")
    with ZipFile(path) as archive:
        assert archive.namelist() == ["descriptor.yml", f"{NAME}.tar"]
        assert yaml.safe_load(archive.read("descriptor.yml")) == DESCRIPTOR
        assert archive.read(f"{NAME}.tar") == saved_image.read_bytes()
        # The engine streams the zip, and needs each size ahead of the content.
        assert not any(entry.flag_bits & 0b1000 for entry in archive.infolist())


def test_the_bundle_for_core_5_takes_a_slide_and_leaves_no_input_empty(saved_image, tmp_path):
    author = {key: value for key, value in DESCRIPTOR["authors"][0].items() if key != "is_contact"}
    (edited := tmp_path / "site.yml").write_text(yaml.safe_dump(DESCRIPTOR | {"authors": [author]}))
    done = bundle(saved_image, "--out", tmp_path, "--core-5", "--descriptor", edited)
    with ZipFile(done.stdout.strip()) as archive:
        task = yaml.safe_load(archive.read("descriptor.yml"))
    assert task["authors"] == [author | {"is_contact": False}]
    assert task["inputs"].keys() == {"image", "include", "marker", "pixel_size_um"}
    to_pick = {key: each["type"]["id"] for key, each in task["inputs"].items() if "default" not in each}
    assert to_pick == {"image": "wsi", "include": "geometry"}
    assert not any("optional" in each for each in task["inputs"].values())
    assert task["outputs"].keys() == OUTPUTS.keys()


def test_a_wrong_file_or_folder_gets_a_message_and_no_bundle(saved_image, tmp_path):
    tarfile.open(tmp_path / "exported.tar", "w").close()
    for image, remedy in (
        ("absent.tar", "docker save"),
        ("exported.tar", "docker save"),
        (ROOT / "Dockerfile", "docker save"),
        (save(tmp_path / "by-id.tar", tags=None), "by name"),
        (
            save(tmp_path / "attested.tar", first="application/vnd.oci.image.index.v1+json"),
            "--provenance=false",
        ),
        (saved_image, "--descriptor"),
    ):
        done = bundle(image, cwd=tmp_path)
        assert done.returncode == 1 and remedy in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "dist").exists()


def test_make_builds_the_image_without_attestations():
    plan = subprocess.run(["make", "--dry-run", "bundle"], cwd=ROOT, capture_output=True, text=True).stdout
    assert re.search(r"^docker build .*--provenance=false --sbom=false", plan, re.MULTILINE)
