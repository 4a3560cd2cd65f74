"""What follows from elevation."""

import numpy as np


def slope(elevation: np.ndarray, cell_metres: float) -> np.ndarray:
    """The steepest slope in degrees. At an edge or beside unknown cells, the one known side gives it."""
    down, across = _rise(elevation), _rise(elevation.T).T
    return np.degrees(np.arctan(np.hypot(down, across) / cell_metres))


def _rise(elevation: np.ndarray) -> np.ndarray:
    steps = np.diff(elevation, axis=0, prepend=np.nan, append=np.nan)
    before, after = steps[:-1], steps[1:]
    return np.where(np.isnan(before), after, np.where(np.isnan(after), before, (before + after) / 2))
