"""Choosing cells, days and satellites so that every cell that counts was watched alike.

A place that was watched longer, or by more satellites, has more detections without having more fire.
"""

from dataclasses import dataclass

import numpy as np
from odc.geo.geobox import GeoBox
from shapely import Geometry

from wfcast.cube.coverage import Coverage
from wfcast.cube.sensors import SATELLITES_IF_UNNAMED, SENSOR_OF, UNNAMED
from wfcast.geo.cells import cells_inside


@dataclass(frozen=True)
class Effort:
    """Every cell of `mask` was covered by each satellite on each day that `looks` marks."""

    sensor: str
    mask: np.ndarray
    days: range
    looks: np.ndarray  # (day, satellite)

    @property
    def satellites(self) -> list[str]:
        return satellites_of(self.sensor)

    @property
    def watched(self) -> np.ndarray:
        return np.any(self.looks, axis=1)

    def admits(self, day: np.ndarray, satellite: np.ndarray) -> np.ndarray:
        """Which records, all within `days`, come from the looks that count."""
        admitted = np.zeros(len(day), bool)
        for name in {*self.satellites, UNNAMED}:
            rows = satellite == name
            counting = np.all(self.looks[:, _columns(self.sensor, name)], axis=1)
            admitted[rows] = counting[day[rows] - self.days.start]
        return admitted


def satellites_of(sensor: str) -> list[str]:
    return [name for name, family in SENSOR_OF.items() if family == sensor] or [UNNAMED]


def _columns(sensor: str, satellite: str) -> slice:
    if satellite == UNNAMED:
        return slice(SATELLITES_IF_UNNAMED[sensor])
    at = satellites_of(sensor).index(satellite)
    return slice(at, at + 1)


def even_effort(coverage: Coverage, sensor: str, days: range, grid: GeoBox, inside: np.ndarray) -> Effort:
    """The cells of `inside` and the looks that they share. Where the two compete, cells weigh double."""
    spans = coverage.of(sensor).complete_during(days)
    areas = {area: number for number, area in enumerate(dict.fromkeys(span.area for span in spans))}
    zone, in_area = _zones(list(areas), grid, inside)
    looks = np.zeros((in_area.shape[1], len(days), len(satellites_of(sensor))), bool)
    unnamed = np.zeros(looks.shape[:2], bool)
    for span in spans:
        during = slice(max(span.days.start - days.start, 0), span.days.stop - days.start)
        looks[in_area[areas[span.area]], during, _columns(sensor, span.satellite)] = True
        unnamed[in_area[areas[span.area]], during] |= span.satellite == UNNAMED

    # Zones join from the best covered on, and each can only take looks away.
    order = np.argsort(-looks.sum(axis=(1, 2)), kind="stable")
    shared = np.logical_and.accumulate(looks[order])
    # Records that name no satellite cannot be thinned to one, so their day counts in full or not at all.
    mixed = np.logical_or.accumulate(unnamed[order]) & ~shared[..., _columns(sensor, UNNAMED)].all(axis=2)
    shared[mixed] = False
    worth = np.cumsum(np.bincount(zone)[order], dtype=float) ** 2 * shared.any(axis=2).sum(axis=1)
    best = int(worth.argmax())
    mask = np.zeros_like(inside)
    mask[inside] = np.isin(zone, order[: best + 1]) & (worth[best] > 0)
    return Effort(sensor, mask, days, shared[best])


def _zones(areas: list[Geometry], grid: GeoBox, inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut the cells into zones that lie in the same areas. Return each cell's zone, and (area, zone)."""
    zone, in_area = np.zeros(np.count_nonzero(inside), np.intp), np.zeros((0, 1), bool)
    for area in areas:
        halves = 2 * zone + cells_inside(area, grid)[inside]
        occupied = np.bincount(halves) > 0
        zone, kept = (np.cumsum(occupied) - 1)[halves], np.flatnonzero(occupied)
        in_area = np.vstack([in_area[:, kept // 2], kept % 2 == 1])
    return zone, in_area
