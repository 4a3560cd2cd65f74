"""Training crops: windows around recent fire, each flipped, rotated and shifted at random.

Where a crop lies depends only on its inputs, never on its labels, so the probabilities learned stay true.
"""

import numpy as np
from affine import Affine
from odc.geo.geobox import GeoBox

from wfcast.cube.sensors import SATELLITES, UNNAMED
from wfcast.errors import WfcastError
from wfcast.features.fire import HISTORY_DAYS, RECENT_DAYS, Hidden
from wfcast.features.recipe import Recipe, build_inputs
from wfcast.forecast.splits import Dataset
from wfcast.geo.grids import cell_size
from wfcast.models.windows import WINDOW

CROP = 48
# Cells this near a crop's edge cannot see the fire beyond it, so they teach nothing.
BLIND_EDGE = 4
# How far a crop's centre may lie from its fire, along each axis.
SHIFT = 10
CLOSE_BY = 4
MOST_TRIES = 1000


def turned_window(
    x: float, y: float, degrees: float, flipped: bool, grid: GeoBox, size: int = CROP
) -> GeoBox:
    """A square of the grid's cell size centred on a point. Fires are gridded on it afresh, at any angle."""
    cell = cell_size(grid)
    axes = Affine.rotation(degrees) @ Affine.scale(-cell if flipped else cell, -cell)
    return GeoBox(
        (size, size), Affine.translation(x, y) @ axes @ Affine.translation(-size / 2, -size / 2), grid.crs
    )


def random_hidden(rng: np.random.Generator, satellite: str) -> Hidden:
    """Often nothing; otherwise a short or broken history, a single satellite, a bare list of points or a raster."""
    length = HISTORY_DAYS if rng.random() < 0.5 else int((HISTORY_DAYS + 1) ** rng.random())
    missing_days = rng.integers(2, RECENT_DAYS + 1, size=2).tolist() if rng.random() < 0.1 else []
    from_raster = rng.random() < 0.08
    return Hidden(
        ages=frozenset([*range(length + 1, HISTORY_DAYS + 1), *missing_days]),
        all_but_satellite=satellite if satellite != UNNAMED and rng.random() < 0.2 else None,
        frp=rng.random() < 0.08,
        detail=from_raster or rng.random() < 0.08,
        exact_place=from_raster,
    )


def _lasting_fire_cells(dataset: Dataset) -> int:
    """Fire cells that follow a day with fire close by. One-day field burns have little to teach."""
    grid = dataset.workspace.grid
    rows, cols = dataset.fires.cells(grid)
    one_day = grid.height * grid.width
    keys = dataset.fires.day.astype(np.int64) * one_day + rows // CLOSE_BY * grid.width + cols // CLOSE_BY
    return int(np.isin(keys - one_day, keys).sum())


class CropSampler:
    def __init__(self, datasets: list[Dataset], recipe: Recipe, leads: int, windowed: bool = False) -> None:
        self.datasets, self.recipe, self.leads = datasets, recipe, leads
        # A windowed network is as blind at its edges when it predicts, and meets fire anywhere in its window.
        self.side, self.edge, self.shift = (WINDOW, 0, WINDOW // 2) if windowed else (CROP, BLIND_EDGE, SHIFT)
        # The square root keeps a small data set's fire regime from being drowned by a large one's.
        sizes = np.sqrt([1 + _lasting_fire_cells(dataset) for dataset in datasets])
        self.shares = sizes / sizes.sum()

    def batch(self, rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Inputs as (crop, channel, row, column) and labels as (crop, lead, row, column), NaN if unknown."""
        inputs, labels = zip(*(self._crop(rng) for _ in range(size)), strict=True)
        return np.stack(inputs), np.stack(labels)

    def _crop(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        for _ in range(MOST_TRIES):
            dataset = self.datasets[rng.choice(len(self.datasets), p=self.shares)]
            fires, grid = dataset.fires, dataset.workspace.grid
            anchor = rng.integers(len(fires))
            age = 1 if rng.random() < 0.8 else int(rng.integers(2, RECENT_DAYS + 1))
            issue = int(fires.day[anchor]) + age
            hidden = random_hidden(rng, SATELLITES[fires.satellite[anchor]])
            # A crop around a fire that is hidden from the model would betray that fire.
            if issue not in dataset.days or age in hidden.ages:
                continue
            shift = rng.uniform(-self.shift, self.shift, 2) * cell_size(grid)
            x, y = np.array([fires.x[anchor], fires.y[anchor]]) + shift
            window = turned_window(x, y, rng.uniform(0, 360), rng.random() < 0.5, grid, self.side)
            labels = dataset.labels(issue, self.leads, window, hidden)
            inner = np.s_[:, self.edge : self.side - self.edge, self.edge : self.side - self.edge]
            if np.isfinite(labels[inner]).any():
                usable = np.full_like(labels, np.nan)
                usable[inner] = labels[inner]
                return build_inputs(self.recipe, dataset.evidence, issue, window, hidden), usable
        raise WfcastError(
            "The training days hold almost no fire that is followed by a known day. Ingest a longer period."
        )
