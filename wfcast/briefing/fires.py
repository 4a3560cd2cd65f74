"""Active fires, ranked by how much they are expected to grow."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from wfcast.attribution.drivers import drivers
from wfcast.days import to_date
from wfcast.features.fire import ACTIVE_DAYS, RECENT_DAYS, days_before
from wfcast.forecast.planning import Plan
from wfcast.geo.cells import apply, to_lonlat

# Cells that burned within a week and this many cells of each other belong to one fire.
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
    grid, issue = plan.workspace.grid, plan.issue(date)
    history = plan.evidence.fires.detections.during(days_before(issue)).on(grid)
    last_burned = np.full(grid.shape.yx, np.iinfo(np.int32).min, np.int32)
    np.maximum.at(last_burned, history.cells(grid), history.day)
    burning = np.argwhere(last_burned >= issue - RECENT_DAYS)
    if not len(burning):
        return [], 0
    tree = KDTree(burning)
    pairs = tree.query_pairs(LINK_CELLS, output_type="ndarray")
    count, fire_of = connected_components(
        coo_array((np.ones(len(pairs)), pairs.T), (len(burning),) * 2), directed=False
    )

    with rasterio.open(cog) as raster:
        probability = raster.read(1)
    background = np.float32(np.mean([model.background(plan.sensor, plan.lead) for model in plan.models]))
    cells = np.argwhere(np.isfinite(probability) & ~np.isclose(probability, background, rtol=1e-4, atol=0))
    owner, chance, unburned = fire_of[tree.query(cells)[1]], probability[*cells.T], last_burned[*cells.T] < 0
    growth = np.bincount(owner, chance * unburned, count)
    seen = last_burned[*burning.T]
    active = np.intersect1d(fire_of[seen >= issue - ACTIVE_DAYS], owner)

    def describe(number: int) -> Fire:
        own, its = owner == number, fire_of == number
        latest = burning[its & (seen == seen[its].max())]
        row, col = latest[np.argmin(np.hypot(*(latest - latest.mean(axis=0)).T))] + 0.5
        x, y = map(float, apply(grid.affine, col, row))
        causes = drivers(plan, date, *cells[own & unburned].T)["contributions"] if growth[number] else {}
        return Fire(
            x,
            y,
            *to_lonlat(x, y, grid),
            str(to_date(seen[its].max())),
            int(np.sum(its & (seen == issue - 1))),
            float(chance[own].sum()),
            float(growth[number]),
            float(chance[own].max()),
            list(causes.items())[:DRIVERS],
        )

    return [describe(number) for number in active[np.argsort(-growth[active], kind="stable")[:LISTED]]], len(
        active
    )
