"""Daily weather and drought for the contiguous United States, from gridMET's subset service."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

from wfcast.cube.assets import DROUGHT, GRIDMET, Origin
from wfcast.cube.catalogue import Layer
from wfcast.cube.layers import add_piece, keep_fetched, storage_grid
from wfcast.cube.ledger import Ledger
from wfcast.cube.workspace import Workspace
from wfcast.days import runs, to_date, today
from wfcast.errors import WfcastError
from wfcast.geo.grids import lonlat_bounds
from wfcast.geo.shapes import Bounds
from wfcast.sources.layer_files import Survey, layer_on
from wfcast.sources.open.services import address, download, excerpt
from wfcast.sources.plans import REQUEST_BYTES, Delivery, Job
from wfcast.sources.rasters import Raster, open_raster

# By the band's name in Earth Engine, which is also its file's.
VARIABLES = {
    "erc": "daily_mean_energy_release_component-g",
    "pdsi": "daily_mean_palmer_drought_severity_index",
    "pr": "precipitation_amount",
    "sph": "daily_mean_specific_humidity",
    "th": "daily_mean_wind_direction",
    "tmmn": "daily_minimum_temperature",
    "tmmx": "daily_maximum_temperature",
    "vs": "daily_mean_wind_speed",
}
CELLS_A_DEGREE = 24
# Values arrive within the first span, and become permanent after the second.
ARRIVING_DAYS, PROVISIONAL_DAYS = 14, 70


def gridmet_jobs(workspace: Workspace, layer: Layer, days: range, ledger: Ledger) -> Iterator[Job]:
    origin = next((origin for origin in layer.origins if origin.asset in (GRIDMET, DROUGHT)), None)
    if origin is None:
        return
    length = origin.asset.days
    wanted = range(days.start - 2 * (length - 1), min(days.stop, today()))
    west, south, east, north = bounds = lonlat_bounds(workspace.grid)
    day_bytes = 2 * (east - west) * (north - south) * CELLS_A_DEGREE**2 / length
    count = max(int(REQUEST_BYTES / day_bytes), ARRIVING_DAYS)
    for run in runs(day for day in wanted if ledger.stamp(layer.name, day) != _stamp(day)):
        for batch in (run[first : first + count] for first in range(0, len(run), count)):
            # The service refuses a period in which it has nothing.
            asked = range(min(batch.start, today() - ARRIVING_DAYS, batch.stop - length), batch.stop)
            url = subset_url(origin.bands[0].name, bounds, asked)
            store = partial(_store, workspace, layer, origin, batch)
            yield Job("gridMET", 1, int(day_bytes * len(asked)), partial(download, url), store)


def _stamp(day: int) -> str:
    """It changes daily while a value may yet arrive, then weekly while it may be revised."""
    age = today() - day
    return (
        f"day {today()}"
        if age <= ARRIVING_DAYS
        else f"week {today() // 7}"
        if age <= PROVISIONAL_DAYS
        else "final"
    )


def subset_url(band: str, bounds: Bounds, days: range) -> str:
    query = {
        "var": VARIABLES[band],
        **{
            side: f"{edge:.3f}" for side, edge in zip(("west", "south", "east", "north"), bounds, strict=True)
        },
        "time_start": f"{to_date(days[0])}T00:00:00Z",
        "time_end": f"{to_date(days[-1])}T00:00:00Z",
        "accept": "netcdf",
    }
    file = f"agg_met_{band}_1979_CurrentYear_CONUS.nc"
    return address(f"https://thredds.northwestknowledge.net/thredds/ncss/{file}?{urlencode(query)}")


def open_subset(content: bytes, folder: str) -> tuple[Raster, list[int]]:
    """The answer as a raster, and the day of each of its steps."""
    if not content.startswith((b"CDF", b"\x89HDF")):
        raise WfcastError(f"The answer is no NetCDF file, but {excerpt(content)}.")
    path = Path(folder, "gridMET.nc")
    path.write_bytes(content)
    raster = open_raster(path)
    if raster.times is None:
        raise WfcastError("The answer has no days.")
    return raster, raster.times.astype("datetime64[D]").astype(int).tolist()


def _store(workspace: Workspace, layer: Layer, origin: Origin, days: range, content: bytes) -> Delivery:
    grid, length = storage_grid(workspace.grid, 2 * origin.asset.metres), origin.asset.days
    with TemporaryDirectory() as folder:
        raster, starts = open_subset(content, folder)
        periods = {
            step: range(day, day + length)
            for step, day in enumerate(starts)
            if day in days and day + length <= today()
        }
        if periods:
            steps = (layer_on(grid, raster, layer, layer.unit, Survey(), step) for step in periods)
            keep_fetched(
                workspace, [add_piece(workspace, layer, grid, list(periods.values()), steps, "gridMET")]
            )
    return Delivery({(layer.name, day): _stamp(day) for day in days})
