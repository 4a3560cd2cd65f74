"""Rasters as predictors: values, classes, shares of classes, and slope."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd
from affine import Affine
from odc.geo.geobox import GeoBox

from wfcast.cube.catalogue import CATALOGUE, Kind, Layer
from wfcast.errors import WfcastError
from wfcast.geo.bearings import to_bearing
from wfcast.geo.grids import cell_size, chunk_slices, window
from wfcast.geo.resampling import SOURCE_SIDE, fineness, resample, source_window
from wfcast.geo.terrain import slope
from wfcast.sources.fills import HUGE
from wfcast.sources.layer_files import Survey, layer_on
from wfcast.sources.raster_dates import own_periods
from wfcast.sources.rasters import Raster
from wfcast.susceptibility.choice import SHARE_OF, Choice
from wfcast.susceptibility.predictors import MAX_LEVELS
from wfcast.susceptibility.seasons import Season
from wfcast.susceptibility.sites import Sites

log = logging.getLogger(__name__)

# Slope and shares of classes are worked out on at most this many parts along a cell's side.
MOST_PARTS = 16

Columns = dict[str, np.ndarray | pd.Series]


def any_layer(name: str) -> Layer:
    return CATALOGUE.get(name) or Layer(name, name, "unknown", (-HUGE, HUGE))


def mean_of(planes: Iterable[np.ndarray]) -> np.ndarray:
    """Each cell's mean over the planes that know it."""
    total, count = np.zeros(()), np.zeros(())
    for plane in planes:
        total, count = total + np.nan_to_num(plane), count + np.isfinite(plane)
    return total / np.where(count > 0, count, np.nan)


@dataclass(frozen=True)
class RasterLayer:
    """One quantity, from rasters that are its tiles or its dates."""

    layer: Layer
    rasters: Sequence[Raster]
    class_names: Mapping[float, str] = field(default_factory=dict)

    def predictors(self, sites: Sites, season: Season, choice: Choice) -> Columns:
        name = self.layer.name
        steps = _in_season(self._near(sites.grid), self.layer, season)
        if not steps:
            choice.leave_out(name, f"it holds nothing for {season} (see --season)", logging.WARNING)
            return {}
        codes = self._classes(steps, sites.grid, choice)
        if not codes:
            return {name: self._mean(steps, sites)}
        classes = pd.Series([self.class_names.get(code, f"{code:.10g}").lower() for code in codes], codes)
        if sites.points:
            found = (sites.at_points(partial(raster.read, step), raster.grid)[0] for raster, step in steps)
            return {name: pd.DataFrame(found).bfill().iloc[0].map(classes).astype(str)}
        shares = mean_of(sites.in_cells(_shares(raster, step, codes, sites.grid)) for raster, step in steps)
        return {
            f"{name}{SHARE_OF}{label}": shares[classes == label].sum(axis=0) for label in classes.unique()
        }

    def slope(self, sites: Sites) -> np.ndarray:
        """Of elevation. A cell has the mean of the slopes within it, which the slope of cell means would flatten."""
        near = self._near(sites.grid)
        fine = _finer(near[0], sites.grid)

        def read(rows: slice, cols: slice) -> np.ndarray:
            padded = window(fine, rows.start - 1, cols.start - 1, *np.add(fine[rows, cols].shape.yx, 2))
            elevation = mean_of(layer_on(padded, raster, self.layer, None, Survey()) for raster in near)
            return slope(elevation[0], cell_size(fine))[1:-1, 1:-1]

        return (
            sites.at_points(read, fine) if sites.points else sites.in_cells(resample(read, fine, sites.grid))
        )[0]

    def _near(self, grid: GeoBox) -> list[Raster]:
        if near := [raster for raster in self.rasters if source_window(raster.grid, grid)]:
            return near
        raise WfcastError(f"{self.rasters[0].name} lies outside the study area. Check its coordinate system.")

    def _mean(self, steps: Sequence[tuple[Raster, int]], sites: Sites) -> np.ndarray:
        layer = replace(self.layer, kind=Kind.CONTINUOUS) if self.layer.kind == Kind.CATEGORY else self.layer
        survey = Survey()

        def values(raster: Raster, step: int) -> np.ndarray:
            on = partial(layer_on, raster=raster, layer=layer, unit=None, survey=survey, step=step)
            if sites.points:
                return sites.at_points(
                    lambda rows, cols: on(raster.grid[rows, cols]), raster.grid, 1 + layer.is_direction
                )
            return sites.in_cells(on(sites.grid))

        mean = mean_of(values(raster, step) for raster, step in steps)
        for reason, count in (+survey.dropped).items():
            log.warning(f"{count:,} cells of {layer.name} count as missing: {reason}.")
        return to_bearing(*mean) if layer.is_direction else mean[0]

    def _classes(self, steps: Sequence[tuple[Raster, int]], grid: GeoBox, choice: Choice) -> list[float]:
        """The codes that occur, if the layer is one of classes. Unless told, a few whole numbers mean that it is."""
        told = choice.says_category(self.layer.name)
        if told is None and self.layer.name in CATALOGUE:
            told = self.layer.kind == Kind.CATEGORY
        if told is False:
            return []
        codes = np.empty(0)
        for raster, step in steps:
            rows, cols = source_window(raster.grid, grid) or (slice(0, 0),) * 2
            for down, across in chunk_slices(raster.grid[rows, cols].shape.yx, SOURCE_SIDE):
                values = raster.read(step, _within(rows, down), _within(cols, across))
                codes = np.union1d(codes, np.unique(values[np.isfinite(values)]))
                if len(codes) > MAX_LEVELS or (not told and (codes % 1).any()):
                    if told:
                        raise WfcastError(f"{raster.name} has over {MAX_LEVELS} classes. Group them first.")
                    return []
        if not told and set(codes) <= {0, 1}:
            return []  # the mean of a mask is already a share
        if not told:
            name = self.layer.name
            log.info(f"{name} is read as {len(codes)} classes; --numeric {name} averages it.")
        return codes.tolist()


