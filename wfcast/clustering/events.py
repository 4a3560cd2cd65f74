"""Linking detections in space and time into distinct fires, and knowing heat sources with hindsight."""

import numpy as np

from wfcast.geo.linking import groups_of

# Detections are one fire if their 1 km squares are at most two apart and their days at most five.
SQUARE_METRES, LINK_SQUARES, LINK_DAYS = 1000, 2, 5
# No vegetation fire keeps one square hot on this many days out of this many.
STEADY_DAYS, STEADY_WINDOW = 25, 60
# How long before a heat source was recognised its detections are still taken to be its own.
HINDSIGHT_DAYS = 365

# A key is (row, column, day) as one number, so that the same square's days lie side by side.
COLUMN, ROW = 2**18, 2**36


def _keys(x: np.ndarray, y: np.ndarray, day: np.ndarray) -> np.ndarray:
    col, row = (np.floor(metres / SQUARE_METRES).astype(np.int64) for metres in (x, y))
    return row * ROW + col * COLUMN + day


def _steps(squares: int) -> np.ndarray:
    steps = np.arange(-squares, squares + 1)
    return (steps[:, None] * ROW + steps * COLUMN).ravel()


def link_events(x: np.ndarray, y: np.ndarray, day: np.ndarray) -> np.ndarray:
    """The number of the fire that each detection belongs to."""
    keys, node = np.unique(_keys(x, y, day), return_inverse=True)
    links = []
    for step in _steps(LINK_SQUARES):
        # The latest day of each square nearby is enough: its earlier ones are linked to that.
        latest = np.searchsorted(keys, keys + step, side="right" if step else "left") - 1
        near = np.flatnonzero((latest >= 0) & (keys + step - keys[latest] <= LINK_DAYS))
        links.append(np.array([near, latest[near]], np.int32))
    return groups_of(np.concatenate(links, axis=1), len(keys))[node]


def origins(event: np.ndarray, x: np.ndarray, y: np.ndarray, day: np.ndarray) -> tuple[np.ndarray, ...]:
    """The x, y and day of each fire's start: the middle of its first day's detections, which are in day order."""
    first_day = day[np.unique(event, return_index=True)[1]]
    first = day == first_day[event]
    sizes = np.bincount(event[first])
    return np.bincount(event[first], x[first]) / sizes, np.bincount(event[first], y[first]) / sizes, first_day


def on_heat_source(x: np.ndarray, y: np.ndarray, day: np.ndarray, static: np.ndarray) -> np.ndarray:
    """Detections of persistent sources, those from before they were recognised included.

    The store marks a source only from the day on which its past proves it, as a forecast must. A look back
    may also use what came later, and so can tell a steady source in a record of a few weeks.
    """
    asked = _keys(x, y, day)
    keys = np.unique(asked)
    steady = keys[np.arange(1, len(keys) + 1) - np.searchsorted(keys, keys - STEADY_WINDOW) >= STEADY_DAYS]
    around = (steady[:, None] + _steps(1)).ravel()
    proofs = np.sort(np.r_[asked[static], around, around + STEADY_WINDOW, np.iinfo(np.int64).max // 2])
    return proofs[np.searchsorted(proofs, asked)] - asked <= HINDSIGHT_DAYS
