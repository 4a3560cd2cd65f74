"""Equal-area grids on a fixed lattice, and where points and outlines fall on them."""

import math
import warnings
from collections.abc import Iterator

import numpy as np
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox
from rasterio.features import geometry_mask
from shapely import Geometry

from wfcast.errors import WfcastError
from wfcast.geo.distances import describe_distance
from wfcast.geo.regions import Region
from wfcast.geo.shapes import LONLAT, lonlat_box, outline_extent, padded_box, project, transformer

# rasterio hides this about its own scratch rasters, but not from a second thread.
warnings.filterwarnings("ignore", "Dataset has no geotransform", module="rasterio.features")

# Grid edges fall on multiples of this many cells, so a network pools the same cells in any region.
LATTICE = 16
# How far a grid reaches past its region: as far as a forecast looks.
MARGIN = 64
MAX_CELLS = 250_000_000
MAX_DEGREES_WIDE = 150
# Up to here, testing each centre is quicker than starting GDAL's rasteriser.
FEW_CELLS = 10_000

# Regions inside one of these boxes share its projection, and so its lattice.
CONTINENTAL_CRS = {
    "EPSG:5070": (-130, 20, -62, 53),
    "EPSG:3035": (-25, 33, 45, 72),
    "EPSG:3577": (108, -48, 158, -6),
}


def equal_area_crs(outline: Geometry) -> str:
    """A continental projection, or else Lambert's azimuthal one centred on the nearest 10 degrees."""
    for crs, box in CONTINENTAL_CRS.items():
        if shapely.box(*box).covers(outline):
            return crs
    west, south, east, north = outline_extent(outline)
    width = (east - west) % 360
    if width > MAX_DEGREES_WIDE:
        raise WfcastError(
            f"The area spans {width:.0f}° of longitude; one grid holds at most {MAX_DEGREES_WIDE}°. "
            "Choose a part of it with --region."
        )
    lon, lat = (round(middle / 10) * 10 for middle in (west + width / 2, (south + north) / 2))
    return f"+proj=laea +lat_0={lat} +lon_0={(lon + 180) % 360 - 180} +datum=WGS84 +units=m +no_defs"


def region_grid(region: Region, cell_metres: float, margin: int = MARGIN) -> GeoBox:
    """The north-up grid that holds the region and `margin` cells around it."""
    crs = equal_area_crs(region.outline)
    left, bottom, right, top = (edge / cell_metres for edge in project(region.padded, crs).bounds)
    left, bottom = (math.floor((edge - margin) / LATTICE) * LATTICE for edge in (left, bottom))
    right, top = (math.ceil((edge + margin) / LATTICE) * LATTICE for edge in (right, top))
    height, width = top - bottom, right - left
    if height * width > MAX_CELLS:
        raise WfcastError(
            f"{region.name} at {describe_distance(cell_metres)} needs {height * width:,} cells; the limit is "
            f"{MAX_CELLS:,}. Choose a coarser --grid or a smaller --region."
        )
    corner = Affine(cell_metres, 0, left * cell_metres, 0, -cell_metres, top * cell_metres)
    return GeoBox((height, width), corner, crs)


def cell_size(grid: GeoBox) -> float:
    return math.hypot(grid.affine.a, grid.affine.d)


def window(grid: GeoBox, row: int, col: int, height: int, width: int) -> GeoBox:
    """A part of the grid's lattice. Unlike a slice, it may reach past the grid's edges."""
    return GeoBox((height, width), grid.affine @ Affine.translation(col, row), grid.crs)


def chunk_slices(shape: tuple[int, int], size: int) -> Iterator[tuple[slice, slice]]:
    height, width = shape
    for row in range(0, height, size):
        for col in range(0, width, size):
            yield slice(row, min(row + size, height)), slice(col, min(col + size, width))


def footprint(grid: GeoBox) -> Geometry:
    height, width = grid.shape
    return shapely.polygons([grid.affine @ at for at in ((0, 0), (width, 0), (width, height), (0, height))])


def lonlat_bounds(grid: GeoBox) -> tuple[float, float, float, float]:
    left, bottom, right, top = footprint(grid).bounds
    return transformer(str(grid.crs), LONLAT).transform_bounds(left, bottom, right, top, densify_pts=100)


def project_onto(lonlat: Geometry, grid: GeoBox) -> Geometry:
    """The part of an outline that lies on the grid, in the grid's coordinates."""
    bounds = lonlat_bounds(grid)
    # Clipped first: the far side of the Earth does not project.
    near = padded_box(bounds, 1) if np.isfinite(bounds).all() else lonlat_box(-180, -90, 180, 90)
    return project(lonlat & near, grid.crs) & footprint(grid)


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


def true_north(grid: GeoBox) -> np.ndarray:
    """The unit vector towards the pole at each cell, as (x or y, row, column) in the grid's CRS."""
    x, y = cell_centres(grid)
    lon, lat = transformer(str(grid.crs), LONLAT).transform(x, y)
    step = np.subtract(to_grid_crs(lon, lat + 1e-4, grid), (x, y))
    return step / np.hypot(*step)
