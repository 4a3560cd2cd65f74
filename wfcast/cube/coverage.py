"""Who looked, when and where: what separates "no fire" from "unknown"."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import Any

import numpy as np
import shapely
from odc.geo.geobox import GeoBox
from shapely import Geometry

from wfcast.cube.sensors import SATELLITES_IF_UNNAMED, UNNAMED
from wfcast.geo.cells import region_cells
from wfcast.geo.grids import footprint

# In m². Overlaps smaller than this come from projecting outlines, and mean nothing.
SLIVER_AREA = 1e6


class Status(StrEnum):
    """Only on a complete day does the lack of a detection mean no fire."""

    COMPLETE = "complete"
    PARTIAL = "partial"
    GAP = "gap"
    FAILED = "failed"  # the request for it did


@dataclass(frozen=True)
class Span:
    """What one source holds of one satellite over an area and a run of days."""

    sensor: str
    satellite: str
    days: range
    area: Geometry
    status: Status
    source: str
    # A fetch may replace it. What the user ingested is never replaced.
    fetched: bool = False


class Coverage:
    """A workspace's spans, with their areas in the grid's coordinates."""

    def __init__(self, spans: Iterable[Span] = ()) -> None:
        self.spans = list(dict.fromkeys(spans))
        self._complete = [span for span in self.spans if span.status == Status.COMPLETE]
        self._starts = np.array([span.days.start for span in self._complete])
        self._stops = np.array([span.days.stop for span in self._complete])

    @property
    def days(self) -> range:
        """From the first day that any span speaks of to the last."""
        starts, stops = [span.days.start for span in self.spans], [span.days.stop for span in self.spans]
        return range(min(starts, default=0), max(stops, default=0))

    def of(self, sensor: str) -> "Coverage":
        return Coverage(span for span in self.spans if span.sensor == sensor)

    def complete_during(self, days: range) -> list[Span]:
        overlapping = (self._starts < days.stop) & (self._stops > days.start)
        return [self._complete[index] for index in np.flatnonzero(overlapping)]

    def complete_days(self, area: Geometry) -> set[int]:
        """The days that are complete somewhere in `area`."""
        spans = self._complete
        overlaps = {shape: (shape & area).area > 0 for shape in {span.area for span in spans}}
        return {day for span in spans if overlaps[span.area] for day in span.days}

    def lacking(self, area: Geometry, status: Status) -> set[int]:
        """The days with this status in a part of `area` for which no other source makes up."""
        flawed = [span for span in self.spans if span.status == status]

        @cache
        def exposed(shape: Geometry, complete: frozenset[Geometry]) -> bool:
            return ((shape & area) - shapely.union_all(list(complete))).area > SLIVER_AREA

        return {
            day
            for span in flawed
            for day in span.days
            if exposed(
                span.area, frozenset(other.area for other in self.complete_during(range(day, day + 1)))
            )
        }

    def satellite_counts(self, days: range, grid: GeoBox, only: str | None = None) -> np.ndarray:
        """How many satellites covered each cell, as (day, row, column). Zero means unknown.

        Where the answer is the same all over the grid, rows and columns have length one, to be broadcast.
        """
        spans = [span for span in self.complete_during(days) if only in (None, span.satellite)]
        frame = footprint(grid)
        masks = {id(span.area): span.area for span in spans}
        masks = {key: _mask(area, frame, grid) for key, area in masks.items()}
        shape = (len(days), *np.broadcast_shapes((1, 1), *(mask.shape for mask in masks.values())))

        seen = {span.satellite: np.zeros(shape, np.uint8) for span in spans}
        for span in spans:
            during = slice(max(span.days.start - days.start, 0), span.days.stop - days.start)
            seen[span.satellite][during] |= masks[id(span.area)]
        # An unnamed satellite may be one of the named ones, so it sets a floor and is not added.
        floor = seen.pop(UNNAMED) * SATELLITES_IF_UNNAMED[spans[0].sensor] if UNNAMED in seen else 0
        return np.maximum(sum(seen.values(), np.zeros(shape, np.uint8)), floor)

    def to_dict(self) -> dict[str, Any]:
        numbers = {
            area: number for number, area in enumerate(dict.fromkeys(span.area for span in self.spans))
        }
        return {
            "areas": [area.wkb_hex for area in numbers],
            "spans": [
                [s.sensor, s.satellite, s.days[0], s.days[-1], numbers[s.area], s.status, s.source, s.fetched]
                for s in self.spans
            ],
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Coverage":
        areas = [shapely.from_wkb(text) for text in stored["areas"]]
        return cls(
            Span(sensor, satellite, range(first, last + 1), areas[area], Status(status), *origin)
            for sensor, satellite, first, last, area, status, *origin in stored["spans"]
        )


def _mask(area: Geometry, frame: Geometry, grid: GeoBox) -> np.ndarray:
    shapely.prepare(area)
    if area.disjoint(frame):
        return np.array(False)
    return np.array(True) if area.covers(frame) else region_cells(area, grid)
