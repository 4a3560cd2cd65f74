"""The real Earth Engine client against the loopback server."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from odc.geo.geobox import GeoBox
from scipy.spatial import KDTree

import wfcast
from tests.loopback import fixtures, open_services
from tests.loopback.expressions import Refusal, evaluate
from tests.loopback.fixtures import AUGUST, BOX, contents, fire_cells, layer, world_of
from tests.loopback.world import ERA5_LAND, GRIDMET, LAKE, ROAD_LON, TOWN, World, inside, real_fires, truth
from wfcast import WfcastError
from wfcast.cube import assets
from wfcast.cube.assets import Band
from wfcast.cube.coverage import Status
from wfcast.cube.detections import FireHistory
from wfcast.cube.layers import LayerStore
from wfcast.cube.ledger import Ledger
from wfcast.cube.workspace import Workspace
from wfcast.days import day_number, to_date, today
from wfcast.geo.cells import cell_centres, to_grid_crs
from wfcast.geo.regions import resolve_region
from wfcast.geo.shapes import LONLAT, transformer
from wfcast.sources import supply
from wfcast.sources.earthengine.client import Account, connect
from wfcast.sources.earthengine.listing import list_images, series_steps
from wfcast.sources.earthengine.pixels import Read

serve = fixtures.serve

SUMMER = range(AUGUST - 40, AUGUST + 25)
RECENT = range(today() - 70, today())
FIRST_DAYS = {"start": "2020-08-01", "end": "2020-08-03"}


def assert_is(name, day, expected, tolerance):
    """The layer equals `expected(lon, lat)` away from the lake, and is unknown in its middle."""
    (values,), lon, lat = layer(name, day)
    clear = ~inside(np.add(LAKE, [-0.3, -0.3, 0.3, 0.3]), lon, lat)
    assert np.abs(values - expected(lon, lat))[clear].mean() < tolerance / 3, name
    assert np.abs(values - expected(lon, lat))[8:-8, 8:-8][clear[8:-8, 8:-8]].max() < tolerance, name
    assert np.isnan(values[inside(np.add(LAKE, [0.1, 0.07, -0.1, -0.07]), lon, lat)]).all(), name


def test_the_three_lines_of_the_front_door(serve, cli):
    years = supply.default_period(Workspace(Path(), None, None, "earthengine"))
    server = serve(world_of({*RECENT, *SUMMER, *range(years.start + 200, years.start + 230)}))
    cli("fetch", "--region", "CA")
    assert len(server.log) < 30 and sum(size for *_, size in server.log) < 70e6

    server.log.clear()
    result = cli("predict", "--date", "2020-08-20")
    assert "Fetching from Earth Engine what is missing of 2020-07-21..2020-08-19: VIIRS" in result.stderr
    assert all("VNP14A1" in body for _, body, _ in server.data_requests())
    with rasterio.open(next(Path().rglob("fire_probability_2020-08-20.tif"))) as forecast:
        fires = server.world.seen_by(day_number("2020-08-19"), "Suomi NPP")
        points = zip(*to_grid_crs(fires.lon, fires.lat, Workspace.open().grid), strict=True)
        assert np.median(list(forecast.sample(points))) > 0.05
        assert "VNP14A1" in forecast.tags()["fire_sources"]

    server.log.clear()
    assert "Fetching" in cli("hotspots", "--grid", "2km").stderr
    assert sum(size for *_, size in server.data_requests()) < 1e6
    with rasterio.open(next(Path().rglob("hotspots.tif"))) as hotspots:
        assert np.nanmax(hotspots.read(2)) > 5

    server.log.clear()
    cli("predict", "--date", "2020-08-20")
    assert "--offline" in cli("predict", "--date", "2020-07-10", "--offline", fails=True).stderr
    assert server.log == []


def test_values_land_in_the_right_cell_and_unit(serve):
    serve(world_of(SUMMER, missing={"IDAHO_EPSCOR/GRIDMET": {AUGUST + 1}}))
    wfcast.fetch(BOX, **FIRST_DAYS)
    bands = {"temperature_min": "tmmn", "temperature_max": "tmmx", "humidity": "sph", "wind_speed": "vs"}
    for name, band in (bands | {"erc": "erc"}).items():
        span = GRIDMET[band]
        # A shift of one 4 km cell would be off by 3% of the range.
        assert_is(
            name,
            AUGUST + 2,
            lambda lon, lat, span=span: truth(span, lon, lat, AUGUST + 2),
            np.ptp(span) / 150,
        )
        assert np.isnan(layer(name, AUGUST + 1)[0]).all()
    assert_is("precipitation", AUGUST, lambda lon, lat: np.maximum(truth((-8, 8), lon, lat, AUGUST), 0), 0.25)
    assert np.nanmin(layer("precipitation", AUGUST)[0]) == 0
    assert_is("elevation", AUGUST, lambda lon, lat: truth((0, 3000), lon, lat), 5)
    assert_is("population", AUGUST, lambda lon, lat: truth((0, 500), lon, lat), 1)

    (east, north), *_ = layer("wind_direction", AUGUST)
    assert np.abs(np.degrees(np.arctan2(east, north))).max() < 10.01 and east.min() < -0.1 < 0.1 < east.max()


def test_a_request_can_carry_hundreds_of_bands(serve):
    days = range(AUGUST, AUGUST + 100)
    serve(World(set(days)))
    workspace = Workspace.plan(None, None, 16_000, resolve_region(BOX))
    bands = tuple(Band(name, (-10, 400)) for name in GRIDMET)
    connect(Account())
    steps = tuple(series_steps(assets.GRIDMET, list_images([assets.GRIDMET], days)))
    read = Read(
        Account(), assets.GRIDMET, (Band("th", (0, 360), smooth=False), *bands), steps, workspace.grid[:4, :4]
    )
    lon, lat = transformer(str(read.grid.crs), LONLAT).transform(*cell_centres(read.grid))
    np.testing.assert_allclose(
        read.plane(read.download(), 99, bands[-1]), truth(GRIDMET["erc"], lon, lat, days[99]), atol=0.1
    )


def test_a_composite_counts_from_the_day_it_ends(serve):
    serve(world_of(SUMMER))
    wfcast.fetch(BOX, layers="ndvi,drought", start="2020-08-01", end="2020-08-12")
    # These composites start on days 201 and 209 of the year, and end on August 3 and 11.
    for day, start in (("2020-08-10", "2020-07-19"), ("2020-08-11", "2020-07-27")):
        expected = day_number(start)
        assert_is("ndvi", day_number(day), lambda lon, lat, at=expected: truth((0, 0.8), lon, lat, at), 0.006)
    assert np.isfinite(layer("ndvi", AUGUST)[0]).any() and np.isfinite(layer("drought", AUGUST)[0]).any()


@pytest.mark.parametrize("box", [(-8.6, 39.6, -7.9, 40.2), (179.6, -17, -179.7, -16.4), (25, 64, 26, 64.6)])
def test_era5_serves_outside_the_united_states(serve, box):
    serve(world_of(SUMMER, (box[0], box[1], box[0] + 0.3, box[3])))
    wfcast.fetch(box, **FIRST_DAYS)
    store = LayerStore.of(Workspace.open())
    assert {"erc", "drought"}.isdisjoint(store.names)
    assert ("GLO30" in store.steps_by("elevation", AUGUST)[0][0].source) == (box[1] > 60)
    assert Workspace.open().fires().records().num_rows > 40

    (rain,), lon, lat = layer("precipitation", AUGUST)
    known = (np.abs(np.abs(lon) - 180) > 0.3) & np.isfinite(rain)  # the test's fields jump at the date line
    true = {name: truth(span, lon, lat, AUGUST)[known] for name, span in ERA5_LAND.items()}
    assert np.median(np.abs(rain[known] - 1000 * true["total_precipitation_sum"])) < 0.1
    east, north = layer("wind_direction", AUGUST)[0][:, known]
    assert np.median(np.abs(east / north - true["u_component_of_wind_10m"] / -3)) < 0.03 and north.min() > 0
    # Tetens's formula, where the product uses Bolton's.
    celsius = true["dewpoint_temperature_2m"] - 273.15
    humidity = 0.622 * 610.78 * np.exp(17.27 * celsius / (celsius + 237.3)) / true["surface_pressure"]
    assert np.median(np.abs(layer("humidity", AUGUST)[0][0][known] / humidity - 1)) < 0.01


def test_forecasts_fill_the_latest_days_until_observations_replace_them(serve):
    server = serve(world_of(RECENT))
    period = {"start": to_date(today() - 10), "end": to_date(today() + 1)}
    result = wfcast.fetch(
        BOX, layers="temperature_max,temperature_min,precipitation,wind_speed,erc", **period
    )
    assert result.forecast_days["temperature_max"] == list(range(today() - 2, today() + 2))
    assert "erc" not in result.forecast_days
    # A past day takes its own midnight run, two days old; tomorrow takes today's.
    expected = {"temperature_min": 285.15, "temperature_max": 293.15, "precipitation": 24, "wind_speed": 5}
    for name, value in expected.items():
        assert np.nanmean(layer(name, today() - 2)[0]) == pytest.approx(value, abs=0.02)
    assert np.nanmean(layer("temperature_min", today() + 1)[0]) == pytest.approx(283.15, abs=0.02)

    lags = {"IDAHO_EPSCOR/GRIDMET": 2, "MODIS/061/MOD14A1": 5, "MODIS/061/MYD14A1": 5}
    server.hold(replace(server.world, revision=1, lags=lags))
    names = ",".join([*expected, "erc"])
    assert wfcast.fetch(layers=names, **period).forecast_days["precipitation"] == list(
        range(today() - 1, today() + 2)
    )
    wfcast.fetch(BOX, workspace="clean", layers=names, **period)
    days = range(today() - 10, today() + 2)
    np.testing.assert_equal(contents(None, days), contents("clean", days))


def test_fire_products_are_chosen_by_date_and_keep_their_detail(serve):
    server = serve(world_of(RECENT))
    wfcast.fetch(BOX, layers="fires")
    workspace = Workspace.open()
    records, spans = workspace.fires().records().to_pandas(), workspace.fires().coverage.spans
    assert {span.source.split()[2]: (span.days[0] - today(), span.days[-1] - today()) for span in spans} == {
        "NASA/LANCE/NOAA20_VIIRS/C2": (-30, -1),
        "MODIS/061/MOD14A1": (-30, -8),
        "MODIS/061/MYD14A1": (-30, -8),
        "FIRMS": (-7, -1),
    }
    for satellite, day, metres in (("NOAA-20", today() - 1, 300), ("Aqua", today() - 9, 800)):
        true, found = (
            server.world.seen_by(day, satellite),
            records.query("day == @day and satellite == @satellite"),
        )
        places = [np.transpose(to_grid_crs(t.lon, t.lat, workspace.grid)) for t in (true, found)]
        distance, nearest = KDTree(places[1]).query(places[0])
        assert len(found) == len(true) and distance.max() < metres
        np.testing.assert_allclose(found.frp.iloc[nearest], true.frp, rtol=1e-5)
    assert set(records.minute[records.sensor == "viirs"]) == {1230}


def test_todays_forecast_works_on_noaa_20_alone(serve):
    ended = dict.fromkeys(
        ("MODIS/061/MOD14A1", "MODIS/061/MYD14A1", "FIRMS", "NASA/LANCE/SNPP_VIIRS/C2"), RECENT
    )
    serve(world_of(RECENT, missing=ended))
    assert wfcast.fetch(BOX, layers="fires").fire_days["modis"] == []
    wfcast.predict()
    with rasterio.open(next(Path().rglob(f"fire_probability_{to_date(today())}.tif"))) as forecast:
        assert forecast.tags()["fire_satellites"] == "NOAA-20"


def test_unknown_is_never_no_fire(serve):
    west, cloud = (-125, 30, -121.3, 50), (-121.2, 39.8, -120.9, 40)
    absent = dict.fromkeys(("MODIS/061/MOD14A1", "MODIS/061/MYD14A1", "FIRMS"), frozenset([AUGUST + 2]))
    serve(world_of(SUMMER, missing=absent, clouds={AUGUST: cloud}, unprocessed={AUGUST + 1: west}))
    result = wfcast.fetch(BOX, layers="cloud_modis", sensor="modis", start="2020-08-01", end="2020-08-04")
    assert result.fire_days == {"modis": [AUGUST, AUGUST + 1, AUGUST + 3]}

    (hidden,), lon, lat = layer("cloud_modis", AUGUST)
    assert np.mean(hidden != inside(cloud, lon, lat)) < 0.001 < hidden.mean()
    assert not layer("cloud_modis", AUGUST + 3)[0].any()
    workspace = Workspace.open()
    satellites = workspace.fires().coverage.satellite_counts(range(AUGUST, AUGUST + 3), workspace.grid)
    assert (satellites[0] == 2).all() and not satellites[2].any()
    assert not satellites[1][lon < -121.45].any() and (satellites[1][lon > -121.15] == 2).all()


def test_a_day_ingested_before_it_ended_is_partial(serve):
    server = serve(world_of(RECENT))
    newest = server.assets["NASA/LANCE/NOAA20_VIIRS/C2"][-1].properties
    newest["system:version"] = (newest["system:time_start"] + 15 * 3_600_000) * 1000
    assert wfcast.fetch(BOX, layers="fires", sensor="viirs").fire_days["viirs"][-1] == today() - 2
    assert Workspace.open().fires().coverage.lacking(Workspace.open().outline, Status.PARTIAL) == {
        today() - 1
    }


def test_a_dry_run_tells_the_truth_and_a_repeat_requests_no_pixels(serve, cli):
    server = serve(world_of(SUMMER))
    arguments = ("fetch", "--region", ",".join(map(str, BOX)), "--start", "2020-08-01", "--end", "2020-08-05")
    *_, requests, megabytes = cli(*arguments, "--dry-run").stdout.split()
    assert server.data_requests() == [] and not Path("wfcast-data").exists()
    cli(*arguments)
    assert len(server.data_requests()) == int(requests)
    assert sum(size for *_, size in server.data_requests()) / 1e6 == pytest.approx(float(megabytes), rel=0.1)
    server.log.clear()
    assert "Nothing new" in cli(*arguments).stdout
    assert server.data_requests() == []


def test_a_command_fetches_just_the_days_and_layers_that_it_lacks(serve, caplog, monkeypatch):
    server = serve(world_of(SUMMER, missing={"NASA/VIIRS/002/VNP14A1": {AUGUST + 9}}))
    wfcast.fetch(BOX, layers="erc", sensor="viirs", **FIRST_DAYS)
    workspace = Workspace.open()
    server.log.clear()
    with caplog.at_level("INFO", "wfcast"):
        supply.ensure(workspace, range(AUGUST, AUGUST + 5), layers=["erc", "distance_to_railway"])
    assert "no distance_to_railway" in caplog.text
    asked = "".join(body for _, body, _ in server.data_requests())
    assert "GRIDMET/20200804" in asked and not any(word in asked for word in ("20200803", "tmmx", "MOD14A1"))
    assert len(LayerStore.of(workspace).periods("erc")) == 5

    supply.ensure(workspace, range(AUGUST, AUGUST + 10))  # VIIRS lacks the last day
    assert AUGUST + 9 in workspace.fires().coverage.of("modis").complete_days(workspace.outline)

    server.fault = lambda *_: 503
    with pytest.raises(WfcastError, match="--offline"):
        supply.ensure(workspace, range(AUGUST, AUGUST + 12))
    monkeypatch.setattr(Ledger, "is_current", lambda *_: False)
    supply.ensure(workspace, range(AUGUST, AUGUST + 5))
    assert "could not be refreshed" in caplog.text


def test_a_fetch_never_replaces_what_the_user_ingested(serve):
    server = serve(world_of(RECENT))
    day = today() - 5
    own = open_services.detections(server.world, "MODIS", [day], BOX, "6.1")
    Path("own.csv").write_bytes(own)
    wfcast.fetch(BOX, layers="fires", sensor="modis")
    wfcast.ingest("own.csv", covers=(-121.8, 39.3, -121.3, 40.1))
    server.hold(replace(server.world, revision=1, fires=server.world.fires[:0]))
    wfcast.fetch(layers="fires", sensor="modis")
    records = Workspace.open().fires().records().to_pandas()
    assert len(records) == own.count(b"\n") - 1 and not records.fetched.any()


def test_occurrence_layers(serve):
    serve(world_of(SUMMER))
    wfcast.fetch(BOX, layers="occurrence", sensor="modis", start="2020-08-01", end="2020-08-01")
    (forest,), lon, lat = layer("cover_forest", AUGUST)
    shares = sum(layer(f"cover_{name}", AUGUST)[0][0] for name in ("forest", "grass", "built"))
    np.testing.assert_allclose(shares, 100, rtol=1e-5)
    assert (forest[lat < 39.79] == 0).all() and ((forest > 0) & (forest < 100))[
        abs(lat - 39.8) < 0.003
    ].mean() > 0.5

    km_east = 111.2 * np.cos(np.radians(lat))
    to_town = np.hypot((lon - TOWN[0]) * km_east, (lat - TOWN[1]) * 111.2) - 2
    for name, km in (
        ("distance_to_road", abs(lon - ROAD_LON) * km_east),
        ("distance_to_settlement", to_town),
    ):
        near = inside(BOX, lon, lat)
        np.testing.assert_allclose(layer(name, AUGUST)[0][0][near] / 1000, np.clip(km, 0, 50)[near], atol=0.9)
    rise = np.hypot(750 * 2.3 * np.cos(2.3 * lon) / km_east, 600 * 3.7 * np.cos(3.7 * lat) / 111.2) / 1000
    assert np.nanmedian(abs(layer("slope", AUGUST)[0][0] - np.degrees(np.arctan(rise)))) < 0.1


def test_seasonal_layers(serve):
    new_year = day_number("2020-01-01")
    gap = dict.fromkeys(("MODIS/061/MOD14A1", "MODIS/061/MYD14A1", "FIRMS"), frozenset([new_year + 9]))
    server = serve(world_of(range(new_year - 45, new_year + 16), missing=gap))
    wfcast.fetch(BOX, layers="seasonal", start="2019-12-19", end="2019-12-31")
    cube = xr.open_zarr(
        wfcast.fetch(layers="seasonal", start="2020-01-01", end="2020-01-20").seasonal, consolidated=False
    )
    assert list(cube.time.dt.strftime("%m-%d")) == ["12-19", "12-27", "01-01", "01-09"]
    assert (cube.latitude[0], cube.longitude[0], len(cube.data_vars)) == (40.125, -121.875, 11)

    days, cell = range(new_year - 5, new_year), cube.isel(time=1, latitude=0, longitude=0)
    rain, sea = (
        np.mean([truth(span, -121.875, 40.125, day) for day in days]) for span in ((0, 10), (10, 20))
    )
    assert float(cell.tp) == pytest.approx(5 * rain, rel=0.03) and float(cell.sst) == pytest.approx(
        sea + 273.15, abs=0.02
    )
    typical = {
        "lst_day": (280, 320),
        "mslp": (1e5, 1.03e5),
        "ndvi": (0.05, 0.8),
        "ssrd": (10, 30),
        "vpd": (4, 22),
    }
    for name, (low, high) in typical.items():
        assert low < cube[name].min() < cube[name].max() < high, name

    fires = server.world.fires.query("satellite in ('Terra', 'Aqua') and day in @days")
    expected = np.histogram2d(
        -fires.lat, fires.lon, (np.arange(-40.25, -39, 0.25), np.arange(-122, -120.5, 0.25))
    )[0]
    assert np.abs(cube.fire_count[1] - expected).sum(skipna=False) <= 0.15 * len(fires)
    assert cube.fire_count[3].isnull().all()
    assert Path("wfcast-data/indices/nao.data").read_bytes() == open_services.index(None, "nao")


def test_an_asset_in_another_unit_is_refused_and_doctor_names_it(serve, cli, monkeypatch):
    july = day_number("2024-07-28")
    server = serve(world_of({*SUMMER, *range(july - 30, july)}, (-122, 39.85, -121.6, 40.2)))
    server.hold(replace(server.world, days=server.world.days | {today() - 1}))
    assert "FAILED" not in cli("doctor").stdout

    monkeypatch.setitem(GRIDMET, "tmmx", (15, 45))
    monkeypatch.delitem(ERA5_LAND, "surface_pressure")
    server.hold(server.world)
    del server.assets["USGS/SRTMGL1_003"]
    failed = {
        c["name"]: c["finding"]
        for c in json.loads(cli("doctor", "--json", fails=True).stdout)
        if not c["passed"]
    }
    assert failed.keys() == {"IDAHO_EPSCOR/GRIDMET", "ECMWF/ERA5_LAND/DAILY_AGGR", "USGS/SRTMGL1_003"}
    assert "tmmx has values outside 180..335" in failed["IDAHO_EPSCOR/GRIDMET"]
    with pytest.raises(WfcastError, match="tmmx has values outside"):
        wfcast.fetch(BOX, layers="temperature_max", **FIRST_DAYS)
    assert Workspace.open().pieces == []


def test_the_server_refuses_an_unknown_function():
    with pytest.raises(Refusal, match="Unknown algorithm"):
        evaluate(
            {"result": "0", "values": {"0": {"functionInvocationValue": {"functionName": "Image.atan"}}}}, {}
        )


@pytest.mark.parametrize(
    ("sensor", "files", "last", "settings"),
    [
        (
            "modis",
            "MODIS*_10-0*",
            "2020-10-06",
            {"missing": dict.fromkeys(("MODIS/061/MOD14A1", "MODIS/061/MYD14A1"), range(20_000))},
        ),
        ("modis", "MODIS*_10-0*", "2020-10-06", {}),
        ("viirs", "*VIIRS*", "2020-10-02", {"first_375m_day": 0}),
    ],
    ids=["FIRMS", "MOD14A1", "LANCE"],
)
def test_footprints_forecast_about_as_well_as_the_points_behind_them(
    serve, data, sensor, files, last, settings
):
    """Both forecasts are scored on the true centres. The region holds the August Complex and North Complex."""
    from sklearn.metrics import average_precision_score

    paths, box = sorted((data / "fires/test/us-2020").glob(files)), (-123.8, 38.3, -120.5, 40.7)
    days = range(day_number("2020-09-26"), day_number(last) + 1)
    serve(World(set(days), real_fires(*paths), **settings))
    wfcast.fetch(box, workspace="fetched", layers="fires", sensor=sensor, start="2020-09-26", end=last)
    wfcast.ingest(paths, workspace="ingested", region=box)

    true, dates = fire_cells("ingested", sensor, days), days[-4:]
    assert 0.8 < len(fire_cells("fetched", sensor, days)) / len(true) < 1.15
    opened = Workspace.open("ingested")
    seen = FireHistory.read(opened.fires(), sensor, opened.grid).detections
    scores = pd.DataFrame(index=["precision", "expected"])
    for name in ("fetched", "ingested"):
        wfcast.predict(
            to_date(dates[0]), until=last, workspace=name, sensor=sensor, offline=True, out=f"{name}-maps"
        )
        labels, probabilities = [], []
        for day in dates:
            with rasterio.open(f"{name}-maps/fire_probability_{to_date(day)}.tif") as forecast:
                values = forecast.read(1, masked=True)
                grid = GeoBox(forecast.shape, forecast.transform, opened.grid.crs)
            labels.append(seen.during(range(day, day + 1)).presence(grid)[~values.mask])
            probabilities.append(values.compressed())
        labels, probabilities = np.concatenate(labels), np.concatenate(probabilities)
        scores[name] = average_precision_score(labels, probabilities), probabilities.sum() / labels.sum()
    print(scores)
    assert scores.fetched.precision > {"viirs": 0.93, "modis": 0.8}[sensor] * scores.ingested.precision
    assert abs(np.log(scores.fetched.expected)) < abs(np.log(scores.ingested.expected)) + np.log(1.25)
