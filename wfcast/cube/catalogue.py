"""The layer catalogue: each layer's name, unit, valid range, cadence and resampling."""

import re
from dataclasses import dataclass
from enum import StrEnum

from wfcast.errors import WfcastError


class Kind(StrEnum):
    """What a layer's values are, which decides how they are resampled."""

    CONTINUOUS = "continuous"  # averaged or interpolated
    CATEGORY = "category"  # the commonest or nearest
    DIRECTION = "direction"  # degrees clockwise from north, kept and resampled as east and north components


@dataclass(frozen=True)
class Layer:
    name: str
    description: str
    unit: str
    valid: tuple[float, float]
    # Days between two values; None for a layer that does not change.
    cadence: int | None = None
    # Whole days from the end of a value's period until it is published.
    latency: int = 0
    kind: Kind = Kind.CONTINUOUS
    # Values that lie this far above all the others are a defect of the file.
    widest_gap: float | None = None

    @property
    def is_direction(self) -> bool:
        return self.kind == Kind.DIRECTION


CATALOGUE = {
    layer.name: layer
    for layer in (
        Layer("elevation", "Elevation", "m", (-500, 8900), widest_gap=2500),
        Layer("slope", "Slope", "degree", (0, 90)),
        Layer("aspect", "Direction that the slope faces", "degree", (0, 360), kind=Kind.DIRECTION),
        Layer("population", "Population density", "km-2", (0, 1e6)),
        Layer("land_cover", "Land-cover class", "1", (0, 10_000), kind=Kind.CATEGORY),
        Layer("tree_cover", "Tree cover", "%", (0, 100)),
        Layer("ndvi", "Normalised difference vegetation index", "1", (-1, 1), cadence=16, latency=10),
        Layer("drought", "Palmer drought severity index", "1", (-20, 20), cadence=5, latency=7),
        Layer("wind_speed", "Wind speed at 10 m", "m s-1", (0, 80), cadence=1, latency=2),
        Layer(
            "wind_direction", "Direction that the wind comes from", "degree", (0, 360), 1, 2, Kind.DIRECTION
        ),
        Layer("wind_u", "Eastward wind at 10 m", "m s-1", (-80, 80), cadence=1, latency=2),
        Layer("wind_v", "Northward wind at 10 m", "m s-1", (-80, 80), cadence=1, latency=2),
        Layer("temperature_min", "Minimum air temperature", "K", (180, 335), cadence=1, latency=2),
        Layer("temperature_max", "Maximum air temperature", "K", (180, 335), cadence=1, latency=2),
        Layer("humidity", "Specific humidity", "kg kg-1", (0, 0.05), cadence=1, latency=2),
        Layer("precipitation", "Precipitation", "mm", (0, 2000), cadence=1, latency=2),
        Layer("erc", "Energy release component", "1", (0, 200), cadence=1, latency=2),
    )
}


def layer_named(name: str) -> Layer:
    """The catalogue's entry, or one without unit or range for a layer of the user's own."""
    name = name.lower().replace("-", "_")
    reserved = name in ("time", "x", "y", "region", "spatial_ref") or name.startswith(
        ("fire_", "frp_", "satellites_")
    )
    if reserved or not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name):
        raise WfcastError(
            f"{name!r} cannot name a layer. Use letters, digits and underscores, and no name that the cube "
            f"has already; the catalogue has {', '.join(CATALOGUE)}."
        )
    return CATALOGUE.get(name) or Layer(name, name, "unknown", (-1e30, 1e30))