def _within(outer: slice, inner: slice) -> slice:
    return slice(outer.start + inner.start, outer.start + inner.stop)


def _in_season(rasters: list[Raster], layer: Layer, season: Season) -> list[tuple[Raster, int]]:
    """The steps to average. Tiles, and values that come once a year, have no season."""
    steps = [
        (raster, step)
        for raster in rasters
        for step in range(1 if raster.times is None else len(raster.times))
    ]
    days = [day for raster in rasters for day in _days(raster)]
    unchanging = layer.name in CATALOGUE and layer.cadence is None and len(steps) == len(rasters)
    if unchanging or len(days) < len(steps) or np.diff(np.unique(days)).min(initial=365) > 360:
        return steps
    return [steps[at] for at in season.choose(layer.name, days)]


def _days(raster: Raster) -> list[int]:
    if raster.times is None:
        return [days.start for days in own_periods(raster)]
    return raster.times.astype("datetime64[D]").astype(int).tolist()


def _finer(raster: Raster, grid: GeoBox, oversampling: int = 1) -> GeoBox:
    """The grid with its cells split into parts about as fine as the raster's."""
    parts = int(np.clip(round(oversampling * fineness(raster.grid, grid)), 1, MOST_PARTS))
    return GeoBox((grid.height * parts, grid.width * parts), grid.affine @ Affine.scale(1 / parts), grid.crs)


def _shares(raster: Raster, step: int, classes: Sequence[float], grid: GeoBox) -> np.ndarray:
    """The percentage of each cell's known area in each class, as (class, row, column)."""
    fine = _finer(raster, grid, oversampling=4)
    parts = fine.width // grid.width
    shares = np.empty((len(classes), *grid.shape.yx), np.float32)
    for rows, cols in chunk_slices(grid.shape.yx, SOURCE_SIDE // parts):
        height, width = grid[rows, cols].shape.yx
        piece = window(fine, rows.start * parts, cols.start * parts, height * parts, width * parts)
        codes = resample(partial(raster.read, step), raster.grid, piece, categories=True)
        by_cell = codes.reshape(height, parts, width, parts).swapaxes(1, 2).reshape(height, width, -1)
        counts = np.array([np.count_nonzero(by_cell == np.float32(code), axis=2) for code in classes])
        shares[:, rows, cols] = 100 * counts / np.where(counts.any(axis=0), counts.sum(axis=0), np.nan)
    return shares
