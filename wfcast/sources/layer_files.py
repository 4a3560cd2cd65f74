"""Raster files as layers: in the catalogue's unit, checked, dated, and in the workspace's CRS."""

import calendar
import re
from collections import Counter
from datetime import date
from functools import partial

import numpy as np
from odc.geo.geobox import GeoBox

from wfcast.cube.catalogue import Kind, Layer
from wfcast.cube.layers import add_piece, keep_pieces, storage_grid
from wfcast.cube.units import CONVERSIONS, SAME, conversion, unit_choices
from wfcast.cube.workspace import Workspace
from wfcast.days import Limits, day_number
from wfcast.errors import WfcastError
from wfcast.geo.bearings import to_components
from wfcast.geo.grids import cell_size
from wfcast.geo.resampling import fineness, resample, source_window
from wfcast.sources.rasters import Raster

# Beyond this share of impossible values, the unit is wrong and not just some cells.
MOST_IMPOSSIBLE = 0.05
NDVI_SCALE = 10_000


def add_rasters(
    workspace: Workspace, rasters: list[Raster], layer: Layer, unit: str | None, limits: Limits
) -> tuple[int, Counter[str]]:
    """Store all the rasters or none. Return how many steps were new, and the cells dropped by reason."""
    dropped: Counter[str] = Counter()
    pieces = []
    for raster in rasters:
        if source_window(raster.grid, workspace.grid) is None:
            raise WfcastError(
                f"{raster.name} lies outside {workspace.region.name}. Check --region and --crs."
            )
        periods = _periods(raster, layer, limits)
        grid = storage_grid(workspace.grid, cell_size(workspace.grid) / fineness(raster.grid, workspace.grid))
        steps = (layer_on(grid, raster, layer, unit, dropped, step) for step in periods or [0])
        pieces.append(add_piece(workspace, layer, grid, list(periods.values()), steps, raster.name))
    return sum(max(len(piece.periods), 1) for piece in keep_pieces(workspace, pieces)), +dropped


def layer_on(
    grid: GeoBox, raster: Raster, layer: Layer, unit: str | None, dropped: Counter[str], step: int = 0
) -> np.ndarray:
    """One step as (component, row, column) on `grid`. Impossible cells become NaN and are counted."""
    read = partial(_checked, raster, layer, unit, dropped, step)
    return resample(read, raster.grid, grid, 1 + layer.is_direction, layer.kind == Kind.CATEGORY)


def _checked(
    raster: Raster, layer: Layer, unit: str | None, dropped: Counter[str], step: int, rows: slice, cols: slice
) -> np.ndarray:
    stored = raster.read(step, rows, cols)
    scale, offset = conversion(unit or raster.unit, layer)
    if (
        layer.name == "ndvi"
        and np.count_nonzero(np.abs(stored) > 300) > np.count_nonzero(np.abs(stored) <= 1) / 100
    ):
        scale = 1 / NDVI_SCALE  # no other scaling of NDVI reaches these values
    values = stored if (scale, offset) == SAME else stored * scale + offset

    low, high = layer.valid
    impossible = (values < low) | (values > high)
    # One value repeated is a fill that the file did not declare; many different ones mean a wrong unit.
    varied = impossible.any() and np.ptp(values[impossible]) > 0
    if (varied and impossible.sum() > MOST_IMPOSSIBLE * np.isfinite(values).sum()) or impossible.all():
        remedy = f"Give {unit_choices(layer)}" if layer.unit in CONVERSIONS else "Rescale it"
        raise WfcastError(
            f"{raster.name} holds values from {np.nanmin(stored):g} to {np.nanmax(stored):g}, but {layer.name} "
            f"lies between {low:g} and {high:g} {layer.unit}. {remedy}, or check --layer and --variable."
        )
    dropped[f"outside {low:g}..{high:g} {layer.unit}"] += int(impossible.sum())
    values = np.where(impossible, np.nan, values)
    if layer.widest_gap:
        values = _without_detached(values, layer, dropped)
    if layer.is_direction:
        return to_components(values)
    return values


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


def _periods(raster: Raster, layer: Layer, limits: Limits) -> dict[int, range]:
    """The days that each wanted step stands for; none for a layer that does not change."""
    single = raster.times is None or len(raster.times) == 1
    if single and limits.days:
        return {0: limits.days}
    if single and layer.cadence is None:
        return {}
    spans = (
        [_period_in_name(raster.name, layer)] if raster.times is None else _periods_of_steps(raster, layer)
    )
    wanted = {step: days for step, days in enumerate(spans) if limits.admit(days[0], days[-1])}
    if not wanted:
        raise WfcastError(f"{raster.name} holds nothing between --start and --end.")
    return wanted


def _periods_of_steps(raster: Raster, layer: Layer) -> list[range]:
    assert raster.times is not None
    starts = raster.times.astype("datetime64[D]").astype(int)
    if len(np.unique(starts)) < len(starts):
        raise WfcastError(f"{raster.name} has several steps a day. Reduce it to daily values first.")
    months = raster.times.astype("datetime64[M]")
    spacing = int(np.median(np.diff(starts))) if len(starts) > 1 else layer.cadence or 1
    if raster.time_bounds is not None:
        starts, stops = raster.time_bounds.astype("datetime64[D]").astype(int).T
    elif 28 <= spacing <= 31:
        starts, stops = ((months + later).astype("datetime64[D]").astype(int) for later in (0, 1))
    else:
        # A composite may take in more days than lie between two of them, and counts only once it has ended.
        stops = starts + (1 if spacing == 1 else max(spacing, layer.cadence or 1))
    return [
        range(start, max(stop, start + 1))
        for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)
    ]


def _period_in_name(name: str, layer: Layer) -> range:
    found = re.findall(
        r"(?<!\d)((?:19|20)\d\d)[-_.]?(0[1-9]|1[0-2])(?:[-_.]?(0[1-9]|[12]\d|3[01]))?(?!\d)", name
    )
    if len(found) == 1:
        year, month, day = (int(part or 0) for part in found[0])
        days_in_month = calendar.monthrange(year, month)[1]
        if day <= days_in_month:
            first = day_number(date(year, month, day or 1))
            return range(first, first + (layer.cadence or 1 if day else days_in_month))
    raise WfcastError(f"{name} does not say which days its {layer.name} is for. Give --start and --end.")
