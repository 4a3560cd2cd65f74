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
from odc.geo.geobox import GeoBox
from shapely import Geometry

from wfcast.clustering.effort import Effort, even_effort
from wfcast.clustering.events import link_events, on_heat_source, origins
from wfcast.cube.coverage import Coverage
from wfcast.cube.sensors import FIRE_KINDS, REPORTED
from wfcast.cube.workspace import Workspace
from wfcast.days import Limits, describe, describe_runs, to_date
from wfcast.errors import WfcastError
from wfcast.geo.cells import cells_at, cells_inside, to_grid_crs
from wfcast.geo.grids import analysis_grid, project_onto
from wfcast.geo.regions import Region
from wfcast.geo.shapes import project
from wfcast.geo.touching import touched_cells
from wfcast.sources.fire_storing import Ingested
from wfcast.sources.ingest import UNOUTLINED, ingest

log = logging.getLogger(__name__)

EVENTS, FIRE_DAYS, RECORDS = UNITS = ("events", "fire-days", "records")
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


class FireRecords:
    """One sensor's vegetation fires over a period, and the even effort to count them under."""

    def __init__(
        self,
        workspace: Workspace,
        cell_metres: float,
        limits: Limits,
        sensor: str | None,
        region: Region | None,
    ) -> None:
        """Without limits or a sensor: all the days, of the sensor that covered the most."""
        store, held = workspace.fires(), workspace.days_of_fires()
        if not limits.admit(held[0], held[-1]):
            raise WfcastError(f"The fires cover {describe(held)}, which --start or --end excludes.")
        days = limits.closed_by(held)
        self.region = (region or workspace.region).name
        self.outline = workspace.outline if region is None else project_onto(region.outline, workspace.grid)
        if self.outline.area == 0:
            raise WfcastError(f"{self.region} lies outside {workspace.region.name}. Check --region.")
        self.grid = analysis_grid(self.outline, workspace.grid.crs, cell_metres)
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


def _around(records: pd.DataFrame) -> Geometry:
    """The records' hull, widened by half their spacing. A box would add empty corners, and so false hotspots."""
    hull = shapely.linestrings(np.repeat(records[["x", "y"]].to_numpy(), 2, axis=0)).convex_hull
    return hull.buffer(max(hull.length / 8 / math.sqrt(len(records)), 1))


def _best_effort(
    coverage: Coverage, sensor: str | None, days: range, grid: GeoBox, inside: np.ndarray
) -> Effort:
    """Sensors are never pooled: VIIRS finds several times the fires that MODIS does."""
    held = [kind for kind in FIRE_KINDS if coverage.of(kind).complete_during(days)]
    wanted = held if sensor is None else [sensor]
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
    cell = cells_at(x, y, grid)
    if unit != EVENTS and (mapped := records.perimeter.notna().to_numpy()).any():
        perimeters = project(shapely.from_wkb(records.perimeter[mapped].to_numpy(object)), grid.crs)
        fire, burned, _ = touched_cells(perimeters, grid)
        missed = np.setdiff1d(np.arange(len(perimeters)), fire)
        cell = np.r_[cell[~mapped], burned, np.full(len(missed), -1)]
        day = np.r_[day[~mapped], day[mapped][fire], day[mapped][missed]]
    if unit == FIRE_DAYS:
        once = ~pd.DataFrame({"cell": cell, "day": day}).duplicated().to_numpy() | (cell < 0)
        cell, day = cell[once], day[once]
    return cell, day
