"""Rasters with the fills, dates and defects that real ones have."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import wfcast
from tests.builders import BOX, band
from tests.test_layers import image, in_region, source
from wfcast import WfcastError
from wfcast.sources.fills import without_fills
from wfcast.sources.rasters import open_raster


def flat(value, name):
    image(xr.full_like(source(), value)).rio.to_raster(name)
    return name


@pytest.mark.parametrize("fill", [-99, -999, -999.9, -9999.9, -3000, 255, 999, 999.9, 9999, 32767, 65535])
def test_a_usual_fill_is_unknown_only_where_it_lies_apart_from_the_values(fill):
    values = np.float32([0, 3, 40, fill, fill])
    np.testing.assert_array_equal(without_fills(values), [0, 3, 40, np.nan, np.nan])
    among_neighbours = np.append(values, np.float32(fill * 0.9))
    np.testing.assert_array_equal(without_fills(among_neighbours), among_neighbours)


@pytest.mark.parametrize("values", [[0, 255, 255, 0], [0, 128, 255, 255], [999, 999], [1, 2, 999]])
def test_masks_classes_and_one_large_count_are_no_fills(values):
    np.testing.assert_array_equal(without_fills(np.float32(values)), values)


@pytest.mark.parametrize(("value", "fill"), [(0.6, -999), (0.6, -3000), (6000, -3000)])
def test_an_undeclared_fill_does_not_change_the_scale_of_ndvi(value, fill):
    image(xr.full_like(source(), value).where(source().lon > -121, fill)).rio.to_raster("ndvi_2021_06.tif")
    wfcast.ingest("ndvi_2021_06.tif", layer="ndvi", region=BOX)
    ndvi, lon, _ = in_region("ndvi")
    assert np.isnan(ndvi[-1, lon < -121.1]).all()
    np.testing.assert_allclose(ndvi[-1, lon > -120.9], 0.6, rtol=1e-5)


@pytest.mark.parametrize(
    ("mark", "attrs"),
    [(-32767, {}), (7000, {"valid_range": np.int16([0, 5000])}), (7000, {"valid_max": 3000.0})],
)
def test_packed_fills_and_values_beyond_a_declared_range_are_unknown(mark, attrs):
    packed = xr.full_like(source(), 100).where(source().lon > -121, mark).astype("int16")
    packed.assign_attrs(scale_factor=0.5, add_offset=900.0, **attrs).to_netcdf("packed.nc")
    np.testing.assert_array_equal(open_raster(Path("packed.nc")).read()[0, [0, -1]], [np.nan, 950])


@pytest.mark.parametrize(
    ("stored", "attrs"),
    [
        (np.int16([-32767, 100, 200]), {"scale_factor": 0.5, "add_offset": 16383.5}),
        (np.arange(20.0), {"valid_range": [150.0, 400.0]}),
        (np.int16([1, 2, 9999]), {"_FillValue": np.int16(-1)}),
    ],
    ids=["no rain", "a range in kelvin", "another fill declared"],
)
def test_values_that_only_look_like_fills_are_kept(stored, attrs):
    source().copy(data=np.resize(stored, source().shape)).assign_attrs(attrs).to_netcdf("f.nc")
    assert np.isfinite(open_raster(Path("f.nc")).read()).all()


def test_a_classic_netcdf_file_that_is_cut_short_is_refused():
    source().to_netcdf("old.nc", format="NETCDF3_CLASSIC")
    Path("old.nc").write_bytes(Path("old.nc").read_bytes()[:-20_000])
    with pytest.raises(WfcastError, match="cut short"):
        open_raster(Path("old.nc"))


@pytest.mark.parametrize(
    ("layer", "period"), [("temperature_max", {"start": "2021-08-01", "end": "2021-08-03"}), ("fuel", {})]
)
def test_dated_files_keep_their_own_days(layer, period):
    wfcast.ingest(
        [flat(280 + at, f"t_2021080{at}.tif") for at in (1, 2, 3)], layer=layer, region=BOX, **period
    )
    assert in_region(layer)[0][:, 0].tolist() == [281, 282, 283]


def test_tiles_named_for_their_surveys_make_one_unchanging_layer():
    for name, half in (("w_20190612", np.s_[:, :70]), ("e_20210803", np.s_[:, 70:])):
        image(source()[half]).rio.to_raster(f"{name}.tif")
    wfcast.ingest(Path().glob("*.tif"), layer="fuel", region=BOX)
    assert np.isfinite(fuel := in_region("fuel")[0]).all()
    assert fuel.ndim == 1


def test_two_days_of_weather_are_no_composites():
    days = pd.DatetimeIndex(["2021-08-01", "2021-08-10"], name="time")
    xr.concat([xr.full_like(source(), value) for value in (281, 290)], days).to_netcdf("two.nc")
    wfcast.ingest("two.nc", layer="temperature_max", region=BOX)
    np.testing.assert_array_equal(in_region("temperature_max")[0][:, 0], [281, *[np.nan] * 8, 290])


def test_a_raster_without_one_possible_value_is_refused():
    image(xr.full_like(source(), 20).where(source().lon > -121)).rio.to_raster("t_20210801.tif")
    with pytest.raises(WfcastError, match="degc"):
        wfcast.ingest("t_20210801.tif", layer="temperature_max", region=BOX)


@pytest.mark.parametrize(
    ("unit", "metres"), [("US survey foot", 30.48), ("m a.s.l.", 100), ("meters above sea level", 100)]
)
def test_the_range_that_was_stored_is_shown_in_its_unit(cli, unit, metres):
    xr.full_like(source(), 100).assign_attrs(units=unit).to_netcdf("h.nc")
    assert f"from {metres} to {metres} m" in cli("ingest", "h.nc", "--layer", "elevation").stderr
    assert "--layer elevation" in cli("ingest", "h.nc", "--layer", "dem").stderr


def test_the_false_peaks_are_noticed_after_resampling_too(data):
    real = xr.open_dataset(data / "layers/metdata_elevationdata.nc").elevation.squeeze()
    lat, lon = np.arange(35, 31, -0.03), np.arange(-118, -114, 0.03)
    real.interp(lat=lat, lon=lon).reset_coords(drop=True).drop_attrs().to_netcdf("smooth.nc")
    with pytest.raises(WfcastError, match="overflow"):
        wfcast.ingest("smooth.nc", layer="elevation", region="-116.2,33,-115.3,33.6")


def test_hotspots_of_a_series_name_its_stated_period_and_what_it_lacks():
    edges = pd.date_range("2010", periods=5, freq="YS").to_numpy()
    values = np.random.default_rng(0).poisson(3, (4, 20, 20)).astype(float)
    values[1], values[2, 0, :5] = np.nan, np.nan
    axes = {
        "time": edges[1:] - np.timedelta64(1, "D"),
        "lat": 40 - np.arange(20) / 10,
        "lon": np.arange(20) / 10,
    }
    cube = xr.DataArray(values, axes, list(axes)).to_dataset(name="fires")
    cube["ends"], cube.time.attrs["bounds"] = (("time", "end"), np.c_[edges[:-1], edges[1:]]), "ends"
    cube.to_netcdf("years.nc", encoding={"time": {"units": "days since 2000-01-01"}})
    found = wfcast.hotspots("years.nc")
    assert found.summary["period"] == {"start": "2010-01-01", "end": "2013-12-31"}
    assert list(found.summary["left_out"].values()) == [1, 5]
    np.testing.assert_array_equal(band(found.paths[0]), values[[0, 2, 3]].sum(axis=0))
