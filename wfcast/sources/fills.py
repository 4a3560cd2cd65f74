"""Numbers that files use for "missing" without saying so."""

import numpy as np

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
# A single count could be 255 or 999 by chance, and a mask is 0 and 255.
SMALL = 1000


def without_fills(values: np.ndarray) -> np.ndarray:
    """Floats, with NaN for fills and infinities."""
    low, high = _ends(values)
    if low <= max(FILL_VALUES) or high > HUGE:
        values = np.where(np.isin(values, FILL_VALUES) | (np.abs(values) > HUGE), np.nan, values)
        low, high = _ends(values)
    for end, side in ((min(low, 0), 0), (max(high, 0), 1)):
        if np.isclose(end, LIKELY_FILLS, rtol=1e-6, atol=0).any():
            others = np.where(values == end, np.nan, values)
            rest = _ends(others)
            by_chance = 0 < end < SMALL and (np.count_nonzero(values == end) < 2 or rest[0] == rest[1])
            if not by_chance and not rest[side] / end > APART:
                return without_fills(others)
    return values


def _ends(values: np.ndarray) -> tuple[float, float]:
    """NaN if there is no value."""
    low, high = (float(end.reduce(values, None, initial=np.nan)) for end in (np.fmin, np.fmax))
    return low, high
