"""The morning pipeline, against loopback copies of FIRMS and S3."""

import json
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import pystac
import pytest
from click import ClickException
from moto.server import ThreadedMotoServer

import wfcast
from tests.builders import day, detections, ingested
from tests.loopback import fixtures
from wfcast import WfcastError
from wfcast.days import to_date, today

serve = fixtures.serve
PIPELINE = runpy.run_path(str(Path(__file__).parents[1] / "pipelines/daily_forecast.py"))["main"]


def morning(*arguments):
    """The exit status."""
    try:
        PIPELINE(arguments, standalone_mode=False)
    except SystemExit as ending:
        return ending.code
    return 0


def valid_items(catalogue):
    root = pystac.Catalog.from_file(catalogue)
    root.validate()
    items = list(root.get_items())
    for item in items:
        # The core schema ships with pystac; an extension's would have to be downloaded.
        pystac.validation.validate_dict(item.to_dict(), extensions=[])
        assert all(Path(asset.get_absolute_href()).is_file() for asset in item.assets.values())
    return sorted(item.id for item in items)


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_CONFIG_FILE": str(tmp_path / "no-config"),
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    store = fsspec.filesystem("s3", skip_instance_cache=True, use_listings_cache=False)
    store.mkdirs("fires", exist_ok=True)
    yield store
    server.stop()


def test_a_morning_survives_one_sensors_outage_and_reaches_object_storage(serve, bucket, caplog):
    server = serve(fixtures.world_of(range(today() - 40, today() + 1)))
    server.fault = lambda path, _: b"<html>Down</html>" if "VIIRS" in path else None
    wfcast.fetch(fixtures.BOX, source="open", layers="fires", sensor="modis")
    assert morning("--out", "s3://fires/daily") == 0
    assert "without new VIIRS data" in caplog.text
    assert "without new MODIS data" not in caplog.text

    bucket.get("fires/daily/", "copy", recursive=True)
    items = valid_items("copy/catalog.json")
    assert [item[:19] for item in items] == [f"builtin-modis-lead{lead}" for lead in (1, 2, 3)]
    assert any(item.endswith(str(to_date(today()))) for item in items)
    assert bucket.info("fires/daily/report.html")["ContentType"] == "text/html"

    server.fault = lambda *_: None
    assert morning("--out", "s3://fires/daily") == 0
    assert bucket.glob("fires/daily/builtin-viirs-lead1/*.tif")


def test_overlapping_mornings_agree_and_stale_data_fails(caplog):
    ingested(detections(days=3))
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda _: morning("--out", "site"), range(2))) == [3, 3]
    assert "stale" in caplog.text
    assert len(valid_items("site/catalog.json")) == 3

    ingested(detections(days=4))
    morning("--out", "site")
    assert len(valid_items("site/catalog.json")) == 6
    yesterday = json.loads(Path(f"site/verification/{day(4)}.json").read_text())[0]
    assert (yesterday["label"], yesterday["made"]) == (day(3), "as issued")
    assert wfcast.publish("wfcast-data/forecasts", "site") == []


def test_a_morning_without_a_workspace_says_so():
    with pytest.raises(ClickException, match="no workspace"):
        morning("--out", "site")


def test_a_url_is_not_mistaken_for_a_folder_and_its_secrets_stay_out_of_errors():
    ingested(detections(days=1))
    with pytest.raises(WfcastError, match="wfcast publish"):
        wfcast.predict(out="s3://fires/daily")
    with pytest.raises(WfcastError, match="nowhere://127") as refusal:
        wfcast.publish(".", "nowhere://me:hunter2@127.0.0.1/fires?token=hunter2")
    assert "hunter2" not in str(refusal.value)
