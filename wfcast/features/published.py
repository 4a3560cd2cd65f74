"""The inputs of the public benchmarks: from their files, and from a cube as they would have built them."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from affine import Affine
from odc.geo.geobox import GeoBox
from torch.nn.functional import grid_sample

from wfcast.cube.catalogue import layer_named
from wfcast.cube.detections import FireHistory
from wfcast.cube.layers import LayerStore
from wfcast.cube.sensors import MODIS, VIIRS
from wfcast.features.fire import FIRE_CHANNELS, Hidden, days_before, fire_planes
from wfcast.features.recipe import Evidence, LayerInput, Recipe
from wfcast.geo.bearings import along_axes, to_bearing
from wfcast.geo.cells import apply, cell_centres
from wfcast.geo.grids import cell_size
from wfcast.sources.spread_benchmarks import NDWS, WSTS

FIRE = "fire"
# These tell the forecaster its reach and calibration. The network sees the benchmark's channels alone.
WITHHELD = FIRE_CHANNELS[:3]
LAND_CLASSES = 17
NOON = 1200


@dataclass(frozen=True)
class Feature(LayerInput):
    """One of a benchmark's inputs. `name` is the cube's layer, or FIRE, and `key` the benchmark's own name."""

    key: str = ""
    low: float | None = None
    high: float | None = None
    # "value", "sine" of degrees, "classes" one-hot, or of a detection time its "hour" or "presence".
    encoding: str = "value"
    # From a cube: the median of this many days, times `scale`, interpolated from a lattice this wide.
    days: int = 1
    scale: float = 1
    lattice_metres: float | None = None

    @property
    def channels(self) -> tuple[str, ...]:
        if self.name == FIRE:
            return ("last_seen_1" if self.encoding == "hour" else "fire_1",)
        if self.encoding == "classes":
            return tuple(f"{self.name}_{number + 1}" for number in range(LAND_CLASSES))
        return (f"{self.name}_value",)

    def unscaled(self, raw: np.ndarray) -> np.ndarray:
        match self.encoding:
            case "sine":
                return np.sin(np.radians(raw))
            case "classes":
                return raw == np.arange(1, LAND_CLASSES + 1)[:, None, None]
            case "hour":
                return np.nan_to_num(raw) // 100
            case "presence":
                return raw > 0
        return raw if self.low is None else np.clip(raw, self.low, self.high)


def _feature(key: str, name: str, **fields: object) -> Feature:
    latency = 0 if name == FIRE else layer_named(name).latency
    return replace(Feature(name, 0.0, 1.0, latency, key), **fields)  # type: ignore[arg-type]


def _ndws(
    key: str, name: str, low: float, high: float, mean: float, spread: float, **fields: object
) -> Feature:
    return _feature(key, name, low=low, high=high, mean=mean, spread=spread, **fields)


@dataclass(frozen=True)
class Benchmark:
    sensor: str
    cell_metres: float
    # The key of yesterday's fire.
    fire: str
    features: tuple[Feature, ...]
    # Where its samples lie: west, south, east and north.
    bounds: str = "-125,24,-66,50"


_WEATHER, _GRIDMET = {"days": 2, "lattice_metres": 20_000}, {"lattice_metres": 4638}
BENCHMARKS = {
    NDWS: Benchmark(
        MODIS,
        1000.0,
        "PrevFireMask",
        (
            _ndws("elevation", "elevation", 0, 3141, 657.3003, 649.0147),
            _ndws("pdsi", "drought", -6.129749, 7.876040, -0.0052714925, 2.6823447, **_GRIDMET),
            _ndws("NDVI", "ndvi", -9821, 9996, 5157.625, 2466.6677, scale=10_000, **_GRIDMET),
            _ndws("pr", "precipitation", 0, 44.530380, 1.7398051, 4.482833, **_WEATHER),
            _ndws("sph", "humidity", 0, 1, 0.0071658953, 0.0042835088, **_WEATHER),
            _ndws("th", "wind_direction", 0, 360, 190.32976, 72.59854, **_WEATHER),
            _ndws("tmmn", "temperature_min", 253.15, 298.948914, 281.08768, 8.982386, **_WEATHER),
            _ndws("tmmx", "temperature_max", 253.15, 315.092285, 295.17383, 9.815496, **_WEATHER),
            _ndws("vs", "wind_speed", 0, 10.024310, 3.8500874, 1.4109988, **_WEATHER),
            _ndws("erc", "erc", 0, 106.248917, 37.326267, 20.846027, **_WEATHER),
            _ndws("population", "population", 0, 2534.062988, 25.531384, 154.72331),
            _ndws("PrevFireMask", FIRE, -1, 1, 0, 1),
        ),
    ),
    # Its means and spreads come from the training years.
    WSTS: Benchmark(
        VIIRS,
        375.0,
        "active_fire",
        (
            *(_feature(band, f"viirs_{band.lower()}") for band in ("M11", "I2", "I1")),
            _feature("NDVI", "ndvi", scale=10_000),
            _feature("EVI2", "evi2", scale=10_000),
            _feature("pr", "precipitation"),
            _feature("vs", "wind_speed"),
            _feature("th", "wind_direction", encoding="sine"),
            _feature("tmmn", "temperature_min"),
            _feature("tmmx", "temperature_max"),
            _feature("erc", "erc"),
            _feature("sph", "humidity"),
            _feature("slope", "slope"),
            _feature("aspect", "aspect", encoding="sine"),
            _feature("elevation", "elevation"),
            _feature("pdsi", "drought"),
            _feature("land_cover", "land_cover", encoding="classes"),
            _feature("gfs_rain", "forecast_precipitation"),
            _feature("gfs_wind_speed", "forecast_wind_speed"),
            _feature("gfs_wind_direction", "forecast_wind_direction", encoding="sine"),
            _feature("gfs_temperature", "forecast_temperature"),
            _feature("gfs_humidity", "forecast_humidity"),
            _feature("active_fire", FIRE, encoding="hour"),
            _feature("active_fire", FIRE, encoding="presence"),
        ),
    ),
}


