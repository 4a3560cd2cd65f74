"""A raster as a field, on its own cells: interpolating would make neighbours alike, and so make hotspots."""

import logging
import math
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox
from pyproj import Geod
from shapely import Geometry

from wfcast.clustering.field import (
    TRUE_SCALE,
    WHOLE_PERIOD,
    Field,
    Scope,
    check_series,
    number_cells,
    periods_of,
)
from wfcast.clustering.weights import EARTH_RADIUS, GridWeights, SphereWeights, Weights
from wfcast.days import period
from wfcast.errors import WfcastError
from wfcast.geo.cells import cells_inside, lonlat_at
from wfcast.geo.distances import describe_distance
from wfcast.geo.grids import MAX_ANALYSIS_CELLS, chunk_slices, footprint
from wfcast.geo.shapes import project
from wfcast.sources.rasters import Raster, open_raster

log = logging.getLogger(__name__)

# Source cells along each side of a window in memory.
WINDOW = 2048
MAX_SPHERE_WORK = 2e9


def raster_field(path: Path, scope: Scope, variable: str | None, crs: str | None) -> Field:
    raster = open_raster(path, variable, crs)
    blocks = _Blocks(raster, scope)
    steps, days = _steps(raster, scope)
    facts: dict[str, Any] = {
        "unit": variable or path.stem,
        "region": scope.region.name if scope.region else path.stem,
        "cell_metres": blocks.cell_metres,
    }
    number, names = _whole_periods(steps, scope.step, blocks.grid, facts)

    # The last plane takes the steps of the periods that are not whole.
    sums, sizes = np.zeros((len(names) + 1, *blocks.grid.shape.yx)), np.zeros(len(names) + 1)
    ever_known = np.zeros(blocks.grid.shape.yx, bool)
    for step, at in zip(steps, number, strict=True):
        plane = blocks.read(step)
        ever_known |= np.isfinite(plane)
        if np.isfinite(plane).any():
            sums[at] += plane
            sizes[at] += 1
    total = sums.sum(axis=0)
    mask = np.isfinite(total) & sizes.any()
    inside = True if blocks.outline is None else cells_inside(blocks.outline, blocks.grid)
    mask &= inside
    left_out = {
        "time steps without any value": len(steps) - int(sizes.sum()),
        "cells that lack some of the time steps": int((ever_known & inside & ~mask).sum()),
    }
    facts["left_out"] = {reason: count for reason, count in left_out.items() if count}
    if not mask.any():
        raise WfcastError(
            f"{path.name} has no cell with data in the area and period. Check --region and --crs."
        )
    series = {name: sums[at][mask] / sizes[at] for at, name in enumerate(names) if sizes[at]}
    weights = _weights(mask, blocks.grid, scope)
    return Field(total[mask], weights, blocks.grid, number_cells(mask), facts, blocks.outline, days, series)


