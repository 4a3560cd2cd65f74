"""Equal-area grids on a fixed lattice, and their parts and extents."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox
from shapely import Geometry

from wfcast.errors import WfcastError
from wfcast.geo.distances import describe_distance
from wfcast.geo.regions import Region
from wfcast.geo.shapes import LONLAT, lonlat_box, outline_extent, padded_box, project, transformer

# Grid edges fall on multiples of this many cells, so a network pools the same cells in any region.
LATTICE = 16
# How far a grid reaches past its region: as far as a forecast looks.
MARGIN = 64
MAX_CELLS, MAX_ANALYSIS_CELLS = 250_000_000, 40_000_000
MAX_DEGREES_WIDE, MAX_CELL_METRES = 150, 100_000

# Regions inside one of these boxes share its projection, and so its lattice.
CONTINENTAL_CRS = {
    "EPSG:5070": (-130, 20, -62, 53),
    "EPSG:3035": (-25, 33, 45, 72),
    "EPSG:3577": (108, -48, 158, -6),
}


# Rows and columns of a grid.
Cells = tuple[slice, slice]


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
    if cell_metres > MAX_CELL_METRES:
        raise WfcastError(
            f"The limit for --grid is {describe_distance(MAX_CELL_METRES)}. Choose a finer one."
        )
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


def analysis_grid(outline: Geometry, crs: Any, cell_metres: float) -> GeoBox:
    """The smallest north-up grid around a projected outline whose edges are multiples of the cell."""
    left, bottom, right, top = (edge / cell_metres for edge in outline.bounds)
    left, top = math.floor(left), math.floor(top) + 1
    shape = (top - math.floor(bottom), math.floor(right) + 1 - left)
    if math.prod(shape) > MAX_ANALYSIS_CELLS:
        raise WfcastError(
            f"The area needs {math.prod(shape):,} cells of {describe_distance(cell_metres)}; the limit is "
            f"{MAX_ANALYSIS_CELLS:,}. Choose a coarser --grid or a smaller --region."
        )
    return GeoBox(shape, Affine(cell_metres, 0, left * cell_metres, 0, -cell_metres, top * cell_metres), crs)


def cell_size(grid: GeoBox) -> float:
    return math.hypot(grid.affine.a, grid.affine.d)


def window(grid: GeoBox, row: int, col: int, height: int, width: int) -> GeoBox:
    """A part of the grid's lattice. Unlike a slice, it may reach past the grid's edges."""
    return GeoBox((height, width), grid.affine @ Affine.translation(col, row), grid.crs)


def chunk_slices(shape: tuple[int, int], size: int) -> Iterator[Cells]:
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
