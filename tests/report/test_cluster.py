import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from allred.demo import draw_slide
from tests.report.results import allred_command, run_allred

pytestmark = pytest.mark.full
distributed = pytest.importorskip("distributed")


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
            assert (remote / image.name / name).read_bytes() == (local / image.name / name).read_bytes()


def test_an_absent_scheduler_is_a_clear_error(image_at, out, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "1s")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        done = run_allred("score", image_at("a.tif"), "--out", out, "--scheduler", address)
    assert done.returncode == 1
    assert f"No Dask scheduler answers at {address}" in done.stderr
    assert "Traceback" not in done.stderr
