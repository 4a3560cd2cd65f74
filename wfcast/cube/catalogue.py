"""The layer catalogue: each layer's name, unit, valid range, cadence and resampling, and where to fetch it."""

import re
from dataclasses import dataclass
from enum import StrEnum
from functools import partial

import numpy as np

from wfcast.cube import assets, derived
from wfcast.cube.assets import ERA5_LAND, GFS, GRIDMET, Band, Origin
from wfcast.errors import WfcastError
from wfcast.geo.air import FREEZING
from wfcast.geo.terrain import slope

SPREAD, OCCURRENCE, SEASONAL = "spread", "occurrence", "seasonal"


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
    # The sets of `fetch --layers` that take it.
    sets: tuple[str, ...] = ()
    # The first that covers a region serves it; a forecast fills the days that this has not reached.
    origins: tuple[Origin, ...] = ()

    @property
    def is_direction(self) -> bool:
        return self.kind == Kind.DIRECTION


_BOTH = (SPREAD, OCCURRENCE)
_HEIGHTS, _KELVIN, _CELSIUS, _WIND = (-500, 8900), (180, 335), (-95, 62), (-80, 80)
_TERRAIN = ((assets.SRTM, (Band("elevation", _HEIGHTS),)), (assets.GLO30, (Band("DEM", _HEIGHTS),)))
_CLASSES = (Band("Map", (0, 100), smooth=False),)
_ROADS = (Band("road", (0, 1), smooth=False),)
_UNSEEN = (Band("FireMask", (0, 1), "min", derived.unseen, smooth=False),)
_NDVI = Origin(assets.VEGETATION, (Band("NDVI", (-2000, 10_000)),), 0.0001)
_ERA5_WIND = (Band("u_component_of_wind_10m", _WIND), Band("v_component_of_wind_10m", _WIND))
_ERA5_HEAT, _ERA5_DEW = Band("temperature_2m", _KELVIN), Band("dewpoint_temperature_2m", (170, 335))
_ERA5_RAIN = Origin(ERA5_LAND, (Band("total_precipitation_sum", (-0.01, 2), "sum"),), 1000)
_GFS_WIND = tuple(Band(name, _WIND) for name in derived.GFS_WIND)

# By WorldCover's codes. The share of each cell survives coarsening, as one class a cell would not.
LAND_COVERS = {
    "forest": (10, 95),
    "shrub": (20,),
    "grass": (30, 100),
    "crop": (40,),
    "built": (50,),
    "bare": (60, 70),
    "water": (80,),
    "wetland": (90,),
}

_daily = partial(Layer, cadence=1, latency=2)

# fmt: off
CATALOGUE = {layer.name: layer for layer in (
    Layer("elevation", "Elevation", "m", _HEIGHTS, widest_gap=2500, sets=_BOTH,
          origins=tuple(Origin(*terrain) for terrain in _TERRAIN)),
    Layer("slope", "Slope", "degree", (0, 90), sets=(OCCURRENCE,),
          origins=tuple(Origin(*terrain, spatial=slope) for terrain in _TERRAIN)),
    Layer("aspect", "Direction that the slope faces", "degree", (0, 360), kind=Kind.DIRECTION),
    Layer("population", "Population density", "km-2", (0, 1e6), sets=_BOTH,
          origins=(Origin(assets.PEOPLE, (Band("population_density", (0, 1e6)),)),)),
    Layer("land_cover", "Land-cover class", "1", (0, 10_000), kind=Kind.CATEGORY),
    Layer("tree_cover", "Tree cover", "%", (0, 100), sets=(OCCURRENCE,),
          origins=(Origin(assets.TREES, (Band("treecover2000", (0, 100)),)),)),
    *(Layer(f"cover_{name}", f"Land cover: {name}", "%", (0, 100), sets=(OCCURRENCE,),
            origins=(Origin(assets.WORLDCOVER, _CLASSES, 100, derive=partial(derived.is_class, codes)),))
      for name, codes in LAND_COVERS.items()),
    Layer("distance_to_settlement", "Distance to a settlement", "m", (0, 1e7), sets=(OCCURRENCE,),
          origins=(Origin(assets.WORLDCOVER, _CLASSES, derive=partial(derived.is_class, LAND_COVERS["built"]),
                          spatial=derived.distance_to),)),
    Layer("distance_to_road", "Distance to a road", "m", (0, 1e7), sets=(OCCURRENCE,),
          origins=tuple(Origin(roads, _ROADS, spatial=derived.distance_to) for roads in (assets.TIGER, assets.GRIP))),
    Layer("distance_to_railway", "Distance to a railway", "m", (0, 1e7), sets=(OCCURRENCE,)),
    Layer("cloud_modis", "Hidden from MODIS all day, so fire is unknown", "1", (0, 1), 1, 8, Kind.CATEGORY,
          sets=(SPREAD,), origins=(Origin(assets.MODIS_MASKS, _UNSEEN),)),
    Layer("cloud_viirs", "Hidden from VIIRS all day, so fire is unknown", "1", (0, 1), 1, 4, Kind.CATEGORY,
          sets=(SPREAD,), origins=(Origin(assets.VIIRS_MASKS, _UNSEEN),)),
    Layer("ndvi", "Normalised difference vegetation index", "1", (-1, 1), cadence=16, latency=10, sets=_BOTH,
          origins=(_NDVI,)),
    Layer("drought", "Palmer drought severity index", "1", (-20, 20), cadence=5, latency=7, sets=(SPREAD,),
          origins=(Origin(assets.DROUGHT, (Band("pdsi", (-20, 20)),)),)),
    _daily("wind_speed", "Wind speed at 10 m", "m s-1", (0, 80), sets=_BOTH, origins=(
        Origin(GRIDMET, (Band("vs", (0, 80)),)),
        Origin(ERA5_LAND, _ERA5_WIND, derive=np.hypot),
        Origin(GFS, (Band("speed", (0, 80), prepare=derived.gfs_wind_speed),)),
    )),
    _daily("wind_direction", "Direction that the wind comes from", "degree", (0, 360), kind=Kind.DIRECTION,
           sets=(SPREAD,), origins=(
        Origin(GRIDMET, (Band("th", (0, 360), smooth=False),)),
        Origin(ERA5_LAND, _ERA5_WIND, derive=derived.wind_from),
        Origin(GFS, _GFS_WIND, derive=derived.wind_from),
    )),
    _daily("wind_u", "Eastward wind at 10 m", "m s-1", _WIND),
    _daily("wind_v", "Northward wind at 10 m", "m s-1", _WIND),
    _daily("temperature_min", "Minimum air temperature", "K", _KELVIN, sets=(SPREAD,), origins=(
        Origin(GRIDMET, (Band("tmmn", _KELVIN),)),
        Origin(ERA5_LAND, (Band("temperature_2m_min", _KELVIN),)),
        Origin(GFS, (Band("temperature_2m_above_ground", _CELSIUS, "min"),), offset=FREEZING),
    )),
    _daily("temperature_max", "Maximum air temperature", "K", _KELVIN, sets=_BOTH, origins=(
        Origin(GRIDMET, (Band("tmmx", _KELVIN),)),
        Origin(ERA5_LAND, (Band("temperature_2m_max", _KELVIN),)),
        Origin(GFS, (Band("temperature_2m_above_ground", _CELSIUS, "max"),), offset=FREEZING),
    )),
    _daily("humidity", "Specific humidity", "kg kg-1", (0, 0.05), sets=_BOTH, origins=(
        Origin(GRIDMET, (Band("sph", (0, 0.05)),)),
        Origin(ERA5_LAND, (_ERA5_DEW, Band("surface_pressure", (30_000, 110_000))), derive=derived.humidity_at),
        Origin(GFS, (Band("specific_humidity_2m_above_ground", (0, 0.05)),)),
    )),
    _daily("precipitation", "Precipitation", "mm", (0, 2000), sets=_BOTH, origins=(
        Origin(GRIDMET, (Band("pr", (0, 2000)),)),
        _ERA5_RAIN,
        # GFS's running total starts again every six hours.
        Origin(GFS, (Band("total_precipitation_surface", (0, 2000), "sum", every=6),)),
    )),
    _daily("erc", "Energy release component", "1", (0, 200), sets=(SPREAD,),
           origins=(Origin(GRIDMET, (Band("erc", (0, 200)),)),)),
)}

