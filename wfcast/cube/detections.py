"""One sensor's fires as plain arrays in the grid's coordinates, ready to be gridded on demand."""

from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa
from odc.geo.geobox import GeoBox

from wfcast.cube.coverage import Coverage
from wfcast.cube.fires import FireStore
from wfcast.cube.sensors import SATELLITES
from wfcast.geo.cells import cells_at, cells_holding, locate, to_grid_crs
from wfcast.geo.grids import footprint


@dataclass(frozen=True)
class Detections:
    """Equally long columns in day order. Static heat sources are already left out."""

    day: np.ndarray
    x: np.ndarray
    y: np.ndarray
    minute: np.ndarray
    solar_hour: np.ndarray
    frp: np.ndarray
    footprint: np.ndarray
    satellite: np.ndarray  # an index into SATELLITES

    def __len__(self) -> int:
        return len(self.day)

    def __getitem__(self, rows: slice | np.ndarray) -> "Detections":
        return Detections(*(getattr(self, column.name)[rows] for column in fields(self)))

    def during(self, days: range) -> "Detections":
        return self[slice(*np.searchsorted(self.day, np.array([days.start, days.stop], self.day.dtype)))]

    def on(self, grid: GeoBox) -> "Detections":
        left, _, right, _ = footprint(grid).bounds
        near = np.flatnonzero((self.x >= left) & (self.x <= right))  # a cheap first cut
        return self[near[locate(self.x[near], self.y[near], grid)[2]]]

    def cells(self, grid: GeoBox) -> tuple[np.ndarray, np.ndarray]:
        """The row and column of each detection that falls on the grid."""
        row, col, inside = locate(self.x, self.y, grid)
        return row[inside].astype(np.intp), col[inside].astype(np.intp)

    def latest_in_each_cell(self, grid: GeoBox) -> "Detections":
        newest_first = self.on(grid)[::-1]
        firsts = np.unique(cells_at(newest_first.x, newest_first.y, grid), return_index=True)[1]
        return newest_first[np.sort(firsts)[::-1]]

    def presence(self, grid: GeoBox) -> np.ndarray:
        """Which cells have fire: those that hold a detection's centre."""
        return cells_holding(self.x, self.y, grid)


@dataclass(frozen=True)
class FireHistory:
    """What one sensor saw, and where and when it looked."""

    sensor: str
    detections: Detections
    coverage: Coverage

    @classmethod
    def read(cls, store: FireStore, sensor: str, grid: GeoBox, days: range | None = None) -> "FireHistory":
        numeric = ["day", "lon", "lat", "minute", "frp", "footprint"]
        table = store.records(days, [*numeric, "sensor", "satellite", "static"])
        wanted = (_codes(table["sensor"], (sensor,)) == 0) & (_values(table["static"].cast(pa.uint8())) == 0)
        day, lon, lat, minute, frp, size = (_values(table[name])[wanted] for name in numeric)
        satellite = _codes(table["satellite"], SATELLITES)[wanted]
        solar_hour = (minute / 60 + lon / 15) % 24
        found = Detections(day, *to_grid_crs(lon, lat, grid), minute, solar_hour, frp, size, satellite)
        return cls(sensor, found if days is None else found.during(days), store.coverage.of(sensor))

    def cut(self, days: range, grid: GeoBox) -> "FireHistory":
        """Only what bears on these days and cells, small enough to hand to a worker."""
        return FireHistory(
            self.sensor, self.detections.during(days).on(grid), Coverage(self.coverage.complete_during(days))
        )


def _values(column: pa.ChunkedArray) -> np.ndarray:
    # Arrow's `to_numpy` would import pandas, which costs a forecast half a second.
    return np.from_dlpack(column.combine_chunks())


def _codes(column: pa.ChunkedArray, names: tuple[str, ...]) -> np.ndarray:
    """Each text's place in `names`, or -1."""
    encoded = column.combine_chunks().dictionary_encode()
    places = [names.index(name) if name in names else -1 for name in encoded.dictionary.to_pylist()]
    return np.array(places, np.int8).take(np.from_dlpack(encoded.indices).view(np.int32))
