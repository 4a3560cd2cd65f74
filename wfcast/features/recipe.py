"""The input recipe, and the one function that builds inputs from it for training and prediction."""

from dataclasses import dataclass

import numpy as np
from odc.geo.geobox import GeoBox

from wfcast.cube.catalogue import layer_named
from wfcast.cube.detections import FireHistory
from wfcast.cube.layers import LayerStore
from wfcast.features.fire import CONTEXT_RADIUS, FIRE_CHANNELS, NOTHING, Hidden, days_before, fire_planes
from wfcast.geo.grids import true_north

WIND_COMPONENTS = ("wind_u", "wind_v")


@dataclass(frozen=True)
class LayerInput:
    """A raster layer as a model takes it: (value - mean) / spread, as it stood `latency` days earlier."""

    name: str
    mean: float
    spread: float
    latency: int

    @property
    def channels(self) -> tuple[str, ...]:
        parts = ("right", "up") if layer_named(self.name).is_direction else ("value",)
        return tuple(f"{self.name}_{part}" for part in (*parts, "known"))


@dataclass(frozen=True)
class Recipe:
    layers: tuple[LayerInput, ...] = ()

    @property
    def channels(self) -> tuple[str, ...]:
        return FIRE_CHANNELS + tuple(name for layer in self.layers for name in layer.channels)


@dataclass(frozen=True)
class Evidence:
    """Everything that inputs are built from."""

    fires: FireHistory
    layers: LayerStore

    def cut(self, issue: int, grid: GeoBox) -> "Evidence":
        """Only what inputs on this grid depend on. Nothing in it is later than the issue time."""
        return Evidence(self.fires.cut(days_before(issue), grid.pad(CONTEXT_RADIUS)), self.layers)


def build_inputs(
    recipe: Recipe, evidence: Evidence, issue: int, grid: GeoBox, hidden: Hidden = NOTHING
) -> np.ndarray:
    """`recipe.channels` as (channel, row, column), from what existed at 00:00 UTC on day `issue`.

    The grid may be flipped or rotated. Wind and aspect are given along its axes, so they turn with it.
    """
    planes = fire_planes(evidence.fires, issue, grid, hidden)
    if not recipe.layers:
        return planes
    values = {
        layer.name: (evidence.layers.latest(layer.name, issue - 1 - layer.latency, grid) - layer.mean)
        / layer.spread
        for layer in recipe.layers
    }
    for name in values:
        if layer_named(name).is_direction:
            values[name] = _along_axes(values[name], grid)
    if set(WIND_COMPONENTS) <= values.keys():
        wind = _along_axes(np.concatenate([values[name] for name in WIND_COMPONENTS]), grid)
        values.update(zip(WIND_COMPONENTS, wind[:, None], strict=True))
    # Gaps are filled after normalising and marked, so they spoil no neighbour and pass for no value.
    filled = [part for value in values.values() for part in (np.nan_to_num(value), np.isfinite(value[:1]))]
    return np.concatenate([planes, *filled], dtype=np.float32)


def _along_axes(east_north: np.ndarray, grid: GeoBox) -> np.ndarray:
    """Eastward and northward components as components to the right and upwards on the grid."""
    (east, north), (north_x, north_y) = east_north, true_north(grid)
    x, y = east * north_y + north * north_x, north * north_y - east * north_x
    axes = np.array([[grid.affine.a, grid.affine.d], [-grid.affine.b, -grid.affine.e]])
    return np.tensordot(axes / np.hypot(*axes[0]), [x, y], 1)
