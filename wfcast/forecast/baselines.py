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
    blur = gaussian_filter(
        mask, BLUR_METRES / cell_metres, mode="constant", truncate=BLUR_SIGMAS, axes=(-2, -1)
    )
    return {"persistence": mask, "blur": blur}
