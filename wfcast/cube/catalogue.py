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


# Land cover as the share of each cell, which survives coarsening as one class a cell would not.
LAND_COVERS = ("forest", "shrub", "grass", "crop", "built", "bare", "water", "wetland")

CATALOGUE = {
    layer.name: layer
    for layer in (
        Layer("elevation", "Elevation", "m", (-500, 8900), widest_gap=2500),
        Layer("slope", "Slope", "degree", (0, 90)),
        Layer("aspect", "Direction that the slope faces", "degree", (0, 360), kind=Kind.DIRECTION),
        Layer("population", "Population density", "km-2", (0, 1e6)),
        Layer("land_cover", "Land-cover class", "1", (0, 10_000), kind=Kind.CATEGORY),
        Layer("tree_cover", "Tree cover", "%", (0, 100)),
        *(Layer(f"cover_{name}", f"Land cover: {name}", "%", (0, 100)) for name in LAND_COVERS),
        Layer("distance_to_settlement", "Distance to a settlement", "m", (0, 1e7)),
        Layer("distance_to_road", "Distance to a road", "m", (0, 1e7)),
        Layer("distance_to_railway", "Distance to a railway", "m", (0, 1e7)),
        Layer(
            "cloud_modis", "Hidden from MODIS all day, so fire is unknown", "1", (0, 1), 1, 8, Kind.CATEGORY
        ),
        Layer(
            "cloud_viirs", "Hidden from VIIRS all day, so fire is unknown", "1", (0, 1), 1, 4, Kind.CATEGORY
        ),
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

# What `fetch --layers` takes. The seasonal names are SeasFire's, and go to `<workspace>/seasonal.zarr`.
LAYER_SETS = {
    "spread": (
        *("elevation", "population", "ndvi", "drought", "wind_speed", "wind_direction"),
        *(
            "temperature_min",
            "temperature_max",
            "humidity",
            "precipitation",
            "erc",
            "cloud_modis",
            "cloud_viirs",
        ),
    ),
    "occurrence": (
        *(f"cover_{name}" for name in LAND_COVERS),
        *("tree_cover", "ndvi", "elevation", "slope", "population"),
        *("distance_to_settlement", "distance_to_road", "distance_to_railway"),
        *("temperature_max", "humidity", "wind_speed", "precipitation"),
    ),
    "seasonal": ("lst_day", "mslp", "ndvi", "pop_dens", "ssrd", "sst", "swvl1", "t2m_mean", "tp", "vpd"),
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
