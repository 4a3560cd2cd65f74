"""Where predictors are wanted: over whole cells, or at points."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from odc.geo.geobox import GeoBox

from wfcast.geo.cells import cells_at, locate
from wfcast.geo.resampling import in_source_cells

# The side of the windows in which a raster is read for points.
WINDOW = 1024


@dataclass(frozen=True)
class Sites:
    """Positions on the grid, in its coordinates. Each stands for its cell or, if `points`, for itself alone."""

    grid: GeoBox
    x: np.ndarray
    y: np.ndarray
    points: bool

    def in_cells(self, planes: np.ndarray) -> np.ndarray:
        """From (plane, row, column) on the grid to (plane, site)."""
        return planes.reshape(len(planes), -1)[:, cells_at(self.x, self.y, self.grid)]

    def at_points(
        self, read: Callable[[slice, slice], np.ndarray], source: GeoBox, planes: int = 1
    ) -> np.ndarray:
        """The source's own cell under each site, as (plane, site), from a function that reads windows of it."""
        rows, cols, _ = locate(self.x, self.y, self.grid)
        col, row = in_source_cells(source, self.grid, cols, rows)
        inside = (row >= 0) & (row < source.height) & (col >= 0) & (col < source.width)
        cells = pd.DataFrame({"row": row, "col": col})[inside].astype(int)
        values = np.full((planes, len(self.x)), np.nan, np.float32)
        for (down, across), near in cells.groupby([cells.row // WINDOW, cells.col // WINDOW]):
            top, left = down * WINDOW, across * WINDOW
            block = read(
                slice(top, min(top + WINDOW, source.height)), slice(left, min(left + WINDOW, source.width))
            )
            values[:, near.index] = block[..., near.row - top, near.col - left]
        return values
