"""Running a stored next-day model over a chunk of the grid, tile by tile."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import groupby
from threading import Lock

import numpy as np
import torch
from odc.geo.geobox import GeoBox

from wfcast.cube.sensors import VIIRS
from wfcast.features.fire import RECENT_DAYS, days_before
from wfcast.features.recipe import Evidence, build_inputs
from wfcast.forecast.card import SpreadCard
from wfcast.forecast.tiling import Box, Tiler
from wfcast.geo.grids import window
from wfcast.models.bundle import Bundle
from wfcast.models.devices import choose_device, choose_precision, place, shrinking, to_device
from wfcast.models.forecaster import Forecaster
from wfcast.models.spread_net import fold_batch_norms

LARGEST_TILE = 256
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
        halo, device = self.forecaster.halo, self.forecaster.background.device
        budget = CPU_BATCH_CELLS if device.type == "cpu" else ACCELERATOR_BATCH_CELLS

        def run(tiles: list[Box], batch_size: int) -> None:
            for start in range(0, len(tiles), batch_size):
                batch = tiles[start : start + batch_size]
                planes = [
                    build_inputs(recipe, evidence, issue, window(chunk, *tile).pad(halo)) for tile in batch
                ]
                cores = self._run(planes)[:, lead - 1, halo:-halo, halo:-halo]
                for tile, core in zip(batch, cores, strict=True):
                    cells = probability[tile.row : tile.row + tile.height, tile.col : tile.col + tile.width]
                    cells[:] = core[: cells.shape[0], : cells.shape[1]]

        recipe = self.card.recipe
        by_shape = sorted(self.tiles(evidence, issue, chunk), key=lambda tile: tile[2:])
        for (height, width), alike in groupby(by_shape, lambda tile: tile[2:]):
            shrinking(partial(run, list(alike)), max(budget // ((height + 2 * halo) * (width + 2 * halo)), 1))
        return probability

    def _run(self, planes: list[np.ndarray]) -> np.ndarray:
        forecaster = self.forecaster
        device = forecaster.background.device
        inputs = to_device(planes[0][None] if len(planes) == 1 else np.stack(planes), device)
        with torch.inference_mode(), arithmetic(device, self.precision):
            return forecaster(inputs).cpu().numpy()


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
    return place(forecaster, choose_device(device)).requires_grad_(False)
