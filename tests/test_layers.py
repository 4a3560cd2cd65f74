"""Raster layers: each lands in the right cell and unit, however the file is laid out."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rioxarray  # noqa: F401  (adds .rio)
import xarray as xr
from pyproj import Transformer

import wfcast
from tests.builders import BOX, day, detections, ingested
from wfcast import WfcastError


def terrain(lon, lat):
    """A tilted plane: any flip, shift or transposition shows."""
    return 1000 + 300 * (lon + 120) + 170 * (lat - 39)


def source(lon=None, lat=None):
    lon = np.arange(-124, -117, 0.05) if lon is None else lon
    lat = np.arange(42, 37, -0.04) if lat is None else lat
    values = terrain(lon[None, :], lat[:, None])
    return xr.DataArray(values, {"lat": lat, "lon": lon}, ("lat", "lon"), "height")


def image(array):
    return array.rename(lat="y", lon="x").rio.write_crs(4326)


def in_region(name, workspace="wfcast-data"):
    cube = wfcast.open_cube(workspace)
    inside = cube.region.to_numpy()
    lon, lat = Transformer.from_crs(cube.rio.crs, 4326, always_xy=True).transform(
        *np.meshgrid(cube.x, cube.y)
    )
    return cube[name].to_numpy()[..., inside], lon[inside], lat[inside]


PACKED = {"height": {"dtype": "int16", "scale_factor": 0.25, "add_offset": 900, "_FillValue": -1}}
WRITERS = {
    "plain.nc": lambda path: source().to_netcdf(path),
    "transposed.nc": lambda path: source().T.to_netcdf(path),
    "south-up.nc": lambda path: source()[::-1].to_netcdf(path),
    "turn.nc": lambda path: source().assign_coords(lon=source().lon + 360).to_netcdf(path),
    "packed.nc": lambda path: source().to_netcdf(path, encoding=PACKED),
    "feet.nc": lambda path: (source() / 0.3048).assign_attrs(units="Feet").to_netcdf(path),
    "projected.nc": lambda path: (
        image(source()).rio.reproject(3310, resolution=3000, resampling=1).to_netcdf(path)
    ),
    "store.zarr": lambda path: source().to_dataset().to_zarr(path, consolidated=False),
    "plain.tif": lambda path: image(source()).rio.to_raster(path),
    "south-up.tif": lambda path: image(source()[::-1]).rio.to_raster(path),
    "turn.tif": lambda path: image(source().assign_coords(lon=source().lon + 360)).rio.to_raster(path),
    "fine.tif": lambda path: image(
        source(np.arange(-122, -119, 0.004), np.arange(40.5, 38, -0.004))
    ).rio.to_raster(path),
    "utm.tif": lambda path: (
        image(source()).rio.reproject(32610, resolution=3000, resampling=1).rio.to_raster(path)
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_raster_lands_in_the_right_cells(name):
    WRITERS[name](name)
    wfcast.ingest(name, layer="elevation", region=BOX)
    values, lon, lat = in_region("elevation")
    np.testing.assert_allclose(values, terrain(lon, lat), atol=2)  # a shift of one cell is 3.5 m


@pytest.mark.parametrize("fill", [-9999, 32767, 9.97e36, np.inf, np.nan])
def test_an_undeclared_fill_is_unknown_and_spoils_no_neighbour(fill):
    heights = source()
    heights.where((heights.lon < -120.5) | (heights.lat < 39.3), fill).to_netcdf("holed.nc")
    wfcast.ingest("holed.nc", layer="elevation", region=BOX)
    values, lon, lat = in_region("elevation")
    assert np.isnan(values[(lon > -120.4) & (lat > 39.4)]).all()
    assert np.nanmax(np.abs(values - terrain(lon, lat))) < 20


@pytest.mark.parametrize(
    "lon", [np.arange(0.25, 360, 0.5), np.arange(170.25, 190, 0.5), np.arange(-179.75, 180, 0.5)]
)
def test_a_region_across_the_date_line(lon):
    lat = np.arange(-10.25, -25, -0.5)
    xr.DataArray(np.tile(lon % 360, (len(lat), 1)), {"lat": lat, "lon": lon}, name="east").to_netcdf(
        "fiji.nc"
    )
    wfcast.ingest("fiji.nc", layer="east", region="177,-19,-178,-16", grid="4km")
    values, lon, _ = in_region("east")
    np.testing.assert_allclose(values, lon % 360, atol=0.3)


def daily(values, **attrs):
    steps = xr.DataArray(values, {"time": pd.date_range(day(0), periods=len(values))})
    return (steps + 0 * source()).rename("value").assign_attrs(attrs)


def test_celsius_is_converted_when_stated_and_refused_when_not():
    (daily([20.0, 31.0]) + source() / 1e6).to_netcdf("warm.nc")
    with pytest.raises(WfcastError, match="--unit k or degc or degf"):
        wfcast.ingest("warm.nc", layer="temperature_max", region=BOX)
    wfcast.ingest("warm.nc", layer="temperature_max", region=BOX, unit="°C")
    np.testing.assert_allclose(
        in_region("temperature_max")[0].mean(axis=1, dtype=float), [293.15, 304.15], atol=0.01
    )


def test_dates_of_a_climate_calendar_keep_their_days():
    steps = daily([290.0, 300.0]).assign_coords(
        time=xr.date_range(day(0), periods=2, calendar="360_day", use_cftime=True)
    )
    steps.to_netcdf("model.nc")
    wfcast.ingest("model.nc", layer="temperature_max", region=BOX)
    assert wfcast.info()["layers"]["temperature_max"]["days"] == [f"{day(0)}..{day(1)}"]


def test_wind_direction_is_interpolated_through_north():
    stripes = daily([0.0]) + xr.DataArray(
        np.resize([350.0, 10.0], source().sizes["lon"]), {"lon": source().lon}
    )
    stripes.to_netcdf("wind.nc")
    wfcast.ingest("wind.nc", layer="wind_direction", region=BOX)
    assert np.cos(np.radians(in_region("wind_direction")[0])).min() > np.cos(np.radians(10.1))


def test_a_composite_counts_from_the_day_it_ends():
    ingested(detections(days=40, centres=[(-120.9, 39.6)]))
    image(source() * 0 + 6500).astype("int16").rio.to_raster("ndvi_2021_08.tif")
    wfcast.ingest("ndvi_2021_08.tif", layer="ndvi")
    ndvi = wfcast.open_cube().ndvi[:, 150, 150]
    assert np.isnan(ndvi.sel(time="2021-08-30"))
    assert float(ndvi.sel(time="2021-08-31")) == pytest.approx(0.65)


def test_what_a_raster_does_not_say_is_asked_for():
    source().rename(lat="y", lon="x").rio.to_raster("bare.tif")
    with pytest.raises(WfcastError, match="--crs"):
        wfcast.ingest("bare.tif", layer="elevation", region=BOX)
    with pytest.raises(WfcastError, match="--layer"):
        wfcast.ingest("bare.tif", region=BOX)
    xr.Dataset({"a": source(), "b": source()}).to_netcdf("two.nc")
    with pytest.raises(WfcastError, match=r"a, b.*--variable"):
        wfcast.ingest("two.nc", layer="elevation", region=BOX)
    image(source() * 0).rio.to_raster("undated.tif")
    with pytest.raises(WfcastError, match="--start and --end"):
        wfcast.ingest("undated.tif", layer="ndvi", region=BOX)


def test_ingesting_a_layer_twice_changes_nothing():
    source().to_netcdf("height.nc")
    assert wfcast.ingest("height.nc", layer="elevation", region=BOX).added == 1
    manifest = Path("wfcast-data/workspace.json").read_bytes()
    assert wfcast.ingest("height.nc", layer="elevation").added == 0
    assert Path("wfcast-data/workspace.json").read_bytes() == manifest


def test_the_cube_shows_fire_where_it_was_seen_and_nan_where_nobody_looked():
    table = detections(days=3)
    ingested(table, covers="-121.6,38.4,-119.8,40.1")
    cube = wfcast.open_cube()
    assert cube.fire_modis.chunks is not None
    x, y = Transformer.from_crs(4326, cube.rio.crs, always_xy=True).transform(table.longitude, table.latitude)
    expected = (
        table.assign(x=x // 1000 * 1000 + 500, y=y // 1000 * 1000 + 500)
        .groupby(["acq_date", "y", "x"])
        .frp.max()
    )
    found = cube.frp_modis.to_series()
    np.testing.assert_allclose(found[found > 0].sort_index(), expected, rtol=1e-6)
    assert int(cube.fire_modis.sum()) == len(expected)
    fire, lon, _ = in_region("fire_modis")
    assert np.isnan(fire[:, lon > -119.75]).all()
    assert np.isfinite(fire[:, lon < -119.85]).all()


def test_the_real_elevation_files_false_peaks_are_dropped_and_counted(data):
    result = wfcast.ingest(data / "layers/metdata_elevationdata.nc", layer="elevation", region="CA")
    assert any("defect" in reason and count > 100 for reason, count in result.dropped.items())
    assert 3000 < np.nanmax(in_region("elevation")[0]) < 3300


def test_the_real_scaled_ndvi_is_rescaled(data):
    wfcast.ingest(data / "layers/MOD13C2_NDVI_2024_07.tif", layer="ndvi", region=BOX)
    assert 0.3 < np.nanmean(in_region("ndvi")[0][-1]) < 0.8