@dataclass(frozen=True)
class PublishedRecipe(Recipe):
    layers: tuple[Feature, ...] = ()
    fire: tuple[Feature, ...] = ()
    benchmark: str = NDWS

    @classmethod
    def of(cls, benchmark: str, features: list[Feature]) -> "PublishedRecipe":
        layers = tuple(feature for feature in features if feature.name != FIRE)
        return cls(layers, tuple(feature for feature in features if feature.name == FIRE), benchmark)

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.layers + self.fire

    @property
    def channels(self) -> tuple[str, ...]:
        return WITHHELD + tuple(name for feature in self.features for name in feature.channels)

    def encode(self, raw: Mapping[str, np.ndarray]) -> np.ndarray:
        """`channels` from planes in the benchmark's own units. What is missing reads as the mean."""
        benchmark = BENCHMARKS[self.benchmark]
        fire = raw[benchmark.fire] > 0
        planes = [fire, np.full_like(fire, benchmark.sensor == VIIRS), np.zeros_like(fire)]
        planes += [
            (feature.unscaled(raw[feature.key]) - feature.mean) / feature.spread for feature in self.features
        ]
        stacked = np.concatenate([plane.reshape(-1, *fire.shape) for plane in planes], dtype=np.float32)
        stacked[~np.isfinite(stacked)] = 0
        return stacked

    def build(self, evidence: Evidence, issue: int, grid: GeoBox, hidden: Hidden) -> np.ndarray:
        """The benchmark's windows of time move back by each layer's latency: it used days not yet published."""
        raw = {
            layer.key: _resampled(evidence.layers, layer, issue - 1 - layer.latency, grid) * layer.scale
            for layer in self.layers
        }
        yesterday = _terra_mask if self.benchmark == NDWS else _detection_times
        planes = self.encode(
            raw | {BENCHMARKS[self.benchmark].fire: yesterday(evidence.fires, issue, grid, hidden)}
        )
        planes[: len(WITHHELD)] = fire_planes(evidence.fires, issue, grid, hidden)[: len(WITHHELD)]
        return planes


def _terra_mask(fires: FireHistory, issue: int, grid: GeoBox, hidden: Hidden) -> np.ndarray:
    """1 for fire, 0 for none and -1 for unknown: by Terra, or by any MODIS where the source does not say."""
    day, mask = days_before(issue, 1), np.full(grid.shape.yx, -1.0)
    for satellite in dict.fromkeys([hidden.all_but_satellite, hidden.all_but_satellite or "Terra"]):
        seen = replace(hidden, all_but_satellite=satellite).shown(fires.detections.during(day), grid)
        mask = np.where(
            fires.coverage.satellite_counts(day, grid, satellite)[0] > 0, seen.presence(grid), mask
        )
    return mask


def _detection_times(fires: FireHistory, issue: int, grid: GeoBox, hidden: Hidden) -> np.ndarray:
    """The last detection's time as HHMM, and 0 without one."""
    seen = hidden.shown(fires.detections.during(days_before(issue, 1)), grid)
    clock = np.nan_to_num(seen.minute // 60 * 100 + seen.minute % 60, nan=NOON)
    times = np.zeros(grid.shape.yx)
    np.maximum.at(times, seen.cells(grid), np.maximum(clock, 1))
    return times


def _median(layers: LayerStore, feature: Feature, last_day: int, grid: GeoBox) -> np.ndarray:
    """Of a direction too, as a plain number of degrees clockwise from the grid's top."""
    days = np.array([layers.latest(feature.name, last_day - back, grid) for back in range(feature.days)])
    if layer_named(feature.name).is_direction:
        days = to_bearing(*along_axes(days.swapaxes(0, 1), grid))[:, None]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of cells without any value
        return days[0, 0] if len(days) == 1 else np.nanmedian(days[:, 0], axis=0)


def _resampled(layers: LayerStore, feature: Feature, last_day: int, grid: GeoBox) -> np.ndarray:
    """Bicubic from a lattice that is the same for every tile. Beside a gap in it, the layer's own values."""
    if feature.lattice_metres is None:
        return _median(layers, feature, last_day, grid)
    a, b, _, d, e, _ = grid.affine[:6]
    axes = Affine(a, b, 0, d, e, 0) @ Affine.scale(feature.lattice_metres / cell_size(grid))
    places = np.stack(apply(~axes, *cell_centres(grid)), axis=-1)
    first = np.floor(places.min(axis=(0, 1))) - 2
    size = np.floor(places.max(axis=(0, 1))) + 3 - first
    nodes = GeoBox((int(size[1]), int(size[0])), axes @ Affine.translation(*first), grid.crs)
    coarse = torch.from_numpy(_median(layers, feature, last_day, nodes)).double()
    at = torch.from_numpy(2 * (places - first) / size - 1)
    smooth = grid_sample(coarse[None, None], at[None], "bicubic", align_corners=False)[0, 0].numpy()
    gaps = np.isnan(smooth)
    return np.where(gaps, _median(layers, feature, last_day, grid), smooth) if gaps.any() else smooth
