"""Credentials, a service that misbehaves, and a process that dies."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import wfcast
from tests.loopback import fixtures
from tests.loopback.fixtures import AUGUST, BOX, contents, world_of
from tests.loopback.server import PROJECT, TOKEN, private_key
from wfcast import WfcastError
from wfcast.cube.coverage import Status
from wfcast.cube.workspace import Workspace
from wfcast.sources import network, plans

serve = fixtures.serve

DAYS = range(AUGUST, AUGUST + 2)
SETTINGS = {"layers": "elevation,temperature_max,cloud_modis", "start": "2020-08-01", "end": "2020-08-02"}
COMMAND = [sys.executable, "-m", "wfcast", "fetch", "--region=" + ",".join(map(str, BOX))]


@pytest.fixture
def server(serve):
    return serve(world_of(DAYS))


def assert_same_as_a_clean_run(server):
    server.fault, server.most_bytes = lambda *_: None, 50_331_648
    wfcast.fetch(BOX, workspace="clean", **SETTINGS)
    np.testing.assert_equal(contents(None, DAYS), contents("clean", DAYS))


@pytest.mark.parametrize("fault", [429, 503, "hang", "cut", b"<html>Sign in to the hotel's network</html>"])
def test_a_rerun_after_a_lasting_fault_fetches_the_rest(server, fault, monkeypatch):
    monkeypatch.setattr(network, "ATTEMPTS", 2)
    tries = []

    def faulty(_, body):
        if "GRIDMET/2020" in body or ("MOD14A1" in body and "reduceRegion" in body):
            tries.append(body)
            return fault
        return None

    wfcast.fetch(BOX, **SETTINGS, dry_run=True)  # signs in, while the deadline is still long
    server.fault = faulty
    with monkeypatch.context() as short, pytest.raises(WfcastError, match="same command to resume"):
        short.setenv("WFCAST_DEADLINE", "1.5")
        wfcast.fetch(BOX, **SETTINGS)
    assert len(tries) == (2 if isinstance(fault, bytes) else 4)
    coverage, outline = Workspace.open().fires().coverage.of("modis"), Workspace.open().outline
    assert coverage.lacking(outline, Status.FAILED) == set(DAYS) and not coverage.complete_days(outline)

    server.fault = lambda *_: None
    assert len(wfcast.fetch(**SETTINGS).requests) == 2
    assert_same_as_a_clean_run(server)


def test_passing_faults_are_retried_within_one_run(server):
    tries = {}

    def flaky(path, body):
        tries[path, body] = tries.get((path, body), 0) + 1
        return {1: 429, 2: "cut", 3: 503}.get(tries[path, body]) if "compute" in path else None

    server.fault = flaky
    wfcast.fetch(BOX, **SETTINGS)
    assert_same_as_a_clean_run(server)


def test_requests_refused_for_their_size_are_split(server):
    def too_much(_, body):
        if (
            "reduceRegion" in body
            and str(DAYS.start * 86_400_000) in body
            and str(DAYS.stop * 86_400_000) in body
        ):
            return 400, "User memory limit exceeded."
        return None

    server.most_bytes, server.fault = 100_000, too_much
    result = wfcast.fetch(BOX, **SETTINGS)
    assert len(server.data_requests()) > 2 * sum(requests for requests, _ in result.requests.values())
    assert_same_as_a_clean_run(server)

    server.most_bytes = 10
    server.log.clear()
    with pytest.raises(WfcastError, match="Total request size"):
        wfcast.fetch(layers="population", start="2020-08-01", end="2020-08-02")
    assert len(server.data_requests()) < 10


def test_a_killed_fetch_resumes(server):
    reached = threading.Event()

    def stall(_, body):
        if "GRIDMET/2020" in body:
            reached.set()
            return "hang"
        return None

    server.fault = stall
    in_small_waves = "import wfcast.sources.plans as p, wfcast; p.CONCURRENCY = 2; "
    with subprocess.Popen(
        [sys.executable, "-c", f"{in_small_waves}wfcast.fetch({BOX}, **{SETTINGS})"]
    ) as process:
        assert reached.wait(60)
        process.kill()
    server.fault = lambda *_: None
    assert list(wfcast.fetch(**SETTINGS).requests) == ["IDAHO_EPSCOR/GRIDMET"]
    assert_same_as_a_clean_run(server)


def test_requests_overlap_under_one_cap(serve, monkeypatch):
    server = serve(world_of(DAYS), latency=0.1)
    monkeypatch.setattr(plans, "CONCURRENCY", 3)
    wfcast.fetch(BOX, **SETTINGS)
    assert 1 < server.peak <= 3


def test_downloads_move_to_a_cluster(server):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=1, host="127.0.0.1", protocol="tcp", processes=False, dashboard_address=None
    ) as cluster:
        wfcast.fetch(BOX, **SETTINGS, scheduler=cluster.scheduler_address)
        assert cluster.workers[0].state.executed_count == 5
    assert_same_as_a_clean_run(server)


def test_without_credentials_one_message_gives_the_steps(server):
    """The cloud metadata host, here this server, never answers, as on a laptop behind a firewall."""
    server.fault = lambda path, _: "hang" if path == "/" else None
    environment = {
        k: v for k, v in os.environ.items() if k not in ("GOOGLE_APPLICATION_CREDENTIALS", "NO_GCE_CHECK")
    }
    result = subprocess.run(COMMAND, env=environment, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1 and result.stderr.startswith("Error: No working Earth Engine credentials")
    assert "earthengine authenticate" in result.stderr and "--source open" in result.stderr
    assert not Path("wfcast-data").exists()


def test_a_users_stored_token_needs_a_project(server, monkeypatch, cli):
    import ee

    monkeypatch.setattr(ee.oauth, "TOKEN_URI", f"{server.url}/token")
    stored = Path.home() / ".config/earthengine/credentials"
    stored.parent.mkdir(parents=True)
    stored.write_text(json.dumps({"refresh_token": "the user's"}))
    with pytest.raises(WfcastError, match="needs a Cloud project"):
        wfcast.fetch(BOX, **SETTINGS)
    with pytest.raises(WfcastError, match=r"(?s)has not been used in project.*Register"):
        wfcast.fetch(BOX, **SETTINGS, project="other")
    assert "FAILED Credentials" in cli("doctor", fails=True).stdout
    wfcast.fetch(BOX, **SETTINGS, project=PROJECT)
    assert Workspace.open().account == {"project": PROJECT}
    assert any("refresh_token" in body for _, path, body, _ in server.log if path == "/token")


def test_a_service_accounts_key_is_remembered_by_its_path_alone(server):
    key = Path(os.environ["GOOGLE_APPLICATION_CREDENTIALS"]).rename("robot.json")
    for wrong, content in (
        ("absent.json", None),
        ("list.json", "[]"),
        ("text.json", "key"),
        ("empty.json", "{}"),
    ):
        if content:
            Path(wrong).write_text(content)
        with pytest.raises(WfcastError, match=wrong):
            wfcast.fetch(BOX, **SETTINGS, key_file=wrong)
    wfcast.fetch(BOX, **SETTINGS, key_file=key)
    wfcast.fetch(**SETTINGS)
    stored = b"".join(path.read_bytes() for path in Path("wfcast-data").glob("*.*"))
    assert TOKEN.encode() not in stored and private_key()[40:80].encode() not in stored


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give --region"),
        (["--region", "CA", "--layers", "wind"], "'wind' is no layer"),
        (["--region", "CA", "--start", "1999-01-01"], "begin in 2000"),
        (["--region", "CA", "--end", "2199-01-01"], "forecasts end"),
        (["--region", "CA", "--start", "2020-02-01", "--end", "2020-01-01"], "before it starts"),
        (["--region", "CA", "--layers", "seasonal", "--start", "2020-01-02", "--end", "2020-01-09"], "8-day"),
        (["--region", "Atlantis"], "not a region"),
    ],
)
def test_mistakes_name_their_remedy(server, cli, arguments, message):
    assert message in cli("fetch", *arguments, fails=True).stderr
    assert not Path("wfcast-data").exists()
