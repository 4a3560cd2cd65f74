"""What drives the forecast over some cells, as numbers alone: for reports that list many fires."""

from functools import partial
from typing import Any

import numpy as np

from wfcast.attribution.shapley import Shapley
from wfcast.attribution.subject import Totals
from wfcast.attribution.tiles import forecast_subject
from wfcast.forecast.planning import Plan
from wfcast.geo.cells import apply, cells_holding

# Exact up to six groups, which is all that fire history has.
ORDERS = 12


def drivers(plan: Plan, date: int, rows: np.ndarray, cols: np.ndarray) -> dict[str, Any]:
    """Shapley values by group, strongest first, in expected burning cells over these cells of the grid.

    They add up to "prediction" minus "baseline".
    """
    x, y = apply(plan.workspace.grid.affine, cols + 0.5, rows + 0.5)
    subject = forecast_subject(plan, date, partial(cells_holding, x, y))
    totals, method = Totals(subject), Shapley.plan(len(subject.groups), ORDERS)
    for piece, part in subject.run([method] * len(plan.models)):
        totals.add(piece, part)
    return {
        "prediction": totals.prediction,
        "baseline": subject.baseline,
        "contributions": totals.contributions,
    }
