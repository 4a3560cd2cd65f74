"""The input recipe, and the one function that builds inputs from it for training and prediction."""

from dataclasses import dataclass

import numpy as np
from odc.geo.geobox import GeoBox

from wfcast.cube.catalogue import layer_named
from wfcast.cube.detections import FireHistory
from wfcast.cube.layers import LayerStore
from wfcast.features.fire import CONTEXT_RADIUS, FIRE_CHANNELS, NOTHING, Hidden, days_before, fire_planes
from wfcast.geo.bearings import along_axes
from wfcast.geo.grids import cell_size

WIND_COMPONENTS = ("wind_u", "wind_v")
ELEVATION = "elevation"
# The rise over run that a network reads as 1.
STEEP = 0.1


@dataclass(frozen=True)
class LayerInput:
    """A raster layer as a model takes it: (value - mean) / spread, as it stood `latency` days earlier."""

    name: str
    mean: float
    spread: float
    latency: int

    @property
    def channels(self) -> tuple[str, ...]:
        parts = ["right", "up"] if layer_named(self.name).is_direction else ["value"]
        parts += ["rise_right", "rise_up"] * (self.name == ELEVATION)
        return tuple(f"{self.name}_{part}" for part in (*parts, "known"))


@dataclass(frozen=True)
class Recipe:
    layers: tuple[LayerInput, ...] = ()

    @property
    def channels(self) -> tuple[str, ...]:
        return FIRE_CHANNELS + tuple(name for layer in self.layers for name in layer.channels)

    def build(self, evidence: "Evidence", issue: int, grid: GeoBox, hidden: Hidden) -> np.ndarray:
        planes = fire_planes(evidence.fires, issue, grid, hidden)
        if not self.layers:
            return planes
        values = {layer.name: _normalised(layer, evidence.layers, issue, grid) for layer in self.layers}
        if set(WIND_COMPONENTS) <= values.keys():
            wind = along_axes(np.concatenate([values[name] for name in WIND_COMPONENTS]), grid)
            values.update(zip(WIND_COMPONENTS, wind[:, None], strict=True))
        # Gaps are filled after normalising and marked, so they spoil no neighbour and pass for no value.
        filled = [
            part for value in values.values() for part in (np.nan_to_num(value), np.isfinite(value[:1]))
        ]
        return np.concatenate([planes, *filled], dtype=np.float32)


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

    The grid may be flipped or rotated. Wind, aspect and slope are given along its axes, so they turn with it.
    """
    return recipe.build(evidence, issue, grid, hidden)


def _normalised(layer: LayerInput, layers: LayerStore, issue: int, grid: GeoBox) -> np.ndarray:
    day = issue - 1 - layer.latency
    if layer.name == ELEVATION:
        # Fire runs uphill, and the slope is too faint in heights scaled for a whole region.
        (heights,) = layers.latest(layer.name, day, grid.pad(1))
        down, right = np.array(np.gradient(heights)) / (cell_size(grid) * STEEP)
        return np.array([(heights - layer.mean) / layer.spread, right, -down])[:, 1:-1, 1:-1]
    values = (layers.latest(layer.name, day, grid) - layer.mean) / layer.spread
    return along_axes(values, grid) if layer_named(layer.name).is_direction else values
