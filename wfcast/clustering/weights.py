"""Spatial weights over the units of an analysis: the cells inside a mask, or a list of features.

A unit's nearest neighbour weighs 1, so the weights have no unit and the self-weight has a scale.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import fft

BAND, INVERSE, QUEEN = "band", "inverse", "queen"
# A neighbour at exactly the distance is inside it, whatever rounding did to the coordinates.
REACH_TOLERANCE = 1 + 1e-6
EARTH_RADIUS = 6_371_008.8


@dataclass(frozen=True)
class Neighbourhood:
    """Who counts as a neighbour, and how much. A self-weight of 0 gives Gi, and any other Gi*."""

    kind: str = BAND
    metres: float = np.inf
    self_weight: float = 1.0

    def weigh(self, distances: np.ndarray, nearest: np.ndarray | float) -> np.ndarray:
        within = distances <= self.metres * REACH_TOLERANCE
        return within * nearest / np.maximum(distances, nearest) if self.kind == INVERSE else within * 1.0


class Weights(Protocol):
    neighbourhood: Neighbourhood

    def lag(self, values: np.ndarray) -> np.ndarray:
        """Σⱼ wᵢⱼ xⱼ for each unit i."""

    @property
    def sums(self) -> tuple[np.ndarray, np.ndarray]:
        """Σⱼ wᵢⱼ and Σⱼ wᵢⱼ² for each unit i."""

    def row(self, unit: int) -> np.ndarray:
        """One unit's weights, in any order. Zeros may be left out."""


class _Cells:
    """Cells outside the mask are nobody's neighbours: they add to neither the lag nor the weights' sums."""

    mask: np.ndarray
    neighbourhood: Neighbourhood

    def _convolve(self, plane: np.ndarray, power: int) -> np.ndarray:
        raise NotImplementedError

    def lag(self, values: np.ndarray) -> np.ndarray:
        plane = np.zeros(self.mask.shape)
        plane[self.mask] = values
        return self._convolve(plane, 1)[self.mask]

    @cached_property
    def sums(self) -> tuple[np.ndarray, np.ndarray]:
        plane = self.mask.astype(float)
        total = self._convolve(plane, 1)[self.mask]
        if self.neighbourhood.kind == BAND and self.neighbourhood.self_weight in (0, 1):
            return total.round(out=total), total
        return total, self._convolve(plane, 2)[self.mask]

    @cached_property
    def _places(self) -> np.ndarray:
        return np.flatnonzero(self.mask)

    def _near(self, unit: int, reach: tuple[int, int]) -> tuple[int, np.ndarray, np.ndarray]:
        """The unit's row, and how many rows and columns away each unit within reach lies."""
        row, col = divmod(int(self._places[unit]), self.mask.shape[1])
        top, left = max(row - reach[0], 0), max(col - reach[1], 0)
        rows, cols = np.nonzero(self.mask[top : row + reach[0] + 1, left : col + reach[1] + 1])
        return row, rows + (top - row), cols + (left - col)


