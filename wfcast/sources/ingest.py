"""`ingest`: the user's files of fires, raster layers or station readings, into a workspace."""

import logging
from collections.abc import Iterable
from difflib import get_close_matches

import shapely

from wfcast.arguments import PathLike, optional_path, several
from wfcast.cube.catalogue import ALIASES, CATALOGUE, layer_named
from wfcast.cube.sensors import FIRE_KINDS
from wfcast.cube.workspace import Workspace
from wfcast.days import DateLike, Limits, describe
from wfcast.errors import WfcastError
from wfcast.geo.distances import to_metres
from wfcast.geo.regions import Region, RegionLike, resolve_region
from wfcast.progress import track
from wfcast.sources.archives import TABLE_SUFFIXES, content_suffix, data_files, is_raster
from wfcast.sources.file_coverage import padded_extent
from wfcast.sources.fire_files import FireFile, read_fire_file
from wfcast.sources.fire_storing import Ingested, spans_of, store_fires
from wfcast.sources.located import Layout

log = logging.getLogger(__name__)

# The name of a region that nobody outlined.
UNOUTLINED = "the files' extent"


def ingest(
    files: PathLike | Iterable[PathLike],
    *,
    workspace: PathLike | None = None,
    region: RegionLike | None = None,
    grid: str | None = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
    crs: str | None = None,
    covers: RegionLike | None = None,
    sensor: str | None = None,
    x_column: str | None = None,
    y_column: str | None = None,
    date_column: str | None = None,
    time_column: str | None = None,
    frp_column: str | None = None,
    date_order: str | None = None,
    layer: str | None = None,
    variable: str | None = None,
    unit: str | None = None,
    stations: PathLike | None = None,
) -> Ingested:
    """Add files of fires, or with `layer` the rasters or station readings of one layer, to a workspace.

    `stations` is a table of where the stations stand, for readings that do not say.
    The first ingest makes the workspace, for `region` or else for the area that the files cover.
    If any file is refused, nothing is stored.
    """
    wanted = None if region is None else resolve_region(region)
    cell_metres = None if grid is None else to_metres(grid)
    limits = Limits.of(start, end)
    looked = None if covers is None else resolve_region(covers).padded
    layout = Layout(sensor, crs, x_column, y_column, date_column, time_column, frp_column, date_order)

    def plan(extents: Iterable[shapely.Geometry]) -> Workspace:
        own_area = Region.exact(UNOUTLINED, shapely.union_all(list(set(extents))))
        target = Workspace.plan(workspace, wanted, cell_metres, own_area)
        if target.simulated:
            raise WfcastError(f"{target.path} holds simulated data. Keep real data in another --workspace.")
        return target

    with data_files(several(files)) as paths:
        if stations or (layer and all(content_suffix(path) in TABLE_SUFFIXES for path in paths)):
            from wfcast.sources.stations import StationRequest, add_stations, read_stations, station_extent

            readings, unusable = read_stations(
                paths, StationRequest(layer, variable, unit, optional_path(stations), layout, limits)
            )
            target = plan([station_extent(readings)])
            layers = ", ".join(sorted(set(readings.layer)))
            return Ingested(
                target.path, add_stations(target, readings), dict(unusable), layers, counted="readings"
            )

        if layer is not None:
            from wfcast.sources.layer_files import add_rasters
            from wfcast.sources.rasters import open_raster

            entry = layer_named(layer)
            _warn_if_misnamed(entry.name)
            rasters = [open_raster(path, variable, crs, hint=entry.name) for path in paths]
            target = plan(raster.extent for raster in rasters)
            steps, masked = add_rasters(target, rasters, entry, unit, limits)
            return Ingested(target.path, steps, dict(masked), entry.name, counted="cells")

        if raster := next(filter(is_raster, paths), None):
            raise WfcastError(
                f"{raster.name} is a raster. Say which layer it holds, such as --layer elevation."
            )
        fire_files = [read_fire_file(path, layout) for path in track(paths, "Reading")]
    for file in fire_files:
        _check_days(file, limits)
    target = plan(looked or padded_extent(file.records) for file in fire_files)
    return store_fires(target, fire_files, spans_of(fire_files, limits, looked, target.region))


def _check_days(file: FireFile, limits: Limits) -> None:
    days = file.records.day[file.records.sensor.isin(FIRE_KINDS)]
    if days.empty:
        raise WfcastError(f"{file.name} holds no MODIS or VIIRS detections and no reported fires.")
    if not limits.days and not limits.admit(days.min(), days.max()):
        raise WfcastError(
            f"{file.name} holds {describe(range(days.min(), days.max() + 1))}, which --start or --end excludes."
        )


def _warn_if_misnamed(layer: str) -> None:
    known = [*CATALOGUE, *ALIASES]
    meant = get_close_matches(layer, known, 1, 0.8) or [name for name in known if name.startswith(layer)]
    if meant and layer not in CATALOGUE:
        log.warning(
            f"{layer} is stored as a layer of your own, with no check of its unit or values. "
            f"For the catalogue's, give --layer {ALIASES.get(meant[0], meant[0])}."
        )
