"""A sick server, and a process that is stopped."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from functools import cache
from pathlib import Path

import pytest
import shapely

from allred import Region, Settings, analyze
from allred.cytomine.publish import attachments
from allred.errors import AllredError
from allred.scoring import Grade
from tests.cytomine.lab import FIGURES, KEYS, OUTLINE, QUICK_RETRIES, Lab, counts_text, synthetic
from tests.standin import PROFILES, Faults, faults, router
from tests.standin.messages import Refusal, Reply

TIMEOUT_S = 0.4
EARLIER_OUTLINE = shapely.box(0, 0, 448, 270)
WAYS = [("grails", True), ("grails-3.0", True), *((name, False) for name in PROFILES)]


@cache
def expected(outline):
    cells = analyze(synthetic(), [Region(outline)], Settings(all_nuclei=True)).cells
    return sorted(zip(cells.x_px, cells.y_px, (Grade(grade).name for grade in cells.grade), strict=True))


def counts_of(nuclei):
    return counts_text(Counter(grade for *_, grade in nuclei))


def faulty_run(seed, monkeypatch):
    """Every third run meets the dots and the score of an earlier one. Returns what was injected."""
    profile, is_job = WAYS[seed % len(WAYS)]
    with Lab(profile) as lab:
        image, outline = lab.add_outlined()
        user = lab.add_job(lab.manager) if is_job else lab.manager

        def run():
            return lab.launch(image, user=user) if is_job else lab.score(image)

        if seed % 3 == 2:
            outline.location = image.flipped(EARLIER_OUTLINE)
            run().succeeded()
            outline.location = image.flipped(OUTLINE)
        lab.intercept = injector = Faults(seed, TIMEOUT_S)
        with monkeypatch.context() as patch:
            patch.setenv("ALLRED_TIMEOUT_S", str(TIMEOUT_S))
            ran = run()
        injector.commit_late()
        lab.intercept = None

        if ran.code:
            ran.failed(".")
            assert "The program failed" not in ran.output
            assert_any_score_describes_the_dots_or_says_not(lab, image, outline)
            for saved in Path().glob("allred-unpublished-*/result.json"):
                assert counts_text(json.loads(saved.read_text())["counts"]) == counts_of(expected(OUTLINE))
            assert_complete(lab, image, outline, run())
        else:
            assert_complete(lab, image, outline, ran)
    return injector.injected + Counter(["failed" if ran.code else "succeeded"])


def assert_complete(lab, image, outline, ran):
    ran.succeeded()
    assert lab.graded_dots(image) == lab.tumor_nuclei(image) == expected(OUTLINE)
    assert set(lab.properties_of(image)) == set(lab.properties_of(outline)) - {"Allred region"} == KEYS
    assert lab.properties_of(image)["Cell counts"] == counts_of(expected(OUTLINE))
    assert lab.descriptions[image.id].count("<p>") == 1
    assert "stored" not in lab.descriptions[image.id] + lab.descriptions[outline.id]


def assert_any_score_describes_the_dots_or_says_not(lab, image, outline):
    for host in image, outline:
        values = {
            row["key"]: row["value"] for row in lab.properties.values() if row["domainIdent"] == host.id
        }
        text = lab.descriptions.get(host.id, "")
        if values.keys() & FIGURES:
            [nuclei] = [n for n in map(expected, (OUTLINE, EARLIER_OUTLINE)) if f"of {len(n)} tumour" in text]
            assert values.get("Cell counts", counts_of(nuclei)) == counts_of(nuclei)
            assert lab.graded_dots(image) == nuclei or re.search("not all (be )?stored|not be brought", text)


@pytest.mark.parametrize("seed", range(4))
def test_a_faulty_run_is_exact_or_fails_clearly(seed, monkeypatch):
    faulty_run(seed, monkeypatch)


@pytest.mark.full
def test_200_faulty_runs(monkeypatch):
    tally = Counter()
    for seed in range(200):
        print(f"seed {seed}")
        tally += faulty_run(seed, monkeypatch)
    print(dict(tally))
    assert set(tally) >= faults.KINDS
    assert tally["succeeded"] > 100
    assert tally["failed"] > 20


def is_batch(request):
    return (request.method, request.path) == ("POST", "annotation.json")


def test_a_result_is_rescued_to_a_temporary_folder_if_the_working_directory_is_full(tmp_path, monkeypatch):
    def write(contents):
        if any(path.parent.parent == tmp_path for path in contents):
            raise AllredError("Cannot write.")

    monkeypatch.setattr(attachments, "write_together", write)
    monkeypatch.setattr("tempfile.tempdir", tempfile.mkdtemp(dir=tmp_path))
    assert f"saved in {tempfile.tempdir}" in attachments.rescue_files(1, {"result.json": b"{}"})


def test_an_unreadable_tile_fails_that_image_alone(lab):
    (broken, _), (good, _) = lab.add_outlined(), lab.add_outlined()
    lab.intercept = lambda request, serve: (
        Reply(b"", 500) if f"/{broken.id}/window" in request.path else serve()
    )
    lab.launch(broken, good).failed("1 of 2 images failed", "could not be read")
    assert not lab.dots(broken)
    assert not lab.properties_of(broken)
    assert lab.graded_dots(good) == expected(OUTLINE)
    assert max(Counter(r.path for r in lab.requests if f"/{broken.id}/window" in r.path).values()) <= 6


@pytest.mark.parametrize("is_job", [True, False])
def test_a_failed_upload_is_told_beside_the_score_and_keeps_the_result(lab, is_job):
    image, _ = lab.add_outlined()
    lab.intercept = lambda r, serve: Refusal(403, "No").reply if is_batch(r) and lab.dots(image) else serve()
    if is_job:
        lab.launch(image).failed("denied permission", "this job's files")
        [kept] = [row["content"] for row in lab.job_files.values() if row["filename"].endswith("result.json")]
    else:
        lab.score(image).failed("denied permission", "allred-unpublished")
        [kept] = [path.read_text() for path in Path().glob("allred-unpublished-*/result.json")]
    assert counts_text(json.loads(kept)["counts"]) == counts_of(expected(OUTLINE))
    assert 0 < len(lab.dots(image)) < len(expected(OUTLINE))
    assert "could not all be stored. Cytomine denied" in lab.descriptions[image.id]


def signalled(lab, command, number, when, environment=()):
    """Send the signal once the server has done, but not answered, the first request that `when` picks."""
    is_reached, is_released = threading.Event(), threading.Event()

    def hold(request, serve):
        reply = serve()
        if when(request):
            is_reached.set()
            is_released.wait(60)
        return reply

    lab.intercept = hold
    environment = os.environ | QUICK_RETRIES | dict(environment)
    process = subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert is_reached.wait(120)
    lab.intercept = None
    process.send_signal(number)
    return process, is_released


def test_sigterm_fails_the_job_without_waiting_for_a_stuck_tile(lab):
    image, _ = lab.add_outlined()
    user = lab.add_job(lab.manager)
    command = router.command(lab, user, images=[image])
    process, is_released = signalled(lab, command, signal.SIGTERM, lambda request: "/window-" in request.path)
    for _ in range(600):
        if user.job["status"] == 4 or is_released.wait(0.05):
            break
    status_while_stuck = user.job["status"]
    is_released.set()
    output = process.communicate()[0]
    assert (status_while_stuck, user.job["status"], process.returncode) == (4, 4, 1)
    assert "stopped" in user.job["statusComment"]
    assert "Traceback" not in output
    assert not lab.properties_of(image)


@pytest.mark.parametrize(
    ("profile", "number"),
    [
        ("grails", signal.SIGKILL),
        pytest.param("monorepo", signal.SIGKILL, marks=pytest.mark.full),
        pytest.param("java-4", signal.SIGTERM, marks=pytest.mark.full),
    ],
)
def test_after_a_kill_during_the_upload_a_rerun_completes_without_duplicates(profile, number):
    with Lab(profile) as lab:
        image, outline = lab.add_outlined()
        user = lab.manager if lab.profile.is_java else lab.add_job(lab.manager)
        command = [
            sys.executable,
            "-m",
            "allred",
            "cytomine",
            "score",
            "--image",
            str(image.id),
            "--all-nuclei",
        ]
        if user.job:
            command = router.command(lab, user, images=[image], all_nuclei=True)
        process, is_released = signalled(lab, command, number, is_batch, lab.environment())
        output = process.communicate()[0]
        is_released.set()
        assert process.returncode
        assert ("The result is saved in" in output) == (number == signal.SIGTERM)
        assert 0 < len(lab.dots(image)) < len(expected(OUTLINE))
        assert "not all stored yet" in lab.descriptions[image.id]
        lab.command("rescore", "--image", image).failed("Score")

        assert_complete(lab, image, outline, lab.launch(image, user=user) if user.job else lab.score(image))


@pytest.mark.parametrize("path", ["annotation.json", "property.json"])
def test_a_write_that_is_committed_after_its_replacement_was_verified_is_removed(path):
    with Lab("java-5") as lab:
        image, outline = lab.add_outlined()
        held, countdown = [], None

        def commit_late(request, serve):
            nonlocal countdown
            is_last = path == "annotation.json" or b"Allred run" in request.body
            if request.method == "POST" and request.path.endswith(path) and is_last and not held:
                held.append(serve)
                return Reply(b"", 504)
            if held and countdown is None and request.method == "POST":
                countdown = 2
            elif countdown and request.method == "GET":
                countdown -= 1
                if not countdown:
                    held[0]()
            return serve()

        lab.intercept = commit_late
        assert_complete(lab, image, outline, lab.score(image))
        assert countdown == 0
