"""A study whose places are the cells of a region: from the workspace, or from files of fires."""

import logging
from dataclasses import replace

import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from wfcast.clustering.counts import EVENTS, FireCounts, FireRecords
from wfcast.cube.sensors import REPORTED
from wfcast.cube.workspace import Workspace
from wfcast.days import describe
from wfcast.errors import WfcastError
from wfcast.geo.cells import cells_inside, centres_of
from wfcast.geo.distances import describe_distance
from wfcast.geo.grids import analysis_grid, equal_area_crs, project_onto
from wfcast.geo.regions import Region
from wfcast.geo.shapes import project
from wfcast.sources.supply import ensure_analysis
from wfcast.susceptibility.gathering import Scope, check_size, gather_predictors
from wfcast.susceptibility.sites import Sites
from wfcast.susceptibility.subject import Subject

log = logging.getLogger(__name__)


def of_workspace(workspace: Workspace, scope: Scope) -> Subject:
    limits, sensor = ensure_analysis(workspace, scope.limits, scope.sensor, scope.offline)
    scope = replace(scope, limits=limits, sensor=sensor)
    fires = _fires(workspace, scope)
    if fires is None:
        outline = project_onto(scope.region.outline, workspace.grid) if scope.region else workspace.outline
        subject = _of_area(
            (scope.region or workspace.region).name, outline, workspace.grid.crs, scope, workspace
        )
    else:
        subject = _of_fires(fires, scope, workspace)
    return replace(subject, workspace=workspace.path, simulated=workspace.simulated)


def of_fire_files(scratch: Workspace, scope: Scope) -> Subject:
    """`scratch` holds the files' fires and nothing else."""
    return _of_fires(_count(scratch, replace(scope, region=None)), scope, None)


def of_region(region: Region, scope: Scope) -> Subject:
    crs = equal_area_crs(region.outline)
    return _of_area(region.name, project(region.outline, crs), crs, scope, None)


def _count(workspace: Workspace, scope: Scope) -> FireCounts:
    return FireRecords(workspace, scope.cell_metres, scope.limits, scope.sensor, scope.region).count(
        scope.count
    )


def _fires(workspace: Workspace, scope: Scope) -> FireCounts | None:
    try:
        return _count(workspace, scope)
    except WfcastError as error:
        if not scope.applying:
            raise
        log.warning(f"The map cannot be scored. {error}")
        return None


def _of_fires(fires: FireCounts, scope: Scope, workspace: Workspace | None) -> Subject:
    cells = np.flatnonzero(fires.mask)
    subject = _of_cells(fires.region, cells, fires.grid, scope, fires.days, workspace)
    sensor = fires.effort.sensor
    what = "reported fire" if sensor == REPORTED else f"fire detected by {sensor.upper()}"
    verb = "starting" if fires.unit == EVENTS else "burning"
    cell, watched = describe_distance(scope.cell_metres), fires.effort.watched.sum()
    event = f"a {what} {verb} in a {cell} cell within {watched:,} days like those of {describe(fires.days)}"
    amount = fires.counts.ravel()[cells].astype(float)
    return replace(subject, event=event, amount=amount, outline=fires.outline).where_known()


def _of_area(
    name: str, outline: shapely.Geometry, crs: object, scope: Scope, workspace: Workspace | None
) -> Subject:
    if outline.is_empty:
        raise WfcastError(f"{name} lies outside the workspace. Check --region.")
    grid = analysis_grid(outline, crs, scope.cell_metres)
    subject = _of_cells(
        name, np.flatnonzero(cells_inside(outline, grid)), grid, scope, scope.limits.days, workspace
    )
    return replace(subject, outline=outline).where_known()


def _of_cells(
    name: str, cells: np.ndarray, grid: GeoBox, scope: Scope, days: range | None, workspace: Workspace | None
) -> Subject:
    sites = Sites(check_size(grid), *centres_of(cells, grid), points=scope.points is True)
    frame, unknown = gather_predictors(sites, scope, days, workspace), np.full(len(cells), np.nan)
    return Subject(name, "", grid, sites.x, sites.y, unknown, frame, cells, np.arange(len(cells)), days=days)
