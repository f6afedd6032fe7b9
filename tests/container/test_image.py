"""The built image, as a stranger on a read-only disk. `make container-test` builds it and runs these."""

import json
import os
import re
import signal
import subprocess
import threading
from pathlib import Path
from zipfile import ZipFile

import pytest

from allred import Region, Settings, analyze
from allred.app_engine.archive import write_bundle
from allred.display import counts_text
from allred.settings import MethodName
from tests.app_engine import engine
from tests.container.image import Image
from tests.cytomine.lab import OUTLINE, Lab, synthetic
from tests.standin import router

pytestmark = pytest.mark.full
PYTHON = ["/opt/allred/bin/python", "-I"]
IS_CUDA = os.environ.get("CUDA") == "1"


@pytest.fixture(scope="module")
def image():
    if not (folder := os.environ.get("ALLRED_BUILT_IMAGE")):
        pytest.skip("needs the image that `make container-test` builds")
    return Image(Path(folder))


@pytest.fixture
def folder(tmp_path):
    def make(name):
        (path := tmp_path / name).mkdir()
        path.chmod(0o777)
        return path

    return make


def test_the_container_is_as_strict_as_these_tests_say(image):
    probe = "import os; print(os.getuid(), os.getcwd()); open('/tmp/x', 'w')"
    done = image.run("-c", probe, entrypoint=PYTHON, cwd="/usr")
    assert done.stdout.split() == ["4321", "/usr"]
    assert "Read-only file system" in done.stderr
    assert re.findall(r"(\w+):", Path("/proc/net/dev").read_text()) == ["lo"]


def test_torch_is_there_only_for_cuda_and_the_cpu_image_is_under_1_5_gb(image):
    has_torch = image.run("-c", "import torch, safetensors", entrypoint=PYTHON).returncode == 0
    assert has_torch == IS_CUDA
    assert has_torch or image.tar.stat().st_size < 1.5e9


def test_every_package_has_its_pinned_version(image):
    def pins(text):
        return set(re.findall(r"^[\w-]+==[^\s+]+", text.lower().replace("_", "-"), re.MULTILINE))

    installed = pins(image.run("-m", "pip", "freeze", entrypoint=PYTHON).stdout)
    pinned = pins((engine.ROOT / "container" / "requirements.txt").read_text())
    assert installed >= pinned if IS_CUDA else installed == pinned


def test_nothing_is_compiled_at_start(image):
    modules = "import allred.cytomine.job, allred.cytomine.actions.score, allred.app_engine.task"
    modules += ", onnxruntime, jinja2"
    done = image.run("-v", "-c", modules, entrypoint=PYTHON)
    sources = re.findall(r"^# code object from '?(.+?)'?$", done.stderr, re.MULTILINE)
    assert done.returncode == 0 and len(sources) > 300
    assert [source for source in sources if not source.endswith(".pyc")] == []


@pytest.mark.parametrize("leading_words", [True, False])
def test_the_job_scores_a_slide_whatever_the_home_folder_holds(image, folder, leading_words):
    home = folder("home")
    for place in home, home / ".local/lib/python3.11/site-packages":
        place.mkdir(parents=True, exist_ok=True)
        (place / "numpy.py").write_text("raise SystemExit('this is the numpy of the host')")
    with Lab("grails") as lab:
        slide, _ = lab.add_outlined()
        user = lab.add_job(lab.manager)
        arguments = router.arguments(lab, user, images=[slide], all_nuclei=True)
        assert arguments[:2] == ["python", "run.py"]
        done = image.run(
            *arguments[0 if leading_words else 2 :],
            cwd="/home",
            mounts={"/home": (home, "ro")},
            environment={"HOME": "/home", "PYTHONPATH": "/home"},
        )

        assert (done.returncode, user.job["status"]) == (0, 3), done.stdout + done.stderr
        assert "telemetry" not in done.stderr
        local = analyze(synthetic(), [Region(OUTLINE)], Settings(all_nuclei=True))
        assert lab.properties_of(slide)["Allred score"] == str(local.allred.total)
        assert lab.graded_dots(slide, user) == lab.tumor_nuclei(slide)
        assert len(lab.dots(slide, user)) == local.counts.total


def test_a_stop_signal_reaches_the_job(image):
    reading, released = threading.Event(), threading.Event()

    def hold_windows(request, serve):
        if "/window-" in request.path:
            reading.set()
            released.wait(60)
        return serve()

    with Lab("grails") as lab:
        slide, _ = lab.add_outlined()
        user, lab.intercept = lab.add_job(lab.manager), hold_windows
        with subprocess.Popen(image.command(*router.arguments(lab, user, images=[slide]))) as job:
            assert reading.wait(120)
            job.send_signal(signal.SIGTERM)
            released.set()
        assert (job.returncode, user.job["status"]) == (1, 4)


@pytest.mark.parametrize("method", MethodName)
def test_the_task_scores_with_each_method(image, folder, tmp_path, method):
    inputs, outputs, slide = folder("inputs"), folder("outputs"), synthetic()
    file = slide.save(tmp_path / "slide.tif")
    outline = engine.y_up(OUTLINE, slide.height_px)
    engine.provide(inputs, image=file, include=outline)
    engine.write(inputs, method=method, score_all_nuclei=True)
    places = engine.DESCRIPTOR["configuration"]
    mounts = {places["input_folder"]: (inputs, "ro"), places["output_folder"]: (outputs, "rw")}

    done = image.run(user=image.config["User"], mounts=mounts)

    assert done.returncode == 0, done.stderr
    local = analyze(file, [Region(OUTLINE)], Settings(method=method, all_nuclei=True))
    given = engine.collect(outputs)
    assert given["cell_counts"] == counts_text(local.counts)
    assert f"Method: {method}, model {local.run.model_hash}" in done.stdout


def test_the_command_line_reads_a_scanner_file(image, folder, data):
    out = folder("out")
    mounts = {"/slides": (data / "slides", "ro"), "/out": (out, "rw")}
    done = image.run("allred", "score", "/slides/OS-2-ndpi.ome.tif", "--out", "/out", mounts=mounts)
    assert done.returncode == 0, done.stderr
    assert json.loads((out / "OS-2-ndpi.ome.tif" / "result.json").read_text())["status"] == "positive"


def test_the_saved_image_makes_a_bundle(image, tmp_path):
    bundle = write_bundle(engine.ROOT / "descriptor.yml", image.tar, tmp_path)
    with ZipFile(bundle) as archive:
        assert archive.infolist()[1].file_size == image.tar.stat().st_size
    bundle.unlink()
