"""Turning a request into a plan: which sensor, which dates, and the tasks that forecast them."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from wfcast.arguments import check_choice
from wfcast.cube.coverage import Coverage, Status
from wfcast.cube.detections import FireHistory
from wfcast.cube.layers import LayerStore
from wfcast.cube.sensors import SENSORS
from wfcast.cube.workspace import Workspace
from wfcast.days import describe, describe_runs, period, to_date
from wfcast.errors import WfcastError
from wfcast.features.fire import HISTORY_DAYS, days_before
from wfcast.features.recipe import Evidence
from wfcast.forecast.inference import Model
from wfcast.geo.cells import region_cells
from wfcast.geo.distances import describe_distance
from wfcast.geo.grids import LATTICE, MARGIN, Cells, cell_size, chunk_slices
from wfcast.parallel import cores
from wfcast.sources import supply

log = logging.getLogger(__name__)

CHUNK = 1536
# A task spreads its tiles over the cores, and keeps about this many busy.
CORES_PER_TASK = 4


class NoForecastError(WfcastError):
    """None of the dates has the day that it needs."""


@dataclass(frozen=True)
class ChunkForecast:
    """One chunk of one forecast, with all that a worker needs and nothing later than the issue time."""

    models: tuple[Model, ...]
    evidence: Evidence
    issue: int
    lead: int
    grid: GeoBox
    area: shapely.Geometry

    def __call__(self) -> np.ndarray:
        """(band, row, column): the probability, and for an ensemble its members' standard deviation."""
        members = [model.forecast(self.evidence, self.issue, self.lead, self.grid) for model in self.models]
        bands = members[0][None] if len(members) == 1 else np.array([np.mean(members, 0), np.std(members, 0)])
        return np.where(
            known_cells(self.evidence, self.issue, self.area, self.grid), bands, np.float32("nan")
        )


def known_cells(evidence: Evidence, issue: int, area: shapely.Geometry, grid: GeoBox) -> np.ndarray:
    """The cells that get a forecast: those of `area` that were looked at on the last day."""
    looked = evidence.fires.coverage.satellite_counts(days_before(issue, 1), grid)[0] > 0
    return region_cells(area, grid) & looked


