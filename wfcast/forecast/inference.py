"""Running a stored next-day model over a chunk of the grid, tile by tile."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from itertools import groupby
from threading import Lock, current_thread, main_thread

import numpy as np
import torch
from odc.geo.geobox import GeoBox

from wfcast.cube.sensors import VIIRS
from wfcast.features.fire import RECENT_DAYS, days_before
from wfcast.features.recipe import Evidence, build_inputs
from wfcast.forecast.card import SpreadCard
from wfcast.forecast.tiling import Box, Tiler
from wfcast.forecast.workers import worker_device
from wfcast.geo.grids import window
from wfcast.models.blocks import fold_batch_norms
from wfcast.models.bundle import Bundle
from wfcast.models.devices import choose_device, choose_precision, place, shrinking, to_device
from wfcast.models.forecaster import Forecaster

LARGEST_TILE = 352
# Cells in one batch: what a CPU's cache holds, or what keeps an accelerator busy.
CPU_BATCH_CELLS, ACCELERATOR_BATCH_CELLS = 60_000, 2_000_000

_loading = Lock()


@dataclass(frozen=True)
class Model:
    """A stored model and how to run it. It holds no weights: each process loads them once."""

    bundle: Bundle
    device: str = "auto"
    precision: str = "float32"
    largest_tile: int = LARGEST_TILE

    @cached_property
    def card(self) -> SpreadCard:
        return self.bundle.card(SpreadCard)

    @property
    def forecaster(self) -> Forecaster:
        with _loading:
            return _load(self.bundle, self.device)

    def tiles(self, evidence: Evidence, issue: int, chunk: GeoBox) -> list[Box]:
        forecaster = self.forecaster
        reach = forecaster.reach
        rows, cols = evidence.fires.detections.during(days_before(issue, RECENT_DAYS)).cells(chunk.pad(reach))
        tiler = Tiler(chunk.shape.yx, reach, forecaster.halo, forecaster.network.stride, self.largest_tile)
        return tiler.plan(rows - reach, cols - reach)

    def background(self, sensor: str, lead: int) -> float:
        return self.forecaster.background[int(sensor == VIIRS), lead - 1].item()

    def forecast(self, evidence: Evidence, issue: int, lead: int, chunk: GeoBox) -> np.ndarray:
        """Probabilities as (row, column). The chunk's corner must lie on the grid's lattice."""
        probability = np.full(chunk.shape.yx, self.background(evidence.fires.sensor, lead), np.float32)
        halo, recipe = self.forecaster.halo, self.card.recipe
        on_cpu = self.forecaster.background.device.type == "cpu"

        def run(batch: list[Box]) -> np.ndarray:
            planes = [build_inputs(recipe, evidence, issue, window(chunk, *tile).pad(halo)) for tile in batch]
            forecasts, _ = shrinking(partial(self._run, planes), len(planes))
            return forecasts[:, lead - 1]

        cells_in_batch = CPU_BATCH_CELLS if on_cpu else ACCELERATOR_BATCH_CELLS
        batches = list(_batches(self.tiles(evidence, issue, chunk), halo, cells_in_batch))
        # A lone batch of a lone task is left to torch's own threads, or it would have just one core.
        alone = len(batches) == 1 and current_thread() is main_thread()
        each = core_pool().map if on_cpu and not alone else map
        for batch, cores in zip(batches, each(run, batches), strict=True):
            for tile, core in zip(batch, cores, strict=True):
                cells = probability[tile.row : tile.row + tile.height, tile.col : tile.col + tile.width]
                cells[:] = core[: cells.shape[0], : cells.shape[1]]
        return probability

    def _run(self, planes: list[np.ndarray], at_once: int) -> np.ndarray:
        forecaster = self.forecaster
        device, forecasts = forecaster.background.device, []
        for start in range(0, len(planes), at_once):
            inputs = _stacked(planes[start : start + at_once])
            with torch.inference_mode(), arithmetic(device, self.precision):
                forecasts.append(forecaster(to_device(inputs, device), forecaster.halo).cpu().numpy())
        return np.concatenate(forecasts)


def _stacked(planes: list[np.ndarray]) -> np.ndarray:
    """A batch that stays channels-last in memory. A large tile, which comes alone, is not copied."""
    by_cell = [one.transpose(1, 2, 0) for one in planes]
    batch = by_cell[0].reshape(1, *by_cell[0].shape) if len(planes) == 1 else np.stack(by_cell)
    return batch.transpose(0, 3, 1, 2)


def _batches(tiles: list[Box], halo: int, cells: int) -> Iterator[list[Box]]:
    """Tiles of one shape together, the largest first so that no core is left with one at the end."""
    by_size = sorted(tiles, key=lambda tile: (-tile.height * tile.width, tile.height))
    for (height, width), group in groupby(by_size, lambda tile: (tile.height, tile.width)):
        alike, size = list(group), max(cells // ((height + 2 * halo) * (width + 2 * halo)), 1)
        yield from (alike[start : start + size] for start in range(0, len(alike), size))


def core_pool() -> ThreadPoolExecutor:
    """A batch to each core: torch's own threads wait for each other at every layer, and crawl on a busy machine."""
    return _pool_of(os.getpid())  # a forked process has none of its parent's threads


@cache
def _pool_of(_process: int) -> ThreadPoolExecutor:
    threads = torch.get_num_threads()

    def keep_to_one_core() -> None:
        torch.get_num_threads()  # or its first call would undo the next line
        torch.set_num_threads(1)
        # That also set the default for the program's later threads, which another thread can put back.
        with ThreadPoolExecutor(1) as other:
            other.submit(torch.set_num_threads, threads)

    return ThreadPoolExecutor(threads, initializer=keep_to_one_core)


@contextmanager
def arithmetic(device: torch.device, precision: str) -> Iterator[None]:
    dtype = choose_precision(precision)
    context: AbstractContextManager[object] = nullcontext()
    if dtype != torch.float32:
        context = torch.autocast(device.type, dtype)
    elif device.type == "cuda":
        # By default cuDNN rounds float32 to ten bits, and tilings would then disagree.
        context = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
    with context:
        yield


@lru_cache(maxsize=16)
def _load(bundle: Bundle, device: str) -> Forecaster:
    forecaster = bundle.fill(bundle.card(SpreadCard).build())
    fold_batch_norms(forecaster)
    return place(forecaster, choose_device(worker_device() if device == "auto" else device)).requires_grad_(
        False
    )
