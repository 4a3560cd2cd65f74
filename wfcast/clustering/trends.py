"""Emerging hotspots: Gi* in each period, its Mann-Kendall trend, and the pattern that the two make."""

from dataclasses import dataclass

import numpy as np

from wfcast.clustering.significance import HOT, LEVELS, Inference, assess, normal_p, significant
from wfcast.clustering.weights import RepeatedWeights, Weights

OWN_PERIOD, ALL_PERIODS = REFERENCES = ("period", "all")
# A pattern's code is its place here, from 1; a cold spot's is the negative. 0 is no pattern.
PATTERNS = (
    "historical",
    "oscillating",
    "sporadic",
    "diminishing",
    "persistent",
    "intensifying",
    "consecutive",
    "new",
)
# A spot lasts if it is one in this share of the periods.
LASTING = 0.9


@dataclass(frozen=True)
class Emergence:
    z: np.ndarray  # (period, unit)
    classes: np.ndarray  # (period, unit)
    trend_z: np.ndarray
    pattern: np.ndarray


def emergence(series: np.ndarray, weights: Weights, inference: Inference, reference: str) -> Emergence:
    """`series` is (period, unit). Each neighbourhood is compared with its own period's mean, or with all periods'."""
    if reference == ALL_PERIODS:
        found = [assess(series.ravel(), RepeatedWeights(weights, len(series)), inference)]
    else:
        found = [assess(values, weights, inference) for values in series]
    z = np.reshape([each.z for each in found], series.shape)
    classes = np.reshape([each.classes for each in found], series.shape)
    trend_z = mann_kendall(z.round(8))  # so that rounding error breaks no ties
    pattern = patterns(classes, trend_z, inference.correction)
    return Emergence(z, classes, trend_z, np.where(np.isnan(z).all(axis=0), np.nan, pattern))


def mann_kendall(series: np.ndarray) -> np.ndarray:
    """The trend's z for each column, corrected for ties and continuity. NaN steps are left out."""
    score, ties = np.zeros((2, series.shape[1]))
    for at, step in enumerate(series):
        score += (series[at + 1 :] > step).sum(axis=0) - (series[at + 1 :] < step).sum(axis=0)
        # Each of a group of t tied steps adds its share of t (t − 1) (2t + 5).
        tied = np.maximum((series == step).sum(axis=0), 1)
        ties += (tied - 1) * (2 * tied + 5)
    n = np.isfinite(series).sum(axis=0)
    variance = (n * (n - 1) * (2 * n + 5) - ties) / 18
    return np.where(n > 1, (score - np.sign(score)) / np.sqrt(np.maximum(variance, 1)), np.nan)


def patterns(classes: np.ndarray, trend_z: np.ndarray, correction: str) -> np.ndarray:
    hot, cold = classes >= HOT, classes <= -HOT
    # Only the lasting spots' trends are asked about, so only they count as tests.
    asked = (np.maximum(hot.mean(axis=0), cold.mean(axis=0)) >= LASTING) & (hot[-1] | cold[-1])
    trend = np.sign(trend_z) * significant(
        np.where(asked, normal_p(trend_z), np.nan), LEVELS[HOT - 1], correction
    )
    heat, chill = _pattern(hot, cold, trend), _pattern(cold, hot, -trend)
    return np.where(heat >= chill, heat, -chill)


def _pattern(spot: np.ndarray, opposite: np.ndarray, trend: np.ndarray) -> np.ndarray:
    """The first rule that fits."""
    now, times, lasting = spot[-1], spot.sum(axis=0), spot.mean(axis=0) >= LASTING
    last_run = np.logical_and.accumulate(spot[::-1]).sum(axis=0)
    rules = {
        "historical": lasting & ~now,
        "intensifying": lasting & (trend > 0),
        "diminishing": lasting & (trend < 0),
        "persistent": lasting,
        "new": now & (times == 1),
        "consecutive": now & (times == last_run),
        "oscillating": now & opposite.any(axis=0),
        "sporadic": now,
    }
    return np.select(list(rules.values()), [PATTERNS.index(name) + 1 for name in rules])
