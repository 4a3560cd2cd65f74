"""Distances written with their unit."""

import re

from wfcast.errors import WfcastError

METRES = {"m": 1.0, "km": 1000.0, "mi": 1609.344, "ft": 0.3048}


def to_metres(text: str) -> float:
    """Read `2km` or `500 m`. A bare number is refused: it could be metres, kilometres or degrees."""
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([a-z]+)\s*", str(text).lower())
    if not match or match[2] not in METRES or float(match[1]) == 0:
        raise WfcastError(
            f"{text!r} is not a distance. Give a positive number and a unit, such as 2km or 500m."
        )
    return float(match[1]) * METRES[match[2]]


def describe_distance(metres: float) -> str:
    return f"{metres / 1000:g} km" if metres >= 1000 else f"{metres:g} m"
