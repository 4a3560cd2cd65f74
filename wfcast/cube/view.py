"""`open_cube`: a workspace as one lazy, CF-described xarray Dataset."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array
import numpy as np
import shapely
import xarray as xr
from odc.geo.geobox import GeoBox
from odc.geo.xr import xr_coords

from wfcast import __version__
from wfcast.arguments import PathLike
from wfcast.cube.catalogue import layer_named
from wfcast.cube.detections import FireHistory
from wfcast.cube.layers import LayerStore
from wfcast.cube.sensors import FIRE_KINDS
from wfcast.cube.workspace import Workspace
from wfcast.days import DateLike, Limits
from wfcast.geo.bearings import to_bearing
from wfcast.geo.cells import cells_inside
from wfcast.marks import marked

CHUNK_DAYS, CHUNK_CELLS = 8, 768

# (days, cells) to values that broadcast to (day, row, column).
Reader = Callable[[range, GeoBox], np.ndarray]


def open_cube(
    workspace: PathLike | None = None, start: DateLike | None = None, end: DateLike | None = None
) -> xr.Dataset:
    """Daily fire by sensor and every layer, on the region's grid, backed by Dask. NaN means unknown.

    A layer's value on a day is the latest whose period had ended by then.
    """
    opened = Workspace.open(workspace)
    grid, store, layers = opened.grid, opened.fires(), LayerStore.of(opened)
    held = [span.days for span in store.coverage.spans] + [
        days for name in layers.names for days in layers.periods(name)
    ]
    days = range(0)
    if held:
        whole = range(min(days.start for days in held), max(days.stop for days in held))
        days = Limits.of(start, end).closed_by(whole)

    variables = {
        "region": _lazy(partial(_inside, opened.outline), None, grid, "Inside the region", "1", bool)
    }
    for sensor in (sensor for sensor in FIRE_KINDS if store.coverage.of(sensor).spans):
        history, name = FireHistory.read(store, sensor, grid, days), sensor.upper()
        variables |= {
            f"fire_{sensor}": _lazy(
                partial(_fire, history, layers, False), days, grid, f"{name} fire in the cell", "1"
            ),
            f"frp_{sensor}": _lazy(
                partial(_fire, history, layers, True), days, grid, f"Peak {name} fire radiative power", "MW"
            ),
            f"satellites_{sensor}": _lazy(
                history.coverage.satellite_counts, days, grid, f"{name} satellites that looked", "1", np.uint8
            ),
        }
    for layer in map(layer_named, layers.names):
        steps = days if layers.periods(layer.name) else None
        variables[layer.name] = _lazy(
            partial(_layer, layers, layer.name), steps, grid, layer.description, layer.unit
        )

    coords: dict[Any, Any] = {
        **xr_coords(grid),
        "time": np.array(days).astype("datetime64[D]").astype("datetime64[s]"),
    }
    title = marked(f"wfcast cube of {opened.region.name}", opened.simulated)
    attrs = {
        "Conventions": "CF-1.10",
        "title": title,
        "source": f"{opened.source}, through wfcast {__version__}",
    }
    cube = xr.Dataset(variables, coords, attrs)
    for axis in "xy":
        cube[axis].attrs |= {
            "standard_name": f"projection_{axis}_coordinate",
            "units": "m",
            "axis": axis.upper(),
        }
    cube.time.attrs |= {"standard_name": "time", "long_name": "Start of the UTC day", "axis": "T"}
    return cube


def _lazy(
    read: Reader, days: range | None, grid: GeoBox, description: str, unit: str, dtype: Any = np.float32
) -> xr.Variable:
    """Without `days`, a variable that does not change."""
    steps = range(1) if days is None else days
    chunks = dask.array.core.normalize_chunks(
        (CHUNK_DAYS, CHUNK_CELLS, CHUNK_CELLS), (len(steps), *grid.shape.yx)
    )

    def block(block_info: dict[Any, Any]) -> np.ndarray:
        during, rows, cols = (slice(*ends) for ends in block_info[None]["array-location"])
        return np.broadcast_to(read(steps[during], grid[rows, cols]), block_info[None]["chunk-shape"]).astype(
            dtype
        )

    # Left to name the array itself, Dask would hash every detection.
    token = f"wfcast-{np.random.default_rng().bytes(16).hex()}"
    values = dask.array.map_blocks(
        block, chunks=chunks, dtype=dtype, meta=np.empty((0, 0, 0), dtype), name=token
    )
    variable = xr.Variable(
        ("time", "y", "x"), values, {"long_name": description, "units": unit}, {"grid_mapping": "spatial_ref"}
    )
    return variable[0] if days is None else variable


def _inside(outline: shapely.Geometry, _days: range, cells: GeoBox) -> np.ndarray:
    return cells_inside(outline, cells)


def _fire(history: FireHistory, layers: LayerStore, as_power: bool, days: range, cells: GeoBox) -> np.ndarray:
    """A detection is known even on a day that is not complete. Only its absence needs coverage."""
    looked = history.coverage.satellite_counts(days, cells) > 0
    if (cloud := f"cloud_{history.sensor}") in layers.names:
        hidden = _layer(layers, cloud, days, cells) == 1
        looked = looked & ~hidden
    values = np.broadcast_to(np.where(looked, np.float32(0), np.nan), (len(days), *cells.shape.yx)).copy()
    seen = history.detections.during(days).on(cells)
    at = (seen.day - days.start, *seen.cells(cells))
    values[at] = np.nan
    np.fmax.at(values, at, seen.frp if as_power else 1)
    return values


def _layer(layers: LayerStore, name: str, days: range, cells: GeoBox) -> np.ndarray:
    values = np.array([layers.latest(name, day, cells) for day in days])
    return to_bearing(values[:, 0], values[:, 1]) if layer_named(name).is_direction else values[:, 0]
