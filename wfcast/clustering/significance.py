"""From values and weights to z, p and the seven confidence classes."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from wfcast.clustering.getis_ord import getis_ord
from wfcast.clustering.permutation import permutation_p
from wfcast.clustering.randomisation import randomisation_p
from wfcast.clustering.weights import BAND, GridWeights, Neighbourhood, Weights

RANDOMISATION, NORMAL, PERMUTATION = INFERENCES = ("randomisation", "normal", "permutation")
FDR, UNCORRECTED = CORRECTIONS = ("fdr", "none")
# The levels of classes ±1, ±2 and ±3: 90%, 95% and 99% confidence.
LEVELS = (0.10, 0.05, 0.01)
# From this class up, a place is called a hotspot.
HOT = 2
DEFAULT_BAND_CELLS = 5


@dataclass(frozen=True)
class Inference:
    """How a z is judged. With a `z_threshold`, the classes follow from z alone."""

    null: str = RANDOMISATION
    correction: str = FDR
    z_threshold: float | None = None
    permutations: int = 999
    seed: int = 0
    scheduler: str | None = None


@dataclass(frozen=True)
class Significance:
    """Equally shaped arrays, NaN where z is undefined."""

    z: np.ndarray
    p: np.ndarray  # two-sided, before any correction
    classes: np.ndarray  # from −3, cold at 99% confidence, to 3, hot at 99%


def assess(values: np.ndarray, weights: Weights, inference: Inference) -> Significance:
    z = getis_ord(values, weights)
    if inference.null == NORMAL or np.isnan(z).all():
        p = normal_p(z)
    elif inference.null == PERMUTATION:
        p = permutation_p(z, values, weights, inference.permutations, inference.seed, inference.scheduler)
    else:
        p = randomisation_p(z, values, weights)
    if inference.z_threshold is None:
        strength = sum(significant(p, level, inference.correction).view(np.int8) for level in LEVELS)
    else:
        strength = HOT * (np.abs(z) > inference.z_threshold)
    return Significance(z, p, np.sign(z) * strength + 0.0)  # adding 0 turns −0 into 0


def grid_hotspots(counts: np.ndarray, mask: np.ndarray, cell_metres: float) -> Significance:
    """Gi* of a grid under the defaults: a band of five cells, with false discoveries controlled."""
    mask = mask & np.isfinite(counts)
    band = Neighbourhood(BAND, DEFAULT_BAND_CELLS * cell_metres)
    found = assess(counts[mask], GridWeights(mask, (cell_metres, cell_metres), band), Inference())
    planes = np.full((3, *mask.shape), np.nan)
    planes[:, mask] = found.z, found.p, found.classes
    return Significance(*planes)


def normal_p(z: np.ndarray) -> np.ndarray:
    return 2 * ndtr(-np.abs(z))


def significant(p: np.ndarray, level: float, correction: str) -> np.ndarray:
    """Which tests pass; under false-discovery control, by the step-up rule of Benjamini and Hochberg."""
    if correction == UNCORRECTED:
        return p <= level
    ranked = np.sort(p[p <= level])
    passing = ranked[ranked * np.count_nonzero(np.isfinite(p)) <= level * np.arange(1, len(ranked) + 1)]
    return p <= passing.max(initial=-1)
