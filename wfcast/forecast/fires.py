"""Distinct fires: the cells that burned in the last week, and which of them belong together."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from wfcast.features.fire import RECENT_DAYS, days_before
from wfcast.forecast.planning import Plan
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
        recent = plan.evidence.fires.detections.during(days_before(plan.issue(date), RECENT_DAYS))
        latest = recent.latest_in_each_cell(grid)
        rows, cols = latest.cells(grid)
        order = np.lexsort((cols, rows))  # fires are numbered from the top of the map
        cells = np.column_stack([rows, cols])[order]
        return cls(cells, latest.day[order], groups_within(cells, link_cells))

    def nearest(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each (row, column), how many cells away the nearest fire is, and its number."""
        distance, at = KDTree(self.cells).query(cells)
        return distance, np.append(self.number, -1)[at]
