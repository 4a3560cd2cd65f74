"""What a cell's fire record says of a coming period: its climatology, and how recent fire has departed from it."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from threadpoolctl import threadpool_limits

from wfcast.outlook.climatology import BURNED, LEVEL, LEVELS_PER_UNIT, REACH, SEEN, Climatology, summands
from wfcast.outlook.planes import Planes
from wfcast.outlook.windows import Window
from wfcast.periods import MONTHLY, YEAR, Calendar

# No cell farther away than this bears on a channel.
HALO = 10
# Standard deviations of the Gaussians that pool cells, in cells.
NEARBY, REGION = REACH / 2, 4.0
SAME_SEASON_YEARS = 3
# Keeps the logarithm of a frequency or a mean level finite.
FLOOR = 0.005
# The matrix products here are small and many. On several threads they wait for each other, and fight with torch's.
on_one_blas_thread = threadpool_limits.wrap(limits=1, user_api="blas")


@dataclass(frozen=True)
class Scales:
    """Lengths of time, in periods."""

    # Standard deviations of the Gaussians that pool seasons. The second defines smoothed climatology.
    period: float
    smoothed: float
    season: float
    # How far back each of the first spans of recent fire reaches, and half the width of "the same season".
    spans: tuple[int, ...]
    same_season: int


def scales(calendar: Calendar) -> Scales:
    if calendar.kind == MONTHLY:
        return Scales(0.3, 0.5, 1.5, (1, 2, 3, 6), 1)
    return Scales(0.5, 1.25, 4.0, (1, 2, 5, 12), 3)


@dataclass(frozen=True)
class Record:
    """One variable of fire, with its climatology."""

    fire: Planes
    climatology: Climatology
    calendar: Calendar
    small_fire: float

    def usual(self, window: Window, weights: np.ndarray, left_out: np.ndarray) -> np.ndarray:
        """Frequency and mean level in a full period, as (2, weighting, row, column), for (weighting, season).

        Training leaves out the periods around its answer, which a real forecast's climatology cannot hold.
        """
        by_sum = np.array([weights, weights, weights * self.calendar.lengths], np.float32)
        sums = self.climatology.sums(window, by_sum)
        if len(left_out):
            sums -= by_sum[..., self.calendar.season(left_out)] @ self.read(left_out, window)
        # Less than this is what rounding left of a sum that was taken out whole.
        sums[sums < 1e-3] = 0
        means = sums[[BURNED, LEVEL]] / np.maximum(sums[SEEN], 1e-3)
        means[LEVEL] /= LEVELS_PER_UNIT
        return means.reshape(2, -1, window.height, window.width)

    def read(self, periods: np.ndarray, window: Window) -> np.ndarray:
        """(what is summed, period, cell)"""
        codes = self.fire.read(periods, window).reshape(len(periods), -1)
        return summands(codes, self.small_fire).astype(np.float32)


@dataclass(frozen=True)
class Season:
    channels: np.ndarray
    # The two baselines.
    plain: np.ndarray
    smoothed: np.ndarray
    # Whether any cell within reach ever burned.
    burns: np.ndarray


def describe_season(record: Record, target: int, window: Window, left_out: np.ndarray) -> Season:
    """The channels `SEASON`."""
    calendar, by = record.calendar, scales(record.calendar)
    season = calendar.season(target)
    weights = np.array(
        [_around(calendar, width)[season] for width in (0.01, by.period, by.smoothed, by.season, 1e9)]
    )
    frequency, level = record.usual(window.grown(HALO), weights, left_out)
    plain, _, smoothed, in_season, all_year = _inner(frequency)
    length = calendar.lengths[season]
    smoothed = 1 - (1 - np.minimum(smoothed, 1)) ** length
    *nearby, ever = _pooled(np.array([level[2], level[1], frequency[4]]), NEARBY)
    odds = (smoothed + FLOOR) / (1 - smoothed + FLOOR)
    amounts = np.array([in_season, all_year, *_inner(level[2:]), *nearby, _pooled(level[2], REGION)])
    channels = np.log(np.concatenate([odds[None], amounts + FLOOR]))
    return Season(channels, np.minimum(plain * length, 1), smoothed, ever > 0)


@lru_cache(maxsize=4096)
def spans(calendar: Calendar, target: int, last: int) -> tuple[np.ndarray, np.ndarray]:
    """The periods up to `last` that a forecast reads, and their weights in the mean of each of `SPANS`."""
    by, year = scales(calendar), np.arange(calendar.seasons)
    days_before = (
        calendar.starts(target) + 3 - np.round(YEAR * np.arange(1, SAME_SEASON_YEARS + 1)).astype(int)
    )
    same_season = np.add.outer(calendar.numbers(days_before), np.arange(-by.same_season, by.same_season + 1))
    groups = [*np.split(last - year, by.spans)[:-1], last - year, same_season[same_season <= last]]
    periods = np.unique(np.concatenate(groups))
    return periods, np.array([np.isin(periods, group) / max(len(group), 1) for group in groups], np.float32)


def describe_history(
    record: Record, target: int, last: int, window: Window, left_out: np.ndarray, as_usual: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The channels `HISTORY`, and whether any cell within reach burned in the year up to `last`.

    Where fire is unknown it counts as usual, never as none; `as_usual` makes it so everywhere.
    """
    calendar, wide = record.calendar, window.grown(HALO)
    periods, weights = spans(calendar, target, last)
    seasons = calendar.season(periods)
    usual = record.usual(wide, weights @ _around(calendar, scales(calendar).smoothed)[seasons], left_out)[
        LEVEL
    ]
    usual *= (weights @ calendar.lengths[seasons])[:, None, None]
    level, known = (weights @ record.read(periods, wide)[LEVEL:]).reshape(2, *usual.shape)
    fire = usual if as_usual else level / LEVELS_PER_UNIT + np.maximum(1 - known, 0) * usual
    both = np.array([fire, usual])
    # Longer spans and wider pools can tell smaller amounts from none.
    floor = 0.2 * np.maximum(weights.max(axis=1), 0.01)[:, None, None] ** 0.7
    excess = [np.subtract(*np.log(_pooled(both, width) + floor / (1 + width))) for width in (NEARBY, REGION)]
    channels = np.concatenate([*np.log(_inner(both) + floor), *excess, _inner(known[-2:])])
    return channels, _pooled(level[-2], NEARBY) > 0


@lru_cache(maxsize=64)
def _around(calendar: Calendar, width: float) -> np.ndarray:
    """Gaussian weights as (season, neighbouring season), round the year's end too."""
    count = calendar.seasons
    apart = (np.subtract.outer(np.arange(count), np.arange(count)) + count // 2) % count - count // 2
    weights = np.exp(-0.5 * (apart / width) ** 2)
    return np.where(weights > 1e-4, weights, 0)


def _inner(planes: np.ndarray) -> np.ndarray:
    return planes[..., HALO:-HALO, HALO:-HALO]


def _pooled(planes: np.ndarray, width: float) -> np.ndarray:
    """A Gaussian mean of the cells around, without the halo. Two matrix products outrun a filter here."""
    return _pooling(planes.shape[-2], width) @ planes @ _pooling(planes.shape[-1], width).T


@lru_cache(maxsize=64)
def _pooling(size: int, width: float) -> np.ndarray:
    apart = np.abs(np.subtract.outer(np.arange(HALO, size - HALO), np.arange(size)))
    weights = np.exp(-0.5 * (apart / width) ** 2) * (apart <= 2.5 * width)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
