"""A workspace's forecast as a subject: the tiles that `predict` runs, cut down to the cells in question."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from odc.geo.geobox import GeoBox
from scipy.ndimage import maximum_filter

from wfcast.attribution.groups import OLDER, YESTERDAY, group_names, recipe_grouping
from wfcast.attribution.scene import Scene
from wfcast.attribution.subject import Subject, membership
from wfcast.features.fire import HISTORY_DAYS, RECENT_DAYS, days_before
from wfcast.features.recipe import Evidence, build_inputs
from wfcast.forecast.inference import Model
from wfcast.forecast.planning import ChunkForecast, Plan, region_cells
from wfcast.geo.grids import window
from wfcast.models.forecaster import RECENT_FIRE, within_reach

# The reach mask opens at any `recent_fire` above 0. This much opens it and is nothing to a network.
JUST_ABOVE_ZERO = 1e-20
# References are drawn from a lattice of about this many places along the grid's longer side.
PLACES_ALONG = 500

# Which cells of a part of the workspace's grid are asked about.
Chooser = Callable[[GeoBox], np.ndarray]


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
    def baseline(self) -> float:
        return self.model.background(self.evidence.fires.sensor, self.lead) * int(self.counted.sum())

    def ready(self) -> "Tile":
        return replace(self, evidence=self.evidence.cut(self.issue, self.grid))

    def scene(self) -> Scene:
        forecaster, recipe = self.model.forecaster, self.model.card.recipe
        put = partial(torch.as_tensor, device=forecaster.background.device)
        planes = build_inputs(recipe, self.evidence, self.issue, self.grid)
        inputs = put(planes).permute(1, 2, 0).contiguous()
        members = put(membership(recipe_grouping(recipe), self.groups))
        start = inputs * (1 - members.sum(0))
        start[..., RECENT_FIRE] *= JUST_ABOVE_ZERO
        counted, owned = (put(np.pad(mask, forecaster.halo)) for mask in (self.counted, self.owned))
        # `recent_fire` is set wherever one of these two groups has fire.
        sources = (inputs.abs() @ members.T > 0) * put([name in (YESTERDAY, OLDER) for name in self.groups])
        scene = Scene(
            forecaster, self.lead, inputs, start, counted, owned, members, (RECENT_FIRE, sources.float())
        )
        return scene if self.elsewhere is None else replace(scene, reference=partial(self._reference, start))

    def _reference(self, start: torch.Tensor, draw: int) -> torch.Tensor:
        """No fire, and wherever a layer is known, its value at another place and time."""
        assert self.elsewhere is not None
        recipe, reference = self.model.card.recipe, start.clone()
        for layer in recipe.layers:
            *values, known = map(recipe.channels.index, layer.channels)
            reference[..., values] = start[..., known, None] * start.new_tensor(self.elsewhere[draw, values])
        return reference


def forecast_subject(
    plan: Plan, date: int, chosen: Chooser, surroundings: int = 0, elsewhere: Sequence[np.ndarray | None] = ()
) -> Subject:
    """The chosen cells that have a forecast. Tiles also take in `surroundings` cells around them."""
    workspace, issue = plan.workspace, plan.issue(date)
    groupings = [recipe_grouping(model.card.recipe) for model in plan.models]

    def counted(grid: GeoBox) -> np.ndarray:
        if not (asked := chosen(grid)).any():
            return asked
        looked = plan.evidence.fires.coverage.satellite_counts(days_before(issue, 1), grid)[0] > 0
        return asked & looked & region_cells(workspace.forecast_area, grid)

    networks = [model.forecaster.network for model in plan.models]
    subject = Subject(
        workspace.grid, group_names(groupings), groupings, networks, counted, threads=plan.threads
    )
    for (rows, cols), task in zip(plan.chunks, plan.tasks(date, workspace.forecast_area), strict=True):
        asked = counted(task.grid)
        wanted = asked
        if surroundings:
            wanted = maximum_filter(counted(task.grid.pad(surroundings)), 2 * surroundings + 1)
            wanted = wanted[surroundings:-surroundings, surroundings:-surroundings]
        subject.cells += (cells := int(np.count_nonzero(asked)))
        for member, model in enumerate(plan.models if wanted.any() else ()):
            tiles = list(_tiles(task, member, (rows.start, cols.start), subject.groups, asked, wanted))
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
    for box in model.tiles(task.evidence, task.issue, task.grid):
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
    first, last = np.flatnonzero(used)[[0, -1]].tolist()
    return slice(first // stride * stride, (last // stride + 1) * stride)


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
