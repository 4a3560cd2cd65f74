"""Putting a NetCDF or Zarr data set into one orientation: (time, y, x), north-up, longitudes rising."""

from contextlib import suppress
from itertools import chain
from numbers import Integral, Real
from pathlib import Path

import numpy as np
import xarray as xr
from affine import Affine
from odc.geo.geobox import GeoBox
from pyproj import CRS
from pyproj.exceptions import CRSError

from wfcast.errors import WfcastError
from wfcast.geo.shapes import LONLAT, parse_crs, wrap_longitude
from wfcast.sources.fills import without_fills

# Each axis by the names, CF standard names and units that give it away.
DEGREE_WORDS = {"x": {"lon", "long", "longitude", "degrees_east"}, "y": {"lat", "latitude", "degrees_north"}}
AXIS_WORDS = {
    "x": {"x", "easting", "projection_x_coordinate", *DEGREE_WORDS["x"]},
    "y": {"y", "northing", "projection_y_coordinate", *DEGREE_WORDS["y"]},
    "time": {"t", "time", "valid_time", "day", "date"},
}
# Coordinates kept in float32 stray from even spacing by this share of a cell.
SPACING_TOLERANCE = 0.02
MOST_CODES = 8


def open_gridded(path: Path, crs: str | None = None) -> tuple[xr.Dataset, GeoBox]:
    """The data set, unpacked and lazily read, with dimensions named time, y and x, and its grid."""
    engine = "zarr" if path.is_dir() else "netcdf4"
    try:
        extra = {"consolidated": False} if engine == "zarr" else {}
        dataset = xr.open_dataset(path, engine=engine, decode_timedelta=False, cache=False, **extra)  # type: ignore[arg-type]
    except (OSError, ValueError) as error:
        if "decode time" in str(error):
            raise WfcastError(
                f"The times in {path.name} have no fixed unit, as with months since a date. Count them in days."
            ) from None
        raise WfcastError(f"{path.name} cannot be read as NetCDF or Zarr: {error}") from None
    _refuse_if_cut_short(path, dataset)
    axes = {axis: _find_axis(dataset, axis) for axis in AXIS_WORDS}
    if not (axes["x"] and axes["y"]):
        raise WfcastError(
            f"{path.name} has no longitude and latitude, or x and y, axes with coordinates. "
            f"Its dimensions are: {', '.join(map(str, dataset.dims))}."
        )
    in_degrees = bool(_words(dataset[axes["x"]]) & DEGREE_WORDS["x"])
    system = parse_crs(crs) if crs else _stated_crs(dataset, in_degrees, path.name)
    dataset = dataset.rename({name: axis for axis, name in axes.items() if name and name != axis})
    if str(dataset.x.attrs.get("units")).lower() == "km":
        dataset = dataset.assign_coords(x=dataset.x * 1000.0, y=dataset.y * 1000.0)
    if system.is_geographic:
        dataset = _rising_longitudes(dataset, path.name)
    dataset = _in_order(
        _in_order(dataset, "x", dataset.x.to_numpy()), "y", -dataset.y.to_numpy().astype(float)
    )
    if "time" in dataset.indexes:
        if dataset.indexes["time"].hasnans:
            raise WfcastError(f"A time step of {path.name} has no date. Give it one, or remove it.")
        if isinstance(times := dataset.indexes["time"], xr.CFTimeIndex):
            # A 30th of February stays as it is, and is refused where dates are needed.
            with suppress(ValueError):
                dataset = dataset.assign_coords(time=times.to_datetimeindex(unsafe=True, time_unit="s"))
        dataset = _in_order(dataset, "time", dataset.time.to_numpy())
    (left, width), (top, height) = (
        _spacing(dataset[axis].to_numpy().astype(float), axis, path.name) for axis in "xy"
    )
    grid = GeoBox((dataset.sizes["y"], dataset.sizes["x"]), Affine(width, 0, left, 0, height, top), system)
    return dataset.transpose(..., "y", "x"), grid


def read_known(array: xr.DataArray, file: str) -> np.ndarray:
    """Floats, with NaN for what lies outside the declared range and for fills, both of which may be packed."""
    try:
        values = array.to_numpy()
    except (OSError, RuntimeError, ValueError) as error:
        raise WfcastError(f"{file} is cut short or damaged ({error}). Download it again.") from None
    values = packed = values.astype(np.result_type(values.dtype, np.float32), copy=False)
    scale, offset = array.encoding.get("scale_factor", 1), array.encoding.get("add_offset", 0)
    declared = np.array(array.encoding.get("_FillValue", array.encoding.get("missing_value"))).flat[0]
    if (scale, offset) != (1, 0) and np.dtype(array.encoding["dtype"]).kind in "iu":
        packed = np.round((values - offset) / scale)
        # Packing may spread the values over the whole type, which puts no rain on the usual fill.
        if declared is None:
            values = np.where(np.isnan(without_fills(packed)) & (np.abs(values) > abs(scale)), np.nan, values)
    ends = array.attrs.get("valid_range", [array.attrs.get("valid_min"), array.attrs.get("valid_max")])
    for end, is_beyond in zip(np.ravel(np.array(ends, object)), (np.less, np.greater), strict=False):
        if isinstance(end, Real):
            # By the CF conventions a range of whole numbers is in packed units.
            beyond = is_beyond(packed if isinstance(end, Integral) else values, values.dtype.type(end))
            # A few codes are what it is for. Many values mean that it outlived a change of unit.
            if len(np.unique(values[beyond])) <= MOST_CODES and (np.isfinite(values) & ~beyond).any():
                values = np.where(beyond, np.nan, values)
    return without_fills(values, declared)


