"""Finding the cube, the global file and the indices, and checking them against a model."""

import logging
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine
from odc.geo.geobox import GeoBox

from wfcast.arguments import PathLike, optional_path
from wfcast.cube.seasonal import SEASONAL_CUBE
from wfcast.cube.units import same_unit
from wfcast.cube.workspace import MANIFEST, Workspace, workspace_path
from wfcast.errors import WfcastError
from wfcast.models.bundle import Bundle
from wfcast.models.departure import WILDEST
from wfcast.outlook.card import OutlookCard, days_used
from wfcast.outlook.planes import unlike_training
from wfcast.periods import month_of
from wfcast.sources.indices import Series, read_indices
from wfcast.sources.seasonal import Cube

log = logging.getLogger(__name__)

WORKSPACE_INDICES = "indices"
# The bundle's copy of its indices, for when the folder that it was trained with is gone.
CARRIED_INDICES = "carried-indices"


@dataclass(frozen=True)
class Locations:
    """Where the user says that a seasonal model's data lies. What is not said is looked for in the workspace."""

    workspace: PathLike | None = None
    data: Path | None = None
    indices: Path | None = None
    global_data: Path | None = None

    @classmethod
    def of(cls, workspace: PathLike | None, *files: PathLike | None) -> "Locations":
        return cls(workspace, *map(optional_path, files))

    def cube(self, remembered: str | None = None) -> Path:
        fetched = workspace_path(self.workspace) / SEASONAL_CUBE
        if found := self.data or _existing(fetched, remembered):
            return found
        raise WfcastError(
            f"There is no seasonal cube at {fetched}. Give --data, or run `wfcast fetch --layers seasonal`."
        )

    @property
    def fetched_indices(self) -> Path | None:
        return None if self.data else _existing(workspace_path(self.workspace) / WORKSPACE_INDICES)

    def folder(self, product: str, bundle: Bundle, lead: int | None) -> Path:
        """A default place in which no other model or lead overwrites these results."""
        return (
            workspace_path(self.workspace) / product / (bundle.path.name + (f"-lead{lead}" if lead else ""))
        )


@dataclass
class Sources:
    cube: Cube
    # What the global view is made from: a file of its own, or the cube.
    view: Cube
    indices: dict[str, Series] = field(default_factory=dict)
    # Where each was read, as the card keeps it.
    paths: dict[str, str] = field(default_factory=dict)

    @classmethod
    def open(cls, data: Path, global_data: Path | None, indices: Path | None) -> "Sources":
        cube = Cube.open(data)
        paths = {"data": data, "global": global_data, "indices": indices}
        return cls(
            cube,
            Cube.open(global_data) if global_data else cube,
            read_indices(indices) if indices else cube.indices(),
            {role: str(path.resolve()) for role, path in paths.items() if path},
        )

    @property
    def simulated(self) -> bool:
        """Whether a cube says so itself, or lies in a simulated workspace."""
        return any(
            str(cube.dataset.attrs.get("simulated")).lower() in ("1", "true", "yes")
            or ((cube.path.parent / MANIFEST).exists() and Workspace.open(cube.path.parent).simulated)
            for cube in (self.cube, self.view)
        )

    def cube_of(self, role: str) -> Cube:
        return self.view if role == "global" else self.cube


def _existing(*paths: PathLike | None) -> Path | None:
    return next((Path(path) for path in paths if path and Path(path).exists()), None)


def open_for(bundle: Bundle, locations: Locations) -> Sources:
    """What is given; for the rest, the workspace's, or else what the model was trained with."""
    card, indices, global_data = bundle.card(OutlookCard), locations.indices, locations.global_data
    for flag, given, used in (
        ("indices", indices, card.inputs["indices"]),
        ("global-data", global_data, card.inputs["global"]),
    ):
        if given and not used:
            log.warning("The model %s was trained without it, so --%s is not used.", card.name, flag)
    if not card.inputs["indices"]:
        indices = None
    elif not indices and "indices" in card.paths:
        indices = _existing(locations.fetched_indices, card.paths["indices"]) or bundle.path / CARRIED_INDICES
    if not card.inputs["global"]:
        global_data = None
    elif not global_data and "global" in card.paths and not (global_data := _existing(card.paths["global"])):
        raise WfcastError(
            f"The model's global view came from {card.paths['global']}, which is gone. Give --global-data."
        )
    sources = Sources.open(locations.cube(card.paths.get("data")), global_data, indices)
    _check(card, sources)
    return sources


def describe_grid(grid: GeoBox) -> dict[str, Any]:
    return {"shape": list(grid.shape.yx), "transform": list(grid.affine[:6]), "crs": str(grid.crs)}


def _check_grid(stored: dict[str, Any], cube: Cube, any_resolution: bool) -> None:
    grid = GeoBox(tuple(stored["shape"]), Affine(*stored["transform"]), stored["crs"])
    slack = max(grid.affine.a, cube.grid.affine.a) * (1 if any_resolution else 0.05)
    same_edges = grid.crs == cube.grid.crs and np.allclose(grid.boundingbox, cube.grid.boundingbox, 0, slack)
    if not same_edges or not (any_resolution or grid.shape == cube.grid.shape):
        found, known = (
            f"{of.height} × {of.width} cells in {','.join(f'{edge:g}' for edge in of.boundingbox)}"
            for of in (cube.grid, grid)
        )
        raise WfcastError(
            f"{cube.name} has {found}, and the model knows the climate of {known}. "
            "Give a file on the model's grid, or train on this one."
        )


def _check(card: OutlookCard, sources: Sources) -> None:
    _check_grid(card.grid, sources.cube, any_resolution=False)
    if card.view_grid:
        _check_grid(card.view_grid, sources.view, any_resolution=True)
    if asdict(sources.cube.calendar) != card.calendar:
        raise WfcastError(
            f"The {sources.cube.calendar.kind} periods of {sources.cube.name} are not the {card.calendar['kind']} "
            "ones that the model was trained on. Give a file with those, or train on this one."
        )
    for role in ("fire", "drivers", "global"):
        for variable in card.variables(role):
            cube = sources.cube_of(role)
            if (unit := cube.unit(variable.name)) and variable.unit and not same_unit(unit, variable.unit):
                raise WfcastError(
                    f"{variable.name} is in {unit!r} in {cube.name}, and was in {variable.unit!r} in training. "
                    "Convert it, or train on this file."
                )
    trained = month_of(days_used(card, "period"))
    for index in card.variables("indices"):
        values = [
            value
            for month, value in sources.indices.get(index.name, {}).items()
            if trained[0] <= month <= trained[-1]
        ]
        if values and abs(np.mean(values) - index.mean) > WILDEST * index.spread:
            raise unlike_training(index, "the climate indices")
    if absent := [
        variable.name for variable in card.variables("indices") if variable.name not in sources.indices
    ]:
        raise WfcastError(
            f"The model needs the climate indices {', '.join(absent)}. Give --indices with them."
        )
