"""The forest's calls inside the Getis-Ord hotspots: the fires that the predictors do not account for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wfcast.clustering.significance import DEFAULT_BAND_CELLS, HOT, grid_hotspots
from wfcast.geo.cells import cells_at
from wfcast.geo.grids import cell_size
from wfcast.susceptibility.subject import Subject, cell_means
from wfcast.susceptibility.validation import THRESHOLD, confusion

# The classes of the map. Where a cell shows several rows, the highest wins, so that no miss is hidden.
OUTSIDE, TRUE_NEGATIVE, FALSE_POSITIVE, TRUE_POSITIVE, MISSED = range(5)


@dataclass(frozen=True)
class Comparison:
    classes: np.ndarray
    metrics: dict[str, Any]


def compare_with_hotspots(subject: Subject, score: np.ndarray) -> Comparison:
    """`score` is of the labelled rows."""
    known, fire, grid = subject.labelled, subject.fire, subject.grid
    cells = cells_at(subject.x[known], subject.y[known], grid)
    amount = cell_means(cells, subject.amount[known], grid).astype(float)
    hot = grid_hotspots(amount, np.isfinite(amount), cell_size(grid)).classes.ravel()[cells] >= HOT
    called = score >= THRESHOLD
    outcome = hot * np.select(
        [fire & called, fire, called], [TRUE_POSITIVE, MISSED, FALSE_POSITIVE], TRUE_NEGATIVE
    )
    classes = np.full(amount.size, np.nan)
    np.fmax.at(classes, cells, outcome)
    np.fmax.at(classes, subject.cells, subject.by_row(outcome)[subject.rows])
    metrics = {
        "places": int(hot.sum()),
        "confusion": confusion(fire[hot], score[hot]),
        "distance_m": DEFAULT_BAND_CELLS * cell_size(grid),
    }
    return Comparison(classes.reshape(amount.shape), metrics)
