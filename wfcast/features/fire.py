"""A model's fire inputs: the 30 days before the issue time, as planes on any grid, turned or not.

An age of 1 is the last day before the issue time. Every plane is 0 where its source lacks the detail,
so presence by day is enough for a forecast.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from odc.geo.geobox import GeoBox

from wfcast.cube.detections import Detections, FireHistory
from wfcast.cube.sensors import SATELLITES, VIIRS
from wfcast.geo.cells import locate

HISTORY_DAYS = 30
RECENT_DAYS = 7
# A fire counts as active this long after it was last seen: cloud and smoke often hide one for a day or two.
ACTIVE_DAYS = 3
CONTEXT_RADIUS = 36
# The pixel of the daily MODIS and VIIRS fire rasters.
RASTER_METRES = 926.6

# The first three are read by the forecaster itself, for its reach and its calibration.
FIRE_CHANNELS = (
    *("recent_fire", "viirs", "extra_satellites"),
    *("known_1", "known_2", "known_3", "known_4_7", "known_8_30"),
    *("fire_1", "fire_2", "fire_3", "fire_4", "fire_5_7", "fire_8_30"),
    *("frp_1", "frp_2", "frp_3", "frp_4_7"),
    *("count_1", "count_2", "last_seen_1", "last_seen_2", "night_count_1", "night_frp_1", "day_frp_1"),
    *("right_1", "down_1", "footprint_1"),
    *("survival_1", "survival_7", "trend_1", "activity_1"),
)
COVERAGE_CHANNELS = slice(FIRE_CHANNELS.index("viirs"), FIRE_CHANNELS.index("fire_1"))


@dataclass(frozen=True)
class Hidden:
    """What to withhold, so that training meets the poorer histories that users bring."""

    ages: frozenset[int] = frozenset()
    all_but_satellite: str | None = None
    frp: bool = False
    detail: bool = False  # times and footprints
    exact_place: bool = False  # positions move to the centres of a raster's pixels

    def shown(self, detections: Detections, grid: GeoBox) -> Detections:
        detections = detections.on(grid)
        if self.all_but_satellite:
            detections = detections[detections.satellite == SATELLITES.index(self.all_but_satellite)]
        if self.exact_place:
            x, y = ((axis // RASTER_METRES + 0.5) * RASTER_METRES for axis in (detections.x, detections.y))
            pixels = np.array([detections.day, x, y, detections.satellite])
            strongest_first = np.argsort(-detections.frp)
            once = strongest_first[np.unique(pixels[:, strongest_first], axis=1, return_index=True)[1]]
            detections = replace(detections, x=x, y=y)[once].on(grid)
        blanked = ["frp"] * self.frp + ["minute", "solar_hour", "footprint"] * self.detail
        return replace(detections, **dict.fromkeys(blanked, np.full(len(detections), np.nan, np.float32)))


NOTHING = Hidden()


def days_before(issue: int, count: int = HISTORY_DAYS) -> range:
    return range(issue - count, issue)


def fire_planes(history: FireHistory, issue: int, grid: GeoBox, hidden: Hidden = NOTHING) -> np.ndarray:
    """FIRE_CHANNELS as (channel, row, column), from the days before `issue` alone."""
    # Channels-last in memory, as the network takes them.
    planes = np.zeros((*grid.shape.yx, len(FIRE_CHANNELS)), np.float32).transpose(2, 0, 1)
    named = dict(zip(FIRE_CHANNELS, planes, strict=True))
    surroundings = grid.pad(CONTEXT_RADIUS)

    detections = hidden.shown(history.detections.during(days_before(issue)), surroundings)
    satellites = history.coverage.satellite_counts(days_before(issue), grid, hidden.all_but_satellite)[::-1]
    if hidden.ages:
        detections = detections[~np.isin(issue - detections.day, list(hidden.ages))]
        satellites[[age - 1 for age in hidden.ages]] = 0

    known = satellites > 0
    coverage = np.broadcast_arrays(
        history.sensor == VIIRS,
        2 - 2 / np.maximum(satellites[0], 1),  # 0, 1, 1.33: each satellite adds less
        *known[:3],
        *(days.sum(axis=0, dtype=np.uint8) / np.float32(len(days)) for days in np.split(known[3:], [4])),
    )
    planes[COVERAGE_CHANNELS] = np.array(coverage, np.float32)
    _add_cells(named, detections.on(grid), issue, grid)
    _add_context(named, detections.during(days_before(issue, RECENT_DAYS)), issue, surroundings, known)
    return planes


def _add_cells(planes: dict[str, np.ndarray], detections: Detections, issue: int, grid: GeoBox) -> None:
    """What was seen in each cell. The work is done on burning cells only, then scattered."""
    row, col, _ = locate(detections.x, detections.y, grid)
    cells, cell = np.unique(row.astype(np.intp) * grid.width + col.astype(np.intp), return_inverse=True)
    age = issue - detections.day

    def total(rows: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(cell[rows], None if values is None else values[rows], len(cells))

    def peak(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        peaks = np.zeros(len(cells), values.dtype)
        np.fmax.at(peaks, cell[rows], values[rows])
        return peaks

    burned = np.zeros((HISTORY_DAYS, len(cells)), bool)
    burned[age - 1, cell] = True
    latest = age == 1
    by_day = (detections.solar_hour >= 7) & (detections.solar_hour < 18)
    by_night = (detections.solar_hour < 7) | (detections.solar_hour >= 18)
    power = np.log1p(detections.frp) / 3
    lateness = 0.1 + detections.minute / 1440  # above 0, which stands for "no time given"
    count = total(latest)
    values = {
        "recent_fire": burned[:RECENT_DAYS].any(axis=0),
        **{f"fire_{days}": burned[days - 1] for days in (1, 2, 3, 4)},
        "fire_5_7": np.log1p(burned[4:RECENT_DAYS].sum(axis=0)),
        "fire_8_30": np.log1p(burned[RECENT_DAYS:].sum(axis=0)),
        **{f"frp_{days}": peak(age == days, power) for days in (1, 2, 3)},
        "frp_4_7": peak((age > 3) & (age <= RECENT_DAYS), power),
        "count_1": np.log1p(count),
        "count_2": np.log1p(total(age == 2)),
        **{f"last_seen_{days}": peak(age == days, lateness) for days in (1, 2)},
        "night_count_1": np.log1p(total(latest & by_night)),
        "night_frp_1": peak(latest & by_night, power),
        "day_frp_1": peak(latest & by_day, power),
        # Where in the cell its detections lie says which neighbour is next.
        "right_1": total(latest, col % 1 - 0.5) * 3 / np.maximum(count, 1),
        "down_1": total(latest, row % 1 - 0.5) * 3 / np.maximum(count, 1),
        "footprint_1": peak(latest, np.sqrt(np.clip(detections.footprint, 0, 10)) / 2),
    }
    at = np.divmod(cells, grid.width)
    for name, value in values.items():
        planes[name][at] = value


def _add_context(
    planes: dict[str, np.ndarray], recent: Detections, issue: int, surroundings: GeoBox, known: np.ndarray
) -> None:
    """How fires within a fixed radius have been behaving, written on the cells that burned recently.

    This is what tells a landscape of one-day field burns from one of forest fires that last for weeks.
    """
    rows, cols = np.nonzero(planes["recent_fire"])
    if not len(rows):
        return
    shape = (2 * RECENT_DAYS - 1, *surroundings.shape.yx)
    fire = np.unique(np.ravel_multi_index((issue - recent.day - 1, *recent.cells(surroundings)), shape))
    one_day = surroundings.height * surroundings.width
    lasting = fire[np.isin(fire + one_day, fire, assume_unique=True)]  # cells that burned the day before too
    marks = np.unravel_index(np.r_[fire, lasting + RECENT_DAYS * one_day], shape)
    burning, survived = np.split(_counts_around(marks, shape[0], rows, cols), [RECENT_DAYS])

    known = np.broadcast_to(known[:RECENT_DAYS], (RECENT_DAYS, *planes["recent_fire"].shape))[:, rows, cols]
    both_known = known[:-1] & known[1:]
    survived, at_stake = survived * both_known, burning[1:] * both_known
    # Each rate is pulled towards a middling one, which is also what it reads without evidence.
    planes["survival_1"][rows, cols] = 4 * (survived[0] + 1) / (at_stake[0] + 5)
    planes["survival_7"][rows, cols] = 4 * (survived.sum(axis=0) + 1) / (at_stake.sum(axis=0) + 5)
    planes["trend_1"][rows, cols] = np.log((burning[0] + 3) / (burning[1] + 3)) * both_known[0] / 2
    planes["activity_1"][rows, cols] = np.log1p(burning[0]) / 4


def _counts_around(marks: tuple[Any, ...], planes: int, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """By plane, how many marks (plane, padded row, padded col) lie in the square around each (row, col)."""
    plane, mark_rows, mark_cols = marks
    # A summed-area table over just the rows and columns that hold a mark.
    used_rows, row_rank = np.unique(mark_rows, return_inverse=True)
    used_cols, col_rank = np.unique(mark_cols, return_inverse=True)
    table = np.zeros((len(used_rows) + 1, len(used_cols) + 1, planes), np.int32)
    table[row_rank + 1, col_rank + 1, plane] = 1
    np.cumsum(np.cumsum(table, axis=0, out=table), axis=1, out=table)
    side = 2 * CONTEXT_RADIUS + 1
    top, bottom = np.searchsorted(used_rows, [rows, rows + side])
    left, right = np.searchsorted(used_cols, [cols, cols + side])
    return (table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left]).T


def fire_labels(
    history: FireHistory, issue: int, leads: int, grid: GeoBox, hidden: Hidden = NOTHING
) -> np.ndarray:
    """Fire on each day from `issue` on, as (lead, row, column), with NaN where it is unknown.

    A forecast assumes that the satellites of its last day keep flying, so a day with fewer is unknown too.
    """
    days = range(issue, issue + leads)
    satellites = history.coverage.satellite_counts(
        range(issue - 1, days.stop), grid, hidden.all_but_satellite
    )
    detections = hidden.shown(history.detections.during(days), grid)
    fire = np.zeros((leads, *grid.shape.yx), np.float32)
    fire[(detections.day - issue, *detections.cells(grid))] = 1
    return np.where((satellites[0] > 0) & (satellites[1:] >= satellites[0]), fire, np.float32("nan"))
