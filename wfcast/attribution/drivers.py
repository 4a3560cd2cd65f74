"""What drives the forecast over some cells, as numbers alone: for reports that list many fires."""

from typing import Any

import numpy as np
from odc.geo.geobox import GeoBox

from wfcast.attribution.areas import cells_holding
from wfcast.attribution.shapley import Shapley
from wfcast.attribution.subject import Totals
from wfcast.attribution.tiles import forecast_subject
from wfcast.features.fire import days_before
from wfcast.forecast.planning import Plan
from wfcast.geo.grids import apply

# Exact up to six groups, which is all that fire history has.
ORDERS = 12


def drivers(
    plan: Plan, date: int, rows: np.ndarray, cols: np.ndarray, new_only: bool = False
) -> dict[str, Any]:
    """Shapley values by group, strongest first, in expected burning cells over these cells of the grid.

    They add up to "prediction" minus "baseline". `new_only` leaves out cells that burned on the last known day.
    """
    x, y = apply(plan.workspace.grid.affine, np.asarray(cols) + 0.5, np.asarray(rows) + 0.5)
    burning = plan.evidence.fires.detections.during(days_before(plan.issue(date), 1))

    def chosen(grid: GeoBox) -> np.ndarray:
        mask = cells_holding(x, y, grid)
        return mask & ~burning.presence(grid) if new_only else mask

    subject = forecast_subject(plan, date, chosen)
    totals, method = Totals(subject), Shapley.plan(len(subject.groups), ORDERS)
    for piece, part in subject.run([method] * len(plan.models)):
        totals.add(piece, part)
    return {
        "prediction": totals.prediction,
        "baseline": subject.baseline,
        "contributions": totals.contributions,
    }
