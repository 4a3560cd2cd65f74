"""Maps that are put together from patches. Past a budget those go to disk, so memory has a bound."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from wfcast.geo.grids import Cells

BYTES_IN_MEMORY = 64 * 2**20


@dataclass
class Canvas:
    """Bands that are 0 but for the patches added to them. Patches may overlap and hang over the edge."""

    folder: Path

    def __post_init__(self) -> None:
        # Each patch's first band, row and column, and where each ends.
        self._boxes: list[tuple[int, ...]] = []
        self._in_memory: list[np.ndarray] = []
        self._bytes = 0

    def add(self, patch: np.ndarray, corner: tuple[int, int], band: int = 0) -> None:
        patch = patch.astype(np.float32, copy=False)
        self._bytes += patch.nbytes
        if self._bytes <= BYTES_IN_MEMORY:
            self._in_memory.append(patch)
        else:
            np.save(self.folder / f"{len(self._boxes)}.npy", patch)
        self._boxes.append((band, *corner, *np.add((band, *corner), patch.shape)))

    def read(self, bands: int, cells: Cells) -> np.ndarray:
        low, high = (0, cells[0].start, cells[1].start), (bands, cells[0].stop, cells[1].stop)
        values, boxes = np.zeros(np.subtract(high, low), np.float32), np.reshape(self._boxes, (-1, 6))
        starts, stops = np.maximum(boxes[:, :3], low), np.minimum(boxes[:, 3:], high)
        for number in np.flatnonzero((starts < stops).all(axis=1)).tolist():
            there, here = (
                tuple(map(slice, starts[number] - origin, stops[number] - origin))
                for origin in (boxes[number, :3], low)
            )
            values[here] += self._patch(number)[there]
        return values

    def clear(self) -> None:
        self._boxes, self._in_memory, self._bytes = [], [], 0

    def _patch(self, number: int) -> np.ndarray:
        if number < len(self._in_memory):
            return self._in_memory[number]
        return np.load(self.folder / f"{number}.npy", mmap_mode="r")


@contextmanager
def scratch_canvas() -> Iterator[Canvas]:
    with TemporaryDirectory(prefix="wfcast-explain-") as folder:
        yield Canvas(Path(folder))
