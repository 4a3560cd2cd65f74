"""Numbers that files use for "missing" without saying so."""

import logging
from functools import cache

import numpy as np

log = logging.getLogger(__name__)

# No measurement is one of these, or larger than HUGE.
FILL_VALUES, HUGE = (-9999, -99999, -32768, -32767, -2147483648, -2147483647), 1e19
# A measurement could be one of these. They are fills where they lie apart, beyond all the other values.
LIKELY_FILLS = np.array(
    [
        *(
            sign * nines
            for sign in (1, -1)
            for nines in (999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 999999)
        ),
        *(-99, -99.9, -99.99, -128, -3000, -8888, 255, 32767, 65535, 2**31 - 1, 2**32 - 1),
    ]
)
# How near to one, as a share of it, the next value may come.
APART = 0.75
SMALL, FEW_CLASSES = 1000, 5


def without_fills(values: np.ndarray, declared: float | None = None) -> np.ndarray:
    """Floats, with NaN for fills and infinities. A file that has `declared` a fill is not suspected of a likely one."""
    low, high = _ends(values)
    if low <= max(FILL_VALUES) or high > HUGE:
        values = np.where(np.isin(values, FILL_VALUES) | (np.abs(values) > HUGE), np.nan, values)
        low, high = _ends(values)
    for end in (low, high) if declared is None or np.isnan(declared) else ():
        if np.isclose(end, LIKELY_FILLS, rtol=1e-6, atol=0).any() and _lies_apart(end, values):
            _tell(end)
            return without_fills(np.where(values == end, np.nan, values))
    return values


def _lies_apart(end: float, values: np.ndarray) -> bool:
    shares = np.unique(values[np.isfinite(values) & (values != end)]) / end
    nearest = shares.max(initial=-np.inf)
    if 0 < end < SMALL:
        # One count may be 999 by chance; and masks and classes are often spread over 0 to 255.
        spread_out = len(shares) < FEW_CLASSES and not 0 < nearest < 1 / FEW_CLASSES
        return bool(nearest <= APART and not spread_out and np.count_nonzero(values == end) > 1)
    return bool(nearest <= APART)


@cache
def _tell(fill: float) -> None:
    log.info("%g lies apart from all other values, so it is taken to mean a missing one.", fill)


def _ends(values: np.ndarray) -> tuple[float, float]:
    """NaN if there is no value."""
    low, high = (float(end.reduce(values, None, initial=np.nan)) for end in (np.fmin, np.fmax))
    return low, high