def time_bounds(dataset: xr.Dataset) -> xr.DataArray | None:
    """When each step starts and ends, as (time, 2), if the file says."""
    bounds = dataset.get(dataset.time.attrs.get("bounds", dataset.time.encoding.get("bounds")))
    usable = bounds is not None and "time" in bounds.dims and bounds.size == 2 * dataset.sizes["time"]
    return bounds.transpose("time", ...) if bounds is not None and usable else None


def _refuse_if_cut_short(path: Path, dataset: xr.Dataset) -> None:
    """The classic format is not compressed, and its library reads zeros past the end of a file."""
    if path.is_file():
        with path.open("rb") as file:
            classic = file.read(3) == b"CDF"
        stored = (
            of.size * np.dtype(of.encoding.get("dtype", "i1")).itemsize for of in dataset.variables.values()
        )
        if classic and sum(stored) > path.stat().st_size:
            raise WfcastError(f"{path.name} is cut short. Download it again.")


def _words(coordinate: xr.DataArray) -> set[str]:
    told = (coordinate.name, *(coordinate.attrs.get(key) for key in ("standard_name", "units", "axis")))
    return {str(word).lower() for word in told}


def _find_axis(dataset: xr.Dataset, axis: str) -> str | None:
    found = (
        name for name in dataset.dims if name in dataset.coords and _words(dataset[name]) & AXIS_WORDS[axis]
    )
    dated = (name for name, index in dataset.indexes.items() if axis == "time" and index.dtype.kind == "M")
    return next(map(str, chain(found, dated)), None)


def _stated_crs(dataset: xr.Dataset, in_degrees: bool, name: str) -> CRS:
    if in_degrees:
        return CRS(LONLAT)
    for variable in dataset.variables.values():
        if {"crs_wkt", "spatial_ref", "grid_mapping_name"} & variable.attrs.keys():
            try:
                return CRS.from_cf(dict(variable.attrs))
            except (CRSError, KeyError):
                break
    raise WfcastError(
        f"{name} has no coordinate system that can be read. Save it with one, or name its axes lon and lat; "
        "a command that has --crs can also be told with that."
    )


def _rising_longitudes(dataset: xr.Dataset, name: str) -> xr.Dataset:
    """Longitudes in -180..180, unless the data straddles the date line: then they run on past 180."""
    if np.abs(dataset.y).max() > 90.001 or np.abs(dataset.x).max() > 360.001:
        raise WfcastError(f"The coordinates of {name} are not degrees, or its axes are swapped. Give --crs.")
    lon, once = np.unique(wrap_longitude(dataset.x.to_numpy().astype(float)).round(9), return_index=True)
    steps = np.diff(lon, append=lon[0] + 360)
    if steps.max() > 1.5 * steps[-1]:
        lon = np.where(np.arange(len(lon)) <= steps.argmax(), lon + 360, lon)
    kept = np.argsort(once)
    return (dataset if len(once) == dataset.sizes["x"] else dataset.isel(x=once[kept])).assign_coords(
        x=lon[kept]
    )


def _in_order(dataset: xr.Dataset, axis: str, keys: np.ndarray) -> xr.Dataset:
    """Sort by slicing where that will do, since slices read far faster than lists of rows."""
    order = np.argsort(keys, kind="stable")
    for cheap in (slice(None), slice(None, None, -1)):
        if np.array_equal(order, np.arange(len(keys))[cheap]):
            return dataset.isel({axis: cheap})
    return dataset.isel({axis: order})


def _spacing(centres: np.ndarray, axis: str, name: str) -> tuple[float, float]:
    """The first cell's outer edge, and the step."""
    step = (centres[-1] - centres[0]) / max(len(centres) - 1, 1)
    if not step or np.abs(np.diff(centres) / step - 1).max() > SPACING_TOLERANCE:
        raise WfcastError(
            f"The {axis} coordinates of {name} are not evenly spaced. Put it on a regular grid."
        )
    return float(centres[0] - step / 2), float(step)
