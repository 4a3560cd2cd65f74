"""How tables, rasters, vectors and layers become predictors."""

from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
import xarray as xr
from affine import Affine

import wfcast
from wfcast import WfcastError
from wfcast.days import day_number, describe, period
from wfcast.geo.regions import Region
from wfcast.products.tables import write_csv
from wfcast.sources.located import Layout
from wfcast.susceptibility.choice import Choice
from wfcast.susceptibility.from_cells import of_region
from wfcast.susceptibility.from_table import of_table
from wfcast.susceptibility.gathering import Scope
from wfcast.susceptibility.predictor_files import PredictorFiles
from wfcast.susceptibility.screening import screen
from wfcast.susceptibility.seasons import Season

CRS, LEFT, TOP, ROWS = "EPSG:3035", 3_100_000, 2_000_000, 400


def in_degrees(*shapes):
    return geopandas.GeoSeries(shapes, crs=CRS).to_crs(4326)


AREA = Region.exact("area", in_degrees(shapely.box(LEFT + 4200, TOP - 35_800, LEFT + 55_800, TOP - 4200))[0])


@pytest.fixture
def places():
    random = np.random.default_rng(0)
    x, y = LEFT + random.uniform(0, 60_000, ROWS), TOP - random.uniform(0, 40_000, ROWS)
    dry = random.normal(size=ROWS).round(3)
    return pd.DataFrame({"x": x, "y": y, "dry": dry, "fire": (dry + random.normal(size=ROWS) > 0.5) * 1})


def read(frame, tmp_path, *files, label="fire", **choice):
    frame.to_csv(tmp_path / "t.csv", index=False)
    scope = Scope(files=PredictorFiles(files), choice=Choice(**choice))
    return of_table(tmp_path / "t.csv", label, Layout(crs=CRS), scope)


def raster(name, values, cell=500, left=LEFT, crs=CRS):
    corner = Affine(cell, 0, left, 0, -cell, TOP)
    with rasterio.open(name, "w", "GTiff", *values.shape[::-1], 1, crs, corner, values.dtype) as file:
        file.write(values, 1)
    return name


def on_cells(*files, **settings):
    subject = of_region(AREA, Scope(files=PredictorFiles(files, **settings)))
    return subject.predictors, subject.x - LEFT, TOP - subject.y


