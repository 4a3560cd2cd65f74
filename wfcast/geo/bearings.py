"""Directions: degrees clockwise from north, or the east and north components that can be averaged."""

import numpy as np
from odc.geo.geobox import GeoBox

from wfcast.geo.cells import cell_centres, to_grid_crs, to_lonlat


def to_components(degrees: np.ndarray) -> np.ndarray:
    radians = np.radians(degrees)
    return np.array([np.sin(radians), np.cos(radians)])


def to_bearing(east: np.ndarray, north: np.ndarray) -> np.ndarray:
    return np.degrees(np.arctan2(east, north)) % 360


def true_north(grid: GeoBox) -> np.ndarray:
    """The unit vector towards the pole at each cell, as (x or y, row, column) in the grid's CRS."""
    x, y = cell_centres(grid)
    lon, lat = to_lonlat(x, y, grid)
    step = np.subtract(to_grid_crs(lon, lat + 1e-4, grid), (x, y))
    return step / np.hypot(*step)


def along_axes(east_north: np.ndarray, grid: GeoBox) -> np.ndarray:
    """Eastward and northward components as components to the right and upwards on the grid."""
    (east, north), (north_x, north_y) = east_north, true_north(grid)
    x, y = east * north_y + north * north_x, north * north_y - east * north_x
    axes = np.array([[grid.affine.a, grid.affine.d], [-grid.affine.b, -grid.affine.e]])
    return np.tensordot(axes / np.hypot(*axes[0]), [x, y], 1)
