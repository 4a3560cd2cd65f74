"""Jobs that bring the catalogue's layers from Earth Engine."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from odc.geo.geobox import GeoBox

from wfcast.cube import seasonal
from wfcast.cube.assets import Asset, Extent, Form, Origin
from wfcast.cube.catalogue import Layer
from wfcast.cube.layers import add_piece, keep_fetched, storage_grid
from wfcast.cube.ledger import Ledger
from wfcast.cube.workspace import Workspace
from wfcast.days import today
from wfcast.geo.bearings import to_components
from wfcast.geo.grids import cell_size, lonlat_bounds
from wfcast.geo.regions import share_in_lower_48
from wfcast.sources.earthengine import listing
from wfcast.sources.earthengine.client import Account
from wfcast.sources.earthengine.listing import LONGEST_LAG_DAYS, Listing, Step
from wfcast.sources.earthengine.pixels import Read, steps_a_request
from wfcast.sources.plans import Delivery, Job, Want


@dataclass(frozen=True)
class Need:
    """A layer, and the origin that serves it."""

    layer: Layer
    origin: Origin
    is_driver: bool = False

    @property
    def item(self) -> str:
        return f"seasonal {self.layer.name}" if self.is_driver else self.layer.name


def needs_of(workspace: Workspace, want: Want) -> list[Need]:
    """For each layer the origin that covers the region best, followed by its forecast if days are recent."""

    @cache
    def share(extent: Extent) -> float:
        if extent == Extent.LOWER_48:
            return round(share_in_lower_48(workspace.region.outline), 2)
        _, south, _, north = lonlat_bounds(workspace.grid)
        return extent == Extent.WORLD or -56 <= south < north <= 60

    needs = []
    for layer in want.layers:
        usable = [origin for origin in layer.origins if share(origin.asset.extent)]
        if observed := [origin for origin in usable if origin.asset.form != Form.FORECAST]:
            needs.append(Need(layer, max(observed, key=lambda origin: share(origin.asset.extent))))
        if want.days.stop > today() - LONGEST_LAG_DAYS:
            needs += [Need(layer, origin) for origin in usable if origin.asset.form == Form.FORECAST]
    return needs + [Need(driver, driver.origins[0], is_driver=True) for driver in want.drivers]


def layer_jobs(
    workspace: Workspace, account: Account, needs: list[Need], images: Listing, days: range, ledger: Ledger
) -> Iterator[Job]:
    """Layers that lack the same steps of the same asset share their requests."""
    groups = defaultdict(list)
    for need, steps in _steps(needs, images, days):
        if missing := tuple(step for step in steps if ledger.stamp(need.item, step.first_day) != step.stamp):
            groups[need.origin.asset, need.is_driver, missing].append(need)
    for (asset, is_driver, missing), sharing in groups.items():
        grid = (
            seasonal.seasonal_grid(workspace) if is_driver else storage_grid(workspace.grid, 2 * asset.metres)
        )
        bands = tuple(dict.fromkeys(band for need in sharing for band in need.origin.bands))
        count = steps_a_request(asset, len(bands), len(missing[0].images), grid)
        for first in range(0, len(missing), count):
            read = Read(account, asset, bands, missing[first : first + count], _finer(grid, asset))
            yield Job(
                asset.name,
                read.requests,
                read.bytes,
                read.download,
                partial(_store, workspace, read, grid, sharing),
            )


def _finer(grid: GeoBox, asset: Asset) -> GeoBox:
    return grid.zoom_to((grid.height * asset.samples, grid.width * asset.samples))


def _steps(needs: list[Need], images: Listing, days: range) -> Iterator[tuple[Need, list[Step]]]:
    observed_until: dict[str, int] = {}
    for need in needs:
        asset = need.origin.asset
        if not asset.is_dated:
            yield need, [Step()]
        elif need.is_driver:
            yield need, listing.seasonal_steps(asset, images, seasonal.periods_within(days))
        elif asset.form == Form.FORECAST:
            first = max(days.start, today() - LONGEST_LAG_DAYS, observed_until.get(need.item, 0))
            yield need, listing.forecast_steps(asset, images, range(first, days.stop))
        else:
            steps = listing.series_steps(asset, images)
            ends = [step.period.stop for step in steps if step.period]
            observed_until[need.item] = max(ends, default=0)
            # The first wanted day takes the composite that ended before it.
            yield (
                need,
                [
                    step
                    for step, end in zip(steps, ends, strict=True)
                    if days.start + 1 - asset.days < end <= days.stop
                ],
            )


def _store(workspace: Workspace, read: Read, grid: GeoBox, needs: list[Need], packed: np.ndarray) -> Delivery:
    periods = [step.period for step in read.steps if step.period]
    is_forecast = read.asset.form == Form.FORECAST
    source = f"Earth Engine {read.asset.name}" + " (forecast)" * is_forecast
    pieces = []
    for need in needs:
        maps = (layer_values(need, read, packed, step) for step in range(len(read.steps)))
        if need.is_driver:
            for step, values in zip(read.steps, list(maps), strict=True):
                seasonal.keep_step(workspace, need.layer.name, step.period, values[0])
        else:
            piece = add_piece(workspace, need.layer, grid, periods, maps, source)
            pieces.append(replace(piece, forecast=is_forecast))
    keep_fetched(workspace, pieces)
    return Delivery({(need.item, step.first_day): step.stamp for need in needs for step in read.steps})


def layer_values(need: Need, read: Read, packed: np.ndarray, step: int) -> np.ndarray:
    """One step in the catalogue's unit, as (component, row, column)."""
    origin, samples = need.origin, read.asset.samples
    bands = [read.plane(packed, step, band) for band in origin.bands]
    values = origin.derive(*bands) if origin.derive else bands[0]
    if origin.spatial:
        values = origin.spatial(values, cell_size(read.grid))
    if samples > 1:
        values = values.reshape(-1, samples, read.grid.width // samples, samples).mean(axis=(1, 3))
    values = np.clip(values * origin.scale + origin.offset, *need.layer.valid, dtype=np.float32)
    if need.layer.is_direction:
        return to_components(values)
    return values[None]
