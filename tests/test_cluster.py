"""A real Dask scheduler and two worker processes, on loopback."""

import socket
import subprocess
import sys
import time
from pathlib import Path
from threading import Thread

import numpy as np
import pandas as pd
import pytest
from distributed import Client

import wfcast
from tests.builders import band, day, detections, ingested
from wfcast import WfcastError, parallel
from wfcast.forecast import workers


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    address = f"tcp://127.0.0.1:{free_port()}"
    quiet = ("--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    worker = ("worker", address, "--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", *quiet)
    folder = tmp_path_factory.mktemp("cluster")
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *command], cwd=folder, stderr=subprocess.DEVNULL)
        for command in (("scheduler", "--host", address, *quiet), worker, worker)
    ]
    try:
        with Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield address, client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_scores_equal_the_local_ones(cluster):
    ingested(detections())
    assert wfcast.evaluate(scheduler=cluster[0]) == wfcast.evaluate()


def test_cross_validation_and_shap_equal_the_local_ones(cluster):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        rng.uniform((-8, 37, 0, 0), (-1, 43, 1, 1), (400, 4)), columns=["lon", "lat", "dryness", "noise"]
    )
    table.assign(fire=(rng.random(400) < table.dryness).astype(int)).to_csv("cells.csv", index=False)
    settings = {"label": "fire", "trees": 8, "repeats": 1, "grid": "20km"}
    here = wfcast.occurrence("cells.csv", out="here", **settings)
    there = wfcast.occurrence("cells.csv", out="there", scheduler=cluster[0], **settings)
    assert there.metrics["spatial_cv"] == here.metrics["spatial_cv"]
    np.testing.assert_array_equal(band("there/shap.tif"), band("here/shap.tif"))


def test_forecasts_equal_the_local_ones_although_a_worker_is_killed(cluster):
    address, client, processes = cluster
    ingested(detections())

    def kill_one_mid_run():
        while not list(Path("there").glob("*.tif")):
            time.sleep(0.01)
        processes[0].kill()
        written.extend(Path("there").glob("*.tif"))

    written, killer = [], Thread(target=kill_one_mid_run, daemon=True)
    killer.start()
    there = wfcast.predict(day(1), until=day(8), chunk=128, scheduler=address, out="there")
    killer.join()
    assert len(written) < 7
    assert len(client.nthreads()) == 1
    for one, other in zip(there, wfcast.predict(day(1), until=day(8), chunk=128, out="here"), strict=True):
        np.testing.assert_allclose(band(one.path), band(other.path), atol=1e-6)


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr(parallel, "CONNECT_SECONDS", 0.2)
    with pytest.raises(WfcastError, match="No Dask scheduler answers"):
        list(parallel.run_tasks([int], f"tcp://127.0.0.1:{free_port()}"))


def test_each_gpu_is_claimed_once(monkeypatch, tmp_path):
    monkeypatch.setattr(workers, "gettempdir", lambda: tmp_path)
    assert [workers.claim(["a", "b"]) for _ in range(3)] == ["cuda:0", "cuda:1", "cpu"]
