import numpy as np
import pandas as pd
import pytest
import xarray as xr

from wfcast.cube.catalogue import CATALOGUE
from wfcast.cube.layers import add_piece, keep_pieces, storage_grid
from wfcast.cube.workspace import Workspace
from wfcast.days import day_number, period
from wfcast.features.fire_weather import Noon, daily_fire_weather, noon_weather
from wfcast.geo.air import air_pressure
from wfcast.geo.cells import cell_centres
from wfcast.geo.grids import region_grid
from wfcast.geo.regions import resolve_region
from wfcast.geo.terrain import slope
from wfcast.susceptibility.from_cells import of_workspace
from wfcast.susceptibility.gathering import Scope


def index_of(first, weather, latitude):
    """`weather` is (day, quantity, place)."""
    days = ((day, Noon(*values)) for day, values in enumerate(weather, day_number(first)))
    return np.array(list(daily_fire_weather(days, np.asarray(latitude, float))))


@pytest.fixture
def published(data):
    return pd.read_csv(data / "reference/fwi/van_wagner_pickett_1985.csv")


def test_matches_van_wagner_and_pickett(published):
    weather = published[["temp_c", "rh_pct", "wind_kmh", "rain_mm"]].to_numpy()[..., None]
    np.testing.assert_allclose(index_of("1985-04-13", weather, [46])[:, 0], published.fwi, atol=0.051)


def test_matches_cffdrs(data):
    table = pd.read_csv(data / "reference/fwi/cffdrs/fwi_01.csv")
    weather = table[["TEMP", "RH", "WS", "PREC"]].to_numpy()[..., None]
    # cffdrs rounds one constant otherwise.
    np.testing.assert_allclose(index_of("1985-04-13", weather, [40])[:, 0], table.FWI, atol=0.3)


def test_matches_gfwed_in_the_tropics_once_spun_up(data):
    gfwed = xr.load_dataset(data / "reference/fwi/GFWED_sample_2017.nc").sel(loc=["Amazonie"])
    weather = gfwed[["tas", "rh", "sfcwind", "prbc"]].to_dataarray().transpose("time", "variable", "loc")
    found = index_of("2017-01-01", weather.to_numpy()[:200], gfwed.lat)
    np.testing.assert_allclose(found[90:, 0], gfwed.FWI[0, 90:200], atol=0.1, rtol=0.03)


def test_codes_wait_while_the_weather_is_unknown():
    weather = np.tile(np.array([30.0, 20, 15, 0])[:, None], (6, 1, 2))
    weather[2, 0, 1] = np.nan
    index = index_of("2020-07-01", weather, [40, 40])
    assert np.isnan(index[2, 1]) and (np.diff(index[:, 0]) > 0).all()
    np.testing.assert_allclose(index[3:, 1], index[2:-1, 0])


def test_noon_weather_from_the_catalogues_units():
    # Air of 30 °C saturates at 4,246 Pa, and 10 g/kg at 2,000 m (79,495 Pa) is 1,270 Pa.
    noon = noon_weather(*np.array([303.15, 0.01, 5, 2]), air_pressure(np.array(2000.0)))
    assert noon == pytest.approx((30, 29.9, 18, 2), abs=0.1)


def test_slope_of_a_plane_holds_at_edges_and_holes():
    rows, cols = np.indices((6, 7))
    elevation = 30.0 * rows + 40 * cols
    elevation[3, 3] = np.nan
    expected = np.where(np.isnan(elevation), np.nan, np.degrees(np.arctan(0.5)))
    np.testing.assert_allclose(slope(elevation, 100), expected)


def test_the_cubes_weather_becomes_the_seasons_mean_index(tmp_path):
    region = resolve_region("-120,38,-119.7,38.2")
    workspace = Workspace(tmp_path, region, region_grid(region, 1000, margin=8))
    grid, days = (
        storage_grid(workspace.grid, 8000),
        period(day_number("2020-05-20"), day_number("2020-06-20")),
    )
    rain = np.where(np.arange(len(days)) % 9 == 0, 6.0, 0)
    series = {"temperature_max": 295 + np.arange(len(days)) / 3, "humidity": rain / 1000 + 0.005}
    series |= {"wind_u": rain * 0 - 3, "wind_v": rain * 0 + 4, "precipitation": rain}
    plane, daily = (
        np.ones((1, *cell_centres(grid)[0].shape), np.float32),
        [range(day, day + 1) for day in days],
    )
    pieces = [
        add_piece(workspace, CATALOGUE[name], grid, daily, (value * plane for value in values), "test")
        for name, values in series.items()
    ]
    keep_pieces(workspace, pieces)

    found = of_workspace(workspace, Scope(applying=True)).predictors
    noon = noon_weather(series["temperature_max"], series["humidity"], rain * 0 + 5, rain, 101_325)
    june = index_of("2020-05-20", np.transpose(noon)[..., None], [38])[12:]
    assert list(found) == ["fwi"]
    np.testing.assert_allclose(found.fwi, june.mean(), rtol=1e-4)
