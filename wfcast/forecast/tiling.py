"""Where a network must run: a few boxes that hold every cell within reach of recent fire."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# Sides are multiples of this and of the stride, so that many tiles share a shape and run as one batch.
SIDE_STEP = 8
# Fires are grouped in blocks of this side before they are boxed.
BLOCK = 4
# A box with at least this share of its surroundings near fire is not worth searching for a better cut.
DENSE_SHARE, SURROUNDINGS = 0.6, 32


def side_step(stride: int) -> int:
    return math.lcm(SIDE_STEP, stride)


class Box(NamedTuple):
    row: int
    col: int
    height: int
    width: int


@dataclass(frozen=True)
class Tiler:
    """Plans tiles on a chunk of `shape`. Each is run with `halo` cells around it, so they may overlap."""

    shape: tuple[int, int]
    reach: int
    halo: int
    # Tiles start on multiples of this, so that the network pools the same cells in every tiling.
    stride: int
    largest: int

    @property
    def step(self) -> int:
        return side_step(self.stride)

    def plan(self, rows: np.ndarray, cols: np.ndarray) -> list[Box]:
        """Tiles for fire in these cells, which may lie up to `reach` outside the chunk."""
        if not len(rows):
            return []
        blocks = _distinct(np.column_stack([rows, cols]) // BLOCK) * BLOCK
        return [tile for box in self._boxes(blocks)[1] for tile in self._split(box)]

    def _span(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The corner and size of the tile around blocks from `low` to `high`, as (..., axis)."""
        start = np.maximum(low - self.reach, 0) // self.stride * self.stride
        stop = np.minimum(high + BLOCK + self.reach, self.shape)
        return start, -((start - stop) // self.step) * self.step

    def _cost(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return np.prod(self._span(low, high)[1] + 2 * self.halo, axis=-1)

    def _boxes(self, blocks: np.ndarray) -> tuple[int, list[Box]]:
        """The cheapest cover found by cutting the blocks in two again and again, and its cost in cells."""
        low, high = blocks.min(axis=0), blocks.max(axis=0)
        corner, size = self._span(low, high)
        cost = int(self._cost(low, high))
        whole = cost, [Box(*corner.tolist(), *size.tolist())]
        if (high - low).max() <= self.halo + self.reach:
            return whole
        cut_cost, parts = min((self._best_cut(blocks, axis) for axis in (0, 1)), key=lambda cut: cut[0])
        if cut_cost >= cost:
            if len(_distinct(blocks // SURROUNDINGS)) * SURROUNDINGS**2 >= DENSE_SHARE * size.prod():
                return whole
            # No single cut helps, but two may: as with fires at the four corners.
            axis = int(np.argmax(high - low))
            before = blocks[:, axis] <= (low[axis] + high[axis]) / 2
            parts = blocks[before], blocks[~before]
        (first_cost, first), (second_cost, second) = map(self._boxes, parts)
        return whole if cost <= first_cost + second_cost else (first_cost + second_cost, first + second)

    def _best_cut(self, blocks: np.ndarray, axis: int) -> tuple[int, tuple[np.ndarray, np.ndarray]]:
        ordered = blocks[np.argsort(blocks[:, axis], kind="stable")]
        from_start, from_end = (
            self._cost(np.minimum.accumulate(run), np.maximum.accumulate(run))
            for run in (ordered, ordered[::-1])
        )
        costs = from_start[:-1] + from_end[-2::-1]
        best = int(np.argmin(costs))
        return int(costs[best]), (ordered[: best + 1], ordered[best + 1 :])

    def _split(self, box: Box) -> list[Box]:
        """Equal parts no larger than `largest`, which keeps a network's working set small."""

        def parts(start: int, length: int) -> list[tuple[int, int]]:
            steps = length // self.step
            count = -(-steps // max(self.largest // self.step, 1))
            side = -(-steps // count) * self.step
            return [(at, min(side, start + length - at)) for at in range(start, start + length, side)]

        return [
            Box(row, col, height, width)
            for row, height in parts(box.row, box.height)
            for col, width in parts(box.col, box.width)
        ]


def _distinct(points: np.ndarray) -> np.ndarray:
    """Unique rows, many times faster than NumPy finds them along an axis."""
    low = points.min(axis=0)
    width = int(np.ptp(points[:, 1])) + 1
    return np.column_stack(np.divmod(np.unique((points - low) @ [width, 1]), width)) + low