class GridWeights(_Cells):
    """Weights on a plane grid, by FFT: the cost does not grow with the number of neighbours."""

    def __init__(self, mask: np.ndarray, cell: tuple[float, float], neighbourhood: Neighbourhood) -> None:
        """`cell` is a cell's height and width in metres."""
        self.mask, self.neighbourhood = mask, neighbourhood
        down, across = (
            np.arange(int(min(neighbourhood.metres * REACH_TOLERANCE / step, side - 1)) + 1) * step
            for step, side in zip(cell, mask.shape, strict=True)
        )
        self._quadrant = neighbourhood.weigh(np.hypot(down[:, None], across), min(cell))
        self._quadrant[0, 0] = neighbourhood.self_weight
        self._reach = (len(down) - 1, len(across) - 1)
        # Padded, so that nothing wraps round the edges; and even, for the cosine transform.
        self._padded = [
            2 * fft.next_fast_len((side + reach) // 2 + 1, real=True)
            for side, reach in zip(mask.shape, self._reach, strict=True)
        ]

    def _spectrum(self, power: int) -> np.ndarray:
        """The kernel is symmetric, so its spectrum is the cosine transform of one quadrant."""
        half = fft.dctn(self._quadrant**power, type=1, s=[side // 2 + 1 for side in self._padded])
        return np.concatenate([half, half[-2:0:-1]])

    @cached_property
    def _plain_spectrum(self) -> np.ndarray:
        return self._spectrum(1)

    def _convolve(self, plane: np.ndarray, power: int) -> np.ndarray:
        (height, width), (tall, wide) = plane.shape, self._padded
        # An axis at a time, which skips the rows of padding.
        waves = fft.fft(fft.rfft(plane, wide, axis=1), tall, axis=0, overwrite_x=True)
        waves *= self._plain_spectrum if power == 1 else self._spectrum(power)
        waves = fft.ifft(waves, axis=0, overwrite_x=True)[:height]
        return fft.irfft(waves, wide, axis=1)[:, :width]

    def row(self, unit: int) -> np.ndarray:
        _, down, across = self._near(unit, self._reach)
        return self._quadrant[np.abs(down), np.abs(across)]


class SphereWeights(_Cells):
    """Great-circle weights on a grid of parallels and meridians, whose cells narrow towards the poles."""

    def __init__(self, mask: np.ndarray, lat: np.ndarray, step: float, neighbourhood: Neighbourhood) -> None:
        """`lat` is each row's latitude and `step` a column's width, in degrees."""
        self.mask, self.neighbourhood = mask, neighbourhood
        self._lat, self._step = np.radians(lat), np.radians(step)
        (height, width), reach = mask.shape, neighbourhood.metres * REACH_TOLERANCE
        heights = np.abs(np.gradient(self._lat)) * EARTH_RADIUS
        self._nearest = np.minimum(heights, self._metres(np.arange(height), 0, 1))
        # Round the whole globe, the last columns are near the first ones again.
        across = np.arange(1 - width, width)
        self._across = across[self._metres(np.abs(lat).argmax(), 0, across) <= reach]
        self._reach = (int(min(reach / heights.min(), height - 1)), int(self._across[-1]))

    def _metres(self, row: Any, down: Any, across: Any) -> np.ndarray:
        here, there = self._lat[row], self._lat[row + down]
        sideways = np.cos(here) * np.cos(there) * np.sin(across * self._step / 2) ** 2
        return (
            2 * EARTH_RADIUS * np.arcsin(np.sqrt(np.minimum(np.sin((there - here) / 2) ** 2 + sideways, 1)))
        )

    def _weigh(self, row: Any, down: Any, across: np.ndarray) -> np.ndarray:
        weights = self.neighbourhood.weigh(self._metres(row, down, across), self._nearest[row])
        return np.where((down == 0) & (across == 0), self.neighbourhood.self_weight, weights)

    @property
    def work(self) -> int:
        """Roughly the operations in one lag."""
        return self.mask.size * (2 * self._reach[0] + 1)

    def _convolve(self, plane: np.ndarray, power: int) -> np.ndarray:
        height, width = plane.shape
        wide = fft.next_fast_len(width + self._reach[1], real=True)
        waves = fft.rfft(plane, wide)
        total = np.zeros_like(waves)
        for down in range(-self._reach[0], self._reach[0] + 1):
            rows = np.arange(max(-down, 0), min(height - down, height))
            kernels = np.zeros((len(rows), wide))
            kernels[:, self._across] = self._weigh(rows[:, None], down, self._across) ** power
            total[rows] += fft.rfft(kernels).real * waves[rows + down]
        return fft.irfft(total, wide)[:, :width]

    def row(self, unit: int) -> np.ndarray:
        return self._weigh(*self._near(unit, self._reach))


@dataclass
class MatrixWeights:
    """Weights between features, as a SciPy sparse array whose diagonal is the self-weight."""

    matrix: Any
    neighbourhood: Neighbourhood

    def lag(self, values: np.ndarray) -> np.ndarray:
        return self.matrix @ values

    @cached_property
    def sums(self) -> tuple[np.ndarray, np.ndarray]:
        return self.matrix.sum(axis=1), self.matrix.power(2).sum(axis=1)

    def row(self, unit: int) -> np.ndarray:
        return self.matrix[[unit]].data


class RepeatedWeights:
    """The same weights in each of several periods, whose units are laid end to end."""

    def __init__(self, weights: Weights, periods: int) -> None:
        self._weights, self._periods, self.neighbourhood = weights, periods, weights.neighbourhood
        total, squares = weights.sums
        self.sums = np.tile(total, periods), np.tile(squares, periods)

    def lag(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate([self._weights.lag(period) for period in values.reshape(self._periods, -1)])

    def row(self, unit: int) -> np.ndarray:
        return self._weights.row(unit % len(self._weights.sums[0]))
