"""Inference by shuffling the map."""

from functools import partial

import numpy as np

from wfcast.clustering.getis_ord import getis_ord
from wfcast.clustering.randomisation import alike
from wfcast.clustering.weights import Weights
from wfcast.parallel import run_tasks
from wfcast.progress import progress_bar

BATCH = 25
# Shuffled and observed z this close are the same z, computed twice.
TIE = 1e-7


def permutation_p(
    z: np.ndarray, values: np.ndarray, weights: Weights, permutations: int, seed: int, scheduler: str | None
) -> np.ndarray:
    """Twice the share of shuffled z that lie as far out on the same side.

    Units with the same weights pool their shuffled z. Alone, each could have no p under 2 / permutations,
    and false-discovery control would then pass over every small hotspot.
    """
    defined = np.flatnonzero(np.isfinite(z))
    # Each group gets a stretch of one number line, so one sort serves them all. No z exceeds √n.
    stretch = 4 * np.ceil(np.sqrt(len(z)))
    group = np.unique(alike(weights)[defined], return_inverse=True)[1]
    order = np.argsort(group * stretch + z[defined])
    units, group = defined[order], group[order]
    batches = [range(first, min(first + BATCH, permutations)) for first in range(0, permutations, BATCH)]
    count = partial(_count_below, values, weights, units, group * stretch, z[units], seed)

    below = np.zeros((2, len(units)), np.int64)
    with progress_bar("Shuffling") as show:
        for done, counted in enumerate(run_tasks((partial(count, batch) for batch in batches), scheduler), 1):
            below += counted
            show(done / len(batches))
    # The map itself counts as one of the arrangements.
    below += _below(group * stretch + z[units], group * stretch + z[units])
    sizes = np.bincount(group) * (permutations + 1)
    under, at_most = below - (np.cumsum(sizes) - sizes)[group]
    p = np.full(len(z), np.nan)
    p[units] = np.minimum(2 * np.minimum(sizes[group] - under, at_most) / sizes[group], 1)
    return p


def _count_below(
    values: np.ndarray,
    weights: Weights,
    units: np.ndarray,
    offsets: np.ndarray,
    observed: np.ndarray,
    seed: int,
    batch: range,
) -> np.ndarray:
    below = np.zeros((2, len(units)), np.int64)
    for number in batch:
        shuffled = getis_ord(np.random.default_rng([seed, number]).permutation(values), weights)
        below += _below(offsets + np.nan_to_num(shuffled[units]), offsets + observed)
    return below


def _below(drawn: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """How many of `drawn` are under each observed value, and how many are at most it."""
    return np.searchsorted(np.sort(drawn), [observed - TIE, observed + TIE])
