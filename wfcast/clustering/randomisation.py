"""How often a z would come about if the map's own values were dealt out at random.

The normal curve is no guide for fire counts: where a neighbourhood expects 0.05 fires, a single one gives
z = 4.2. So the distribution of a neighbourhood's sum is worked out, by convolving the values' histogram.
"""

from collections.abc import Iterator

import numpy as np
from scipy import fft

from wfcast.clustering.weights import Weights

# Below this the transform's rounding shows, so no p is smaller.
SMALLEST_P = 1e-10
# Counts get a bin for each whole number while they fit in this many. Other values share fewer.
WHOLE_BINS, BINS = 2**16, 2**14
# The histogram is wide enough that less than e to the minus this lies beyond it.
LOG_TAIL = 28
# Units whose Σw² differs by less than this share are taken to have one distribution.
ALIKE_EQUAL, ALIKE_UNEQUAL = 0.01, 0.1
# Unequal weights are pooled in half octaves. Those below the last are many and small, and add a normal term.
HALF_OCTAVES = 14


def alike(weights: Weights) -> np.ndarray:
    """A small number for each unit, shared by those with nearly the same weights."""
    total, squares = weights.sums
    step = ALIKE_EQUAL if total is squares or np.array_equal(total, squares) else ALIKE_UNEQUAL
    return (np.log1p(np.maximum(squares, 0)) / step).astype(np.int16)


def randomisation_p(z: np.ndarray, values: np.ndarray, weights: Weights) -> np.ndarray:
    """Twice the chance of a neighbourhood's sum this far out on the side of its z.

    Values are drawn with replacement, which errs on the safe side where a neighbourhood is much of the map.
    """
    p = np.full(len(z), np.nan)
    histogram = _Histogram(values)
    excess = weights.lag((values - values.mean(dtype=float)) / histogram.unit)
    total, squares = weights.sums
    for units in _groups(alike(weights), np.isfinite(z)):
        fullest = units[squares[units].argmax()]
        # A shortfall cannot exceed the sum's own mean, so it is scaled to the unit that stands for the group.
        scale = np.where(excess[units] < 0, np.minimum(total[fullest] / total[units], 1), 1)
        position, chances = histogram.of_sum(*_profile(weights.row(fullest), len(z)), excess[units] * scale)
        # Between two bins, each tail takes in the one on its near side.
        below, above = (
            np.clip(edge, 0, len(chances) - 1).astype(np.intp)
            for edge in (np.floor(position + 1e-6), np.ceil(position - 1e-6))
        )
        p[units] = 2 * np.where(
            z[units] > 0, np.cumsum(chances[::-1])[::-1][below], np.cumsum(chances)[above]
        )
    return np.clip(p, SMALLEST_P, 1)


def _groups(keys: np.ndarray, wanted: np.ndarray) -> Iterator[np.ndarray]:
    units = np.flatnonzero(wanted)
    units = units[np.argsort(keys[units], kind="stable")]
    return filter(len, np.split(units, np.flatnonzero(np.diff(keys[units])) + 1))


def _profile(row: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray, float]:
    """A few weights, how many neighbours have each, and the Σw² of all the rest."""
    row = row[row > 0]
    if row.min() == row.max():
        return row[:1], np.array([len(row)]), 0.0
    # The map's total is fixed, so only what a weight has above the mean one moves the sum.
    mean = row.sum() / n
    above = row[row > mean + (row.max() - mean) / 2 ** (HALF_OCTAVES / 2)] - mean
    level = (2 * np.log2(above.max() / above) + 1e-9).astype(np.intp)
    counts, squares = np.bincount(level), np.bincount(level, above**2)
    rest = row @ row - n * mean**2 - squares.sum()
    return np.sqrt(squares[counts > 0] / counts[counts > 0]), counts[counts > 0], max(rest, 0.0)


class _Histogram:
    """The map's distinct values, in `unit`s above the lowest, and the share of the map with each."""

    def __init__(self, values: np.ndarray) -> None:
        distinct, counts = np.unique(values, return_counts=True)
        distinct, self.shares = distinct.astype(float) - distinct[0], counts / len(values)
        # A map of 0 and 0.25 is as much a map of counts as one of 0 and 1.
        whole = [unit for unit in (np.diff(distinct).min(), 1.0) if _fits_whole_bins(distinct / unit)]
        self.whole, self.unit = bool(whole), whole[0] if whole else distinct[-1] / WHOLE_BINS
        self.values = np.round(distinct / self.unit) if whole else distinct / self.unit
        if len(distinct) > WHOLE_BINS:
            self.shares = _binned(self.values, self.shares, WHOLE_BINS + 2)
            self.values = np.arange(WHOLE_BINS + 2.0)
        self.mean = self.values @ self.shares
        self.variance = (self.values - self.mean) ** 2 @ self.shares

    def of_sum(
        self, weights: np.ndarray, counts: np.ndarray, rest: float, excess: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Where each excess over the mean falls among the bins of a weighted sum of draws, and each bin's chance."""
        mean = self.mean * (weights @ counts)
        deviation = np.sqrt(self.variance * (weights**2 @ counts + rest))
        # Bernstein's inequality bounds both tails.
        bulk, jump = np.sqrt(2 * LOG_TAIL) * deviation, 2 / 3 * LOG_TAIL * weights.max()
        low, high = mean - bulk - jump * self.mean, mean + bulk + jump * (self.values[-1] - self.mean)
        if not rest:
            low, high = max(low, 0), min(high, self.values[-1] * (weights @ counts))
        exact = self.whole and len(weights) == 1 and weights[0] == 1 and high - low < WHOLE_BINS
        step = 1.0 if exact else (high - low) / (BINS - 4)
        size = fft.next_fast_len(int((high - low) / step) + 4, real=True)

        waves = np.exp(-2 * rest * self.variance * (np.pi * fft.rfftfreq(size, step)) ** 2).astype(complex)
        for weight, count in zip(weights, counts, strict=True):
            waves *= fft.rfft(_binned(self.values * (weight / step), self.shares, size)) ** count
        first = int(np.floor(low / step))
        return (mean + excess) / step - first, np.roll(fft.irfft(waves, size), -first)


def _fits_whole_bins(values: np.ndarray) -> bool:
    return bool(0.5 < values[-1] < WHOLE_BINS and np.abs(values - values.round()).max() < 1e-9)


def _binned(places: np.ndarray, shares: np.ndarray, size: int) -> np.ndarray:
    """Shares on a ring of bins, each split between its two nearest so that the mean is kept."""
    lower = places.astype(np.intp)
    upper_share = (places - lower) * shares
    return np.bincount(lower % size, shares - upper_share, size) + np.bincount(
        (lower + 1) % size, upper_share, size
    )
