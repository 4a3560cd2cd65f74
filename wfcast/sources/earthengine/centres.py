"""From fire pixels back to detections.

Earth Engine's fire assets paint a detection on every pixel that its footprint touches, which marks two to four
times more cells than hold a centre. All its pixels carry the same tag, so their middle is near that centre.
Positions here are rows of (day, x, y), in pixel widths.
"""

import numpy as np
from scipy.spatial import KDTree

from wfcast.geo.linking import groups_within

# Pixels of one footprint lie this near another of them: sinusoidal rows are strongly sheared.
REACH = 3
# The hidden part of a footprint is looked for among this many pixels, this near.
NEIGHBOURS, NEAR = 10, 2.2
# A pixel is deep in a fire when this many within this distance burn (of 12.6), and their middle is this near it.
DEEP_PIXELS, DEEP, LOPSIDED = 11, 2.0, 0.3
# Farther than this from any centre, it is not accounted for. These were tuned on MODIS detections of 2019-20.
UNEXPLAINED = 0.8
# Multiplies a day or a tag's rank, to put different ones out of each other's reach.
APART = 2 * REACH


def detections_of(pixels: np.ndarray, tags: np.ndarray) -> np.ndarray:
    """Number each pixel's detection: near pixels of one day share one if their tags are equal."""
    rank = np.unique(tags, return_inverse=True)[1]
    points = np.column_stack([pixels * [APART, 1, 1], rank * APART])
    return groups_within(points, REACH)


def centres(pixels: np.ndarray, detection: np.ndarray, least_pixels: int) -> np.ndarray:
    """Each detection's position.

    One that shows on fewer than `least_pixels` was partly painted over, so the rest of it lies under the
    pixels of the detections around it.
    """
    shown = np.bincount(detection)
    totals = np.column_stack([np.bincount(detection, axis) for axis in pixels.T])
    middles = totals / shown[:, None]

    distance, nearest = KDTree(pixels * [APART, 1, 1]).query(
        middles * [APART, 1, 1], NEIGHBOURS, distance_upper_bound=NEAR
    )
    nearest[np.isinf(distance)] = 0
    covering = np.isfinite(distance) & (detection[nearest] != np.arange(len(shown))[:, None])
    hidden = np.clip(least_pixels - shown, 0, covering.sum(axis=1))
    weights = covering * (hidden / np.maximum(covering.sum(axis=1), 1))[:, None]
    return (totals + np.einsum("dn,dnk->dk", weights, pixels[nearest])) / (shown + hidden)[:, None]


def buried(pixels: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Which pixels stand for a detection that was wholly painted over: those deep in a fire and near no centre."""
    pixels, found = pixels * [APART, 1, 1], found * [APART, 1, 1]
    distance, nearest = KDTree(pixels).query(pixels, 2 * DEEP_PIXELS, distance_upper_bound=DEEP)
    around = np.isfinite(distance)
    pull = ((pixels[np.where(around, nearest, 0)] - pixels[:, None]) * around[..., None]).sum(axis=1)
    is_deep = (around.sum(axis=1) >= DEEP_PIXELS) & (
        np.linalg.norm(pull, axis=1) < LOPSIDED * around.sum(axis=1)
    )
    return is_deep & (KDTree(found).query(pixels)[0] > UNEXPLAINED)
