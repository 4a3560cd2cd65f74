"""A workspace's fires as counts on an analysis grid, with the mask of the cells that may be compared."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox
from rasterio.features import geometry_mask
from shapely import Geometry

from wfcast.clustering.effort import Effort, even_effort
from wfcast.clustering.events import link_events, on_heat_source, origins
from wfcast.cube.coverage import Coverage
from wfcast.cube.sensors import FIRE_KINDS, REPORTED, check_sensor
from wfcast.cube.workspace import Workspace
from wfcast.days import describe, describe_runs, period, to_date
from wfcast.errors import WfcastError
from wfcast.geo.distances import describe_distance
from wfcast.geo.grids import cells_inside, locate, project_onto, to_grid_crs, window
from wfcast.geo.regions import Region
from wfcast.geo.shapes import project
from wfcast.sources.ingest import UNOUTLINED, Ingested, ingest

log = logging.getLogger(__name__)

EVENTS, FIRE_DAYS, RECORDS = UNITS = ("events", "fire-days", "records")
MAX_CELLS = 40_000_000
HULL_NOTE = "Without --region, the study area is the hull of the fires, and all of it counts as land that was watched."


@dataclass(frozen=True)
class FireCounts:
    grid: GeoBox
    effort: Effort
    unit: str
    # The study area in the grid's coordinates, and what to call it.
    outline: Geometry
    region: str
    # The flat index of the cell, and the day, of each fire that was counted.
    cell: np.ndarray
    day: np.ndarray
    # What was set aside, by reason.
    left_out: dict[str, int]

    @property
    def mask(self) -> np.ndarray:
        """The cells that are in the region and evenly covered. All others are unknown, and not zeros."""
        return self.effort.mask

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.cell, minlength=self.mask.size).reshape(self.mask.shape)

    @property
    def days(self) -> range:
        """From the first day that counts to the last."""
        watched = np.flatnonzero(self.effort.watched)
        return self.effort.days[watched[0] : watched[-1] + 1]


@contextmanager
def scratch_workspace(files: Any, **settings: Any) -> Iterator[Workspace]:
    """Files of fires, read and screened as `ingest` does with these settings, in a workspace that does not last."""
    with TemporaryDirectory() as folder:
        log_dropped(ingest(files, workspace=folder, **settings))
        yield Workspace.open(folder)


def log_dropped(ingested: Ingested) -> None:
    for reason, count in ingested.dropped.items():
        log.info("Dropped %s rows: %s", f"{count:,}", reason)


def analysis_grid(outline: Geometry, crs: Any, cell_metres: float) -> GeoBox:
    """The smallest north-up grid around a projected outline whose edges are multiples of the cell."""
    left, bottom, right, top = (edge / cell_metres for edge in outline.bounds)
    left, top = math.floor(left), math.floor(top) + 1
    shape = (top - math.floor(bottom), math.floor(right) + 1 - left)
    if math.prod(shape) > MAX_CELLS:
        raise WfcastError(
            f"The area needs {math.prod(shape):,} cells of {describe_distance(cell_metres)}; the limit is "
            f"{MAX_CELLS:,}. Choose a coarser --grid or a smaller --region."
        )
    return GeoBox(shape, Affine(cell_metres, 0, left * cell_metres, 0, -cell_metres, top * cell_metres), crs)


def count_fires(
    workspace: Workspace,
    grid: GeoBox | float,
    unit: str = EVENTS,
    *,
    first: int | None = None,
    last: int | None = None,
    sensor: str | None = None,
    region: Region | None = None,
) -> FireCounts:
    """Count one sensor's fires: by default all the days, of the sensor that covered the most.

    `grid` is a cell size in metres, or a grid in the workspace's CRS.
    """
    return FireRecords(workspace, grid, first, last, sensor, region).count(unit)


class FireRecords:
    """One sensor's vegetation fires over a period, and the even effort to count them under."""

    def __init__(
        self,
        workspace: Workspace,
        grid: GeoBox | float,
        first: int | None,
        last: int | None,
        sensor: str | None,
        region: Region | None,
    ) -> None:
        store = workspace.fires()
        days = _period(first, last, workspace)
        self.region = (region or workspace.region).name
        self.outline = workspace.outline if region is None else project_onto(region.outline, workspace.grid)
        if self.outline.area == 0:
            raise WfcastError(f"{self.region} lies outside {workspace.region.name}. Check --region.")
        self.grid = (
            grid if isinstance(grid, GeoBox) else analysis_grid(self.outline, workspace.grid.crs, grid)
        )
        columns = ["day", "lon", "lat", "sensor", "satellite", "static", "perimeter"]
        records = store.records(days, columns).to_pandas()
        records = records[records.day.between(days[0], days[-1])]
        x, y = to_grid_crs(records.lon.to_numpy(), records.lat.to_numpy(), self.grid)
        records = records.assign(x=x, y=y)
        if self.region == UNOUTLINED and len(records):
            self.outline &= _around(records)
            log.warning(HULL_NOTE)

        inside = cells_inside(self.outline, self.grid)
        if not inside.any():
            raise WfcastError(f"No cell has its centre in {self.region}. Choose a finer --grid.")
        self.effort = _best_effort(store.coverage, sensor, days, self.grid, inside)
        self._report(inside)
        records = records[records.sensor == self.effort.sensor]
        heat = records.static.to_numpy()
        if self.effort.sensor != REPORTED:
            heat = on_heat_source(*_places(records), heat)
        self.records, self._heat = records[~heat], int(heat.sum())

    def count(self, unit: str, looks: np.ndarray | None = None) -> FireCounts:
        """`looks` narrows the effort to fewer days or satellites."""
        effort = self.effort if looks is None else replace(self.effort, looks=looks)
        records = self.records[effort.admits(self.records.day.to_numpy(), self.records.satellite.to_numpy())]
        cell, day = _cells(records, unit, effort, self.grid)
        counted = (cell >= 0) & effort.mask.ravel()[cell]
        left_out = {
            "records of persistent heat sources": self._heat,
            "records of days or satellites that did not cover every cell": len(self.records) - len(records),
            f"{unit} outside the cells analysed": int((~counted).sum()),
        }
        left_out = {reason: count for reason, count in left_out.items() if count}
        return FireCounts(
            self.grid, effort, unit, self.outline, self.region, cell[counted], day[counted], left_out
        )

    def _report(self, inside: np.ndarray) -> None:
        effort = self.effort
        if unknown := int(inside.sum() - effort.mask.sum()):
            log.warning(
                f"{unknown:,} of {inside.sum():,} cells were not covered on the days that the others were, "
                "so they are no data. If the files looked further than their fires reach, say where with --covers."
            )
        if not effort.watched.all():
            skipped = describe_runs(np.flatnonzero(~effort.watched) + effort.days.start)
            log.warning(f"These days are left out, because they are not covered in every cell: {skipped}")


