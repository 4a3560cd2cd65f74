"""A seeded landscape on which fire spreads downwind and upslope. It proves mechanics, never skill."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from odc.geo.geobox import GeoBox
from scipy.ndimage import gaussian_filter

from wfcast.cube.catalogue import CATALOGUE
from wfcast.cube.coverage import Span, Status
from wfcast.cube.layers import add_piece, keep_pieces, storage_grid
from wfcast.cube.screening import add_fires
from wfcast.cube.sensors import VIIRS
from wfcast.cube.workspace import DEFAULT_CELL_METRES, MANIFEST, SIMULATION, Workspace
from wfcast.days import day_number
from wfcast.errors import WfcastError
from wfcast.geo.cells import cells_inside, lonlat_at
from wfcast.geo.grids import cell_size, footprint, region_grid
from wfcast.geo.regions import Region

FIRST_DAY = day_number("2024-06-01")
# In the open Pacific, so that nobody mistakes it for a real place.
CENTRE, RADIUS_DEGREES = (-140.0, 30.0), 1.3
SATELLITE, PASS_MINUTES, DETECTED_SHARE = "NOAA-20", (650, 1365), 0.7

STEPS_PER_DAY = 4
IGNITIONS_PER_DAY = 2.5
# The chance of reaching a neighbour in one step, in still air on flat ground, and what scales it.
SPREAD, PER_WIND_MPS, PER_SLOPE = 0.075, 0.24, 9.0
# The chance, in each step, that a cell burns out, and that crews hold a whole neighbourhood.
BURNS_OUT, CONTAINED = 0.22, 0.035


def simulate(path: Path, seed: int = 0, days: int = 90) -> Workspace:
    """Make a workspace with VIIRS-like detections, terrain, tree cover and wind."""
    if (path / MANIFEST).exists():
        raise WfcastError(f"There is a workspace at {path} already. Simulate into a new folder.")
    rng, period = np.random.default_rng(seed), range(FIRST_DAY, FIRST_DAY + days)
    region = Region.exact("Simulated Island", _coastline(rng))
    workspace = Workspace(path, region, region_grid(region, DEFAULT_CELL_METRES), SIMULATION)
    grid = workspace.grid
    land = cells_inside(workspace.outline, grid)
    elevation = np.clip(900 + 450 * _field(rng, grid, 7), 0, None) * land
    tree_cover = np.clip(60 + 25 * _field(rng, grid, 4), 0, 100) * land
    # Wind turns slowly, so that an observation some days old still says something.
    wind_from, wind_speed = np.cumsum(rng.normal(0, 0.22, days)), np.clip(rng.normal(5, 1, days), 1, None)

    # People start most fires, and live in a few places.
    ignition = land * np.exp(1.5 * _field(rng, grid, 14))
    burning = _burn(rng, elevation / cell_size(grid), tree_cover / 60, ignition, wind_from, wind_speed)
    records = pd.concat([_detect(rng, grid, day, fire) for day, fire in zip(period, burning, strict=True)])
    add_fires(
        workspace, records, [Span(VIIRS, SATELLITE, period, footprint(grid), Status.COMPLETE, SIMULATION)]
    )

    coarse, daily = storage_grid(grid, 64_000), [range(day, day + 1) for day in period]
    evenly = np.ones((1, *coarse.shape.yx), np.float32)
    components = np.array([np.sin(wind_from), np.cos(wind_from)]).T[:, :, None, None]
    pieces = [
        add_piece(workspace, CATALOGUE[name], cells, periods, steps, SIMULATION)
        for name, cells, periods, steps in (
            ("elevation", grid, [], [elevation[None]]),
            ("tree_cover", grid, [], [tree_cover[None]]),
            ("wind_speed", coarse, daily, [speed * evenly for speed in wind_speed]),
            ("wind_direction", coarse, daily, list(components * evenly)),
        )
    ]
    keep_pieces(workspace, pieces)
    return workspace


def _coastline(rng: np.random.Generator) -> shapely.Geometry:
    angle = np.linspace(0, 2 * np.pi, 180, endpoint=False)
    bays = sum(0.22 / order * np.cos(order * angle + rng.uniform(0, 2 * np.pi)) for order in range(2, 12))
    radius = RADIUS_DEGREES * (1 + bays)
    return shapely.Polygon(np.column_stack([radius * np.cos(angle), 0.8 * radius * np.sin(angle)]) + CENTRE)


def _field(rng: np.random.Generator, grid: GeoBox, cells: float) -> np.ndarray:
    """Smooth noise with a spread of 1."""
    field = gaussian_filter(rng.normal(size=grid.shape.yx), cells)
    return field / field.std()


def _burn(
    rng: np.random.Generator,
    height: np.ndarray,
    fuel: np.ndarray,
    ignition: np.ndarray,
    wind_from: np.ndarray,
    wind_speed: np.ndarray,
) -> Iterator[list[np.ndarray]]:
    """For each day, the flat indices of the cells alight at each step. `height` is in cell widths."""
    width = height.shape[1]
    down, right = np.array([step for step in product((-1, 0, 1), repeat=2) if any(step)]).T
    distance = np.hypot(down, right)
    height, fuel, likelihood = height.ravel(), fuel.ravel().copy(), np.cumsum(ignition) / ignition.sum()
    alight = np.empty(0, np.intp)
    for bearing, speed in zip(wind_from, wind_speed, strict=True):
        tailwind = speed * (down * np.cos(bearing) - right * np.sin(bearing)) / distance
        steps = []
        for _ in range(STEPS_PER_DAY):
            neighbours = alight[:, None] + down * width + right
            slope = (height[neighbours] - height[alight, None]) / distance
            chance = (
                SPREAD * fuel[neighbours] * np.exp(PER_WIND_MPS * tailwind + PER_SLOPE * slope) / distance
            )
            started = np.searchsorted(likelihood, rng.random(rng.poisson(IGNITIONS_PER_DAY / STEPS_PER_DAY)))
            caught = np.unique(
                np.r_[neighbours[rng.random(chance.shape) < chance], started[fuel[started] > 0]]
            )
            fuel[caught] = 0
            alight = np.r_[alight[rng.random(len(alight)) > BURNS_OUT], caught]
            districts, district = np.unique(
                alight // width // 32 * width + alight % width // 32, return_inverse=True
            )
            alight = alight[(rng.random(len(districts)) > CONTAINED)[district]]
            steps.append(alight)
        yield steps


def _detect(rng: np.random.Generator, grid: GeoBox, day: int, steps: list[np.ndarray]) -> pd.DataFrame:
    """What a satellite's two passes see of a day's fire."""
    seen = [steps[minute * STEPS_PER_DAY // 1440] for minute in PASS_MINUTES]
    minutes, cells = np.repeat(PASS_MINUTES, list(map(len, seen))), np.concatenate(seen)
    pixels = rng.binomial(2, DETECTED_SHARE, len(cells))
    rows, cols = np.divmod(np.repeat(cells, pixels), grid.width) + rng.uniform(0.05, 0.95, (2, pixels.sum()))
    lon, lat = lonlat_at(cols, rows, grid)
    return pd.DataFrame(
        {
            "day": day,
            "minute": np.repeat(minutes, pixels),
            "lon": lon,
            "lat": lat,
            "frp": rng.lognormal(1.8, 1, len(lon)),
        }
    ).assign(
        sensor=VIIRS,
        satellite=SATELLITE,
        footprint=0.17,
        provisional=False,
        flagged=False,
        twin=0,
        perimeter=None,
    )
