"""Which cells each of many points, lines and polygons touches."""

import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from wfcast.geo.cells import apply, cells_inside, locate
from wfcast.geo.grids import cell_size, footprint, window


def touched_cells(shapes: np.ndarray, grid: GeoBox) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pair of a shape and a cell: the shape's index, the cell's flat index, and whether the cell is its own.

    A polygon owns the cells whose centres it holds, so that neighbours share none. Any other shape,
    and a polygon too small to hold a centre, owns all that it touches. Shapes are in the grid's coordinates.
    """
    cells = grid.height * grid.width
    centres = [np.empty(0, np.int64)]
    for number in np.flatnonzero(shapely.area(shapes) > 0):
        centres.append(number * cells + _centres_inside(shapes[number], grid))
    inner = np.concatenate(centres)
    pairs = np.union1d(inner, _along_edges(shapes, grid))
    shape, cell = np.divmod(pairs, cells)
    return shape, cell, np.isin(pairs, inner) | ~np.isin(shape, inner // cells)


def _centres_inside(polygon: shapely.Geometry, grid: GeoBox) -> np.ndarray:
    left, bottom, right, top = polygon.bounds
    rows, cols, _ = locate(np.array([left, right]), np.array([top, bottom]), grid)
    (row, last_row), (col, last_col) = np.clip(
        [rows, cols], 0, np.subtract(grid.shape.yx, 1)[:, None]
    ).astype(int)
    found = np.nonzero(cells_inside(polygon, window(grid, row, col, last_row - row + 1, last_col - col + 1)))
    return (found[0] + row) * grid.width + found[1] + col


def _along_edges(shapes: np.ndarray, grid: GeoBox) -> np.ndarray:
    """Pairs, as shape × cells + cell, for points, lines and the boundaries of polygons."""
    parts, owner = shapely.get_parts(shapes, return_index=True)
    edges = np.where(shapely.area(parts) > 0, shapely.boundary(parts), parts)
    edges, edge_owner = shapely.get_parts(
        shapely.clip_by_rect(edges, *footprint(grid).bounds), return_index=True
    )
    size = cell_size(grid)
    vertices, edge = shapely.get_coordinates(shapely.segmentize(edges, size / 2), return_index=True)
    row, col, _ = locate(vertices[:, 0], vertices[:, 1], grid)
    row, col = (
        np.clip(row, 0, grid.height - 1).astype(np.int64),
        np.clip(col, 0, grid.width - 1).astype(np.int64),
    )

    # A step to a diagonal neighbour cuts the corner of one of the two cells beside it.
    step = np.flatnonzero((np.diff(edge) == 0) & (np.diff(row) != 0) & (np.diff(col) != 0))
    segments = np.tile(shapely.linestrings(np.stack([vertices[step], vertices[step + 1]], axis=1)), 2)
    beside_row, beside_col = np.r_[row[step], row[step + 1]], np.r_[col[step + 1], col[step]]
    x, y = apply(grid.affine, beside_col, beside_row)
    cut = shapely.intersects(segments, shapely.box(x, y - size, x + size, y))
    edge, row, col = (
        np.r_[edge, np.tile(edge[step], 2)[cut]],
        np.r_[row, beside_row[cut]],
        np.r_[col, beside_col[cut]],
    )
    return (owner[edge_owner[edge]].astype(np.int64) * grid.height + row) * grid.width + col
