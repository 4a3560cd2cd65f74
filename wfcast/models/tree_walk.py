"""The kernel of boosted trees, apart so that no other model pays for importing Numba."""

import numpy as np
from numba import njit

compiled = njit(cache=True, nogil=True)


@compiled
def summed_leaves(
    cells: np.ndarray, feature: np.ndarray, threshold: np.ndarray, leaf: np.ndarray
) -> np.ndarray:
    """As (cell, lead), the sum over trees of the leaf that each cell's features lead to."""
    leads, trees, splits = feature.shape
    depth = round(np.log2(splits + 1))
    sums = np.zeros((len(cells), leads), np.float32)
    nodes = np.empty(trees, np.uint32)
    for cell, values in enumerate(cells):
        for lead in range(leads):
            nodes[:] = 0
            # Level by level, so that the processor walks many trees at once.
            for _ in range(depth):
                for tree in range(trees):
                    node = nodes[tree]
                    above = values[np.uint32(feature[lead, tree, node])] > threshold[lead, tree, node]
                    nodes[tree] = 2 * node + 1 + above
            for tree in range(trees):
                sums[cell, lead] += leaf[lead, tree, nodes[tree] - splits]
    return sums
