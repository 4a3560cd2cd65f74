"""A workspace's forecast as a subject: the tiles that `predict` runs, cut down to the cells in question."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from odc.geo.geobox import GeoBox
from scipy.ndimage import maximum_filter

from wfcast.attribution.areas import Chooser
from wfcast.attribution.groups import group_names, recipe_grouping
from wfcast.attribution.scene import Scene
from wfcast.attribution.staging import stage
from wfcast.attribution.subject import Subject
from wfcast.features.fire import HISTORY_DAYS, RECENT_DAYS, days_before
from wfcast.features.recipe import Evidence, build_inputs
from wfcast.forecast.inference import Model
from wfcast.forecast.planning import ChunkForecast, Plan, known_cells
from wfcast.forecast.tiling import side_step
from wfcast.geo.cells import region_cells
from wfcast.geo.grids import window
from wfcast.models.forecaster import within_reach
from wfcast.models.windows import Windowed

# References are drawn from a lattice of about this many places along the grid's longer side.
PLACES_ALONG = 500
# The longest side of a tile, which bounds what gradients keep in memory. A windowed network keeps far more.
LARGEST_TILE, LARGEST_WINDOWED_TILE = 128, 96


@dataclass(frozen=True)
class Tile:
    member: int
    corner: tuple[int, int]
    model: Model
    evidence: Evidence
    issue: int
    lead: int
    # With its halo.
    grid: GeoBox
    groups: tuple[str, ...]
    # The cells that this tile answers for, and those of them that are asked about. Neither has the halo.
    owned: np.ndarray
    counted: np.ndarray
    # Inputs at other places and times, as (draw, channel), for expected gradients.
    elsewhere: np.ndarray | None = None

    @property
    def background(self) -> float:
        return self.model.background(self.evidence.fires.sensor, self.lead)

    @property
    def baseline(self) -> float:
        return self.background * int(self.counted.sum())

    def ready(self) -> "Tile":
        return replace(self, evidence=self.evidence.cut(self.issue, self.grid))

    def scene(self) -> Scene:
        planes = build_inputs(self.model.card.recipe, self.evidence, self.issue, self.grid)
        counted, owned = (np.pad(mask, self.model.forecaster.halo) for mask in (self.counted, self.owned))
        scene = stage(
            self.model, planes, self.lead, self.groups, counted, owned, self.background, self.elsewhere
        )
        return replace(scene, margin=self.model.forecaster.halo)


def forecast_subject(
    plan: Plan, date: int, chosen: Chooser, surroundings: int = 0, elsewhere: Sequence[np.ndarray | None] = ()
) -> Subject:
    """The chosen cells that have a forecast. Tiles also take in `surroundings` cells around them."""
    workspace, issue = plan.workspace, plan.issue(date)
    groupings = [recipe_grouping(model.card.recipe) for model in plan.models]

    def counted(grid: GeoBox) -> np.ndarray:
        if not (asked := chosen(grid)).any():
            return asked
        return asked & known_cells(plan.evidence, issue, workspace.forecast_area, grid)

    networks = [model.forecaster.network for model in plan.models]
    subject = Subject(workspace.grid, group_names(groupings), groupings, networks, counted)
    subject.on_cpu = plan.models[0].forecaster.background.device.type == "cpu"
    for (rows, cols), task in zip(plan.chunks, plan.tasks(date, workspace.forecast_area), strict=True):
        asked = counted(task.grid)
        wanted = asked
        if surroundings:
            wanted = maximum_filter(counted(task.grid.pad(surroundings)), 2 * surroundings + 1)
            wanted = wanted[surroundings:-surroundings, surroundings:-surroundings]
        subject.cells += (cells := int(np.count_nonzero(asked)))
        for member, model in enumerate(plan.models if wanted.any() else ()):
            tiles = list(_tiles(task, member, (rows.start, cols.start), subject.groups, asked, wanted))
            tiles.sort(key=lambda tile: -tile.owned.size)  # so that the cores finish together
            untouched = cells - sum(np.count_nonzero(tile.counted) for tile in tiles)
            subject.beyond += float(subject.share * model.background(plan.sensor, plan.lead) * untouched)
            subject.pieces += (
                [replace(tile, elsewhere=elsewhere[member]) for tile in tiles] if elsewhere else tiles
            )
    return subject


def _tiles(
    task: ChunkForecast,
    member: int,
    origin: tuple[int, int],
    groups: tuple[str, ...],
    asked: np.ndarray,
    wanted: np.ndarray,
) -> Iterator[Tile]:
    model, left = task.models[member], wanted.copy()
    reach, halo, stride = model.forecaster.reach, model.forecaster.halo, model.forecaster.network.stride
    recent = task.evidence.fires.detections.during(days_before(task.issue, RECENT_DAYS))
    largest = LARGEST_WINDOWED_TILE if isinstance(model.forecaster.network, Windowed) else LARGEST_TILE
    tiler = replace(model, largest_tile=min(largest, model.largest_tile))
    for box in tiler.tiles(task.evidence, task.issue, task.grid):
        cells = np.s_[box.row : box.row + box.height, box.col : box.col + box.width]
        if not left[cells].any():
            continue
        fire = torch.from_numpy(recent.presence(window(task.grid, *box).pad(reach)))
        near = within_reach(fire, reach).numpy()[reach:-reach, reach:-reach]
        # A box may hang over the chunk's edge, and overlap an earlier one.
        overhang = [(0, side - inside) for side, inside in zip(box[2:], left[cells].shape, strict=True)]
        owned = near & np.pad(left[cells], overhang)
        counted = owned & np.pad(asked[cells], overhang)
        left[cells] = False
        if owned.any():
            rows, cols = (_extent(owned.any(axis=other), stride) for other in (1, 0))
            row, col, owned = box.row + rows.start, box.col + cols.start, owned[rows, cols]
            corner = origin[0] + row - halo, origin[1] + col - halo
            grid = window(task.grid, row, col, *owned.shape).pad(halo)
            yield Tile(
                member,
                corner,
                model,
                task.evidence,
                task.issue,
                task.lead,
                grid,
                groups,
                owned,
                counted[rows, cols],
            )


def _extent(used: np.ndarray, stride: int) -> slice:
    """Sides come in few lengths, because torch compiles and keeps convolutions for every shape that it meets."""
    first, last = np.flatnonzero(used)[[0, -1]].tolist()
    start = first // stride * stride
    step = side_step(stride)
    length = ((last - start) // step + 1) * step
    start = min(start, len(used) - length)
    return slice(start, start + length)


def draw_elsewhere(plan: Plan, date: int, draws: int, seed: int) -> list[np.ndarray | None]:
    """For each model with layers, its inputs at random cells of the region on random days of the last 30."""
    rng, grid = np.random.default_rng(seed), plan.workspace.grid
    step = max(max(grid.shape.yx) // PLACES_ALONG, 1)
    places = np.argwhere(region_cells(plan.workspace.forecast_area, grid.zoom_out(step))) * step + step // 2
    cells = [window(grid, row, col, 1, 1) for row, col in rng.choice(places, draws).tolist()]
    days = (plan.issue(date) - rng.integers(HISTORY_DAYS, size=draws)).tolist()
    return [
        np.array([build_inputs(recipe, plan.evidence, *at).ravel() for at in zip(days, cells, strict=True)])
        if recipe.layers
        else None
        for recipe in (model.card.recipe for model in plan.models)
    ]
