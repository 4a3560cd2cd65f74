"""Active fires, ranked by how much they are expected to grow."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio

from wfcast.attribution.drivers import drivers
from wfcast.days import to_date
from wfcast.features.fire import ACTIVE_DAYS, days_before
from wfcast.forecast.fires import Fires
from wfcast.forecast.planning import Plan
from wfcast.geo.cells import apply, to_lonlat

# Close enough for the fronts of a large complex to be listed apart.
LINK_CELLS = 4
LISTED, DRIVERS = 10, 3


@dataclass(frozen=True)
class Fire:
    x: float
    y: float
    lon: float
    lat: float
    last_seen: str
    cells_last_day: int
    expected_cells: float
    # Expected cells with fire that had none in the 30 days before.
    growth: float
    peak: float
    # The largest Shapley values of the growth, by name.
    drivers: list[tuple[str, float]]


def active_fires(plan: Plan, date: int, cog: Path) -> tuple[list[Fire], int]:
    """The fires that are expected to grow most in the region, and how many are active in all."""
    grid, issue, fires = plan.workspace.grid, plan.issue(date), Fires.before(plan, date, LINK_CELLS)
    if not len(fires.cells):
        return [], 0
    with rasterio.open(cog) as raster:
        probability = raster.read(1)
    background = np.float32(np.mean([model.background(plan.sensor, plan.lead) for model in plan.models]))
    cells = np.argwhere((probability < 0.9999 * background) | (probability > 1.0001 * background))
    owner, chance = fires.nearest(cells)[1], probability[*cells.T]
    unburned = ~plan.evidence.fires.detections.during(days_before(issue)).presence(grid)[*cells.T]
    growth = np.bincount(owner, chance * unburned, fires.number.max() + 1)
    active = np.intersect1d(fires.number[fires.last_seen >= issue - ACTIVE_DAYS], owner)

    def describe(number: int) -> Fire:
        own, its = owner == number, fires.number == number
        seen = fires.last_seen[its]
        latest = fires.cells[its][seen == seen.max()]
        row, col = latest[np.argmin(np.hypot(*(latest - latest.mean(axis=0)).T))] + 0.5
        x, y = map(float, apply(grid.affine, col, row))
        causes = drivers(plan, date, *cells[own & unburned].T)["contributions"] if growth[number] else {}
        return Fire(
            x,
            y,
            *to_lonlat(x, y, grid),
            str(to_date(seen.max())),
            int(np.sum(seen == issue - 1)),
            float(chance[own].sum()),
            float(growth[number]),
            float(chance[own].max()),
            list(causes.items())[:DRIVERS],
        )

    listed = active[np.argsort(-growth[active], kind="stable")[:LISTED]]
    return list(map(describe, listed)), len(active)
