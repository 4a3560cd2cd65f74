"""Scores from histograms of forecast probability, so that any number of cells fits in memory.

A tally is (outcome, bin): the weight of cells without fire and with it, by rising probability.
Functions take any leading axes, such as bootstrap draws.
"""

import numpy as np

# A bin is a float32 with its low bits dropped, so it spans at most 0.2% of its own value.
DROPPED_BITS = 14
SMALLEST = np.float32(2.0**-27)
FIRST_BIN = int(SMALLEST.view(np.int32)) >> DROPPED_BITS
BINS = (int(np.float32(1).view(np.int32)) >> DROPPED_BITS) - FIRST_BIN + 1
BIN_FLOORS = ((np.arange(BINS, dtype=np.int32) + FIRST_BIN) << DROPPED_BITS).view(np.float32)


def to_bins(probability: np.ndarray) -> np.ndarray:
    return (
        np.fmin(np.fmax(probability, SMALLEST), 1).astype(np.float32).view(np.int32) >> DROPPED_BITS
    ) - FIRST_BIN


def tally(probability: np.ndarray, fire: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    return (
        np.bincount(to_bins(probability) + BINS * (fire > 0), weight, 2 * BINS).reshape(2, BINS).astype(float)
    )


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """NaN where the denominator is 0: a score without any fire is undefined, not perfect or nil."""
    return np.divide(numerator, np.where(denominator > 0, denominator, np.nan))


def _alarms(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """False alarms and hits when each bin and all above it are called fire."""
    from_the_top = np.cumsum(counts[..., ::-1], axis=-1)[..., ::-1]
    return from_the_top[..., 0, :], from_the_top[..., 1, :]


def average_precision(counts: np.ndarray) -> np.ndarray:
    false_alarms, hits = _alarms(counts)
    return ratio(np.nansum(counts[..., 1, :] * ratio(hits, hits + false_alarms), axis=-1), hits[..., 0])


def roc_auc(counts: np.ndarray) -> np.ndarray:
    false_alarms, hits = _alarms(counts)
    outranked = (counts[..., 0, :] * (hits - counts[..., 1, :] / 2)).sum(axis=-1)  # ties count half
    return ratio(outranked, hits[..., 0] * false_alarms[..., 0])


def best_threshold(counts: np.ndarray) -> float:
    """The probability at and above which calling fire gives the highest F1."""
    false_alarms, hits = _alarms(counts)
    return float(BIN_FLOORS[np.argmax(np.nan_to_num(ratio(2 * hits, hits + false_alarms + hits[0])))])


def confusion(counts: np.ndarray, threshold: float) -> dict[str, np.ndarray]:
    split = int(to_bins(np.array(threshold)))
    below, above = counts[..., :split].sum(axis=-1), counts[..., split:].sum(axis=-1)
    return {"tp": above[..., 1], "fp": above[..., 0], "fn": below[..., 1], "tn": below[..., 0]}


def threshold_scores(tp: np.ndarray, fp: np.ndarray, fn: np.ndarray, tn: np.ndarray) -> dict[str, np.ndarray]:
    return {
        "precision": ratio(tp, tp + fp),
        "recall": ratio(tp, tp + fn),
        "f1": ratio(2 * tp, 2 * tp + fp + fn),
        "iou": ratio(tp, tp + fp + fn),
        "accuracy": ratio(tp + tn, tp + fp + fn + tn),
    }


def reported(value: np.ndarray | float) -> float | None:
    """A score as JSON holds it."""
    return float(f"{value:.6g}") if np.isfinite(value) else None
