"""The statistic: Gi* and Gi for general weights (Ord and Getis, 1995)."""

import numpy as np

from wfcast.clustering.weights import Weights

# A variance below this share of what it was subtracted from is rounding error.
ROUNDING = 1e-10


def getis_ord(values: np.ndarray, weights: Weights) -> np.ndarray:
    """Each unit's z, from finite values. It is NaN where the values, or the unit's weights, are all alike."""
    n = len(values)
    if n < 3 or values.min() == values.max():
        return np.full(n, np.nan)
    centred = values - values.mean(dtype=float)
    centred /= np.sqrt(centred @ centred / n)
    total, squares = weights.sums
    excess = weights.lag(centred)
    variance: np.ndarray | float = 1.0
    if not weights.neighbourhood.self_weight:
        # Gi compares a unit's neighbours with the mean and variance of all the other units.
        n -= 1
        mean = -centred / n
        excess -= total * mean
        variance = (n + 1 - centred**2) / n - mean**2
    spread = squares - total**2 / n
    defined = (spread > ROUNDING * (squares + 1)) & (variance > ROUNDING)
    return excess / np.sqrt(np.where(defined, spread * variance * (n / (n - 1)), np.nan))
