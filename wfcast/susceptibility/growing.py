"""Growing a forest in which every tree sees as many rows with fire as without."""

import math
from dataclasses import dataclass

import numpy as np

from wfcast.susceptibility.forest import Forest
from wfcast.susceptibility.splitting import FIRE, MISSING, grow_nodes

# Bounds a tree's size, so that the time for SHAP grows with the cells and not with their square.
MOST_ROWS_PER_CLASS = 50_000


@dataclass(frozen=True)
class Growth:
    """The defaults are those of Cilli et al. (2022)."""

    trees: int = 50
    depth: int = 20
    seed: int = 0


@dataclass(frozen=True)
class Ranked:
    """Rows as trees are grown on them. Of a column with more values than there are ranks, neighbours share one."""

    ranks: np.ndarray  # (column, row)
    ends: np.ndarray  # (column, rank, its lowest or highest value)

    @classmethod
    def of(cls, rows: np.ndarray) -> "Ranked":
        ranks = np.full(rows.shape[::-1], MISSING, np.uint16)
        ends = np.zeros((rows.shape[1], min(len(rows), MISSING), 2))
        for column, values in enumerate(rows.T):
            distinct, place = np.unique(values[known := ~np.isnan(values)], return_inverse=True)
            share = max(-(-len(distinct) // MISSING), 1)
            ranks[column, known], first = place // share, np.arange(0, len(distinct), share)
            ends[column, : len(first)] = distinct[
                np.column_stack([first, np.minimum(first + share, len(distinct)) - 1])
            ]
        return cls(ranks, ends)

    def tree(
        self, rows: np.ndarray, fire: np.ndarray, times: np.ndarray, depth: int, tried: int, seed: int
    ) -> np.ndarray:
        """On these rows, each counted so many `times`. Each split is the best of `tried` random columns."""
        tallies = times.astype(np.int64) * (1 + FIRE * fire.astype(np.int64))
        return grow_nodes(self.ranks, self.ends, rows.astype(np.int64), tallies, depth, tried, seed)


@dataclass(frozen=True)
class Lesson:
    """What a forest learns from."""

    rows: np.ndarray
    ranked: Ranked
    fire: np.ndarray
    player_of: np.ndarray
    growth: Growth

    def grow_tree(self, among: np.ndarray, number: int) -> tuple[np.ndarray, np.ndarray]:
        """The tree of this number in a forest on the rows that `among` marks, and the rows that it saw.

        Each tree draws a balanced sample of its own, so the forest as a whole wastes none of the commoner class.
        """
        random = np.random.default_rng([self.growth.seed, number])
        classes = np.flatnonzero(among & self.fire), np.flatnonzero(among & ~self.fire)
        size = min(*map(len, classes), MOST_ROWS_PER_CLASS)
        times = np.bincount(np.concatenate([random.choice(members, size) for members in classes]))
        seen, tried = np.flatnonzero(times), math.isqrt(self.rows.shape[1])
        tree = self.ranked.tree(
            seen, self.fire[seen], times[seen], self.growth.depth, tried, int(random.integers(2**32))
        )
        return tree, seen

    def grow_forest(self, among: np.ndarray) -> tuple[Forest, list[np.ndarray]]:
        """The forest, and the rows that each of its trees saw."""
        trees, seen = zip(
            *(self.grow_tree(among, number) for number in range(self.growth.trees)), strict=True
        )
        return Forest(trees), list(seen)

    def out_of_bag(self, among: np.ndarray, forest: Forest, seen: list[np.ndarray]) -> np.ndarray:
        """Each of those rows' score from the trees that did not see it: NaN if all did."""
        totals, votes = np.zeros(len(among)), np.zeros(len(among))
        for tree, rows in zip(forest.trees, seen, strict=True):
            unseen = among.copy()
            unseen[rows] = False
            totals[unseen] += Forest([tree]).predict(self.rows.compress(unseen, axis=0))
            votes += unseen
        return (totals / np.where(votes > 0, votes, np.nan))[among]
