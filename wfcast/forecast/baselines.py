"""The rules of thumb that every score stands beside."""

import numpy as np
from scipy.ndimage import gaussian_filter

BLUR_METRES = 1000.0
BLUR_SIGMAS = 4


def blur_radius(cell_metres: float) -> int:
    return int(np.ceil(BLUR_SIGMAS * BLUR_METRES / cell_metres))


def baselines(last_fire: np.ndarray, cell_metres: float) -> dict[str, np.ndarray]:
    """The last known day's fire mask as it is, and under a Gaussian of 1 km."""
    mask = last_fire.astype(np.float32)
    radius, sigma = blur_radius(cell_metres), BLUR_METRES / cell_metres
    kernel = gaussian_filter(np.pad([[1.0]], radius), sigma, mode="constant", truncate=BLUR_SIGMAS)
    # Fire is rare, so stamping the kernel on it is far quicker than filtering the map.
    wide = np.zeros((*mask.shape[:-2], *np.add(mask.shape[-2:], 2 * radius)), np.float32)
    *image, row, col = (index[:, None, None] for index in np.nonzero(last_fire))
    down, across = np.indices(kernel.shape)
    np.add.at(wide, (*image, row + down, col + across), kernel.astype(np.float32))
    blur = wide[..., radius:-radius, radius:-radius]
    return {"persistence": mask, "blur": blur}
