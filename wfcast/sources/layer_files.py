"""Raster files as layers: in the catalogue's unit, checked, dated, and in the workspace's CRS."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from odc.geo.geobox import GeoBox

from wfcast.cube.catalogue import CATALOGUE, Kind, Layer
from wfcast.cube.layers import add_piece, keep_pieces, storage_grid
from wfcast.cube.units import CONVERSIONS, SAME, conversion, unit_choices
from wfcast.cube.workspace import Workspace
from wfcast.days import Limits, describe_runs
from wfcast.errors import WfcastError
from wfcast.geo.bearings import to_components
from wfcast.geo.grids import cell_size
from wfcast.geo.resampling import fineness, resample, source_window
from wfcast.sources.raster_dates import own_periods
from wfcast.sources.rasters import Raster

log = logging.getLogger(__name__)

# Beyond this share of impossible values, the unit is wrong and not just some cells.
MOST_IMPOSSIBLE = 0.05
NDVI_SCALE = 10_000
# Tenths of a metre in 16 bits wrap round here, which lifts the ground within this depth of sea level.
OVERFLOW, BELOW_SEA = 6553.6, 100


@dataclass
class Survey:
    """What reading a layer came upon: the cells dropped by reason, and the ends of the values kept."""

    dropped: Counter[str] = field(default_factory=Counter)
    low: float = np.nan
    high: float = np.nan


def add_rasters(
    workspace: Workspace, rasters: list[Raster], layer: Layer, unit: str | None, limits: Limits
) -> tuple[int, Counter[str]]:
    """Store all the rasters or none. Return how many steps were new, and the cells dropped by reason."""
    survey, pieces = Survey(), []
    for raster, periods in _dated(rasters, layer, limits):
        if source_window(raster.grid, workspace.grid) is None:
            raise WfcastError(
                f"{raster.name} lies outside {workspace.region.name}. Check --region and --crs."
            )
        grid = storage_grid(workspace.grid, cell_size(workspace.grid) / fineness(raster.grid, workspace.grid))
        steps = (layer_on(grid, raster, layer, unit, survey, step) for step in periods or [0])
        pieces.append(add_piece(workspace, layer, grid, list(periods.values()), steps, raster.name))
    if np.isnan(survey.low) and +survey.dropped:
        raise WfcastError(
            f"{rasters[0].name} has no possible value of {layer.name} in {workspace.region.name}. {_remedy(layer)}"
        )
    days = describe_runs(
        day for piece in pieces for first, last in piece.periods for day in range(first, last + 1)
    )
    # Feet read as metres, or a date misread, pass every check; the user can see them.
    ends = f"{survey.low:,.5g} to {survey.high:,.5g}" + f" {layer.unit}" * (layer.unit in CONVERSIONS)
    held = "has no known value" if np.isnan(survey.low) else f"runs from {ends}"
    log.info(f"{layer.name} {held}, " + (f"for {days}." if days else "and does not change with time."))
    return sum(max(len(piece.periods), 1) for piece in keep_pieces(workspace, pieces)), +survey.dropped


def layer_on(
    grid: GeoBox, raster: Raster, layer: Layer, unit: str | None, survey: Survey, step: int = 0
) -> np.ndarray:
    """One step as (component, row, column) on `grid`. Impossible cells become NaN and are counted."""
    read = partial(_checked, raster, layer, unit, survey, step)
    return resample(read, raster.grid, grid, 1 + layer.is_direction, layer.kind == Kind.CATEGORY)


def _checked(
    raster: Raster, layer: Layer, unit: str | None, survey: Survey, step: int, rows: slice, cols: slice
) -> np.ndarray:
    stored = raster.read(step, rows, cols)
    scale, offset = conversion(unit or raster.unit, layer)
    # No other scaling of NDVI reaches such values.
    if layer.name == "ndvi" and np.count_nonzero(stored > 300) > np.count_nonzero(
        (stored > 0) & (stored < 1)
    ):
        scale = 1 / NDVI_SCALE
    values, impossible = possible(stored, scale, offset, layer, raster.name)
    survey.dropped[f"outside {layer.valid[0]:g}..{layer.valid[1]:g} {layer.unit}"] += impossible
    if layer.widest_gap:
        values = _without_detached(values, layer, survey.dropped)
        _refuse_if_overflowed(values, raster.name)
    survey.low = np.fmin.reduce(values, None, initial=survey.low)
    survey.high = np.fmax.reduce(values, None, initial=survey.high)
    return to_components(values) if layer.is_direction else values


def possible(
    stored: np.ndarray, scale: float, offset: float, layer: Layer, file: str
) -> tuple[np.ndarray, int]:
    """The values in the layer's unit, with NaN for the impossible ones, and how many those were."""
    values, (low, high) = stored if (scale, offset) == SAME else stored * scale + offset, layer.valid
    impossible = (values < low) | (values > high)
    # One value repeated is a code for "missing"; many different ones mean a wrong unit.
    if impossible.sum() > MOST_IMPOSSIBLE * np.isfinite(values).sum() and np.ptp(values[impossible]) > 0:
        raise WfcastError(
            f"{file} holds values from {np.nanmin(stored):g} to {np.nanmax(stored):g}, but {layer.name} "
            f"lies between {low:g} and {high:g} {layer.unit}. {_remedy(layer)}"
        )
    return np.where(impossible, np.nan, values), int(impossible.sum())


