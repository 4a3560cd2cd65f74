"""What a study is about: places with their predictors and their fire, and the cells that show them."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from odc.geo.geobox import GeoBox
from shapely import Geometry

from wfcast.errors import WfcastError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Subject:
    name: str
    # What counts as fire, in words that can follow "the probability of".
    event: str
    grid: GeoBox
    # By row: the position in the grid's coordinates, how much fire it had (NaN if unknown), and the predictors.
    x: np.ndarray
    y: np.ndarray
    amount: np.ndarray
    predictors: pd.DataFrame
    # Pairs of a cell's flat index and a row that it shows. A cell that shows several has their mean.
    cells: np.ndarray
    rows: np.ndarray
    outline: Geometry | None = None
    # Whether the map is dots, with nothing known between them.
    scattered: bool = False
    days: range | None = None
    # Whether rasters were read at points, and not over cells. None if none was read.
    points: bool | None = False
    workspace: Path | None = None
    simulated: bool = False

    @property
    def labelled(self) -> np.ndarray:
        return np.isfinite(self.amount)

    @property
    def fire(self) -> np.ndarray:
        """Of the labelled rows."""
        return self.amount[self.labelled] > 0

    def where_known(self) -> "Subject":
        """Without the rows of which no predictor is known, such as the sea: those are no data."""
        if self.predictors.columns.empty:
            raise WfcastError(
                "There is no predictor. Give rasters or vectors with --predictor, a table with columns of them, "
                "or add layers with `wfcast ingest --layer` or `wfcast fetch --layers occurrence`."
            )
        known = self.predictors.notna().any(axis=1).to_numpy()
        shown = known[self.rows]
        if not shown.any():
            raise WfcastError(
                "No predictor has a value in the study area. Check --region and the files' coordinates."
            )
        if not known.all():
            log.info(
                f"{(~known).sum():,} of {len(known):,} places have no predictor at all, so they are no data."
            )
        return replace(
            self,
            x=self.x[known],
            y=self.y[known],
            amount=self.amount[known],
            predictors=self.predictors[known].reset_index(drop=True),
            cells=self.cells[shown],
            rows=(np.cumsum(known) - 1)[self.rows[shown]],
        )

    def by_row(self, labelled: np.ndarray) -> np.ndarray:
        """Values of the labelled rows among all rows, with NaN for the others."""
        values = np.full(len(self.amount), np.nan)
        values[self.labelled] = labelled
        return values

    def paint(self, values: np.ndarray) -> np.ndarray:
        """A value of each row as a plane on the grid."""
        return cell_means(self.cells, values[self.rows], self.grid)


def cell_means(cells: np.ndarray, values: np.ndarray, grid: GeoBox) -> np.ndarray:
    known, size = np.isfinite(values), grid.height * grid.width
    total, count = np.bincount(cells[known], values[known], size), np.bincount(cells[known], minlength=size)
    return (total / np.where(count > 0, count, np.nan)).astype(np.float32).reshape(grid.shape.yx)
