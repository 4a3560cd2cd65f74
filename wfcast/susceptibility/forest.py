"""A forest as plain arrays, which can be stored without pickle, sent to a worker and explained."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np

from wfcast.errors import WfcastError
from wfcast.parallel import run_tasks
from wfcast.progress import track
from wfcast.susceptibility.tree_kernels import BLOCK, NODE, add_predictions, add_shap, list_edges

# One task's work. It is fixed, so that sums come out the same on any number of workers.
ROWS_PER_TASK, TREES_PER_TASK = 16 * BLOCK, 5
ADDITIVE_WITHIN = 1e-5


def nodes_of(estimator: Any, positive: int = 1) -> np.ndarray:
    """A fitted scikit-learn tree, with the probability of its class number `positive` as the value."""
    tree = estimator.tree_
    nodes = np.zeros(tree.node_count, NODE)
    nodes["threshold"], nodes["column"] = tree.threshold, tree.feature
    nodes["left"], nodes["right"] = tree.children_left, tree.children_right
    nodes["value"], nodes["weight"] = tree.value[:, 0, positive], tree.weighted_n_node_samples
    nodes["missing_left"] = tree.missing_go_to_left
    return nodes


@dataclass(frozen=True)
class Forest:
    """The mean of its trees. Rows are float32 (row, column), with NaN for missing values."""

    trees: Sequence[np.ndarray]

    @property
    def base_value(self) -> float:
        """The mean prediction over the training weight, from which SHAP values count."""
        leaves = (tree[tree["left"] < 0] for tree in self.trees)
        return float(np.mean([np.average(leaf["value"], weights=leaf["weight"]) for leaf in leaves]))

    def predict(self, rows: np.ndarray) -> np.ndarray:
        totals, rows = np.zeros(len(rows)), np.ascontiguousarray(rows, np.float32)
        for tree in self.trees:
            add_predictions(tree, rows, totals)
        return totals / len(self.trees)

    def shap(self, rows: np.ndarray, player_of: np.ndarray, scheduler: str | None = None) -> np.ndarray:
        """Exact values as (row, player). Columns of one player, such as a category's, join a coalition as one."""
        parts = list(product(_slices(len(rows), ROWS_PER_TASK), _slices(len(self.trees), TREES_PER_TASK)))
        tasks = (partial(_sum_shap, self.trees[trees], rows[chunk], player_of) for chunk, trees in parts)
        values = np.zeros((len(rows), player_of.max() + 1))
        for (chunk, _), total in zip(track(parts, "SHAP values"), run_tasks(tasks, scheduler), strict=True):
            values[chunk] += total / len(self.trees)
        return values


def _slices(length: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, length, size))


def _sum_shap(trees: Sequence[np.ndarray], rows: np.ndarray, player_of: np.ndarray) -> np.ndarray:
    padded = np.pad(rows, ((0, -len(rows) % BLOCK), (0, 0)))
    blocks = np.ascontiguousarray(padded.reshape(-1, BLOCK, rows.shape[1]).transpose(0, 2, 1), np.float32)
    totals = np.zeros((len(blocks), player_of.max() + 1, BLOCK))
    for tree in trees:
        edges = list_edges(tree, player_of)
        if len(edges):
            add_shap(edges, *_quadrature((edges["players"].max() + 1) // 2), blocks, totals)
    values = totals.transpose(0, 2, 1).reshape(len(padded), -1)[: len(rows)]

    part = Forest(trees)
    error = np.abs(values.sum(axis=1) / len(trees) + part.base_value - part.predict(rows)).max()
    if not error <= ADDITIVE_WITHIN:
        raise WfcastError(
            f"The SHAP values miss the prediction by {error:.1g}: a tree is damaged. Fit it again."
        )
    return values


@cache
def _quadrature(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Points and weights on 0..1 that integrate any polynomial of degree below 2·count exactly."""
    points, weights = np.polynomial.legendre.leggauss(count)
    return (points + 1) / 2, weights / 2
