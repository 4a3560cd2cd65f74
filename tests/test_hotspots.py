"""`hotspots` as it is used: on files and workspaces, through the CLI and the API."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
import xarray as xr
from affine import Affine
from pyproj import Transformer
from rio_cogeo import cog_validate
from scipy.spatial.distance import cdist

import wfcast
from tests.test_hotspots_statistics import dense, direct
from wfcast.clustering.trends import PATTERNS
from wfcast.cube.workspace import SIMULATION, Workspace
from wfcast.days import day_number
from wfcast.sources import supply

BOX = (-121, 38, -119, 40)
WEST, EAST = (-121, 38, -120, 40), (-120, 38, -119, 40)
REGION = ",".join(map(str, BOX))
SPOT = (-120.4, 39.3)


def scattered(count, box=BOX, start="2019-01-01", days=365, seed=0, **columns):
    rng = np.random.default_rng(seed)
    day = np.r_[0, days - 1, rng.integers(0, days, count - 2)]
    fires = {
        "longitude": rng.uniform(box[0], box[2], count).round(5),
        "latitude": rng.uniform(box[1], box[3], count).round(5),
        "acq_date": np.datetime64(start) + day,
    }
    return pd.DataFrame(fires | {"satellite": "Terra"} | columns)


def around(place, count, degrees=0.07, **settings):
    lon, lat = place
    return scattered(count, (lon - degrees, lat - degrees, lon + degrees, lat + degrees), **settings)


def save(name, *tables):
    pd.concat(tables).to_csv(name, index=False)
    return name


def read(path):
    with rasterio.open(path) as raster:
        return dict(zip(raster.descriptions, raster.read(), strict=True))


def at(path, place):
    with rasterio.open(path) as raster:
        point = Transformer.from_crs(4326, raster.crs, always_xy=True).transform(*place)
        return dict(zip(raster.descriptions, next(raster.sample([point])), strict=True))


def write_raster(name, values, transform, crs):
    with rasterio.open(name, "w", "GTiff", *values.shape[::-1], 1, crs, transform, "float64") as raster:
        raster.write(values, 1)
    return name


@pytest.fixture
def planted():
    return save("fires.csv", scattered(400), around(SPOT, 50, seed=1))


def test_outputs(cli, planted):
    printed = cli("hotspots", planted, "--grid", "2km", "--region", REGION).stdout
    assert "2019-01-01..2019-12-31" in printed and str(Path("hotspots/hotspots.tif")) in printed
    assert not Path("wfcast-data").exists()
    assert cog_validate("hotspots/hotspots.tif")[0]
    bands = read("hotspots/hotspots.tif")
    assert list(bands) == ["count", "z", "p", "class"]
    assert at("hotspots/hotspots.tif", SPOT)["class"] == 3

    summary = json.loads(Path("hotspots/hotspots_summary.json").read_text())
    stated = {"unit": "events", "weights": "band", "distance_metres": 10_000, "self_weight": 1, "sides": 2}
    stated |= {"inference": "randomisation", "correction": "fdr", "total": np.nansum(bands["count"])}
    assert stated.items() <= summary.items()

    clusters = geopandas.read_file("hotspots/hotspots.gpkg", layer="clusters")
    assert clusters.is_valid.all() and clusters.to_crs(4326).geometry[0].contains(shapely.Point(SPOT))
    hot = clusters[clusters.kind == "hot"]
    assert hot.cells.sum() == summary["hot"] == (bands["class"] >= 2).sum()
    assert hot["count"].sum() == bands["count"][bands["class"] >= 2].sum()
    np.testing.assert_allclose(hot.area_km2, 4 * hot.cells, rtol=1e-3)


def test_files_and_workspace_agree_and_duplicates_count_once(planted):
    wfcast.ingest(planted, region=BOX)
    stored = wfcast.hotspots(count="records")
    assert stored.paths[0] == Path("wfcast-data/hotspots/hotspots.tif")
    given = wfcast.hotspots([planted, planted], region=BOX, count="records", out="given")
    np.testing.assert_equal(read(stored.paths[0]), read(given.paths[0]))
    part = wfcast.hotspots(region=WEST, start="2019-03-01", end="2019-06-30", count="records").summary
    fires = pd.read_csv(planted)
    wanted = (fires.acq_date.between("2019-03-01", "2019-06-30") & (fires.longitude < -120)).sum()
    assert wanted - 4 <= part["total"] <= wanted + 4  # the border runs through cells


def test_the_written_z_is_the_formula_over_the_cells_in_the_region(planted):
    ring = shapely.box(*BOX).difference(shapely.Point(-119.7, 38.7).buffer(0.4))
    geopandas.GeoSeries([ring], crs=4326).to_file("ring.gpkg")
    result = wfcast.hotspots(planted, region="ring.gpkg", grid="8km", weights="inverse", z_threshold=2)
    assert np.isnan(list(at(result.paths[0], (-119.7, 38.7)).values())).all()
    bands = read(result.paths[0])
    mask = np.isfinite(bands["count"])
    matrix = dense(cdist(np.argwhere(mask), np.argwhere(mask)), 1, "inverse", np.inf, 1)
    z = direct(bands["count"][mask].astype(float), matrix, True)
    np.testing.assert_allclose(bands["z"][mask], z, atol=1e-5)
    assert np.array_equal(bands["class"][mask] > 0, z > 2)


def test_one_large_fire_is_one_event():
    name = save("fires.csv", scattered(300), around(SPOT, 900, start="2019-08-01", days=8))
    found = {
        unit: wfcast.hotspots(name, region=BOX, count=unit, out=unit)
        for unit in ("events", "fire-days", "records")
    }
    assert (
        found["events"].summary["total"]
        <= 301
        < found["fire-days"].summary["total"]
        < found["records"].summary["total"]
    )
    assert [at(result.paths[0], SPOT)["class"] for result in found.values()] == [0, 3, 3]


@pytest.mark.parametrize(
    ("days", "detections", "count"), [(365, 60, "events"), (365, 300, "records"), (45, 150, "fire-days")]
)
def test_flares_without_a_type_column_are_no_hotspot(days, detections, count):
    flares = [around((SPOT[0] + 0.03 * n, SPOT[1]), detections, 0.001, days=days, seed=n) for n in range(5)]
    result = wfcast.hotspots(save("fires.csv", scattered(300, days=days), *flares), region=BOX, count=count)
    assert result.summary["hot"] == 0 and 285 <= result.summary["total"] <= 300


def test_a_box_of_scattered_fires_needs_no_region():
    summary = wfcast.hotspots(save("fires.csv", scattered(30_000)), count="records", grid="4km").summary
    assert summary["hot"] == summary["cold"] == 0


def test_undated_points_count_once_each(planted):
    save("places.csv", pd.read_csv(planted)[["latitude", "longitude"]])
    result = wfcast.hotspots("places.csv", region=BOX)
    assert result.summary["period"] is None and at(result.paths[0], SPOT)["class"] == 3
    assert result.summary["total"] == wfcast.hotspots(planted, region=BOX, count="records").summary["total"]


def test_perimeters_count_once_or_in_every_cell_that_they_touch():
    circles = [shapely.Point(-120.8 + 0.4 * n, 38.3 + 0.35 * n).buffer(0.05) for n in range(5)]
    geopandas.GeoDataFrame({"alarm_date": "2019-07-01"}, index=range(5), geometry=circles, crs=4326).to_file(
        "burns.gpkg"
    )
    assert wfcast.hotspots("burns.gpkg", region=BOX, covers=BOX).summary["total"] == 5
    result = wfcast.hotspots("burns.gpkg", region=BOX, covers=BOX, count="records")
    with rasterio.open(result.paths[0]) as raster:
        x, y = raster.transform @ np.indices(raster.shape)[::-1]
        cells, counts = shapely.box(x, y - 2000, x + 2000, y), raster.read(1)
        burned = geopandas.GeoSeries(circles, crs=4326).to_crs(raster.crs).union_all()
    assert np.array_equal(counts == 1, shapely.intersects(cells, burned))


@pytest.mark.parametrize(
    "extra",
    [{"start": "2020-01-01"}, {"satellite": "Aqua"}, {"satellite": "N"}],
    ids=["another year", "another satellite", "another sensor"],
)
def test_watching_one_half_more_makes_no_hotspot(extra):
    wfcast.ingest(save("all.csv", scattered(3000)), region=BOX, covers=BOX)
    wfcast.ingest(save("west.csv", scattered(3000, WEST, seed=1, **extra)), covers=WEST)
    summary = wfcast.hotspots(grid="4km", count="records").summary
    assert summary["hot"] == summary["cold"] == 0 and 2900 < summary["total"] <= 3000


def test_uncovered_places_are_nodata_and_not_cold():
    result = wfcast.hotspots(save("west.csv", scattered(5000, WEST)), region=BOX, covers=WEST, grid="4km")
    assert result.summary["hot"] == result.summary["cold"] == 0
    assert np.isnan(at(result.paths[0], (-119.5, 39))["count"])


def test_a_gap_in_the_record_does_not_split_a_fire():
    for number, start in enumerate(("2019-07-01", "2019-07-25")):
        wfcast.ingest(
            save(f"{number}.csv", around(SPOT, 40, 0.01, start=start, days=5)), region=BOX, covers=BOX
        )
    summary = wfcast.hotspots().summary
    assert (summary["total"], summary["days_left_out"]) == (1, ["2019-07-06..2019-07-24"])


def test_a_remote_workspace_is_asked_for_a_stated_period(planted, monkeypatch):
    wfcast.ingest(planted, region=BOX)
    days, asked = range(day_number("2019-02-01"), day_number("2019-12-01")), []
    monkeypatch.setattr(supply, "default_period", lambda _workspace: days)
    monkeypatch.setattr(supply, "ensure", lambda _workspace, days, **settings: asked.append((days, settings)))
    summary = wfcast.hotspots(sensor="modis", offline=True).summary
    assert asked == [(days, {"sensors": ["modis"], "offline": True})]
    assert summary["period"] == {"start": "2019-02-01", "end": "2019-11-30"}


def test_simulated_data_is_marked(cli, planted):
    wfcast.ingest(planted, region=BOX)
    replace(Workspace.open(), source=SIMULATION).save()
    assert cli("hotspots").stdout.startswith("SIMULATED DATA")
    with rasterio.open("wfcast-data/hotspots/hotspots.tif") as raster:
        assert raster.tags()["simulated"] == "True"
    assert geopandas.read_file("wfcast-data/hotspots/hotspots.gpkg").simulated.tolist()[:1] == [True]


def test_emerging_hotspots(cli):
    new, growing, gone = (-119.4, 38.4), (-119.4, 39.6), (-120.6, 38.4)
    tables = []
    for age, year in enumerate(range(2005, 2017)):
        whole = {"start": f"{year}-01-01", "seed": year}
        tables += [scattered(500, **whole), around(growing, 60 + 12 * age, 0.12, **whole)]
        tables += [around(new if year == 2016 else gone, 80, 0.12, **whole)]
    name = save("fires.csv", *tables, scattered(100, start="2017-01-01", days=60))
    printed = cli(
        "hotspots", name, "--region", REGION, "--grid", "4km", "--emerging", "year", "--json"
    ).stdout
    facts = json.loads(printed)["emerging"]
    assert (facts["reference"], facts["periods_left_out"]) == ("period", ["2017"])
    found = [
        PATTERNS[int(at("hotspots/emerging.tif", place)["pattern"]) - 1] for place in (new, growing, gone)
    ]
    assert found == ["new", "intensifying", "historical"]
    assert "new hotspot" in set(geopandas.read_file("hotspots/hotspots.gpkg", layer="emerging")["name"])
    by_year = read("hotspots/emerging_z.tif")
    assert list(by_year) == facts["periods"] == [str(year) for year in range(2005, 2017)]
    alone = wfcast.hotspots(name, region=BOX, grid="4km", start="2005-01-01", end="2005-12-31", out="alone")
    np.testing.assert_allclose(by_year["2005"], read(alone.paths[0])["z"], atol=1e-5)


def test_a_second_satellite_is_no_trend():
    def year_of(year, satellite):
        whole = {"start": f"{year}-01-01", "seed": year + 100 * len(satellite), "satellite": satellite}
        return [scattered(500, **whole), around(SPOT, 120, 0.15, **whole)]

    for satellite, years in (("Terra", range(2003, 2019)), ("Aqua", range(2011, 2019))):
        tables = [table for year in years for table in year_of(year, satellite)]
        wfcast.ingest(save(f"{satellite}.csv", *tables), region=BOX, covers=BOX)
    result = wfcast.hotspots(grid="4km", emerging="year", count="records")
    assert result.summary["emerging"]["satellites"] == ["Terra"]
    assert at(result.paths[0].with_name("emerging.tif"), SPOT)["pattern"] == PATTERNS.index("persistent") + 1


def test_a_projected_raster_keeps_its_cells_whichever_way_up():
    values = np.random.default_rng(0).normal(-20, 1, (18, 25))
    values[2, 3], values[9, 9], values[10, 10] = np.inf, np.nan, -9999
    feet = 1000 / 0.3048006096012192
    north = write_raster("north.tif", values, Affine(feet, 0, 6.5e6, 0, -feet, 2e6), "EPSG:2229")
    south = write_raster(
        "south.tif", values[::-1], Affine(feet, 0, 6.5e6, 0, feet, 2e6 - 18 * feet), "EPSG:2229"
    )
    mask = np.abs(values) < 99
    expected = np.full(values.shape, np.nan)
    expected[mask] = direct(
        values[mask], dense(cdist(np.argwhere(mask), np.argwhere(mask)), 1, "band", 3, 1), True
    )
    for name in (north, south):
        path = wfcast.hotspots(name, distance="3km").paths[0]
        np.testing.assert_allclose(read(path)["z"], expected, atol=1e-5)
        with rasterio.open(path) as raster:
            assert raster.transform.almost_equals(Affine(feet, 0, 6.5e6, 0, -feet, 2e6))
    coarse = read(wfcast.hotspots(north, grid="2km", distance="4km").paths[0])["count"]
    assert coarse.shape == (9, 13) and coarse[0, 0] == pytest.approx(values[:2, :2].mean())


@pytest.mark.parametrize("west", [-121, 239])
def test_metres_on_a_longitude_latitude_raster(west):
    values = np.random.default_rng(1).normal(-5, 1, (100, 100))
    values[33:38, 28:33] += 3
    values[70:75, 20:25] -= 3
    name = write_raster("lonlat.tif", values, Affine(0.02, 0, west, 0, -0.02, 40), "EPSG:4326")
    result = wfcast.hotspots(name, distance="5000m", region=WEST, grid="1km")
    assert result.summary["analysed"] == 5000
    hot, cold = (result.clusters[result.clusters.kind == kind].iloc[0] for kind in ("hot", "cold"))
    assert (hot.peak_lon, hot.peak_lat, cold.peak_lat) == pytest.approx((*SPOT, 38.55), abs=0.04)
    assert hot.area_km2 == pytest.approx(hot.cells * 2.22 * 1.72, rel=0.02)
    assert result.summary["hot"] < 100


def test_emerging_hotspots_of_a_cube():
    counts = np.random.default_rng(2).poisson(0.2, (78, 20, 20)).astype(float)
    counts[60:72, 3:7, 3:7] += 1
    axes = {
        "time": pd.date_range("2010", periods=78, freq="MS"),
        "lat": 40 - np.arange(20) / 10,
        "lon": np.arange(20) / 10,
    }
    xr.DataArray(counts, axes, name="fires").to_dataset().to_zarr("cube.zarr", consolidated=False)
    result = wfcast.hotspots("cube.zarr", emerging="year", distance="25km")
    assert result.summary["emerging"]["periods_left_out"] == ["2016"]
    assert result.summary["total"] == counts.sum()
    assert read("hotspots/emerging.tif")["pattern"][5, 5] == PATTERNS.index("new") + 1


@pytest.mark.parametrize(
    ("weights", "distance"), [("band", "10km"), ("inverse", None), ("inverse", "10km"), ("queen", None)]
)
def test_polygons_with_a_value(weights, distance):
    x, y = (axis.ravel() * 5000.0 for axis in np.indices((12, 12)))
    values = np.random.default_rng(3).poisson(2, 144) + 15.0 * ((x < 20_000) & (y < 20_000))
    values[100] = np.nan
    squares = shapely.box(x, y, x + 5000, y + 5000)
    geopandas.GeoDataFrame({"Z": range(144), "fires": values}, geometry=squares, crs=3310).to_file(
        "zones.gpkg"
    )
    result = wfcast.hotspots("zones.gpkg", value="Fires", weights=weights, distance=distance, grid="1km")
    features = geopandas.read_file("hotspots/hotspots.gpkg", layer="features")
    known = np.isfinite(values)
    assert features.input_Z.tolist() == np.flatnonzero(known).tolist()
    centres = np.c_[x, y][known]
    metres = 7100 if weights == "queen" else 10_000 if distance else np.inf
    expected = direct(values[known], dense(cdist(centres, centres), 5000, weights, metres, 1), True)
    np.testing.assert_allclose(features.z, expected, rtol=0, atol=1e-8)
    assert result.clusters.features[0] == (features["class"] >= 2).sum() > 8


def test_points_with_a_value_may_share_a_place():
    points = scattered(60, acres=np.random.default_rng(4).gamma(2, size=60))
    points.loc[1, ["longitude", "latitude"]] = points.loc[0, ["longitude", "latitude"]]
    wfcast.hotspots(save("points.csv", points), value="acres", distance="50km", grid="2km")
    features = geopandas.read_file("hotspots/hotspots.gpkg", layer="features")
    places = features.get_coordinates()
    expected = direct(points.acres.to_numpy(), dense(cdist(places, places), 1, "band", 50_000, 1), True)
    np.testing.assert_allclose(features.z, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "no workspace"),
        ("fires.csv --distance 5000", "not a distance"),
        ("fires.csv --distance 500m", "no neighbours"),
        ("fires.csv --distance 900km", "neighbour of every other"),
        ("fires.csv --grid 5m", "limit"),
        ("fires.csv --start 2021-01-01", "--start or --end excludes"),
        ("fires.csv --emerging year", "5 whole years"),
        ("fires.csv --weights queen", "for polygons"),
        ("fires.csv --value satellite", "'Terra'"),
        ("fires.csv --value acres", "no column"),
        ("fires.csv --self-weight nan", "--self-weight"),
        ("fires.csv --covers -130,30,-110,50 --region -118,38,-117,39", "no modis fires"),
        ("fires.csv constant.tif", "by itself"),
        ("constant.tif", "same value"),
        ("constant.tif --emerging year", "no dates"),
        ("empty.tif", "no cell with data"),
        ("zones.gpkg", "--value"),
        ("hotspots.gpkg --value z --out .", "would replace"),
    ],
)
def test_mistakes(cli, planted, arguments, message):
    for name, value in (("constant.tif", 0.1), ("empty.tif", np.nan)):
        write_raster(name, np.full((20, 20), value), Affine(1000, 0, 0, 0, -1000, 0), "EPSG:3310")
    geopandas.GeoSeries([shapely.box(*BOX)], crs=4326).to_file("zones.gpkg")
    assert message in cli("hotspots", *arguments.split(), fails=True).stderr
    assert not Path("hotspots").exists()


def test_the_default_path_imports_nothing_slow(planted):
    slow = ("torch", "xarray", "matplotlib", "libpysal", "scipy.stats", "numba")
    script = f"import sys, wfcast; wfcast.hotspots({planted!r}); print(list(set({slow}) & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_california_events_and_detections_differ(data):
    name = data / "fires/train/modis-west-2024/california_2024.csv"
    events, records = (
        read(wfcast.hotspots(name, region="CA", count=unit).paths[0])["class"] >= 2
        for unit in ("events", "records")
    )
    assert min(events.sum(), records.sum()) > 1000
    assert (events & records).sum() < 0.2 * (events | records).sum()
