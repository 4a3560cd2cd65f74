"""Windows on a seasonal grid, which may run past its edges and across the date line."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
from odc.geo.geobox import GeoBox

from wfcast.geo.grids import Cells


def circles_globe(grid: GeoBox) -> bool:
    return bool(grid.crs and grid.crs.geographic and abs(grid.width - 360 / grid.affine.a) < 0.5)


@dataclass(frozen=True)
class Window:
    row: int
    col: int
    height: int
    width: int
    # Whether the grid's last column lies beside its first.
    wraps: bool = False

    def grown(self, cells: int) -> "Window":
        return Window(
            self.row - cells, self.col - cells, self.height + 2 * cells, self.width + 2 * cells, self.wraps
        )

    def pieces(self, shape: tuple[int, ...]) -> list[tuple[Cells, Cells]]:
        """Each part that lies on a grid of this shape: its cells on the grid, and its cells in the window."""
        height, width = shape[-2:]
        top, bottom = max(self.row, 0), min(self.row + self.height, height)
        turns = range(self.col // width, (self.col + self.width - 1) // width + 1) if self.wraps else [0]
        pieces = []
        for col in (self.col - turn * width for turn in turns):
            left, right = max(col, 0), min(col + self.width, width)
            inside = slice(top - self.row, bottom - self.row), slice(left - col, right - col)
            pieces.append(((slice(top, bottom), slice(left, right)), inside))
        return pieces

    def cut(self, maps: np.ndarray, outside: float = 0) -> np.ndarray:
        """The window's part of (..., row, column)."""
        part = np.full((*maps.shape[:-2], self.height, self.width), outside, maps.dtype)
        for on_grid, inside in self.pieces(maps.shape):
            part[..., *inside] = maps[..., *on_grid]
        return part

    def add(self, maps: np.ndarray, part: np.ndarray) -> None:
        for on_grid, inside in self.pieces(maps.shape):
            maps[..., *on_grid] += part[..., *inside]


def whole(grid: GeoBox) -> Window:
    return Window(0, 0, *grid.shape.yx, circles_globe(grid))


def tiles(grid: GeoBox, side: int) -> list[Window]:
    """Squares that hold each cell once. The last ones are cut short."""
    return [
        Window(row, col, min(side, grid.height - row), min(side, grid.width - col), circles_globe(grid))
        for row, col in product(range(0, grid.height, side), range(0, grid.width, side))
    ]


def patch_at(grid: GeoBox, row: int, col: int, side: int) -> Window:
    """The patch with this corner, or the nearest that wastes no cells beyond the grid."""
    wraps = circles_globe(grid)
    row = max(min(row, grid.height - side), 0)
    return Window(row, col if wraps else max(min(col, grid.width - side), 0), side, side, wraps)


def patches(grid: GeoBox, side: int, overlap: int) -> list[Window]:
    """Evenly spaced patches that cover the grid, each sharing at least `overlap` cells with its neighbours."""

    def corners(size: int, wraps: bool) -> list[int]:
        span = size if wraps else max(size - side, 0)
        steps = math.ceil(span / (side - overlap))
        return np.linspace(0, span, steps + 1).round().astype(int).tolist()[: steps if wraps else None]

    wraps = circles_globe(grid)
    at = product(corners(grid.height, False), corners(grid.width, wraps))
    return [Window(row, col, side, side, wraps) for row, col in at]


def taper(side: int, overlap: int) -> np.ndarray:
    """A patch's weight in a blend. It falls to almost nothing at the edges, so that none shows."""
    from_edge = np.minimum(np.arange(side), np.arange(side)[::-1]) + 1
    ramp = np.minimum(from_edge / (overlap + 1), 1).astype(np.float32)
    return np.outer(ramp, ramp)
