"""Fires, from the workspace or from files, as a field of counts."""

import logging
from dataclasses import asdict, replace
from itertools import compress, product, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import shapely

from wfcast.clustering.counts import FireRecords, log_dropped, scratch_workspace
from wfcast.clustering.field import WHOLE_PERIOD, Field, Scope, check_series, number_cells, periods_of
from wfcast.clustering.weights import GridWeights
from wfcast.cube.sensors import REPORTED
from wfcast.cube.workspace import Workspace
from wfcast.days import describe, runs
from wfcast.errors import WfcastError
from wfcast.geo.regions import Region
from wfcast.sources.file_coverage import Claim, file_spans
from wfcast.sources.fire_files import DATE, to_records
from wfcast.sources.fire_storing import store_fires
from wfcast.sources.ingest import UNOUTLINED
from wfcast.sources.located import Layout, read_any
from wfcast.sources.satellites import identify
from wfcast.sources.supply import ensure_analysis
from wfcast.sources.tables import Table

log = logging.getLogger(__name__)

DEFAULT_CELL_METRES = 2000.0


def workspace_field(
    workspace: Workspace, scope: Scope, unit: str, sensor: str | None, offline: bool
) -> Field:
    limits, sensor = ensure_analysis(workspace, scope.limits, sensor, offline)
    return _counted(workspace, replace(scope, limits=limits), unit, sensor)


def files_field(paths: list[Path], scope: Scope, unit: str, layout: Layout, covers: Region | None) -> Field:
    try:
        with scratch_workspace(paths, region=scope.region, covers=covers, **asdict(layout)) as workspace:
            return _counted(workspace, replace(scope, region=None), unit, layout.sensor)
    except WfcastError:
        tables = (read_any(path, layout) for path in paths)
        undated = list(takewhile(lambda table: _is_undated_list(table, layout), tables))
        if len(undated) < len(paths):
            raise
    return _undated_field(undated, scope, unit, layout, covers)


def _is_undated_list(table: Table, layout: Layout) -> bool:
    """Detections are never taken without dates, since they could be neither linked nor screened."""
    dated = layout.date_column or table.find(*DATE) is not None
    return not dated and bool((identify(table, layout.sensor)[0] == REPORTED).all())


def _undated_field(
    tables: list[Table], scope: Scope, unit: str, layout: Layout, covers: Region | None
) -> Field:
    """Each row is a fire. They pass through the store on one made-up day, which no output shows."""
    scope.refuse_time(tables[0].name)
    for table in tables:
        table.cells = table.cells.assign(date="2000-01-01", **{"\0row": range(len(table.cells))})
    files = [to_records(table, layout) for table in tables]
    if empty := next((file.name for file in files if file.records.empty), None):
        raise WfcastError(f"{empty} holds no fires.")
    if any(file.records.perimeter.notna().any() for file in files) and layout.sensor != REPORTED:
        raise WfcastError(
            f"{tables[0].name} holds polygons without dates. To analyse one of their columns, name it with --value. "
            "If they are fire perimeters, give --date-column or --sensor reported."
        )
    log.warning("No date column was recognised, so each row counts as one fire, whenever it burned.")
    spans = [file_spans(file.records, Claim(area=covers and covers.padded), file.name) for file in files]
    extent = Region.exact(UNOUTLINED, shapely.union_all([of_file[0].area for of_file in spans]))
    with TemporaryDirectory() as folder:
        workspace = Workspace.plan(folder, scope.region, None, extent)
        log_dropped(store_fires(workspace, files, spans))
        field = _counted(workspace, replace(scope, region=None), unit, REPORTED)
    return replace(field, days=None, facts=field.facts | {"days_counted": None})


def _counted(workspace: Workspace, scope: Scope, unit: str, sensor: str | None) -> Field:
    cell = scope.cell_metres or DEFAULT_CELL_METRES
    neighbourhood = scope.around_cells(cell)
    records = FireRecords(workspace, cell, scope.limits, sensor, scope.region)
    counted = records.count(unit)
    effort = counted.effort
    if not len(counted.cell):
        raise WfcastError(
            f"There are no {effort.sensor} fires in {counted.region} in {describe(counted.days)}, so there are no "
            "hotspots to find. Check --region, --start and --end."
        )
    facts = {
        "unit": unit,
        "sensor": effort.sensor,
        "region": counted.region,
        "source": workspace.source,
        "simulated": workspace.simulated,
        "cell_metres": cell,
        "days_counted": int(effort.watched.sum()),
        "days_left_out": list(map(describe, runs(np.flatnonzero(~effort.watched) + effort.days.start))),
        "left_out": counted.left_out,
    }
    units = number_cells(counted.mask)
    series: dict[str, np.ndarray] = {}
    if scope.step:
        series, facts["emerging"] = _by_period(records, unit, units, scope.step)
    weights = GridWeights(counted.mask, (cell, cell), neighbourhood)
    values = counted.counts[counted.mask]
    return Field(values, weights, counted.grid, units, facts, counted.outline, counted.days, series)


def _by_period(
    records: FireRecords, unit: str, units: np.ndarray, step: str
) -> tuple[dict[str, np.ndarray], dict[str, list[str]]]:
    """Counts for the periods that the same satellites covered throughout.

    More satellites find more fires, and more fires give a larger z, so a launch would otherwise be a trend.
    """
    effort = records.effort
    number, names, lengths = periods_of(np.array(effort.days), step)

    def whole(satellites: np.ndarray) -> np.ndarray:
        return np.bincount(number, effort.looks[:, satellites].all(axis=1)) >= WHOLE_PERIOD * lengths

    choices = [
        np.array(choice) for choice in product((True, False), repeat=len(effort.satellites)) if any(choice)
    ]
    satellites = max(choices, key=lambda choice: whole(choice).sum() ** 2 * choice.sum())
    kept, cells = whole(satellites), int(effort.mask.sum())
    check_series(int(kept.sum()), units.size, step)

    days = kept[number] & effort.looks[:, satellites].all(axis=1)
    counted = records.count(unit, days[:, None] & satellites)
    place = (np.cumsum(kept) - 1)[number[counted.day - effort.days.start]] * cells + units.ravel()[
        counted.cell
    ]
    counts = np.bincount(place, minlength=kept.sum() * cells).reshape(-1, cells)
    facts = {
        "satellites": list(compress(effort.satellites, satellites)),
        "periods_left_out": list(compress(names, ~kept)),
    }
    return dict(zip(compress(names, kept), counts, strict=True)), facts
