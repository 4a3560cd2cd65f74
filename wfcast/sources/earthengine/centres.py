"""From fire pixels back to detections.

Earth Engine's fire assets paint a detection on every pixel that its footprint touches, which marks several
times more cells than hold a centre. All its pixels carry the same tag, so their middle is near that centre.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

# Pixels of one footprint lie within this many pixel widths of another: sinusoidal rows are strongly sheared.
REACH = 3


def detections_of(x: np.ndarray, y: np.ndarray, tags: np.ndarray, pixel_metres: float) -> np.ndarray:
    """Number each pixel's detection: near pixels with equal `tags` (pixel, column) share one."""
    kind = np.unique(tags, axis=0, return_inverse=True)[1].ravel()
    points = np.column_stack([x / pixel_metres, y / pixel_metres, kind * 2 * REACH])
    first, second = KDTree(points).query_pairs(REACH, output_type="ndarray").T
    links = coo_array((np.ones(len(first)), (first, second)), shape=(len(x), len(x)))
    return connected_components(links, directed=False)[1]


def middles(x: np.ndarray, y: np.ndarray, detection: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    pixels = np.bincount(detection)
    return np.bincount(detection, x) / pixels, np.bincount(detection, y) / pixels
