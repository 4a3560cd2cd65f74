"""One variable of a raster file, in any format and CRS, read window by window."""

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from odc.geo.geobox import GeoBox
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.windows import Window
from shapely import Geometry

from wfcast.errors import WfcastError
from wfcast.geo.grids import lonlat_bounds
from wfcast.geo.shapes import padded_box, parse_crs
from wfcast.sources.archives import content_suffix
from wfcast.sources.fills import without_fills

GRIDDED_SUFFIXES = {".nc", ".nc4", ".zarr"}

# MODIS products state this scale, and mean "divide by it".
MODIS_DIVISOR = 10_000


@dataclass(frozen=True)
class Raster:
    name: str
    grid: GeoBox
    # (step, rows, columns) to unpacked floats, with NaN for whatever is missing or infinite, declared or not.
    read_stored: Callable[[int, slice, slice], np.ndarray]
    unit: str | None = None
    # When each step starts, as datetime64; None if the file has no time axis.
    times: np.ndarray | None = None
    # When each step starts and ends, as (step, 2), if the file says.
    time_bounds: np.ndarray | None = None

    def read(self, step: int = 0, rows: slice = slice(None), cols: slice = slice(None)) -> np.ndarray:
        return self.read_stored(step, rows, cols)

    @property
    def extent(self) -> Geometry:
        return padded_box(lonlat_bounds(self.grid), 0)


def open_raster(path: Path, variable: str | None = None, crs: str | None = None, hint: str = "") -> Raster:
    """`variable` is a name or a band's number. Without it, the only one is taken, or the one named `hint`."""
    opener = _open_gridded if content_suffix(path) in GRIDDED_SUFFIXES else _open_image
    raster = opener(path, variable, crs, hint)
    assert raster.grid.crs is not None
    left, bottom, right, top = raster.grid.boundingbox
    if raster.grid.crs.geographic and (max(-bottom, top) > 95 or max(-left, right) > 365):
        raise WfcastError(
            f"The coordinates of {path.name} are not degrees. Give its coordinate system with --crs."
        )
    return raster


def _choose(names: Sequence[str], variable: str | None, hint: str, file: str) -> int:
    wanted = (variable or hint).lower()
    if wanted in (lowered := [name.lower() for name in names]):
        return lowered.index(wanted)
    if variable and re.fullmatch(r"[1-9]\d*", variable) and int(variable) <= len(names):
        return int(variable) - 1
    if not variable and len(names) == 1:
        return 0
    raise WfcastError(f"{file} holds {', '.join(names)[:600] or 'no raster'}. Choose one with --variable.")


def _open_image(path: Path, variable: str | None, crs: str | None, hint: str) -> Raster:
    try:
        with warnings.catch_warnings(action="error", category=NotGeoreferencedWarning):
            image = rasterio.open(path)
    except RasterioIOError as error:
        raise WfcastError(f"{path.name} cannot be read as a raster: {error}") from None
    except NotGeoreferencedWarning:
        raise WfcastError(f"{path.name} does not say where on Earth it lies. Georeference it.") from None
    with image:
        if not (crs or image.crs):
            raise WfcastError(f"{path.name} has no coordinate system. Give it with --crs, such as EPSG:4326.")
        grid = GeoBox(image.shape, image.transform, parse_crs(crs or image.crs.to_wkt()))
        names = [name or str(number) for number, name in enumerate(image.descriptions, 1)]
        band = _choose(names, variable, hint, path.name)
        scale, offset, nodata = image.scales[band], image.offsets[band], image.nodatavals[band]
        unit = image.units[band] or image.tags(band + 1).get("units")
    scale = 1 / scale if scale == MODIS_DIVISOR else scale

    def read(_step: int, rows: slice, cols: slice) -> np.ndarray:
        try:
            with rasterio.open(path) as source:
                stored = source.read(
                    band + 1, window=Window.from_slices(rows, cols, *source.shape), masked=True
                )
        except RasterioIOError as error:
            raise WfcastError(f"{path.name} is cut short or damaged ({error}). Download it again.") from None
        values = without_fills(stored.astype(np.result_type(stored.dtype, np.float32)).filled(np.nan), nodata)
        return values if (scale, offset) == (1, 0) else values * scale + offset

    return Raster(path.name, grid, read, unit)


def _open_gridded(path: Path, variable: str | None, crs: str | None, hint: str) -> Raster:
    from wfcast.sources.axes import open_gridded, read_known, time_bounds

    dataset, grid = open_gridded(path, crs)
    names = [str(name) for name, array in dataset.data_vars.items() if {"x", "y"} <= set(array.dims)]
    array = dataset[names[_choose(names, variable, hint, path.name)]]
    array = array.squeeze(
        [dim for dim in array.dims if array.sizes[dim] == 1 and dim not in ("time", "y", "x")]
    )
    if extra := set(array.dims) - {"time", "y", "x"}:
        raise WfcastError(
            f"{array.name} in {path.name} also varies by {extra.pop()}. Save one slice of that."
        )
    times = bounds = None
    if "time" in array.dims:
        if array.time.dtype.kind != "M":
            raise WfcastError(
                f"The times in {path.name} are not dates of the standard calendar. Convert them."
            )
        times = array.time.to_numpy()
        bounds = None if (stated := time_bounds(dataset)) is None else stated.to_numpy()

    def read(step: int, rows: slice, cols: slice) -> np.ndarray:
        return read_known(array.isel(time=step, y=rows, x=cols, missing_dims="ignore"), path.name)

    return Raster(path.name, grid, read, array.attrs.get("units"), times, bounds)
