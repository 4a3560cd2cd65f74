"""Distinct fires: the cells that burned in the last week, and which of them belong together."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from wfcast.features.fire import RECENT_DAYS, days_before
from wfcast.forecast.planning import Plan
from wfcast.geo.cells import cells_at
from wfcast.geo.linking import groups_within


@dataclass(frozen=True)
class Fires:
    """By burning cell: its (row, column), the last day on which it burned, and the number of its fire."""

    cells: np.ndarray
    last_seen: np.ndarray
    number: np.ndarray

    @classmethod
    def before(cls, plan: Plan, date: int, link_cells: int) -> "Fires":
        """Cells that lie at most `link_cells` apart belong to one fire."""
        grid = plan.workspace.grid
        recent = plan.evidence.fires.detections.during(days_before(plan.issue(date), RECENT_DAYS)).on(grid)[
            ::-1
        ]
        flat, latest = np.unique(cells_at(recent.x, recent.y, grid), return_index=True)
        cells = np.column_stack(np.divmod(flat, grid.width))
        return cls(cells, recent.day[latest], groups_within(cells, link_cells))

    def nearest(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each (row, column), how many cells away the nearest fire is, and its number."""
        distance, at = KDTree(self.cells).query(cells)
        return distance, np.append(self.number, -1)[at]
