"""A weighted sample of tiles that stands for whole maps, so that validation costs seconds.

Tiles near fire are drawn more often and weigh less, by the inverse of their chance. Weighted sums over
the sample therefore estimate sums over every cell of every day.
"""

from dataclasses import dataclass, fields

import numpy as np
import shapely
import torch
from scipy.ndimage import maximum_filter
from scipy.special import expit

from wfcast.features.fire import FIRE_CHANNELS, NOTHING, RECENT_DAYS, Hidden
from wfcast.features.recipe import Recipe, build_inputs
from wfcast.forecast.baselines import baselines
from wfcast.forecast.splits import Dataset
from wfcast.geo.grids import apply, cell_size, window
from wfcast.models.forecaster import EXTRA_SATELLITES, RECENT_FIRE, Forecaster, within_reach

TILE = 32
BATCH = 16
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

    @property
    def raw_probability(self) -> np.ndarray:
        return expit(self.logit) * self.in_reach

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
        inputs = torch.from_numpy(planes).to(forecaster.background.device, memory_format=torch.channels_last)
        logits = forecaster.network(inputs)[core].cpu().numpy()
        in_reach = within_reach(inputs[:, RECENT_FIRE] > 0, forecaster.reach)[core].cpu().numpy()
        rules = baselines(planes[:, FIRE_CHANNELS.index("fire_1")], cell_size(grid))
        weight = np.broadcast_to(
            np.array([tile.weight for tile, _ in batch], np.float32)[:, None, None], in_reach.shape
        )
        for lead, parts in enumerate(by_lead):
            columns = (
                logits[:, lead],
                planes[:, EXTRA_SATELLITES][core],
                in_reach,
                rules["persistence"][core],
                rules["blur"][core],
                labels[:, lead],
                weight,
            )
            known = np.isfinite(labels[:, lead])
            parts.append(Outcomes(*(column[known] for column in columns)))
    return [Outcomes.join(parts) for parts in by_lead]
