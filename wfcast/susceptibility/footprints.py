"""The ground that each row of a table stands for: a polygon, a cell of some lattice, or just a point."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import shapely
from odc.geo.geobox import GeoBox
from scipy.spatial import KDTree

from wfcast.geo.cells import cells_at, centres_of

# Points are the centres of a lattice's cells if this share have a neighbour at the usual distance, give or take.
LATTICE_SHARE, LATTICE_TOLERANCE = 0.9, 0.15


@dataclass(frozen=True)
class Footprints:
    """In projected metres. `shapes` is None for a table without geometry."""

    x: np.ndarray
    y: np.ndarray
    shapes: np.ndarray | None

    @cached_property
    def _places(self) -> tuple[KDTree, np.ndarray]:
        """The different positions, and the one of each row."""
        places, place_of = np.unique(self.x + 1j * self.y, return_inverse=True)
        return KDTree(np.c_[places.real, places.imag]), place_of

    @cached_property
    def _reach(self) -> float:
        """Half the diagonal of the lattice's cells, or 0 for scattered points."""
        tree = self._places[0]
        nearest, third = tree.query(tree.data, [2, 4])[0].T
        regular = np.isclose(nearest, np.median(nearest), rtol=LATTICE_TOLERANCE).mean() > LATTICE_SHARE
        return float(np.hypot(np.median(nearest), np.median(third))) / 2 if regular and tree.n > 9 else 0.0

    @property
    def _polygons(self) -> np.ndarray | None:
        return self.shapes if self.shapes is not None and shapely.area(self.shapes).any() else None

    @property
    def scattered(self) -> bool:
        return self._polygons is None and not self._reach

    def hull(self, margin: float) -> shapely.Geometry:
        points = np.c_[self.x, self.y] if self.shapes is None else shapely.get_coordinates(self.shapes)
        reach = self._reach if self._polygons is None else 0
        return shapely.linestrings(np.repeat(points, 2, axis=0)).convex_hull.buffer(max(margin, reach))

    def showing(self, grid: GeoBox) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a cell and a row: the rows that lie in the cell or, without any, those that stand for it."""
        own = cells_at(self.x, self.y, grid)
        if self.scattered:
            return own, np.arange(len(own))
        empty = np.flatnonzero(np.bincount(own, minlength=grid.height * grid.width) == 0)
        centres = np.column_stack(centres_of(empty, grid))
        if self._polygons is not None:
            rows, filled = shapely.STRtree(shapely.points(centres)).query(self._polygons, "intersects")
        else:
            tree, place_of = self._places
            nearest = tree.query(centres, distance_upper_bound=self._reach)[1]
            pairs = pd.merge(
                pd.DataFrame({"at": nearest}).reset_index(),
                pd.DataFrame({"at": place_of}).reset_index(),
                on="at",
            )
            filled, rows = pairs.index_x.to_numpy(), pairs.index_y.to_numpy()
        return np.r_[own, empty[filled]], np.r_[np.arange(len(own)), rows]
