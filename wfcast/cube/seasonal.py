"""Seasonal layers: 8-day periods on a quarter-degree grid, published as one CF data set.

Fetched steps are kept a year to a file, so that a fetch can resume and memory does not grow with the years.
"""

import math
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox

from wfcast.cube.catalogue import DRIVERS
from wfcast.cube.sensors import MODIS
from wfcast.cube.workspace import Workspace
from wfcast.days import to_date, year_days
from wfcast.files import SCRATCH, atomic
from wfcast.geo.cells import to_grid_crs
from wfcast.geo.shapes import LONLAT, outline_extent
from wfcast.periods import EIGHT_DAY, Calendar

SEASONAL_CUBE = "seasonal.zarr"
DEGREES = 0.25
PERIOD_DAYS, PERIODS_A_YEAR = 8, 46


def seasonal_grid(workspace: Workspace) -> GeoBox:
    """The region's part of SeasFire's grid. Across the date line, longitudes run on past 180."""
    west, south, east, north = outline_extent(workspace.region.outline)
    left, bottom = math.floor(west / DEGREES), math.floor(south / DEGREES)
    right, top = math.ceil((east + 360 * (east < west)) / DEGREES), math.ceil(north / DEGREES)
    corner = Affine(DEGREES, 0, left * DEGREES, 0, -DEGREES, top * DEGREES)
    return GeoBox((max(top - bottom, 2), max(right - left, 2)), corner, LONLAT)


def periods_of(year: int) -> list[range]:
    return periods_within(year_days(year))


def periods_within(days: range) -> list[range]:
    calendar = Calendar(EIGHT_DAY)
    return [calendar.days(number) for number in calendar.within(days)]


def keep_step(workspace: Workspace, driver: str, period: range | None, values: np.ndarray) -> None:
    """Keep one period of a driver, or the one map of a driver that does not change."""
    start = None if period is None else to_date(period[0])
    path = _file(workspace, driver, start.year if start else None)
    with workspace.editing(), atomic(path) as draft:
        kept = _load(path, values.shape)
        kept[slice(None) if start is None else (start.timetuple().tm_yday - 1) // PERIOD_DAYS] = values
        np.save(draft, kept)


def publish(workspace: Workspace, days: range) -> Path:
    """Write the data set, from the first period that has been asked for to the last."""
    import xarray as xr

    path, grid = workspace.path / SEASONAL_CUBE, seasonal_grid(workspace)
    with workspace.editing(), TemporaryDirectory(dir=workspace.path, prefix=SCRATCH) as folder:
        first, stop = days.start, days.stop
        if path.exists():
            before = xr.open_zarr(path, consolidated=False).time_bounds.to_numpy().astype("M8[D]").astype(int)
            first, stop = min(first, before.min()), max(stop, before.max())
        periods = periods_within(range(first, stop))
        for number, year in enumerate(sorted({to_date(period[0]).year for period in periods})):
            part = xr.Dataset(*_year(workspace, grid, year), attrs={"Conventions": "CF-1.8"})
            part = part.isel(time=[period in periods for period in periods_of(year)])
            part.time.encoding = part.time_bounds.encoding = {"units": "days since 1970-01-01"}
            part.to_zarr(Path(folder, "new"), consolidated=False, append_dim="time" if number else None)
        if path.exists():
            path.rename(Path(folder, "old"))
        Path(folder, "new").rename(path)
    return path


def _file(workspace: Workspace, driver: str, year: int | None) -> Path:
    return workspace.path / "layers" / "seasonal" / f"{driver}-{year or 'static'}.npy"


def _load(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    return np.load(path) if path.exists() else np.full((PERIODS_A_YEAR, *shape), np.nan, np.float32)


def _year(workspace: Workspace, grid: GeoBox, year: int) -> tuple[dict, dict]:
    """The variables and coordinates of one year."""
    axes = ("time", "latitude", "longitude")
    counts = {"long_name": "MODIS active-fire detections", "units": "1"}
    variables: dict = {"fire_count": (axes, _fire_counts(workspace, grid, periods_of(year)), counts)}
    for name, layer in DRIVERS.items():
        if any(_file(workspace, name, None).parent.glob(f"{name}-*.npy")):
            values = _load(_file(workspace, name, year if layer.cadence else None), grid.shape.yx)
            variables[name] = (axes, values, {"long_name": layer.description, "units": layer.unit})
    bounds = np.array([[period.start, period.stop] for period in periods_of(year)], "M8[D]").astype("M8[s]")
    return variables, {
        "time": ("time", bounds[:, 0], {"bounds": "time_bounds"}),
        "time_bounds": (("time", "ends"), bounds),
        "latitude": ("latitude", grid.coords["latitude"].values, {"units": "degrees_north"}),
        "longitude": ("longitude", grid.coords["longitude"].values, {"units": "degrees_east"}),
    }


def _fire_counts(workspace: Workspace, grid: GeoBox, periods: list[range]) -> np.ndarray:
    """Detections by period and cell. A cell is NaN unless its corners were covered on each of the days."""
    store, edges = workspace.fires(), [*(period.start for period in periods), periods[-1].stop]
    records = store.records(range(edges[0], edges[-1]), ["day", "lon", "lat", "sensor", "static"]).to_pandas()
    records = records[(records.sensor == MODIS) & ~records.static]
    lons = grid.affine.c + DEGREES * np.arange(grid.width + 1)
    lats = grid.affine.f - DEGREES * np.arange(grid.height + 1)
    points = (records.day + 0.5, -records.lat, (records.lon - lons[0]) % 360)
    bins: Any = (edges, -lats, lons - lons[0])
    counts = np.histogramdd(points, bins)[0]

    lon, lat = np.meshgrid(lons, lats)
    corners = to_grid_crs(lon, lat, workspace.grid)
    spans = store.coverage.of(MODIS).complete_during(range(edges[0], edges[-1]))
    inside = {area: shapely.contains_xy(area, *corners) for area in {span.area for span in spans}}
    seen = np.zeros((edges[-1] - edges[0], len(lats), len(lons)), bool)
    for span in spans:
        seen[max(span.days.start - edges[0], 0) : span.days.stop - edges[0]] |= inside[span.area]
    seen = np.logical_and.reduceat(seen, np.subtract(edges[:-1], edges[0]))
    known = seen[:, 1:, 1:] & seen[:, 1:, :-1] & seen[:, :-1, 1:] & seen[:, :-1, :-1]
    return np.where(known, counts, np.nan).astype(np.float32)