def _remedy(layer: Layer) -> str:
    remedy = f"Give {unit_choices(layer)}" if layer.unit in CONVERSIONS else "Rescale it"
    return f"{remedy}, or check --layer and --variable."


def _refuse_if_overflowed(heights: np.ndarray, file: str) -> None:
    """Resampling smears such cells into their neighbours, so that no gap is left to tell them by."""
    if (heights > OVERFLOW - BELOW_SEA).any() and not (heights > OVERFLOW + 1).any():
        # No mountain has more ground on its top than on all of its upper slopes.
        top, slopes = (int(np.sum(heights > OVERFLOW - depth)) for depth in (BELOW_SEA, 10 * BELOW_SEA))
        if top > max(slopes - top, 2):
            raise WfcastError(
                f"{file} has a plateau just under {OVERFLOW:,} m. That is land below sea level after an overflow, "
                "since blended with its neighbours. Use the file as it was before resampling, or another."
            )


def _without_detached(values: np.ndarray, layer: Layer, dropped: Counter[str]) -> np.ndarray:
    """Drop a few values that float far above the rest, as land below sea level does after an overflow."""
    assert layer.widest_gap
    step = layer.widest_gap / 10
    levels = (
        np.flatnonzero(np.bincount(((values[np.isfinite(values)] - layer.valid[0]) / step).astype(int)))
        * step
    )
    gaps = np.flatnonzero(np.diff(levels) > layer.widest_gap)
    detached = values >= (layer.valid[0] + levels[gaps[0] + 1] if len(gaps) else np.inf)
    dropped[f"over {layer.widest_gap:g} {layer.unit} above all the others, a defect of the file"] += int(
        detached.sum()
    )
    return np.where(detached, np.nan, values)


def _dated(rasters: list[Raster], layer: Layer, limits: Limits) -> list[tuple[Raster, dict[int, range]]]:
    """The rasters that are wanted, each with the days of its wanted steps: none if the layer does not change."""
    own = [own_periods(raster, layer.cadence) for raster in rasters]
    # Files of different dates are a series, unless they could be tiles from different surveys.
    repeated = len({raster.grid for raster in rasters}) < len(rasters)
    changes = layer.cadence is not None or (layer.name not in CATALOGUE and repeated)
    series = any(len(periods) > 1 for periods in own) or (
        changes and all(own) and len({*map(tuple, own)}) > 1
    )
    if not series and limits.days and not repeated:
        return [(raster, {0: limits.days}) for raster in rasters]
    if not series and layer.cadence is None and not limits.days:
        return [(raster, {}) for raster in rasters]
    if undated := next((raster for raster, periods in zip(rasters, own, strict=True) if not periods), None):
        raise WfcastError(
            f"{undated.name} does not say which days its {layer.name} is for. Give it alone, with --start and --end."
        )
    wanted = [{step: days for step, days in enumerate(of) if limits.admit(days[0], days[-1])} for of in own]
    if not any(wanted):
        raise WfcastError(f"{rasters[0].name} holds nothing between --start and --end.")
    return [(raster, periods) for raster, periods in zip(rasters, wanted, strict=True) if periods]
