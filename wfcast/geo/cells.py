"""Where points and outlines fall on a grid, and where its cells lie."""

import warnings
from functools import lru_cache
from typing import Any

import numpy as np
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox
from rasterio.features import geometry_mask
from shapely import Geometry

from wfcast.geo.grids import footprint
from wfcast.geo.shapes import LONLAT, transformer

# rasterio hides this about its own scratch rasters, but not from a second thread.
warnings.filterwarnings("ignore", "Dataset has no geotransform", module="rasterio.features")

# Up to here, testing each centre is quicker than starting GDAL's rasteriser.
FEW_CELLS = 10_000


def to_grid_crs(lon: np.ndarray, lat: np.ndarray, grid: GeoBox) -> tuple[np.ndarray, np.ndarray]:
    return transformer(LONLAT, str(grid.crs)).transform(lon, lat)


def apply(affine: Affine, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return affine.a * x + affine.b * y + affine.c, affine.d * x + affine.e * y + affine.f


def locate(x: np.ndarray, y: np.ndarray, grid: GeoBox) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fractional row and column of each point, and whether it falls on the grid."""
    col, row = apply(~grid.affine, x, y)
    return row, col, (row >= 0) & (row < grid.height) & (col >= 0) & (col < grid.width)


def cell_centres(grid: GeoBox) -> tuple[np.ndarray, np.ndarray]:
    rows, cols = np.indices(grid.shape.yx) + 0.5
    return apply(grid.affine, cols, rows)


def cells_at(x: np.ndarray, y: np.ndarray, grid: GeoBox) -> np.ndarray:
    """The flat index of each point's cell, or -1 off the grid."""
    row, col, on_grid = locate(x, y, grid)
    return np.where(on_grid, np.floor(row) * grid.width + np.floor(col), -1).astype(np.intp)


def centres_of(cells: np.ndarray, grid: GeoBox) -> tuple[np.ndarray, np.ndarray]:
    row, col = np.divmod(cells, grid.width)
    return apply(grid.affine, col + 0.5, row + 0.5)


def cells_holding(x: np.ndarray, y: np.ndarray, grid: GeoBox) -> np.ndarray:
    """Which cells hold one of the points."""
    row, col, inside = locate(x, y, grid)
    mask = np.zeros(grid.shape.yx, bool)
    mask[row[inside].astype(np.intp), col[inside].astype(np.intp)] = True
    return mask


def to_lonlat(x: Any, y: Any, grid: GeoBox) -> tuple[Any, Any]:
    return transformer(str(grid.crs), LONLAT).transform(x, y)


def lonlat_at(col: Any, row: Any, grid: GeoBox) -> tuple[Any, Any]:
    """Where fractional columns and rows lie."""
    return to_lonlat(*apply(grid.affine, col, row), grid)


def cells_inside(area: Geometry, grid: GeoBox) -> np.ndarray:
    """Which cells have their centre in `area`, which is in the grid's coordinates."""
    frame = footprint(grid)
    if not area.intersects(frame):
        return np.zeros(grid.shape.yx, bool)
    if area.covers(frame):
        return np.ones(grid.shape.yx, bool)
    if grid.height * grid.width <= FEW_CELLS:
        return shapely.contains_xy(area, *cell_centres(grid))
    return geometry_mask([area], grid.shape.yx, grid.affine, invert=True)


@lru_cache(maxsize=32)
def region_cells(area: shapely.Geometry, grid: GeoBox) -> np.ndarray:
    """`cells_inside`, remembered for the chunks that each day asks about again. Do not change the result."""
    return cells_inside(area, grid)
