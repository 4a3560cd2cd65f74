"""Gridding tables of weather stations."""

import numpy as np
import pandas as pd
import pytest

import wfcast
from wfcast.cube.layers import LayerStore, storage_grid
from wfcast.cube.workspace import Workspace
from wfcast.days import day_number
from wfcast.geo.cells import cell_centres, to_grid_crs
from wfcast.sources.stations import DETAIL_METRES

BOX, DAY = "-122,36,-119,38", day_number("2020-08-19")
PLACES = pd.DataFrame({"Station": ["007", "8"], "Latitude": [37.0, 37.2], "Longitude": [-121.0, -120.5]})
READINGS = pd.DataFrame(
    {
        "station": ["7", "8", "7", "8"],
        "date": ["2020-08-19"] * 2 + ["2020-08-20"] * 2,
        "Gust (mph)": [10, 20, 30, None],
    }
)
WITH_PLACES = READINGS.assign(lat=[37.0, 37.2] * 2, lon=[-121.0, -120.5] * 2)


def saved(table, name="readings.csv", **how):
    table.to_csv(name, index=False, **how)
    return name


def gridded(name, day=DAY):
    workspace = Workspace.open()
    grid = storage_grid(workspace.grid, DETAIL_METRES)
    return LayerStore.of(workspace).latest(name, day, grid), grid


@pytest.mark.parametrize("apart", [False, True])
def test_cells_are_weighted_by_distance_and_unknown_far_from_any_station(cli, apart):
    files = (
        [saved(READINGS), "--stations", saved(PLACES, "places.csv")]
        if apart
        else [saved(WITH_PLACES, sep=";")]
    )
    command = ["ingest", *files, "--layer", "wind_speed", "--variable", "gust", "--region", BOX]
    assert "Added 2 new time step(s) of wind_speed.\nDropped 1 readings: no value" in cli(*command).stdout
    (values,), grid = gridded("wind_speed")
    x, y = to_grid_crs(PLACES.Longitude.to_numpy(), PLACES.Latitude.to_numpy(), grid)
    km = np.hypot(*(axis[..., None] - at for axis, at in zip(cell_centres(grid), (x, y), strict=True))) / 1000
    weight, near = (np.maximum(100 - km, 0) / km) ** 2, km.min(axis=-1) < 100
    np.testing.assert_array_equal(np.isfinite(values), near)
    np.testing.assert_allclose(
        values[near], 0.44704 * (weight @ [10, 20])[near] / weight.sum(-1)[near], rtol=1e-5
    )
    # A station that is silent counts for nothing, and not as calm.
    (next_day,), _ = gridded("wind_speed", DAY + 1)
    np.testing.assert_allclose(next_day, np.where(km[..., 0] < 100, 30 * 0.44704, np.nan), rtol=1e-5)
    assert "Added 0 new" in cli(*command).stdout


def test_directions_are_averaged_as_vectors():
    table = WITH_PLACES.assign(wind_direction=[350, 10, 0, 0])
    wfcast.ingest(saved(table), layer="wind_direction", region=BOX)
    bearings = np.degrees(np.arctan2(*gridded("wind_direction")[0]))
    assert np.nanmin(bearings) == pytest.approx(-10, abs=1e-3) and np.nanmax(bearings) == pytest.approx(
        10, abs=1e-3
    )


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (WITH_PLACES.rename(columns={"Gust (mph)": "gust"}), [], "does not give the unit"),
        (WITH_PLACES.assign(**{"Gust (mph)": [500, 600, 700, 1]}), [], "Give --unit"),
        (WITH_PLACES.assign(date="2020-08-19"), [], "several different readings on one day"),
        (WITH_PLACES.assign(date=["03/04/2020"] * 2 + ["04/04/2020"] * 2), [], "--date-order"),
        (WITH_PLACES.assign(lon=121.0), [], "No station lies within 100 km"),
        (WITH_PLACES, ["--start", "2021-01-01"], "4 outside --start and --end"),
        (READINGS, [], "--stations"),
    ],
)
def test_what_is_doubtful_is_refused_and_stores_nothing(cli, tmp_path, table, options, message):
    command = [
        "ingest",
        saved(table),
        "--layer",
        "wind_speed",
        "--variable",
        "gust",
        "--region",
        BOX,
        *options,
    ]
    assert message in cli(*command, fails=True).output
    assert not (tmp_path / "wfcast-data/workspace.json").exists()


@pytest.mark.parametrize(
    "values",
    [{5: 0.5, 9: 10, 11: 95, 13: 50, 25: 10, 27: 240}, {5: 12.7, 9: 1, 11: 35, 13: 10, 25: 4.4704, 27: 386}],
    ids=["english", "metric"],
)
def test_cimis_files_need_only_their_station_list(tmp_path, values):
    def row(date, flags):
        return f"7,{date},232," + ",".join(
            f"{values.get(at, 1)},{flags.get(at, ' ')}" for at in range(3, 31, 2)
        )

    (tmp_path / "daily007.csv").write_text(
        f"{row('8/19/2020', {29: 'Y'})}\n{row('8/20/2020', {11: 'R', 25: 'R', 29: 'Y'})}\n"
    )
    wfcast.ingest("daily007.csv", stations=saved(PLACES.assign(ELEV=3281), "places.csv"), region=BOX)
    expected = {
        "precipitation": 12.7,
        "humidity": 0.622 * 10 / (898.7 - 3.78),
        "temperature_max": 308.15,
        "temperature_min": 283.15,
        "wind_speed": 4.4704 / 0.748,
    }
    assert {name: np.nanmean(gridded(name)[0]) for name in expected} == pytest.approx(expected, rel=1e-3)
    assert np.isnan(gridded("temperature_max", DAY + 1)[0]).all()
    assert np.isfinite(gridded("wind_speed", DAY + 1)[0]).any()


def test_real_stations_show_the_north_bay_wind_storm(data):
    folder = data / "layers/cimis"
    days = {"start": "2017-10-05", "end": "2017-10-08", "region": "-123,38,-122,38.8"}
    wfcast.ingest(folder / "dailyStns2017.zip", stations=folder / "stations.csv", **days)
    calm, storm = (np.nanmean(gridded("wind_speed", day_number(days[end]))[0]) for end in ("start", "end"))
    assert 1 < calm < storm / 1.5 < 8
    assert 295 < np.nanmean(gridded("temperature_max", day_number(days["end"]))[0]) < 306


def test_a_stations_day_is_its_own_whatever_the_offset():
    table = WITH_PLACES.assign(date=WITH_PLACES.date + "T00:00:00+02:00")
    wfcast.ingest(saved(table), layer="wind_speed", variable="gust", region=BOX)
    assert wfcast.info()["layers"]["wind_speed"]["days"] == ["2020-08-19..2020-08-20"]
