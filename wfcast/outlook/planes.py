"""A variable's maps, copied to a scratch file in which any window of any period is quick to read.

Published cubes keep years in one compressed chunk, so reading a patch from them would unpack gigabytes.
"""

import shutil
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch.nn.functional import adaptive_avg_pool2d

from wfcast.errors import WfcastError
from wfcast.geo.grids import Cells
from wfcast.models.departure import WILDEST
from wfcast.outlook.card import Variable
from wfcast.outlook.windows import Window
from wfcast.progress import progress_bar
from wfcast.sources.seasonal import Cube

# Weather is never so strange that this share of it lies beyond WILDEST spreads.
MOST_WILD = 0.5
# So many cells with fire show how a file counts it.
TELLING = 100
# Fire is kept in a byte: 0 for none, UNKNOWN, or the leading bits of the amount as a float32, four to an octave.
UNKNOWN = 255
DROPPED_BITS, FIRST_CODE = 21, 400
AMOUNTS = ((np.arange(256, dtype=np.int32) + FIRST_CODE) << DROPPED_BITS).view(np.float32) * (
    np.arange(256) > 0
)


class Planes:
    """(period, row, column). The file has no name, so it cannot outlive the process."""

    def __init__(self, periods: np.ndarray, shape: tuple[int, int], dtype: type, scratch: Path) -> None:
        self.shape, self.dtype = (len(periods), *shape), np.dtype(dtype)
        self.unknown = UNKNOWN if dtype is np.uint8 else np.nan
        self._steps = {period: step for step, period in enumerate(periods.tolist())}
        # The periods with at least one value.
        self.held: set[int] = set()
        size = int(np.prod(self.shape)) * self.dtype.itemsize
        if size > shutil.disk_usage(scratch).free:
            raise WfcastError(
                f"The disk of {scratch} lacks {size / 1e9:.1f} GB for a working copy. Free some, or change --out."
            )
        self._file = TemporaryFile(dir=scratch)  # noqa: SIM115
        self._file.truncate(size)

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()

    def _mapped(self) -> np.ndarray:
        """Mapped anew for each use: a lasting map would come to count the whole file as this process's memory."""
        return np.asarray(np.memmap(self._file, self.dtype, "r+", shape=self.shape))

    def write(self, periods: np.ndarray, cells: Cells, values: np.ndarray) -> None:
        self._mapped()[[self._steps[period] for period in periods.tolist()], *cells] = values
        known = values != UNKNOWN if self.dtype == np.uint8 else np.isfinite(values)
        self.held.update(periods[known.any(axis=(1, 2))].tolist())

    def read(self, periods: ArrayLike, window: Window | None = None) -> np.ndarray:
        """Whatever it does not hold, in time or in space, is unknown."""
        wanted, window = np.ravel(periods).tolist(), window or Window(0, 0, *self.shape[1:])
        found = [at for at, period in enumerate(wanted) if period in self.held]
        values = np.full((len(wanted), window.height, window.width), self.unknown, self.dtype)
        if found:
            mapped, steps = self._mapped(), [self._steps[wanted[at]] for at in found]
            for on_grid, inside in window.pieces(self.shape):
                values[found, *inside] = mapped[steps, *on_grid]
        return values


def stage_fire(cube: Cube, name: str, periods: np.ndarray, scratch: Path, is_target: bool = True) -> Planes:
    counts = np.zeros(2, int)

    def encode(values: np.ndarray) -> np.ndarray:
        counts[:] += np.count_nonzero(values == 0), np.count_nonzero(values > 0)
        codes = ((values.view(np.int32) >> DROPPED_BITS) - FIRST_CODE).clip(1, UNKNOWN - 1).astype(np.uint8)
        codes[values == 0] = 0
        codes[~(values >= 0)] = UNKNOWN  # no amount of fire is negative
        return codes

    planes = _stage(cube, name, periods, encode, np.uint8, scratch)
    if is_target and counts[1] >= TELLING and not counts[0]:
        raise WfcastError(
            f"{name} in {cube.name} is never 0, so it would mean fire everywhere. Write no fire as 0, and not as "
            "missing or as the fill value; or check --target."
        )
    return planes


def rescaled(values: np.ndarray, logarithmic: bool) -> np.ndarray:
    return np.log1p(np.maximum(values, 0)) if logarithmic else values


def stage_standardised(cube: Cube, variable: Variable, periods: np.ndarray, scratch: Path) -> Planes:
    counts = np.zeros(2, int)

    def encode(values: np.ndarray) -> np.ndarray:
        standard = (rescaled(values, variable.logarithmic) - variable.mean) / variable.spread
        counts[:] += np.count_nonzero(np.abs(standard) > WILDEST), np.count_nonzero(np.isfinite(standard))
        return standard.clip(-WILDEST, WILDEST)

    planes = _stage(cube, variable.name, periods, encode, np.float16, scratch)
    if counts[0] > MOST_WILD * counts[1]:
        raise unlike_training(variable, cube.name)
    return planes


def unlike_training(variable: Variable, file: str) -> WfcastError:
    return WfcastError(
        f"{variable.name} in {file} is far from anything that the model saw in training. Check that it has the "
        f"same unit{f' ({variable.unit})' * bool(variable.unit)} and no fill value, or train on this file."
    )


def _stage(
    cube: Cube,
    name: str,
    periods: np.ndarray,
    encode: Callable[[np.ndarray], np.ndarray],
    dtype: type,
    scratch: Path,
) -> Planes:
    periods = np.zeros(1, int) if cube.is_static(name) else np.intersect1d(periods, cube.periods(name))
    planes, done = Planes(periods, cube.grid.shape.yx, dtype, scratch), 0
    with progress_bar(f"Reading {name}") as show:
        for numbers, rows, cols, values in cube.blocks(name, periods):
            planes.write(numbers, (rows, cols), encode(values))
            done += values.size
            show(done / np.prod(planes.shape))
    return planes


def coarsened(fine: Planes, shape: tuple[int, int], scratch: Path) -> Planes:
    """The mean of the known cells in each cell of a coarser grid with the same edges."""
    periods = np.array(sorted(fine.held), int)
    coarse = Planes(periods, shape, np.float16, scratch)
    for period in periods[:, None]:
        values = torch.from_numpy(fine.read(period)).float()
        total, known = (
            adaptive_avg_pool2d(of, shape) for of in (values.nan_to_num(), values.isfinite().float())
        )
        coarse.write(period, (slice(None), slice(None)), (total / known).numpy())
    return coarse
