"""Joining things that lie near each other into groups."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree


def groups_of(links: np.ndarray, count: int) -> np.ndarray:
    """The group of each of `count` things, numbered from 0. `links` holds pairs of them, as (end, pair)."""
    graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def groups_within(points: np.ndarray, distance: float) -> np.ndarray:
    """The group of each point, where a chain of steps no longer than `distance` joins a group."""
    return groups_of(KDTree(points).query_pairs(distance, output_type="ndarray").T, len(points))
