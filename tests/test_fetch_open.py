"""The open services, served from loopback in their real formats."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr

import wfcast
from tests.loopback import fixtures, open_services
from tests.loopback.fixtures import AUGUST, BOX, contents, layer, world_of
from tests.loopback.world import GRIDMET, random_fires, truth
from wfcast import WfcastError
from wfcast.cube.workspace import Workspace
from wfcast.days import to_date, today
from wfcast.geo.cells import cell_centres, to_grid_crs
from wfcast.sources import supply
from wfcast.sources.open.firms import feed_days
from wfcast.sources.open.outlines import find_region

serve = fixtures.serve

RECENT = range(today() - 40, today() + 1)
FIRES = {"source": "open", "layers": "fires"}


@pytest.mark.parametrize(
    ("region", "box", "feed"),
    [
        (",".join(map(str, BOX)), BOX, "USA_contiguous_and_Hawaii"),
        ("portugal", (-8.8, 39.2, -7.7, 40.8), "Europe"),
        ("130,-14,131,-13", (130, -14, 131, -13), "Global"),
    ],
)
def test_two_commands_give_todays_forecast_anywhere(serve, cli, region, box, feed):
    server = serve(world_of(RECENT, box))
    assert "FIRMS_MAP_KEY" in cli("fetch", "--region", region, "--source", "open", "--layers", "fires").stderr
    assert [path.endswith(f"_{feed}_7d.csv") for path, *_ in server.data_requests() if "firms" in path] == [
        True
    ] * 3
    server.log.clear()
    cli("fetch", "--layers", "fires")
    assert server.log == []
    cli("predict")
    assert server.data_requests() == []
    with rasterio.open(next(Path().rglob(f"fire_probability_{to_date(feed_days().stop)}.tif"))) as forecast:
        assert (
            forecast.tags()["fire_satellites"] == "NOAA-20, NOAA-21"
            and forecast.read(1, masked=True).max() > 0.1
        )
    assert Workspace.open().fires().records().num_rows == 4 * 6 * len(feed_days())


@pytest.mark.parametrize(
    "page", [b"<html><h1>Down for maintenance</h1></html>", b"", b"latitude,longitude\n", "cut", 503]
)
def test_an_error_page_is_an_error_and_never_zero_fires(serve, page):
    server = serve(world_of(RECENT))
    server.fault = lambda path, _: page if "J1_VIIRS" in path else None
    with pytest.raises(WfcastError, match="FIRMS NOAA-20 feed"):
        wfcast.fetch(BOX, **FIRES)
    workspace = Workspace.open()
    assert workspace.fires().coverage.of("viirs").satellite_counts(feed_days(), workspace.grid).max() == 1
    supply.ensure(workspace, None)  # a forecast goes on with the other satellite

    server.fault = lambda *_: None
    assert list(wfcast.fetch(**FIRES).requests) == ["FIRMS NOAA-20 feed"]
    wfcast.fetch(BOX, workspace="clean", **FIRES)
    np.testing.assert_equal(contents(None, RECENT), contents("clean", RECENT))


def test_a_feed_that_stopped_or_is_empty_covers_nothing_after(serve):
    world = world_of(RECENT)
    stopped = world.fires.query(f"satellite == 'NOAA-20' and day <= {today() - 4}")
    serve(replace(world, fires=stopped))
    result = wfcast.fetch(BOX, **FIRES)
    assert result.fire_days == {"viirs": list(range(today() - 7, today() - 4)), "modis": []}


def test_a_real_feed_is_read_as_it_is_published(data):
    from wfcast.sources.open.firms import STREAMS, read_detections

    path = next((data / "fires/train/us-2025").glob("*.csv"))
    assert len(read_detections(path.read_bytes(), STREAMS[2])) == len(pd.read_csv(path))
    with pytest.raises(WfcastError, match="cut short"):
        read_detections(path.read_bytes()[:5030], STREAMS[2])


def test_yearly_files_cover_their_own_countries_only(serve):
    border = (-116.5, 32.55, -115.8, 33)
    days = range(AUGUST - 10, AUGUST + 10)
    server = serve(world_of(days, border))
    server.fault = lambda path, _: 404 if "Mexico" in path else None
    result = wfcast.fetch(border, **FIRES, sensor="viirs", start="2020-08-01", end="2020-08-05")
    assert result.fire_days == {"viirs": list(range(AUGUST, AUGUST + 5))}
    workspace = Workspace.open()
    satellites = workspace.fires().coverage.satellite_counts(range(AUGUST, AUGUST + 1), workspace.grid)[0]
    x, y = cell_centres(workspace.grid)
    for lat, count in ((32.7, 2), (32.3, 0)):
        at = to_grid_crs(-116, lat, workspace.grid)
        assert satellites.flat[np.hypot(x - at[0], y - at[1]).argmin()] == count

    server.log.clear()
    supply.ensure(workspace, days)  # the whole year was kept
    assert server.log == [] and workspace.fires().records().num_rows == 2 * 6 * len(days)


def test_the_api_fills_the_month_and_its_key_stays_secret(serve, cli, monkeypatch):
    server = serve(world_of(RECENT))
    monkeypatch.setenv("FIRMS_MAP_KEY", "wrong-key-123")
    refused = cli("fetch", "--region", "CA", "--source", "open", fails=True).output
    assert "Check FIRMS_MAP_KEY" in refused and "wrong-key-123" not in refused

    monkeypatch.setenv("FIRMS_MAP_KEY", open_services.KEY)
    server.fault = lambda path, _: "cut" if "/area/" in path else None
    with pytest.raises(WfcastError) as failure:
        wfcast.fetch(BOX, **FIRES)
    server.fault = lambda *_: None
    month = list(range(today() - 30, feed_days().stop))
    assert wfcast.fetch(**FIRES).fire_days == {"viirs": month, "modis": month}
    assert Workspace.open().fires().records().num_rows == 4 * 6 * len(month)
    assert wfcast.fetch(**FIRES).requests == {}
    written = [
        str(failure.value),
        str(wfcast.info()),
        *(path.read_text() for path in Path("wfcast-data").glob("*.json")),
    ]
    assert open_services.KEY not in "".join(written)


def test_gridmet_lands_in_the_right_cell_and_is_refreshed(serve, monkeypatch):
    server = serve(world_of(RECENT))
    day, settings = today() - 3, {"source": "open", "sensor": "modis", "start": to_date(today() - 4)}
    wfcast.fetch(BOX, **settings)
    assert wfcast.info()["layers"].keys() == {
        *("drought", "erc", "humidity", "precipitation", "temperature_max", "temperature_min"),
        *("wind_direction", "wind_speed"),
    }
    assert np.isnan(layer("erc", today() - 1)[0]).all() and wfcast.fetch(**settings).requests == {}

    def error(revision):
        (values,), lon, lat = layer("temperature_max", day)
        return np.abs(values - truth(GRIDMET["tmmx"], lon, lat, day + revision))[8:-8, 8:-8].max()

    assert error(0) < 0.15
    (east, north), lon, lat = layer("wind_direction", day)
    assert (
        np.nanmedian(abs(np.degrees(np.arctan2(east, north)) % 360 - truth((200, 300), lon, lat, day))) < 0.3
    )
    server.hold(replace(server.world, revision=3))
    monkeypatch.setattr("wfcast.sources.open.gridmet.today", lambda: day + 4)
    wfcast.fetch(**settings, layers="temperature_max")
    assert error(3) < 0.15


def test_seasonal_counts_and_indices_need_no_account(serve):
    world = world_of([])
    server = serve(
        replace(
            world, fires=random_fires(range(AUGUST - 213, AUGUST + 153), BOX, sites=1, satellites=["Aqua"])
        )
    )
    server.fault = lambda path, _: b"<html>Moved</html>" if "pdo" in path else None
    settings = {"source": "open", "layers": "seasonal", "start": "2020-01-01", "end": "2020-12-31"}
    with pytest.raises(WfcastError, match="pdo is no whole index"):
        wfcast.fetch(BOX, **settings)
    server.fault = lambda *_: None
    cube = xr.open_zarr(wfcast.fetch(**settings).seasonal, consolidated=False)
    assert cube.sizes["time"] == 46 and cube.fire_count.sum() > 340 and cube.fire_count.notnull().all()
    assert len(list(Path("wfcast-data/indices").iterdir())) == 10


def test_countries_and_provinces_by_name(serve):
    server = serve(world_of([]))
    assert find_region("PRT").outline.bounds == (-9, 39, -7.5, 41)  # without the Azores
    assert find_region("andalucia").outline.bounds == (-5.5, 37.2, -2.5, 38.7)
    assert find_region("Cordoba, Argentina").name == "Córdoba, Argentina"
    with pytest.raises(WfcastError, match='"Córdoba, Argentina" or "Córdoba, Spain"'):
        find_region("Córdoba")
    assert len(server.log) == 2


def test_doctor_checks_the_open_services(serve, cli):
    server = serve(world_of(RECENT))
    assert cli("doctor", "--source", "open").stdout.count("ok ") == 14
    server.fault = lambda path, _: b"Service unavailable" if "MODIS" in path else None
    assert "FAILED FIRMS MODIS feed" in cli("doctor", "--source", "open", fails=True).stdout
