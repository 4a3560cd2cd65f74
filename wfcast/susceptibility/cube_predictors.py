"""The workspace's layers as predictors, fetched if its source is remote."""

import logging
from collections.abc import Collection, Iterator
from functools import partial

import numpy as np
from odc.geo.geobox import GeoBox

from wfcast.cube.catalogue import LAYER_SETS, layer_named
from wfcast.cube.layers import LayerStore
from wfcast.cube.sensors import REPORTED
from wfcast.cube.workspace import Workspace
from wfcast.features.fire_weather import Noon, daily_fire_weather, noon_weather
from wfcast.geo.air import air_pressure
from wfcast.geo.bearings import to_bearing
from wfcast.geo.cells import cell_centres, to_lonlat
from wfcast.geo.grids import analysis_grid, cell_size, footprint
from wfcast.parallel import run_tasks
from wfcast.progress import track
from wfcast.sources.rasters import Raster
from wfcast.sources.supply import ensure
from wfcast.susceptibility.choice import Choice, among
from wfcast.susceptibility.raster_predictors import RasterLayer, any_layer
from wfcast.susceptibility.seasons import Season

FWI = "fwi"
WEATHER = ("temperature_max", "humidity", "wind_speed", "precipitation")
STUDY = (*(name for name in LAYER_SETS["occurrence"] if name not in WEATHER), FWI)
# The drought code remembers about 50 days, so it starts this long before the season.
SPIN_UP_DAYS = 90
FEWEST_DAYS = 14


def cube_layers(
    workspace: Workspace,
    grid: GeoBox,
    season: Season,
    choice: Choice,
    supplied: Collection[str],
    offline: bool,
) -> dict[str, RasterLayer]:
    """The study's layers and the user's own, or else those named, apart from what files have `supplied`."""
    store = LayerStore.of(workspace)
    names = [*STUDY, *(piece.layer for piece in store.pieces if not piece.fetched and _unasked(piece.layer))]
    if choice.features:
        names = [name for name in [*names, *store.names] if among(name, choice.features)]
    names = [name for name in dict.fromkeys(names) if name not in supplied]
    _fetch(workspace, [name for name in names if name != FWI or FWI not in store.names], season, offline)

    store, layers = LayerStore.of(Workspace.open(workspace.path)), {}
    if any(name.startswith("cover_") for name in store.names) and not choice.features:
        names = [name for name in names if name != "land_cover"]
    if "slope" in names and "slope" not in store.names and "elevation" not in [*names, *supplied]:
        names.append("elevation")
    for name in names:
        if name in store.names:
            layers[name] = RasterLayer(layer_named(name), [_as_raster(store, name, workspace.grid)])
        elif name == FWI and (raster := _fire_weather(store, grid, season, choice)):
            layers[name] = RasterLayer(any_layer(name), [raster])
    return layers


def _unasked(name: str) -> bool:
    """Whether a stored layer serves without being named: daily weather does so only through the index."""
    return layer_named(name).cadence is None and not name.startswith("cloud_")


def _fetch(workspace: Workspace, names: list[str], season: Season, offline: bool) -> None:
    # No source has reported fires, so asking for them fetches layers alone.
    fetch = partial(ensure, workspace, sensors=[REPORTED], offline=offline)
    wanted = [name for name in names if name != FWI]
    fetch(season.period, layers=[name for name in wanted if _unasked(name)])
    for span in season.spans:
        fetch(span, layers=[name for name in wanted if not _unasked(name)])
        if FWI in names:
            fetch(range(span.start - SPIN_UP_DAYS, span.stop), layers=WEATHER)


def _as_raster(store: LayerStore, name: str, grid: GeoBox) -> Raster:
    periods = store.periods(name)

    def read(step: int, rows: slice, cols: slice) -> np.ndarray:
        values = store.latest(name, periods[step][-1] if periods else 0, grid[rows, cols])
        return to_bearing(*values) if len(values) == 2 else values[0]

    middles = np.array([days[len(days) // 2] for days in periods], "datetime64[D]")
    return Raster(name, grid, read, times=middles if periods else None)


def _fire_weather(store: LayerStore, grid: GeoBox, season: Season, choice: Choice) -> Raster | None:
    """The index's mean over the seasons, on a grid no finer than the weather's."""
    layers = [_layers_of(store, name) for name in WEATHER]
    held = sorted(set.intersection(*({days[-1] for days in store.periods(parts[0])} for parts in layers)))
    days = np.array(held, int)[season.choose("The weather", held)]
    if len(days) < FEWEST_DAYS:
        if held:
            reason = (
                f"the weather covers {len(days)} days of {season}, and it needs {FEWEST_DAYS} (see --season)"
            )
            choice.leave_out(FWI, reason, logging.WARNING)
        return None
    # Pieces are stored at half their source's cell.
    native = 2 * min(piece.transform[0] for piece in store.pieces if piece.layer == WEATHER[0])
    coarse = grid if native <= cell_size(grid) else analysis_grid(footprint(grid), grid.crs, native)
    summers = np.split(days, np.flatnonzero(np.diff(days) > SPIN_UP_DAYS) + 1)
    tasks = (partial(_sum_of_season, store, coarse, summer, held) for summer in summers)
    done = zip(track(summers, "Fire weather"), run_tasks(tasks), strict=True)
    total, count = sum((sums for _, sums in done), np.zeros(()))
    # A cell that lacks many days would be ranked by when it was seen.
    mean = total / np.where(count >= 0.9 * np.max(count, initial=1), count, np.nan)
    return Raster(FWI, coarse, lambda _step, rows, cols: mean[rows, cols])


def _layers_of(store: LayerStore, name: str) -> tuple[str, ...]:
    as_components = (
        name == "wind_speed" and name not in store.names and {"wind_u", "wind_v"} <= {*store.names}
    )
    return ("wind_u", "wind_v") if as_components else (name,)


def _sum_of_season(store: LayerStore, grid: GeoBox, counted: np.ndarray, held: list[int]) -> np.ndarray:
    """The sum of the index over the `counted` days, and how many of them each cell knows."""
    days = [day for day in held if counted[0] - SPIN_UP_DAYS <= day <= counted[-1]]
    pressure = air_pressure(store.latest("elevation", days[-1], grid)[0])
    latitude = to_lonlat(*cell_centres(grid), grid)[1]

    def read(name: str, day: int) -> np.ndarray:
        parts = [store.latest(layer, day, grid)[0] for layer in _layers_of(store, name)]
        return np.hypot(*parts) if len(parts) == 2 else parts[0]

    def weather() -> Iterator[tuple[int, Noon]]:
        for day in days:
            yield day, noon_weather(**{name: read(name, day) for name in WEATHER}, pressure=pressure)

    sums = np.zeros((2, *grid.shape.yx))
    for day, index in zip(days, daily_fire_weather(weather(), latitude), strict=True):
        if day in counted:
            sums += np.nan_to_num(index), np.isfinite(index)
    return sums
