"""Scoring next-day forecasts against what then burned, beside persistence and blur."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from wfcast.cube.detections import FireHistory
from wfcast.days import describe, describe_runs, to_date
from wfcast.errors import WfcastError
from wfcast.features.fire import days_before, fire_labels
from wfcast.forecast.baselines import baselines, blur_radius
from wfcast.forecast.planning import ChunkForecast, Plan, known_cells, warn_of_lacking
from wfcast.forecast.seen import days_seen
from wfcast.forecast.tallies import MODEL, ScoredCells, Tallies
from wfcast.geo.grids import cell_size
from wfcast.marks import marked
from wfcast.parallel import run_tasks
from wfcast.progress import track

log = logging.getLogger(__name__)

# A fire's cells and days rise and fall together, so the bootstrap draws blocks of this size.
BLOCK_CELLS, BLOCK_DAYS = 128, 5
BLOCKS_PER_AXIS = 2**20


@dataclass(frozen=True)
class ChunkVerification:
    forecast: ChunkForecast
    # The days from the last observed one to the forecast one.
    outcome: FireHistory
    # A forecast that was stored, to verify in place of a new one.
    stored: np.ndarray | None = None

    def __call__(self) -> Tallies:
        task, grid = self.forecast, self.forecast.grid
        probability = task()[0] if self.stored is None else self.stored
        fire = fire_labels(self.outcome, task.issue, task.lead, grid)[-1]
        radius = blur_radius(cell_size(grid))
        last_fire = self.outcome.detections.during(days_before(task.issue, 1)).presence(grid.pad(radius))
        rules = {
            name: rule[radius:-radius, radius:-radius]
            for name, rule in baselines(last_fire, cell_size(grid)).items()
        }

        # Most cells are alike: the background rate and no fire. One entry a block stands for them all.
        known = np.isfinite(probability + fire)
        if self.stored is not None:
            known &= known_cells(task.evidence, task.issue, task.area, grid)
        background = np.fmin.reduce(probability, axis=None)
        quiet = known & (probability == background) & (fire == 0) & (rules["blur"] == 0)
        busy = np.nonzero(known & ~quiet)
        rows, cols = self._blocks()
        tops, lefts = (np.flatnonzero(np.diff(numbers, prepend=-1)) for numbers in (rows, cols))
        counts = np.add.reduceat(np.add.reduceat(quiet, lefts, axis=1, dtype=np.int32), tops)
        quiet_blocks, quiet_counts = (rows[tops, None] + cols[lefts])[counts > 0], counts[counts > 0]

        def entries(values: np.ndarray, when_quiet: float) -> np.ndarray:
            return np.r_[values[busy], np.full(len(quiet_blocks), when_quiet, values.dtype)]

        return Tallies.of(
            ScoredCells(
                {
                    MODEL: entries(probability, background),
                    **{name: entries(rule, 0) for name, rule in rules.items()},
                },
                entries(fire, 0),
                entries(rules["persistence"], 0) == 0,
                np.r_[np.ones(len(busy[0])), quiet_counts],
                np.r_[rows[busy[0]] + cols[busy[1]], quiet_blocks],
            )
        )

    def _blocks(self) -> tuple[np.ndarray, np.ndarray]:
        """A cell's block is its row's number plus its column's, on the global lattice whatever the chunk."""
        grid = self.forecast.grid
        corner = np.array([-grid.affine.f, grid.affine.c]) / cell_size(grid)
        rows, cols = (
            (round(first) + np.arange(side)) // BLOCK_CELLS % BLOCKS_PER_AXIS
            for first, side in zip(corner, grid.shape.yx, strict=True)
        )
        return (self.forecast.issue // BLOCK_DAYS * BLOCKS_PER_AXIS + rows) * BLOCKS_PER_AXIS, cols


def verifications(plan: Plan, date: int) -> Iterator[ChunkVerification]:
    for task in plan.tasks(date, plan.workspace.outline):
        around = task.grid.pad(blur_radius(cell_size(task.grid)))
        yield ChunkVerification(task, plan.evidence.fires.cut(range(task.issue - 1, date + 1), around))


def thresholds(plan: Plan) -> dict[str, float]:
    """Where to call fire, as chosen when the models were calibrated."""
    chosen = [model.card.thresholds[plan.sensor] for model in plan.models]
    means = {name: float(np.mean([of[name][plan.lead - 1] for of in chosen])) for name in (MODEL, "blur")}
    return means | {"persistence": 0.5}


def seen_days(plan: Plan) -> set[int]:
    """The days whose fires in the region trained or tuned any of the models."""
    return set().union(*(days_seen(model.card, plan.workspace.region.outline) for model in plan.models))


def score_forecasts(
    plan: Plan, whole_record: bool = False, out: Path | None = None, scheduler: str | None = None
) -> dict[str, Any]:
    """Given the `whole_record` and not a period, days that the model has seen are left out, if others remain."""
    from wfcast.products.reliability import write_evaluation

    workspace, sensor = plan.workspace, plan.sensor.upper()
    complete = plan.evidence.fires.coverage.complete_days(workspace.outline)
    seen = seen_days(plan)
    dates = [date for date in plan.dates if date in complete]
    if whole_record:
        dates = [date for date in dates if date not in seen] or dates
    else:
        warn_of_lacking(plan)
        if unknown := set(plan.dates) - complete:
            log.warning("Not scored, because what burned is unknown: %s.", describe_runs(unknown))
    plan = replace(plan, dates=dates)

    tasks = (task for date in track(dates, "Scoring") for task in verifications(plan, date))
    tallies = reduce(Tallies.add, run_tasks(tasks, scheduler, plan.threads)) if dates else None
    if tallies is None or not tallies.blocks:
        raise WfcastError(
            f"Nothing can be scored: a day counts only if it is complete, and seen by as many {sensor} satellites "
            f"as the last day before its forecast. The complete days are {describe_runs(complete)}."
        )
    days, reused = range(dates[0], dates[-1] + 1), len(seen.intersection(dates))
    title = f"{plan.label} on {workspace.region.name}, {sensor}, {describe(days)}, lead {plan.lead}"
    if reused:
        title += f". NOT AN INDEPENDENT TEST: {reused} of these {len(dates)} days trained or tuned the model"
    result = {
        "title": marked(title, plan.simulated),
        "model": plan.label,
        "region": workspace.region.name,
        "sensor": plan.sensor,
        "lead": plan.lead,
        "start": str(to_date(days[0])),
        "end": str(to_date(days[-1])),
        "days": len(dates),
        "days_seen_in_training": reused,
        "simulated": plan.simulated,
        **tallies.summary(thresholds(plan)),
    }
    return write_evaluation(out or plan.folder("evaluations") / describe(days), result)
