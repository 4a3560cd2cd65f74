"""How the forecasts of the last days did against what then burned."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any

import rasterio
from rasterio.windows import Window

from wfcast.days import to_date
from wfcast.forecast.evaluation import ChunkVerification, seen_days, thresholds, verifications
from wfcast.forecast.planning import Plan
from wfcast.forecast.tallies import Tallies
from wfcast.parallel import run_tasks
from wfcast.products.names import cog_name

AS_ISSUED, RERUN = "as issued", "re-run"


@dataclass(frozen=True)
class Verified:
    label: str
    made: str
    scores: dict[str, Any]


def verify(plan: Plan, folder: Path, scheduler: str | None) -> list[Verified]:
    """A row for each of the plan's dates that can be scored, latest first, and one for them all.

    A forecast stored in `folder` is scored as it was issued. A missing one is re-run from what was known then.
    """
    seen, cut_offs = seen_days(plan), thresholds(plan)
    rows, days = [], []
    for date in reversed(plan.dates):
        stored = folder / cog_name(date)
        issued = _was_issued(stored, plan)
        tasks = _with_stored(plan, date, stored) if issued else verifications(plan, date)
        tallies = reduce(Tallies.add, run_tasks(tasks, scheduler, plan.threads))
        if tallies.blocks:
            made = (AS_ISSUED if issued else RERUN) + "; no test, the model trained on it" * (date in seen)
            rows.append(Verified(str(to_date(date)), made, tallies.summary(cut_offs, bootstrap=False)))
            days.append(tallies)
    if len(days) > 1:
        rows.append(
            Verified(
                f"All {len(days)} days",
                "",
                reduce(Tallies.add, days).summary(cut_offs, bootstrap=False),
            )
        )
    return rows


def _was_issued(cog: Path, plan: Plan) -> bool:
    if not cog.exists():
        return False
    with rasterio.open(cog) as raster:
        tags = raster.tags()
        same_grid = (raster.shape, raster.transform) == (
            plan.workspace.grid.shape.yx,
            plan.workspace.grid.affine,
        )
    return same_grid and (tags.get("sensor"), tags.get("lead_days")) == (plan.sensor, str(plan.lead))


def _with_stored(plan: Plan, date: int, cog: Path) -> Iterator[ChunkVerification]:
    with rasterio.open(cog) as raster:
        for cells, task in zip(plan.chunks, verifications(plan, date), strict=True):
            yield replace(task, stored=raster.read(1, window=Window.from_slices(*cells)))
