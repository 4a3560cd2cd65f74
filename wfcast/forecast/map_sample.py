"""A weighted sample of tiles that stands for whole maps, so that validation costs seconds.

Tiles near fire are drawn more often and weigh less, by the inverse of their chance. Weighted sums over
the sample therefore estimate sums over every cell of every day.
"""

from dataclasses import dataclass, fields

import numpy as np
import shapely
import torch
from odc.geo.geobox import GeoBox
from scipy.ndimage import maximum_filter
from scipy.special import expit

from wfcast.features.fire import NOTHING, RECENT_DAYS, Hidden, days_before
from wfcast.features.recipe import Recipe, build_inputs
from wfcast.forecast.baselines import baselines
from wfcast.forecast.splits import Dataset
from wfcast.geo.cells import apply
from wfcast.geo.grids import cell_size, window
from wfcast.models.devices import shrinking, to_device
from wfcast.models.forecaster import EXTRA_SATELLITES, RECENT_FIRE, Forecaster, within_reach

TILE = 32
BATCH = 16
BLOCK_CELLS, BLOCK_DAYS = 64, 3
# The most (day, tile) pairs that are weighed at once; longer records are thinned to random days.
MOST_CANDIDATES = 40_000_000
# Shares of the sample drawn by fire in the tile, by fire in or beside it within the week, and evenly.
BY_FIRE, BY_SURROUNDINGS, EVENLY = 0.7, 0.2, 0.1


@dataclass(frozen=True)
class Tile:
    issue: int
    row: int
    col: int
    weight: float
    hidden: Hidden = NOTHING

    @property
    def block(self) -> int:
        return hash((self.issue // BLOCK_DAYS, self.row // BLOCK_CELLS, self.col // BLOCK_CELLS))


@dataclass(frozen=True)
class Outcomes:
    """One entry for each sampled cell with a known label, at one lead."""

    logit: np.ndarray
    extra_satellites: np.ndarray
    in_reach: np.ndarray
    persistence: np.ndarray
    blur: np.ndarray
    fire: np.ndarray
    weight: np.ndarray
    # Cells that share a number rise and fall together, so a bootstrap draws them together.
    block: np.ndarray

    @property
    def raw_probability(self) -> np.ndarray:
        return expit(self.logit) * self.in_reach

    @classmethod
    def where_known(cls, **planes: np.ndarray) -> "Outcomes":
        """From planes that broadcast to those of `fire`, which is NaN where unknown."""
        known = np.isfinite(planes["fire"])
        return cls(**{name: np.broadcast_to(plane, known.shape)[known] for name, plane in planes.items()})

    @classmethod
    def join(cls, parts: list["Outcomes"]) -> "Outcomes":
        return cls(
            *(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls))
        )


def draw_tiles(dataset: Dataset, count: int, leads: int, rng: np.random.Generator) -> list[Tile]:
    """About `count` tiles. Each is taken or left on its own, so a sure one has a weight of exactly 1."""
    grid, fires = dataset.workspace.grid, dataset.fires
    shape = (-(-grid.height // TILE), -(-grid.width // TILE))
    days = np.sort(rng.permutation(sorted(dataset.days))[: max(MOST_CANDIDATES // (shape[0] * shape[1]), 1)])
    rows, cols = np.indices(shape) * TILE
    corners = (*apply(grid.affine, cols, rows + TILE), *apply(grid.affine, cols + TILE, rows))
    in_region = shapely.intersects(dataset.workspace.outline, shapely.box(*corners))

    def burning(before: int, after: int) -> np.ndarray:
        counts = np.zeros((len(days), *shape), np.float32)
        for at, day in enumerate(days):
            row, col = fires.during(range(day - before, day + after)).cells(grid)
            np.add.at(counts[at], (row // TILE, col // TILE), 1)
        return counts

    parts = (
        (BY_FIRE, burning(1, leads) ** 0.75),
        (BY_SURROUNDINGS, maximum_filter(np.sqrt(burning(RECENT_DAYS, 0)), (1, 3, 3))),
        (EVENLY, np.ones((len(days), 1, 1), np.float32)),
    )
    chance = np.zeros((len(days), *shape), np.float32)
    for share, score in parts:
        score = score * in_region
        chance += score * (count * share / max(score.sum(), 1))
    taken = np.nonzero(rng.random(chance.shape) < chance)
    weights = len(dataset.days) / len(days) / np.minimum(chance[taken], 1)
    return [
        Tile(int(days[at]), int(row) * TILE, int(col) * TILE, float(weight))
        for at, row, col, weight in zip(*taken, weights, strict=True)
    ]


@torch.inference_mode()
def run_network(forecaster: Forecaster, planes: np.ndarray, margin: int = 0) -> np.ndarray:
    """Raw logits for a batch, in as few parts as the device's memory allows."""

    def run(at_once: int) -> np.ndarray:
        parts = np.split(planes, range(at_once, len(planes), at_once))
        inputs = (to_device(part, forecaster.background.device).float() for part in parts)
        return np.concatenate([forecaster.logits(part, margin).cpu().numpy() for part in inputs])

    return shrinking(run, len(planes))[0]


def _last_fire(dataset: Dataset, tile: Tile, grid: GeoBox) -> np.ndarray:
    yesterday = dataset.evidence.fires.detections.during(days_before(tile.issue, 1))
    return tile.hidden.shown(yesterday, grid).presence(grid)


def run_tiles(forecaster: Forecaster, recipe: Recipe, dataset: Dataset, tiles: list[Tile]) -> list[Outcomes]:
    """The network's raw logits beside the baselines and what happened, by lead."""
    grid, halo = dataset.workspace.grid, forecaster.halo
    core = np.s_[..., halo:-halo, halo:-halo]
    by_lead: list[list[Outcomes]] = [[] for _ in range(forecaster.leads)]
    for start in range(0, len(tiles), BATCH):
        batch = [
            (tile, window(grid, tile.row, tile.col, TILE, TILE)) for tile in tiles[start : start + BATCH]
        ]
        labels = np.stack([dataset.labels(t.issue, forecaster.leads, cells, t.hidden) for t, cells in batch])
        planes = np.stack(
            [build_inputs(recipe, dataset.evidence, t.issue, cells.pad(halo), t.hidden) for t, cells in batch]
        )
        in_reach = within_reach(torch.from_numpy(planes[:, RECENT_FIRE] > 0), forecaster.reach)[core].numpy()
        logits = np.zeros_like(labels)
        if (needed := (in_reach & np.isfinite(labels).any(axis=1)).any(axis=(1, 2))).any():
            logits[needed] = run_network(forecaster, planes[needed], halo)
        rules = baselines(
            np.array([_last_fire(dataset, t, cells.pad(halo)) for t, cells in batch]), cell_size(grid)
        )
        for lead, parts in enumerate(by_lead):
            parts.append(
                Outcomes.where_known(
                    logit=logits[:, lead],
                    extra_satellites=planes[:, EXTRA_SATELLITES][core],
                    in_reach=in_reach,
                    **{name: rule[core] for name, rule in rules.items()},
                    fire=labels[:, lead],
                    weight=np.array([tile.weight for tile, _ in batch], np.float32)[:, None, None],
                    block=np.array([tile.block for tile, _ in batch])[:, None, None],
                )
            )
    return [Outcomes.join(parts) for parts in by_lead]
