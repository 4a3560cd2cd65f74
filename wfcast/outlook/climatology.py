"""How often, and how much, each cell burned in each season of the training years."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from scipy.ndimage import convolve
from torch import Tensor, nn

from wfcast.outlook.planes import AMOUNTS, UNKNOWN, Planes
from wfcast.outlook.windows import Window
from wfcast.periods import Calendar

# What is summed over the years: periods with fire, their levels, and periods that were observed.
BURNED, LEVEL, SEEN = range(3)
LEVELS_PER_UNIT = 16
# Cells that never burned share a row of the table.
NEVER_SEEN, NEVER_BURNED = 0, 1
# In cells: how far from any known fire a forecast is still the network's, and not the background rate.
REACH = 2


class Climatology(nn.Module):
    """A module so that it is stored with the weights. Sums are whole numbers, so a year can be taken out exactly."""

    # Each cell's row of the table, which is (row, what is summed, season).
    rows: Tensor
    table: Tensor

    def __init__(self, shape: Sequence[int], rows: int, seasons: int) -> None:
        super().__init__()
        self.register_buffer("rows", torch.zeros(tuple(shape), dtype=torch.int32))
        self.register_buffer("table", torch.zeros(rows, 3, seasons, dtype=torch.int16))

    @classmethod
    def of(cls, fire: Planes, periods: list[int], calendar: Calendar, small_fire: float) -> "Climatology":
        seen, burned = np.zeros((2, *fire.shape[1:]), bool)
        for period in periods:
            known = (codes := fire.read(period)[0]) != UNKNOWN
            seen |= known
            burned |= known & (codes > 0)
        climatology = cls(burned.shape, 2 + int(burned.sum()), calendar.seasons)
        rows, table = climatology.rows.numpy(), climatology.table.numpy()
        rows[seen] = NEVER_BURNED
        rows[burned] = np.arange(2, len(table))
        for period, season in zip(periods, calendar.season(periods), strict=True):
            table[2:, :, season] += summands(fire.read(period)[0][burned], small_fire).T
            table[NEVER_BURNED, SEEN, season] += 1
        return climatology

    @property
    def burned(self) -> np.ndarray:
        """The cells that burned in the training years."""
        return self.rows.numpy() > NEVER_BURNED

    def sums(self, window: Window, weights: np.ndarray) -> np.ndarray:
        """(what is summed, weighting, cell), for weights as (what is summed, weighting, season)."""
        table = self.table.numpy().take(window.cut(self.rows.numpy(), NEVER_SEEN).ravel(), axis=0)
        return weights @ table.astype(np.float32).transpose(1, 2, 0)

    def background(self) -> float:
        """The chance of fire where none was ever within reach: by Good and Turing, that of the lone fires so far."""
        rows, table = self.rows.numpy(), self.table.numpy()
        fires, seen = (table[:, what].sum(axis=1)[rows] for what in (BURNED, SEEN))
        near = convolve(fires, np.ones((2 * REACH + 1,) * 2, int), mode="constant")
        # A tenth of a fire in ten thousand cells is the prior, so the rate is never exactly 0.
        return float((np.count_nonzero((near == 1) & (fires == 1)) + 0.1) / (seen[near <= 1].sum() + 1e4))


def small_fire(fire: Planes, periods: list[int], fewest: int = 1) -> float:
    """The lower quartile of the amounts of fire, whatever their unit; 0 if there are too few."""
    counts = sum((np.bincount(fire.read(period).ravel(), minlength=256) for period in periods), np.zeros(256))
    passed = np.cumsum(counts[1:UNKNOWN])
    return float(AMOUNTS[1 + np.searchsorted(passed, passed[-1] / 4)]) if passed[-1] >= fewest else 0.0


@cache
def _levels(small_fire: float) -> np.ndarray:
    levels = np.ceil(LEVELS_PER_UNIT * np.log1p(AMOUNTS / small_fire)).clip(max=255).astype(np.uint8)
    levels[UNKNOWN] = 0
    return levels


def summands(codes: np.ndarray, small_fire: float) -> np.ndarray:
    """Staged fire as (what is summed, ...). A level is the logarithm of the amount, and 0 for no fire."""
    levels = _levels(small_fire).take(codes)
    return np.array([levels > 0, levels, codes != UNKNOWN], np.uint8)
