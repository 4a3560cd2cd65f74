"""`ingest`: the user's files of fires, raster layers or station readings, into a workspace."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from wfcast.arguments import PathLike, optional_path, several
from wfcast.cube.catalogue import ALIASES, CATALOGUE, layer_named
from wfcast.cube.coverage import Span, Status
from wfcast.cube.screening import add_fires
from wfcast.cube.sensors import FIRE_KINDS
from wfcast.cube.workspace import Workspace
from wfcast.days import DateLike, Limits, describe
from wfcast.errors import WfcastError
from wfcast.geo.cells import locate, to_grid_crs
from wfcast.geo.distances import to_metres
from wfcast.geo.grids import project_onto
from wfcast.geo.regions import Region, RegionLike, resolve_region
from wfcast.progress import track
from wfcast.sources.archives import TABLE_SUFFIXES, content_suffix, data_files, is_raster
from wfcast.sources.file_coverage import Claim, file_spans, likely_area, padded_extent
from wfcast.sources.fire_files import FireFile, read_fire_file
from wfcast.sources.located import Layout

log = logging.getLogger(__name__)

# The name of a region that nobody outlined.
UNOUTLINED = "the files' extent"


@dataclass
class Ingested:
    """What an ingest did. For fires, `added` and the counts in `dropped` sum to the rows read."""

    workspace: Path
    added: int
    dropped: dict[str, int]
    layer: str | None = None
    # Days of these files that count as unknown in some or all of the region, by status.
    unknown: dict[str, list[int]] = field(default_factory=dict)
    sensors: list[str] = field(default_factory=list)
    # What `dropped` counts.
    counted: str = "rows"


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
            if entry.name not in CATALOGUE and (
                meant := get_close_matches(entry.name, [*CATALOGUE, *ALIASES], 1, 0.8)
                or [name for name in CATALOGUE if name.startswith(entry.name)]
            ):
                log.warning(
                    f"{entry.name} is stored as a layer of your own, with no check of its unit or values. "
                    f"For the catalogue's, give --layer {ALIASES.get(meant[0], meant[0])}."
                )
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
    spans = [
        file_spans(
            file.records, Claim(own, looked or likely_area(file.records, target.region.outline)), file.name
        )
        for file, own in zip(fire_files, _with_whole_days(fire_files, limits), strict=True)
    ]
    return store_fires(target, fire_files, spans)


def _with_whole_days(files: list[FireFile], limits: Limits) -> list[Limits]:
    """Each file's limits. Of a feed that is saved a day to a file, a day is whole if the next one follows."""
    held = [
        (frozenset(of.satellite.unique()), int(of.day.min()), int(of.day.max()))
        for of in (file.records for file in files)
    ]
    firsts = {(satellites, first) for satellites, first, _ in held}
    return [
        replace(limits, last=last)
        if not limits and first == last and (satellites, last + 1) in firsts
        else limits
        for satellites, first, last in held
    ]


def _check_days(file: FireFile, limits: Limits) -> None:
    days = file.records.day[file.records.sensor.isin(FIRE_KINDS)]
    if days.empty:
        raise WfcastError(f"{file.name} holds no MODIS or VIIRS detections and no reported fires.")
    if not limits.days and not limits.admit(days.min(), days.max()):
        raise WfcastError(
            f"{file.name} holds {describe(range(days.min(), days.max() + 1))}, which --start or --end excludes."
        )


def store_fires(workspace: Workspace, files: list[FireFile], spans_by_file: list[list[Span]]) -> Ingested:
    """Store what the files hold of the workspace's grid and of the days that their spans cover."""
    dropped: Counter[str] = Counter()
    kept, spans, outside = [], [], []
    for file, lonlat_spans in zip(files, spans_by_file, strict=True):
        areas = {area: project_onto(area, workspace.grid) for area in {span.area for span in lonlat_spans}}
        on_grid = [replace(span, area=areas[span.area]) for span in lonlat_spans if areas[span.area].area > 0]
        spans += on_grid
        kept.append(_select(file, workspace, lonlat_spans, dropped))
        if not on_grid:
            box = ",".join(f"{edge:.1f}" for edge in lonlat_spans[0].area.bounds)
            outside.append(f"{file.name} covers {box}, which is outside {workspace.region.name}.")
            # A neighbour's file may come along in a folder. One that only seems to be elsewhere must not be lost.
            if len(outside) == len(files) or _is_mirrored(file, workspace):
                raise WfcastError(
                    f"{outside[-1]} Check --region, and that its coordinates are not swapped or unsigned."
                )
    for notice in outside:
        log.warning(notice)

    added, screened = add_fires(workspace, pd.concat(kept, ignore_index=True), spans)
    coverage = workspace.fires().coverage
    sensors = sorted({span.sensor for span in spans})
    unknown = {
        str(status): sorted(
            {day for span in spans if span.status == status for day in span.days}
            & {day for sensor in sensors for day in coverage.of(sensor).lacking(workspace.outline, status)}
        )
        for status in (Status.PARTIAL, Status.GAP)
    }
    return Ingested(workspace.path, added, dict(dropped + screened), unknown=unknown, sensors=sensors)


def _is_mirrored(file: FireFile, workspace: Workspace) -> bool:
    """Whether its fires would lie on the grid with their signs changed, or their coordinates swapped."""
    lon, lat = file.records[["lon", "lat"]].to_numpy().T
    readings = ((-lon, lat), (lon, -lat), (-lon, -lat), (lat, lon))
    with np.errstate(invalid="ignore"):  # most readings lie nowhere
        return any(
            locate(*to_grid_crs(*place, workspace.grid), workspace.grid)[2].any() for place in readings
        )


def _select(file: FireFile, workspace: Workspace, spans: list[Span], dropped: Counter[str]) -> pd.DataFrame:
    records = file.records
    first, last = min(span.days[0] for span in spans), max(span.days[-1] for span in spans)
    *_, on_grid = locate(
        *to_grid_crs(records.lon.to_numpy(), records.lat.to_numpy(), workspace.grid), workspace.grid
    )
    keep = pd.Series(True, records.index)
    dropped.update(file.dropped)
    for reason, wanted in {
        "neither MODIS nor VIIRS": records.sensor.isin(FIRE_KINDS),
        "outside --start and --end": records.day.between(first, last),
        "outside the region": on_grid,
    }.items():
        dropped[reason] += int((keep & ~wanted).sum())
        keep &= wanted
    return records[keep]
