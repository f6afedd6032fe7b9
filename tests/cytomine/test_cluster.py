"""A project on a real Dask scheduler and workers, on loopback."""

import os
import pickle
import signal

import pytest

from allred.cytomine.actions import score
from tests.cytomine.lab import KEYS, synthetic

pytestmark = pytest.mark.full


def cluster(workers, environment):
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        env=environment,
    )


def test_workers_only_read_and_the_loss_of_one_changes_nothing(lab, monkeypatch):
    images = [lab.add_outlined(synthetic(seed=seed))[0] for seed in range(4)]
    reader = lab.add_user("reader")  # the workers' own account, to tell their requests from the writer's
    sent, on_cluster = [], score.on_cluster
    monkeypatch.setattr(score, "on_cluster", lambda tasks, *at: sent.append(tasks) or on_cluster(tasks, *at))

    with cluster(2, lab.environment(reader)) as running:
        victims = [worker.pid for worker in running.workers.values()]

        def kill_the_workers_once(request, serve):
            while victims and f"/{images[1].id}/window" in request.path:
                os.kill(victims.pop(), signal.SIGKILL)
            return serve()

        lab.intercept = kill_the_workers_once
        words = "score", "--project", lab.project, "--all-nuclei"
        lab.command(*words, "--scheduler", running.scheduler_address).succeeded()

    assert not victims
    assert {request.user for request in lab.writes()} == {lab.manager}
    assert {request.user for request in lab.requests if request.path.endswith(".png")} == {reader}
    assert lab.manager.private_key.encode() not in pickle.dumps(sent)
    assert all(set(lab.properties_of(image)) == KEYS for image in images)
    dots = [lab.graded_dots(image) for image in images]
    lab.command(*words).succeeded()
    assert dots == [lab.tumor_nuclei(image) for image in images]


def test_a_worker_without_keys_says_so(lab):
    image, _ = lab.add_outlined()
    with cluster(1, {"CYTOMINE_PRIVATE_KEY": ""}) as running:
        lab.score(image, "--scheduler", running.scheduler_address).failed("worker", "CYTOMINE_PRIVATE_KEY")