class _Blocks:
    """The part of a raster in the region, north-up, with whole blocks of cells averaged to approach --grid."""

    def __init__(self, raster: Raster, scope: Scope) -> None:
        native = raster.grid
        if native.affine.b or native.affine.d or native.affine.a < 0 or min(native.shape) < 2:
            raise WfcastError(
                f"{raster.name} is rotated, mirrored or one cell wide. Save it as a north-up map."
            )
        self._raster, self.outline = raster, None
        self._rows, self._cols = slice(0, native.height), slice(0, native.width)
        if scope.region:
            self.outline = _on_raster(scope.region.outline, native)
            if self.outline.is_empty:
                raise WfcastError(
                    f"{raster.name} lies outside {scope.region.name}. Check --region and --crs."
                )
            cols, rows = ~native.affine @ tuple(shapely.get_coordinates(self.outline).T)
            self._rows, self._cols = (
                slice(max(math.floor(at.min()) - 1, 0), min(math.ceil(at.max()) + 1, side))
                for at, side in ((rows, native.height), (cols, native.width))
            )
        part = native[self._rows, self._cols]
        size = max(_cell_sides(part))
        self._factor = min(max(round((scope.cell_metres or size) / size), 1), max(min(part.shape) // 2, 1))
        self.cell_metres = float(f"{size * self._factor:.4g}")
        if scope.cell_metres and not math.isclose(scope.cell_metres, self.cell_metres, rel_tol=0.01):
            log.warning(
                "A raster keeps its own cell edges, so the grid is %s.", describe_distance(self.cell_metres)
            )
        height, width = (-(-side // self._factor) for side in part.shape.yx)
        if height * width > MAX_ANALYSIS_CELLS:
            raise WfcastError(
                f"{raster.name} has {height * width:,} cells to analyse; the limit is {MAX_ANALYSIS_CELLS:,}. "
                "Choose a coarser --grid or a smaller --region."
            )
        self.grid = GeoBox((height, width), part.affine @ Affine.scale(self._factor), part.crs)
        self._south_up = native.affine.e > 0
        if self._south_up:
            self.grid = self.grid.flipy()

    def read(self, step: int) -> np.ndarray:
        plane, factor = np.empty(self.grid.shape.yx), self._factor
        for rows, cols in chunk_slices(self.grid.shape.yx, max(WINDOW // factor, 1)):
            wanted = (
                slice(whole.start + part.start * factor, min(whole.start + part.stop * factor, whole.stop))
                for whole, part in ((self._rows, rows), (self._cols, cols))
            )
            plane[rows, cols] = _block_means(self._raster.read(step, *wanted), factor)
        return plane[::-1] if self._south_up else plane


def _block_means(values: np.ndarray, factor: int) -> np.ndarray:
    """A block that is mostly unknown is unknown: the mean of its few cells would be an outlier by chance."""
    if factor == 1:
        return values
    padded = np.pad(values, [(0, -side % factor) for side in values.shape], constant_values=np.nan)
    blocks = padded.reshape(-1, factor, padded.shape[1] // factor, factor)
    known = np.isfinite(blocks).sum(axis=(1, 3))
    return np.nansum(blocks, axis=(1, 3), dtype=float) / np.where(2 * known >= factor**2, known, np.nan)


def _on_raster(lonlat: Geometry, grid: GeoBox) -> Geometry:
    outline = project(lonlat, grid.crs)
    if grid.crs is not None and grid.crs.geographic:
        outline |= shapely.affinity.translate(outline, 360)  # for longitudes that run past 180
    return outline & footprint(grid)


def _lonlat(grid: GeoBox, cols: Any, rows: Any) -> tuple[np.ndarray, np.ndarray]:
    cols, rows = np.broadcast_arrays(cols, rows)
    return lonlat_at(cols, rows, grid)


def _graticule(grid: GeoBox) -> tuple[np.ndarray, float] | None:
    """Each row's latitude and a column's degrees, if the columns follow meridians, as in Mercator too."""
    lon, lat = _lonlat(grid, np.array([[0.5], [1.5]]), np.arange(grid.height) + 0.5)
    follows = np.isfinite(lon).all() and np.ptp(lon, axis=1).max() < 1e-9
    return (lat[0], (lon[1, 0] - lon[0, 0]) % 360) if follows else None


def _cell_sides(grid: GeoBox) -> tuple[float, float]:
    """The height and width in metres of the middle cell."""
    lon, lat = _lonlat(
        grid, grid.width / 2 + np.array([0, 0, -0.5, 0.5]), grid.height / 2 + np.array([-0.5, 0.5, 0, 0])
    )
    ground = Geod(a=EARTH_RADIUS, f=0).inv(lon[::2], lat[::2], lon[1::2], lat[1::2])[2]
    assert grid.crs is not None
    stated = np.abs([grid.affine.e, grid.affine.a]) * grid.crs.proj.axis_info[0].unit_conversion_factor
    trusted = _graticule(grid) is None and not (np.abs(stated / ground - 1) > TRUE_SCALE).any()
    height, width = stated if trusted else ground
    return float(height), float(width)


def _weights(mask: np.ndarray, grid: GeoBox, scope: Scope) -> Weights:
    sides = _cell_sides(grid)
    neighbourhood = scope.around_cells(max(sides) if np.isinf(scope.neighbourhood.metres) else min(sides))
    if (graticule := _graticule(grid)) is None:
        return GridWeights(mask, sides, neighbourhood)
    weights = SphereWeights(mask, *graticule, neighbourhood)
    if weights.work > MAX_SPHERE_WORK:
        raise WfcastError(
            "A longitude/latitude raster this large needs a shorter --distance, a coarser --grid or a smaller --region."
        )
    return weights


def _steps(raster: Raster, scope: Scope) -> tuple[dict[int, int], range | None]:
    """The day on which each wanted step starts, and the days that they span."""
    if raster.times is None:
        scope.refuse_time(raster.name)
        return {0: 0}, None
    stamps = raster.times[:, None] if raster.time_bounds is None else raster.time_bounds
    starts, *stated_ends = stamps.astype("datetime64[D]").astype(int).T
    steps = {step: int(day) for step, day in enumerate(starts) if scope.limits.admit(day)}
    if not steps:
        raise WfcastError(f"{raster.name} holds nothing between --start and --end.")
    ends = np.r_[starts[1:], starts[-1] + (np.median(np.diff(starts)) if len(starts) > 1 else 1)]
    ends = stated_ends[0] if stated_ends else ends
    return steps, period(min(steps.values()), max(int(ends[max(steps)]) - 1, *steps.values()))


def _whole_periods(
    steps: dict[int, int], step: str | None, grid: GeoBox, facts: dict[str, Any]
) -> tuple[np.ndarray, list[str]]:
    """Each step's place among the whole periods, or -1, and their names."""
    if step is None:
        return np.full(len(steps), -1), []
    starts = np.array(list(steps.values()))
    number, names, lengths = periods_of(starts, step)
    spacing = np.median(np.diff(starts)) if len(starts) > 1 else 1
    whole = np.bincount(number) >= np.floor(WHOLE_PERIOD * lengths / max(spacing, 1e-9))
    check_series(int(whole.sum()), grid.height * grid.width, step)
    facts["emerging"] = {"periods_left_out": list(compress(names, ~whole))}
    return np.where(whole, np.cumsum(whole) - 1, -1)[number], list(compress(names, whole))