# The drivers of seasonal outlooks, in SeasFire's names and units. They go to `<workspace>/seasonal.zarr`.
DRIVERS = {layer.name: layer for layer in (
    Layer("lst_day", "Land surface temperature by day", "K", (150, 400), 8,
          origins=(Origin(assets.SURFACE_HEAT, (Band("LST_Day_1km", (7500, 20_000)),), 0.02),)),
    Layer("mslp", "Mean sea-level pressure", "Pa", (85_000, 110_000), 8,
          origins=(Origin(assets.ERA5, (Band("mean_sea_level_pressure", (85_000, 110_000)),)),)),
    Layer("ndvi", "Normalised difference vegetation index", "1", (-1, 1), 8, origins=(_NDVI,)),
    Layer("pop_dens", "Population density", "km-2", (0, 1e6),
          origins=(Origin(assets.PEOPLE_ADJUSTED, (Band("unwpp-adjusted_population_density", (0, 1e6)),)),)),
    Layer("ssrd", "Daily solar radiation at the surface", "MJ m-2", (0, 50), 8,
          origins=(Origin(ERA5_LAND, (Band("surface_solar_radiation_downwards_sum", (-1e4, 5e7)),), 1e-6),)),
    Layer("sst", "Sea surface temperature", "K", (265, 315), 8,
          origins=(Origin(assets.SEA, (Band("sst", (-500, 4000)),), 0.01, FREEZING),)),
    Layer("swvl1", "Water in the top soil layer", "m3 m-3", (0, 1), 8,
          origins=(Origin(ERA5_LAND, (Band("volumetric_soil_water_layer_1", (-0.01, 1)),)),)),
    Layer("t2m_mean", "Mean air temperature", "K", _KELVIN, 8, origins=(Origin(ERA5_LAND, (_ERA5_HEAT,)),)),
    Layer("tp", "Precipitation of the period", "mm", (0, 2000), 8, origins=(_ERA5_RAIN,)),
    Layer("vpd", "Vapour pressure deficit", "hPa", (0, 200), 8,
          origins=(Origin(ERA5_LAND, (_ERA5_HEAT, _ERA5_DEW), 0.01, derive=derived.vapour_deficit),)),
)}
# fmt: on

LAYER_SETS = {
    **{name: tuple(layer.name for layer in CATALOGUE.values() if name in layer.sets) for name in _BOTH},
    SEASONAL: tuple(DRIVERS),
}


# What files and people also call the catalogue's layers.
ALIASES = {
    **dict.fromkeys(("dem", "dtm"), "elevation"),
    "orientation": "aspect",
    "landcover": "land_cover",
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