def _period(first: int | None, last: int | None, workspace: Workspace) -> range:
    held = workspace.days_of_fires()
    if (first is not None and first > held[-1]) or (last is not None and last < held[0]):
        raise WfcastError(f"The fires cover {describe(held)}, which --start or --end excludes.")
    return period(held[0] if first is None else first, held[-1] if last is None else last)


def _around(records: pd.DataFrame) -> Geometry:
    """The records' hull, widened by half their spacing. A box would add empty corners, and so false hotspots."""
    hull = shapely.linestrings(np.repeat(records[["x", "y"]].to_numpy(), 2, axis=0)).convex_hull
    return hull.buffer(max(hull.length / 8 / math.sqrt(len(records)), 1))


def _best_effort(
    coverage: Coverage, sensor: str | None, days: range, grid: GeoBox, inside: np.ndarray
) -> Effort:
    """Sensors are never pooled: VIIRS finds several times the fires that MODIS does."""
    held = [kind for kind in FIRE_KINDS if coverage.of(kind).complete_during(days)]
    wanted = held if sensor is None else [check_sensor(sensor, FIRE_KINDS)]
    efforts = [even_effort(coverage, kind, days, grid, inside) for kind in wanted]
    best = max(efforts, key=lambda effort: int(effort.mask.sum()) * int(effort.watched.sum()), default=None)
    if best is None or not best.mask.any():
        raise WfcastError(
            f"No complete day of {sensor + ' ' if sensor else ''}fires covers the region from {to_date(days[0])} "
            f"to {to_date(days[-1])}. Check --start, --end, --sensor and --region against `wfcast info`."
        )
    if len(wanted) > 1:
        log.info(
            "Counting %s, which covers the most. --sensor chooses from %s.", best.sensor, ", ".join(held)
        )
    return best


def _places(records: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return records.x.to_numpy(), records.y.to_numpy(), records.day.to_numpy()


def _cells(records: pd.DataFrame, unit: str, effort: Effort, grid: GeoBox) -> tuple[np.ndarray, np.ndarray]:
    """The cell, or -1, and the day of everything that counts as one."""
    x, y, day = _places(records)
    if unit == EVENTS and effort.sensor != REPORTED and len(records):
        # Time passes only on watched days, so that a gap in the record does not cut a fire in two.
        clock = np.cumsum(effort.watched)[day - effort.days.start]
        x, y, day = origins(link_events(x, y, clock), x, y, day)
    row, col, on_grid = locate(x, y, grid)
    cell = np.where(on_grid, np.floor(row) * grid.width + np.floor(col), -1).astype(np.int64)
    if unit != EVENTS and (mapped := records.perimeter.notna().to_numpy()).any():
        burned = [_burned(shapely.from_wkb(outline), grid) for outline in records.perimeter[mapped]]
        cell = np.concatenate([cell[~mapped], *burned])
        day = np.r_[day[~mapped], np.repeat(day[mapped], list(map(len, burned)))]
    if unit == FIRE_DAYS:
        once = ~pd.DataFrame({"cell": cell, "day": day}).duplicated().to_numpy() | (cell < 0)
        cell, day = cell[once], day[once]
    return cell, day


def _burned(perimeter: Geometry, grid: GeoBox) -> np.ndarray:
    """The cells that a perimeter touches."""
    shape = project(perimeter, grid.crs)
    if shape.is_empty:
        return np.array([-1])
    x, y = shapely.get_coordinates(shape).T
    rows, cols, _ = locate(x, y, grid)
    top, left = max(math.floor(rows.min()), 0), max(math.floor(cols.min()), 0)
    height, width = min(int(rows.max()) + 1, grid.height) - top, min(int(cols.max()) + 1, grid.width) - left
    if min(height, width) <= 0:
        return np.array([-1])
    corner = window(grid, top, left, height, width).affine
    rows, cols = np.nonzero(geometry_mask([shape], (height, width), corner, all_touched=True, invert=True))
    return (rows + top) * grid.width + cols + left
