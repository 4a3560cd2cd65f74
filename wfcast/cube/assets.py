"""The Earth Engine assets that wfcast reads, and the terms in which a layer says where it comes from.

This is plain data: nothing here imports the client.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np


class Form(Enum):
    IMAGE = auto()
    MOSAIC = auto()  # a collection of tiles, which together make one image
    LINES = auto()  # a table, painted as 1 on 0
    SERIES = auto()  # dated images
    FORECAST = auto()  # runs of a weather model


class Extent(Enum):
    WORLD = auto()
    LOWER_48 = auto()
    BELOW_60 = auto()  # 56°S to 60°N


class Packing(Enum):
    """How values travel. Each is the smallest type that keeps what matters of them."""

    FLOAT = 32
    SCALED = 16  # whole steps of a band's range
    CLASS = 8
    BIT = 1


@dataclass(frozen=True)
class Asset:
    # Collections that are read as one. Images that start on the same day make one step.
    ids: tuple[str, ...]
    metres: float
    form: Form = Form.SERIES
    packing: Packing = Packing.SCALED
    extent: Extent = Extent.WORLD
    days: int = 1  # that an image takes in, counted from its time stamp
    year: int | None = None  # of a mosaic's images
    hour: int | None = None  # of the one image a day that is read of an hourly collection
    samples: int = 1  # along each side of a cell, where shares or distances are worked out from them

    @property
    def name(self) -> str:
        return " + ".join(self.ids) if len(self.ids) < 3 else self.ids[0].rpartition("/")[0]

    @property
    def is_dated(self) -> bool:
        return self.form in (Form.SERIES, Form.FORECAST)


@dataclass(frozen=True)
class Band:
    name: str
    valid: tuple[float, float]  # in the asset's own unit
    over: str = "mean"  # how the images of a step combine: mean, min, max or sum
    prepare: Callable[[Any], Any] | None = None  # from an `ee.Image` to this band, if it is not just selected
    smooth: bool = True  # false for angles and classes, which must not be interpolated
    every: int = 1  # of a forecast, only the hours that are multiples of this


@dataclass(frozen=True)
class Origin:
    """A layer is `derive(*bands) * scale + offset`; without `derive`, its one band is scaled."""

    asset: Asset
    bands: tuple[Band, ...]
    scale: float = 1
    offset: float = 0
    derive: Callable[..., np.ndarray] | None = None
    # A further step that looks at neighbours. It also takes the distance between them, in metres.
    spatial: Callable[[np.ndarray, float], np.ndarray] | None = None


def _static(*ids: str, metres: float, form: Form = Form.IMAGE, **settings: Any) -> Asset:
    return Asset(ids, metres, form, **{"packing": Packing.FLOAT, **settings})


SRTM = _static("USGS/SRTMGL1_003", metres=30, extent=Extent.BELOW_60)
GLO30 = _static("COPERNICUS/DEM/GLO30_2024_1", metres=30, form=Form.MOSAIC)
TREES = _static("UMD/hansen/global_forest_change_2025_v1_13", metres=31)
PEOPLE = _static("CIESIN/GPWv411/GPW_Population_Density", metres=928, form=Form.MOSAIC, year=2020)
PEOPLE_ADJUSTED = _static(
    "CIESIN/GPWv411/GPW_UNWPP-Adjusted_Population_Density", metres=928, form=Form.MOSAIC, year=2020
)
WORLDCOVER = _static("ESA/WorldCover/v200", metres=10, form=Form.MOSAIC, packing=Packing.CLASS, samples=3)
_ROADS: dict[str, Any] = {"metres": 10, "form": Form.LINES, "packing": Packing.CLASS, "samples": 2}
TIGER = _static("TIGER/2016/Roads", extent=Extent.LOWER_48, **_ROADS)
_GRIP_PARTS = (
    "Africa Central-South-America Europe Middle-East-Central-Asia North-America Oceania South-East-Asia"
)
GRIP = _static(*(f"projects/sat-io/open-datasets/GRIP4/{part}" for part in _GRIP_PARTS.split()), **_ROADS)

GRIDMET = Asset(("IDAHO_EPSCOR/GRIDMET",), 4638, extent=Extent.LOWER_48)
# Whether a stamp is its pentad's first or last day is not documented. Taken as the first, it cannot leak.
DROUGHT = Asset(("GRIDMET/DROUGHT",), 4638, extent=Extent.LOWER_48, days=5)
ERA5_LAND = Asset(("ECMWF/ERA5_LAND/DAILY_AGGR",), 11_132)
ERA5 = Asset(("ECMWF/ERA5/HOURLY",), 27_830, hour=12)
GFS = Asset(("NOAA/GFS0P25",), 27_830, Form.FORECAST)
# Terra's and Aqua's composites alternate, so the layer outlives either satellite.
VEGETATION = Asset(("MODIS/061/MOD13A2", "MODIS/061/MYD13A2"), 1000, days=16)
SURFACE_HEAT = Asset(("MODIS/061/MOD11A2",), 1000, days=8)
SEA = Asset(("NOAA/CDR/OISST/V2_1",), 27_830)
MODIS_MASKS = Asset(("MODIS/061/MOD14A1", "MODIS/061/MYD14A1"), 1000, packing=Packing.BIT)
# NOAA-20 has no mask in Earth Engine. Suomi NPP's and NOAA-21's are from the same orbit, under an hour apart.
VIIRS_MASKS = Asset(("NASA/VIIRS/002/VNP14A1", "NASA/VIIRS/002/VJ214A1"), 1000, packing=Packing.BIT)