@dataclass
class Plan:
    """Forecasts at one lead from one sensor. `dates` can be made; `lacking` gives the reason for each other."""

    workspace: Workspace
    models: tuple[Model, ...]
    evidence: Evidence
    lead: int
    chunk: int = CHUNK
    dates: list[int] = field(default_factory=list)
    lacking: dict[int, str] = field(default_factory=dict)

    @property
    def sensor(self) -> str:
        return self.evidence.fires.sensor

    @property
    def simulated(self) -> bool:
        return self.workspace.simulated or any(model.card.simulated for model in self.models)

    @property
    def label(self) -> str:
        return " + ".join(model.bundle.label for model in self.models)

    @property
    def threads(self) -> int:
        """At least two, so that one task's arrays are made while the other's network runs."""
        return max(cores() // CORES_PER_TASK, min(cores(), len(self.chunks) * len(self.dates), 2))

    @property
    def name(self) -> str:
        return f"{'+'.join(model.bundle.path.name for model in self.models)}-{self.sensor}-lead{self.lead}"

    def folder(self, product: str) -> Path:
        """A default place in which no other model, sensor or lead overwrites these results."""
        return self.workspace.path / product / self.name

    def issue(self, date: int) -> int:
        return date - self.lead + 1

    @cached_property
    def chunks(self) -> list[Cells]:
        grid, area = self.workspace.grid, self.workspace.forecast_area
        everywhere = chunk_slices(grid.shape.yx, max(self.chunk // LATTICE, 1) * LATTICE)
        return [cells for cells in everywhere if area.intersects(shapely.box(*grid[cells].boundingbox))]

    def tasks(self, date: int, area: shapely.Geometry) -> Iterator[ChunkForecast]:
        """A task for each of `chunks`. Cells outside `area` come out as NaN."""
        issue = self.issue(date)
        for cells in self.chunks:
            grid = self.workspace.grid[cells]
            yield ChunkForecast(
                self.models, self.evidence.cut(issue, grid.pad(MARGIN)), issue, self.lead, grid, area
            )


def make_plan(
    workspace: Workspace,
    models: Sequence[Model],
    dates: range | None,
    lead: int,
    sensor: str | None,
    offline: bool,
    verify: bool = False,
) -> Plan:
    """Plan `dates`, or else the next one. To `verify`, the dates themselves are read too; by default, all."""
    sensors, area = _usable_sensors(workspace, models, lead, sensor), workspace.forecast_area
    if area.area < 4 * cell_size(workspace.grid) ** 2 and not region_cells(area, workspace.grid).any():
        raise WfcastError(
            f"No cell has its centre in {workspace.region.name}. Make a workspace of a larger --region."
        )
    wanted = dates and period(dates[0] - lead + 1 - HISTORY_DAYS, dates[-1] - (0 if verify else lead))
    layers = sorted({layer.name for model in models for layer in model.card.recipe.layers})
    supply.ensure(
        workspace, wanted, sensors=sensors if len(sensors) == 1 else (), layers=layers, offline=offline
    )

    store = workspace.fires()
    complete = {name: store.coverage.of(name).complete_days(workspace.outline) for name in sensors}
    if not any(complete.values()):
        raise WfcastError(
            f"The workspace has no complete day of {' or '.join(sensors).upper()} detections, which a forecast "
            "needs; reported fires will not do. Ingest or fetch some; `wfcast info` shows what it holds. "
            "If a feed's last day is whole, name it with `wfcast ingest --end`."
        )
    if dates is None:
        known = next(filter(None, complete.values()))
        latest = _latest_whole_day(store.coverage, complete, workspace) + lead
        dates = (
            range(min(known) + lead, max(max(known), min(known) + lead) + 1)
            if verify
            else range(latest, latest + 1)
        )
    needed = range(dates[0] - lead, dates[-1] - lead + 1)
    sensor = max(sensors, key=lambda name: (not complete[name].isdisjoint(needed), bool(complete[name])))

    history = FireHistory.read(store, sensor, workspace.grid, range(needed[0] - HISTORY_DAYS, dates.stop))
    plan = Plan(workspace, tuple(models), Evidence(history, LayerStore.of(workspace)), lead)
    for date in dates:
        if reason := _lack(plan, date, complete[sensor]):
            plan.lacking[date] = reason
        else:
            plan.dates.append(date)
    if not plan.dates:
        raise NoForecastError(_no_forecast(plan, dates, complete[sensor]))
    return plan


def _usable_sensors(
    workspace: Workspace, models: Sequence[Model], lead: int, sensor: str | None
) -> list[str]:
    sensors = [check_choice("sensor", sensor, SENSORS)] if sensor else list(SENSORS)
    for card in (model.card for model in models):
        if card.cell_metres != cell_size(workspace.grid):
            raise WfcastError(
                f"The model {card.name} is for cells of {describe_distance(card.cell_metres)}, and this workspace "
                f"has {describe_distance(cell_size(workspace.grid))}. Make a workspace with that --grid, or train one."
            )
        if not 1 <= lead <= card.leads:
            raise WfcastError(
                f"The model {card.name} looks 1 to {card.leads} days ahead, not {lead}. Change --lead."
            )
        if not (sensors := [name for name in sensors if name in card.sensors]):
            raise WfcastError(
                f"The model {card.name} knows only {' and '.join(card.sensors)}. Change --sensor."
            )
    return sensors


def _latest_whole_day(coverage: Coverage, complete: dict[str, set[int]], workspace: Workspace) -> int:
    """A day that was cut short in part of the region is passed over, if there is any other."""
    whole = [
        days - coverage.of(name).lacking(workspace.outline, Status.PARTIAL) for name, days in complete.items()
    ]
    return max(set().union(*whole) or set().union(*complete.values()))


def _lack(plan: Plan, date: int, complete: set[int]) -> str | None:
    last_day = plan.issue(date) - 1
    if last_day not in complete:
        return f"complete {plan.sensor.upper()} detections"
    for layer in (layer for model in plan.models for layer in model.card.recipe.layers):
        if not plan.evidence.layers.steps_by(layer.name, last_day - layer.latency):
            return f"the layer {layer.name}" + (f" of {layer.latency} days earlier" if layer.latency else "")
    return None


def _no_forecast(plan: Plan, dates: range, complete: set[int]) -> str:
    needed = range(dates[0] - plan.lead, dates[-1] - plan.lead + 1)
    message = f"There is no forecast for {describe(dates)}: it needs {plan.lacking[dates[0]]} for {describe(needed)}. "
    if needed[0] not in complete:
        message += f"The complete days are {describe_runs(complete)}. "
    message += supply.how_to_get(plan.workspace, needed)
    longest = min(model.card.leads for model in plan.models)
    if longer := [lead for lead in range(plan.lead + 1, longest + 1) if dates[0] - lead in complete]:
        message += (
            f" Or forecast from {to_date(dates[0] - longer[0])} with `wfcast predict --lead {longer[0]}`."
        )
    return message


def warn_of_lacking(plan: Plan) -> None:
    for reason in dict.fromkeys(plan.lacking.values()):
        dates = describe_runs(date for date, lacked in plan.lacking.items() if lacked == reason)
        log.warning("No forecast for %s: the day before the issue time lacks %s.", dates, reason)
