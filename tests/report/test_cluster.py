import csv
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from allred.slides.synthetic import draw_slide
from tests.report.results import allred_command, run_allred
from tests.study.arrays import build_array, drawn_core

pytestmark = pytest.mark.full
distributed = pytest.importorskip("distributed")


def undated(file):
    """A page says on which day it was made, and a test may run across midnight."""
    return re.sub(rb"\d{4}-\d\d-\d\d", b"", file.read_bytes())


def test_a_cluster_that_loses_a_worker_gives_the_local_results(tmp_path):
    images = [draw_slide(1000, 800, seed=n).save(tmp_path / f"{n}.tif") for n in range(12)]
    (tmp_path / "broken.tif").write_text("no image")
    arguments = ["score", *images, tmp_path / "broken.tif", "--out"]
    local, remote = tmp_path / "local", tmp_path / "remote"
    assert run_allred(*arguments, local).returncode == 1

    with ExitStack() as stack:

        def start(command, **options):
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL, **options))
            stack.callback(process.kill)
            return process

        cluster = stack.enter_context(
            distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None)
        )
        worker = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address, "--host", "127.0.0.1"]
        worker += ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        workers = {name: start([*worker, "--name", name]) for name in ("first", "second")}
        cluster.wait_for_workers(2, timeout=120)
        command = allred_command(*arguments, remote, "--scheduler", cluster.scheduler_address)
        scoring = start(command, stdout=subprocess.PIPE, text=True)
        while scoring.poll() is None and not list(remote.glob("*/report.html")):
            time.sleep(0.005)
        busy = next(state.name for state in cluster.scheduler.workers.values() if state.processing)
        workers[busy].kill()
        assert len(list(remote.glob("*/report.html"))) < len(images)
        told, _ = scoring.communicate(timeout=240)

    assert scoring.returncode == 1
    assert "1 failed" in told
    assert (remote / "summary.csv").read_text() == (local / "summary.csv").read_text()
    for image in images:
        for name in "cells.csv", "cells.geojson", "report.html":
            assert undated(remote / image.name / name) == undated(local / image.name / name)


def test_arrays_give_the_same_patients_on_a_cluster(tmp_path):
    for marker, percents in ("ER", (80, 0, 5)), ("PR", (5, 0, 40)):
        cores = {(r, c): drawn_core(percents[c]) for r, c in [(0, 0), (0, 1), (0, 2), (1, 0), (1, 2)]}
        build_array(cores, tilt=3)[0].save(tmp_path / f"tma_{marker}.tif")
    (tmp_path / "map.csv").write_text("P1,P2,P3\nP1,P2,P3")
    arguments = ["score", *sorted(tmp_path.glob("*.tif")), "--tma-map", tmp_path / "map.csv", "--out"]
    local, remote = tmp_path / "local/out", tmp_path / "remote/out"
    assert run_allred(*arguments, local).returncode == 0
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        assert run_allred(*arguments, remote, "--scheduler", cluster.scheduler_address).returncode == 0
    patients = list(csv.DictReader((remote / "patients.csv").read_text().splitlines()))
    assert [(row["er_status"], row["pr_status"]) for row in patients] == [
        *(("positive", "positive"), ("negative", "negative"), ("low_positive", "positive"))
    ]
    for file in local.rglob("*"):
        if file.suffix in (".csv", ".html", ".jpg", ".geojson"):
            assert undated(remote / file.relative_to(local)) == undated(file)


def test_an_absent_scheduler_is_a_clear_error(image_at, out, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "1s")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        done = run_allred("score", image_at("a.tif"), "--out", out, "--scheduler", address)
    assert done.returncode == 1
    assert f"No Dask scheduler answers at {address}" in done.stderr
    assert "Traceback" not in done.stderr
