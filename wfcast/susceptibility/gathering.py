"""Gathering predictors from the user's files and the workspace."""

import logging
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from odc.geo.geobox import GeoBox

from wfcast.clustering.counts import EVENTS
from wfcast.cube.workspace import Workspace
from wfcast.days import Limits
from wfcast.errors import WfcastError
from wfcast.geo.distances import describe_distance
from wfcast.geo.grids import cell_size, lonlat_bounds
from wfcast.geo.regions import Region
from wfcast.progress import track
from wfcast.susceptibility.choice import SHARE_OF, Choice
from wfcast.susceptibility.cube_predictors import STUDY, cube_layers
from wfcast.susceptibility.predictor_files import PredictorFiles, vector_predictors
from wfcast.susceptibility.raster_predictors import Columns
from wfcast.susceptibility.seasons import Season
from wfcast.susceptibility.sites import Sites

log = logging.getLogger(__name__)

DEFAULT_CELL_METRES = 2000.0
MAX_CELLS = 10_000_000


@dataclass(frozen=True)
class Scope:
    """Where, when and from what the user wants the study."""

    cell_metres: float = DEFAULT_CELL_METRES
    region: Region | None = None
    limits: Limits = field(default_factory=Limits)
    season: str | None = None
    files: PredictorFiles = field(default_factory=PredictorFiles)
    choice: Choice = field(default_factory=Choice)
    sensor: str | None = None
    count: str = EVENTS
    offline: bool = False
    # Whether a saved forest is applied, which needs no fires.
    applying: bool = False
    # Whether that forest's predictors were read at points, and not over cells. None leaves it to the input.
    points: bool | None = None


def check_size(grid: GeoBox) -> GeoBox:
    if grid.height * grid.width > MAX_CELLS:
        raise WfcastError(
            f"The map needs {grid.height * grid.width:,} cells of {describe_distance(cell_size(grid))}; the limit "
            f"is {MAX_CELLS:,}. Choose a coarser --grid or a smaller --region."
        )
    return grid


def gather_predictors(
    sites: Sites, scope: Scope, days: range | None, workspace: Workspace | None
) -> pd.DataFrame:
    """A row for each site. A file wins over the workspace's layer of its name."""
    _, south, _, north = lonlat_bounds(sites.grid)
    season, choice = Season.of(scope.season, (south + north) / 2, days), scope.choice
    columns: Columns = {}
    with scope.files.opened() as (layers, vectors):
        frames = [vector_predictors(name, vector, sites, choice) for name, vector in vectors.items()]
        supplied = [*layers, *(name for frame in frames for name in frame.columns)]
        if workspace:
            layers = cube_layers(workspace, sites.grid, season, choice, supplied, scope.offline) | layers
        for name, layer in track(list(layers.items()), "Predictors"):
            if choice.wants(name) or name in supplied:
                columns |= layer.predictors(sites, season, choice)
        if "elevation" in layers and "slope" not in [*layers, *supplied] and choice.wants("slope"):
            columns["slope"] = layers["elevation"].slope(sites)
    frame = pd.concat([pd.DataFrame(columns, range(len(sites.x))), *frames], axis=1)
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise WfcastError(f"Two files give a predictor named {name}. Rename one, or leave one out.")
    if workspace and not choice.features:
        _report_lacking(frame, choice)
    return frame.astype(dict.fromkeys(frame.select_dtypes(float).columns, np.float32))


def _report_lacking(frame: pd.DataFrame, choice: Choice) -> None:
    held = [*frame.columns, *choice.left_out]
    if any(SHARE_OF in name for name in held):  # the user's own classes of land cover
        held += [name for name in STUDY if name.startswith("cover_")]
    if lacking := [name for name in STUDY if name not in held]:
        choice.left_out.update(dict.fromkeys(lacking, "the workspace lacks it"))
        log.warning(
            f"The workspace lacks {', '.join(lacking)}, which the study leaves out. "
            "--predictor NAME=FILE adds a raster or vector file of your own."
        )
