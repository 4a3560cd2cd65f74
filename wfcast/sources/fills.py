"""Numbers that files use for "missing" without saying so."""

import numpy as np

FILL_VALUES = (-9999, -99999, -32768, -32767, -2147483648, -2147483647)
# Where the fills of floats begin.
HUGE = 1e19


def without_fills(values: np.ndarray) -> np.ndarray:
    suspect = (values <= max(FILL_VALUES)) | (values > HUGE)
    if suspect.any():
        suspect &= np.isin(values, FILL_VALUES) | (np.abs(values) > HUGE)
    return np.where(suspect, np.nan, values)
