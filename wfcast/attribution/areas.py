"""Which part of a forecast is asked about: the region, one fire, a place or the polygons of a file."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from wfcast.errors import WfcastError
from wfcast.forecast.fires import Fires
from wfcast.forecast.planning import Plan
from wfcast.geo.cells import apply, cells_holding, cells_inside, locate, to_grid_crs
from wfcast.geo.distances import describe_distance, to_metres
from wfcast.geo.grids import cell_size, project_onto, window
from wfcast.geo.places import Place
from wfcast.geo.regions import resolve_region
from wfcast.geo.shapes import Bounds

# In cells. A point this near a recent detection is at its fire, and detections twice as far apart are one fire.
AT_FIRE = 4
PLACE_RADIUS = 5


# Which cells of a part of the workspace's grid are asked about.
Chooser = Callable[[GeoBox], np.ndarray]


@dataclass(frozen=True)
class Area:
    name: str
    chosen: Chooser
    # In the grid's coordinates.
    bounds: Bounds
    # For the name of the default folder.
    slug: str = ""

    @classmethod
    def inside(cls, name: str, shape: shapely.Geometry, slug: str = "") -> "Area":
        return cls(name, partial(cells_inside, shape), shape.bounds, slug)


def whole_region(plan: Plan) -> Area:
    return Area.inside(plan.workspace.region.name, plan.workspace.forecast_area)


def outlined(plan: Plan, path: Path) -> Area:
    """The cells whose centre is in a polygon. One that is smaller than a cell stands for the cell it is in."""
    workspace = plan.workspace
    if not path.is_file():
        raise WfcastError(f"There is no file at {path}. --area takes a vector file of polygons.")
    shape = project_onto(resolve_region(path.resolve()).outline, workspace.grid)
    if not shape.intersects(workspace.forecast_area):
        raise WfcastError(f"{path.name} lies outside {workspace.region.name}, where there is no forecast.")
    parts = shapely.get_parts(shape)
    small = parts[shapely.area(parts) < cell_size(workspace.grid) ** 2]
    x, y = shapely.get_coordinates(shapely.point_on_surface(small)).T
    bounds = (shape & workspace.forecast_area).bounds
    return Area(
        path.stem, lambda grid: cells_inside(shape, grid) | cells_holding(x, y, grid), bounds, path.stem
    )


def around(plan: Plan, date: int, at: Place, radius: str | None) -> Area:
    """The fire at a point. Where there is none, or with a `radius`, a disc around the point's cell."""
    workspace, place = plan.workspace, "{:.8g},{:.8g}".format(*at)
    x, y = to_grid_crs(np.array(at[:1]), np.array(at[1:]), workspace.grid)
    if not shapely.intersects_xy(workspace.forecast_area, x, y).all():
        raise WfcastError(
            f"{place} lies outside {workspace.region.name}, where there is no forecast. Longitude comes first."
        )
    row, col = (int(index[0]) for index in locate(x, y, workspace.grid)[:2])
    cell = window(workspace.grid, row, col, 1, 1)
    if radius is None and (fire := _fire_at(plan, date, row, col)):
        x, y = fire
        return Area(
            f"the fire at {place}", partial(cells_holding, x, y), (x.min(), y.min(), x.max(), y.max()), place
        )
    metres = PLACE_RADIUS * cell_size(cell) if radius is None else to_metres(radius)
    # A hair wider, so that centres at exactly this distance are inside the polygon.
    disc = shapely.Point(cell.affine @ (0.5, 0.5)).buffer(metres * 1.0001, quad_segs=64)
    return Area.inside(f"{describe_distance(metres)} around {place}", disc, f"{place}-{metres:g}m")


def _fire_at(plan: Plan, date: int, row: int, col: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The centres of the cells within the model's reach of the fire here, and nearer to it than to another."""
    fires, reach = Fires.before(plan, date, 2 * AT_FIRE), max(model.card.reach for model in plan.models)
    (distance,), (number,) = fires.nearest(np.array([[row, col]]))
    if distance > AT_FIRE:
        return None
    burning = fires.cells[fires.number == number]
    corner = burning.min(axis=0) - reach
    cells = np.argwhere(np.ones(burning.max(axis=0) + reach + 1 - corner, bool)) + corner
    distance, nearest = fires.nearest(cells)
    rows, cols = cells[(nearest == number) & (distance <= reach)].T
    return apply(plan.workspace.grid.affine, cols + 0.5, rows + 0.5)