def test_bookkeeping_is_no_predictor_unless_named(places, tmp_path):
    random = np.random.default_rng(1)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, ROWS), "D")
    lon = in_degrees(*shapely.points(places.x, places.y)).x
    junk = {"n": random.permutation(ROWS), "OBJECTID": 7 * np.arange(ROWS), "fireId": np.arange(ROWS) // 10}
    junk |= {"when": days, "stamp": days.strftime("%Y%m%d"), "Year": days.year, "east_km": places.x / 1000}
    junk |= {"lon_rounded": lon.round(1), "town": [f"t{n}" for n in range(ROWS)]}
    real = {name: random.random(ROWS) for name in ("wind_x", "days_since_rain", "fire_weather_index")}
    real |= {"drought_code": random.integers(0, 800, ROWS), "people": random.integers(0, 10**7, ROWS)}
    table = places.assign(**junk, **real)
    assert list(read(table, tmp_path).predictors) == ["dry", *real]
    assert list(read(table, tmp_path, features=["DRY", "year"]).predictors) == ["dry", "Year"]


@pytest.mark.parametrize(
    "leak",
    [
        lambda fire, noise: fire * 3 + noise / 2,
        lambda fire, noise: np.where(fire & (noise > 0.7), noise, 0),  # an area that is mostly unrecorded
        lambda fire, noise: np.where(fire, noise, np.nan),
        lambda fire, noise: np.where(fire, np.nan, noise),
        lambda fire, noise: np.where(fire, np.where(noise > 0.5, "arson", "lightning"), "not burned"),
    ],
)
def test_a_column_that_gives_the_label_away_is_caught(places, tmp_path, leak):
    noise = np.random.default_rng(2).random(ROWS)
    subject = read(places.assign(sneaky=leak(places.fire > 0, noise)), tmp_path)
    assert screen(subject.predictors, subject.fire, Choice()) == ["dry"]
    assert screen(subject.predictors, subject.fire, Choice(trusted=["sneaky"])) == ["dry", "sneaky"]
    with pytest.raises(WfcastError, match="gives the label away"):
        screen(subject.predictors, subject.fire, Choice(features=["dry", "sneaky"]))


def test_categories_missing_values_and_worded_labels(places, tmp_path):
    table = places[:4].assign(
        fire=["Yes", "no", "", "TRUE"],
        dry=["1,5", "NA", "-9999", "#DIV/0!"],
        fuel=["Pine", "pine ", "n/a", "Oak"],
        zone=["21", "21.0", "3", "3"],
    )
    subject = read(table, tmp_path, categorical=["zone"])
    np.testing.assert_array_equal(subject.amount, [1, 0, np.nan, 1])
    assert subject.predictors.astype(object).fillna("?").to_dict("list") == {
        "dry": [1.5, "?", "?", "?"],
        "fuel": ["pine", "pine", "?", "oak"],
        "zone": ["21", "21", "3", "3"],
    }


def test_a_table_that_cannot_be_used_is_refused_by_name(places, tmp_path):
    for table, settings, message in [
        (places.assign(fire="maybe"), {}, "'maybe'"),
        (places, {"label": "burned"}, "no column 'burned'"),
        (places, {"features": ["fire"]}, "is the label"),
        (places.drop(columns="x"), {}, "no coordinates"),
        (places.drop(columns="dry"), {}, "no predictor"),
        (places.assign(dry=places.dry.astype(str) + "x"), {"features": ["dry"]}, "different texts"),
    ]:
        with pytest.raises(WfcastError, match=message):
            read(table, tmp_path, **settings)


def test_a_lattice_fills_the_map_and_scattered_rows_do_not(places, tmp_path):
    rows, cols = np.divmod(np.arange(ROWS), 20)
    lattice = read(places.assign(x=LEFT + 5000 * cols + 17 * rows, y=TOP - 5000 * rows), tmp_path)
    assert np.isfinite(lattice.paint(lattice.amount)[4:-4, 4:-4]).all()
    scattered = read(places, tmp_path)
    assert scattered.scattered and len(scattered.cells) == ROWS


def test_points_get_the_pixel_under_them_and_the_map_every_cell(places, tmp_path):
    values = np.random.default_rng(0).random((80, 120)).astype("float32")
    classes = (values * 3).astype("uint8") + 5
    subject = read(
        places.drop(columns="dry"), tmp_path, raster("wet.tif", values), raster("soil.tif", classes)
    )
    under = ((TOP - places.y) // 500).astype(int), ((places.x - LEFT) // 500).astype(int)
    np.testing.assert_allclose(subject.predictors.wet[:ROWS], values[under], atol=1e-6)
    assert subject.predictors.soil[:ROWS].tolist() == classes[under].astype(str).tolist()
    assert subject.labelled.sum() == ROWS and len(subject.cells) > 550


def test_cells_get_means_shares_of_classes_and_slope(tmp_path):
    rows, cols = np.indices((80, 120))
    (tmp_path / "fuel_codes.csv").write_text("code,name\n3,Scrub\n9,Farm\n")
    dem = raster("dem.tif", (100 + 50 * (cols + 0.5)).astype("float32") / 0.3048)
    fuel = raster("fuel.tif", np.where(rows % 4 == 0, 3, 9).astype("uint8"))
    aspect = raster("a.tif", np.where(cols % 2, 350, 30).astype("float32"))
    frame, east, _ = on_cells(dem, fuel, f"aspect={aspect}", units={"elevation": "ft"})
    np.testing.assert_allclose(frame.elevation, 100 + east / 10, rtol=1e-4)
    expected = {"fuel: scrub": 25, "fuel: farm": 75, "aspect": 10, "slope": np.degrees(np.arctan(0.1))}
    for name, value in expected.items():
        np.testing.assert_allclose(frame[name], value, rtol=1e-3)


def test_cells_without_any_predictor_are_no_data():
    frame, east, _ = on_cells(raster("west.tif", np.random.default_rng(0).random((80, 60))))
    assert frame.west.notna().all() and east.max() < 30_000
    with pytest.raises(WfcastError, match="outside the study area"):
        on_cells(raster("far.tif", np.ones((9, 9)), left=LEFT + 900_000))


def test_a_stack_of_dates_is_averaged_over_the_season():
    months = pd.date_range("2020-01-01", periods=12, freq="MS")
    axes = {"time": months, "lat": np.arange(38, 42, 0.5), "lon": np.arange(-7, -2, 0.5)}
    xr.DataArray(np.ones((12, 8, 10)) * months.month.to_numpy()[:, None, None] / 20, axes).to_netcdf(
        "ndvi.nc"
    )
    np.testing.assert_allclose(on_cells("ndvi.nc")[0].ndvi, 7 / 20, rtol=1e-5)


def test_vectors_give_distances_and_zones_their_attributes():
    in_degrees(shapely.LineString([(LEFT, TOP - k * 1000) for k in range(41)])).to_file("railways.geojson")
    halves = [shapely.box(LEFT + west, TOP - 40_000, LEFT + west + 30_000, TOP) for west in (0, 30_000)]
    zones = geopandas.GeoDataFrame({"id": [1, 2], "owner": ["State", "Private"]}, geometry=halves, crs=CRS)
    zones.to_file("zones.gpkg")
    frame, east, _ = on_cells("railways.geojson", "zones.gpkg", "settlements=zones.gpkg")
    assert list(frame) == ["distance_to_railway", "owner", "distance_to_settlement"]
    np.testing.assert_allclose(frame.distance_to_railway, east, atol=1)
    assert frame.owner.tolist() == np.where(east < 30_000, "state", "private").tolist()
    assert not frame.distance_to_settlement.any()


def test_the_season_follows_the_hemisphere_and_the_period():
    def spans(text, latitude, first, last):
        return [
            describe(span)
            for span in Season.of(text, latitude, period(*map(day_number, (first, last)))).spans
        ]

    assert spans(None, -35, "2019-06-01", "2020-06-01") == ["2019-12-01..2020-02-29"]
    assert spans(None, 40, "2020-10-01", "2020-10-30") == ["2020-06-01..2020-08-31"]
    assert spans("3", 40, "2019-01-01", "2020-03-10") == ["2019-03-01..2019-03-31", "2020-03-01..2020-03-10"]
    with pytest.raises(WfcastError, match="not a season"):
        Season.of("summer", 40, None)


def test_text_in_a_csv_cannot_run_as_a_formula(tmp_path):
    table = pd.DataFrame({"=name": ["=1+1", "@SUM(A1)", "año", None], "n": [-1.5, 2, 3, 4]})
    lines = write_csv(tmp_path / "t.csv", table).read_text("utf-8-sig").splitlines()
    assert lines == ["'=name,n", "'=1+1,-1.5", "'@SUM(A1),2.0", "año,3.0", ",4.0"]


def test_rasters_whose_names_differ_only_after_a_dot_stay_apart():
    files = [
        raster(f"wc2.1_{name}.tif", np.full((80, 120), at + 0.5)) for at, name in enumerate(("bio", "elev"))
    ]
    assert on_cells(*files)[0].mean().to_dict() == {"wc2_1_bio": 0.5, "wc2_1_elev": 1.5}
    dates = [raster(f"dry.{year}.tif", np.full((80, 120), year + 0.5)) for year in (2004, 2006)]
    assert on_cells(*dates)[0].mean().to_dict() == {"dry": 2005.5}


def test_files_dated_by_their_names_are_averaged_over_the_season():
    files = [raster(f"ndvi_2024_{month:02}.tif", np.full((80, 120), month / 20)) for month in (1, 6, 8)]
    np.testing.assert_allclose(on_cells(*(f"ndvi={file}" for file in files))[0].ndvi, 0.35)


def test_a_row_far_from_all_the_others_is_left_out(places, tmp_path):
    places.loc[0, "y"] -= 3e6
    assert len(read(places, tmp_path).x) == ROWS - 1


def test_a_saved_forest_refuses_classes_under_other_names_and_a_study_never_replaces_its_table(places):
    codes = raster("use.tif", np.random.default_rng(0).integers(2, 5, (80, 120)).astype("uint8"))
    Path("USE_CODES.CSV").write_text("code,name\n2,pine\n3,crop\n4,town")
    fires = places[places.fire == 1].assign(date="2020-08-01")
    fires.to_csv("places.csv", index=False)
    settings = {
        "predictors": codes,
        "region": AREA,
        "crs": CRS,
        "trees": 2,
        "repeats": 1,
        "block_size": "10km",
    }
    with pytest.raises(WfcastError, match="would replace"):
        wfcast.occurrence(fires="places.csv", out=".", **settings)
    assert "use: pine" in wfcast.occurrence(fires="places.csv", out="study", **settings).metrics["predictors"]
    Path("USE_CODES.CSV").unlink()
    with pytest.raises(WfcastError, match="classes that the forest does not know"):
        wfcast.occurrence(model="study", **settings)
