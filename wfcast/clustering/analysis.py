"""`hotspots`: where fires, or any mapped values, cluster more than chance allows."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from geopandas import GeoDataFrame

from wfcast.arguments import PathLike, as_path, check_choice, check_seed, several
from wfcast.clustering.clusters import find_clusters
from wfcast.clustering.counts import EVENTS, UNITS
from wfcast.clustering.field import FREQUENCIES, Field, Scope
from wfcast.clustering.fire_field import files_field, workspace_field
from wfcast.clustering.outputs import OUTPUTS, optional_outputs, write_outputs
from wfcast.clustering.raster_field import raster_field
from wfcast.clustering.significance import CORRECTIONS, FDR, INFERENCES, RANDOMISATION, Inference, assess
from wfcast.clustering.summary import summarise, summarise_emergence
from wfcast.clustering.trends import OWN_PERIOD, REFERENCES, emergence
from wfcast.clustering.weights import BAND, INVERSE, QUEEN, Neighbourhood
from wfcast.cube.workspace import MANIFEST, Workspace, workspace_path
from wfcast.days import DateLike, Limits
from wfcast.errors import WfcastError
from wfcast.files import Draft, refuse_overwriting
from wfcast.geo.distances import to_metres
from wfcast.geo.regions import Region, RegionLike, resolve_region
from wfcast.products.names import HOTSPOTS_FOLDER
from wfcast.sources.archives import data_files, is_raster
from wfcast.sources.located import Layout

# With fewer shuffles than this, false-discovery control would pass next to nothing.
FEWEST_PERMUTATIONS, MOST_PERMUTATIONS = 199, 99_999


@dataclass(frozen=True)
class Hotspots:
    """The files written, `hotspots.tif` first; what the summary file holds; and the cluster polygons."""

    paths: list[Path]
    summary: dict[str, Any]
    clusters: GeoDataFrame


def hotspots(
    files: PathLike | Iterable[PathLike] = (),
    *,
    workspace: PathLike | None = None,
    out: PathLike | None = None,
    grid: str | None = None,
    region: RegionLike | None = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
    count: str = EVENTS,
    value: str | None = None,
    weights: str = BAND,
    distance: str | None = None,
    self_weight: float = 1.0,
    inference: str = RANDOMISATION,
    correction: str = FDR,
    z_threshold: float | None = None,
    permutations: int = 999,
    seed: int = 0,
    emerging: str | None = None,
    reference: str = OWN_PERIOD,
    sensor: str | None = None,
    covers: RegionLike | None = None,
    crs: str | None = None,
    x_column: str | None = None,
    y_column: str | None = None,
    date_column: str | None = None,
    time_column: str | None = None,
    frp_column: str | None = None,
    date_order: str | None = None,
    offline: bool = False,
    scheduler: str | None = None,
) -> Hotspots:
    """Find Getis-Ord hotspots of the workspace's fires, or of `files`.

    Files may hold fires as points or perimeters, one raster, or features with a column named by `value`.
    `self_weight=0` gives Gi in place of Gi*. `emerging` names the period by which to follow the hotspots.
    """
    count, reference = check_choice("count", count, UNITS), check_choice("reference", reference, REFERENCES)
    emerging = emerging and check_choice("emerging", emerging, FREQUENCIES)
    inference = check_choice("inference", inference, INFERENCES)
    correction = check_choice("correction", correction, CORRECTIONS)
    judge = _checked(Inference(inference, correction, z_threshold, permutations, check_seed(seed), scheduler))
    scope = Scope(
        _neighbourhood(weights, distance, self_weight),
        None if grid is None else to_metres(grid),
        None if region is None else resolve_region(region),
        Limits.of(start, end),
        emerging,
    )
    layout = Layout(sensor, crs, x_column, y_column, date_column, time_column, frp_column, date_order)
    given = list(map(as_path, several(files)))
    folder = _folder(out, workspace, given)
    refuse_overwriting(given, folder, OUTPUTS)
    if given:
        field = _read(given, scope, count, value, layout, None if covers is None else resolve_region(covers))
    elif value:
        raise WfcastError("--value names a column or band of a file. Give the file, or leave it out.")
    else:
        field = workspace_field(Workspace.open(workspace), scope, count, layout.sensor, offline)

    found = assess(field.values, field.weights, judge)
    _refuse_undefined(field, found.z)
    clusters = find_clusters(field, found)
    summary = summarise(field, found, clusters, judge) | {"files": [path.name for path in given]}
    over_time = None
    if emerging:
        over_time = emergence(np.array(list(field.series.values())), field.weights, judge, reference)
        summary["emerging"] = summarise_emergence(field, over_time, emerging, reference)
    with Draft(folder) as draft:
        written = write_outputs(draft.path, field, found, clusters, over_time, summary)
        paths = draft.commit(written, optional_outputs(folder))
    return Hotspots(paths, summary, clusters)


def _read(
    given: list[Path], scope: Scope, count: str, value: str | None, layout: Layout, covers: Region | None
) -> Field:
    with data_files(given) as paths:
        if any(map(is_raster, paths)):
            if len(paths) > 1:
                raise WfcastError("A raster is analysed by itself. Give one, without other files.")
            return raster_field(paths[0], scope, value, layout.crs)
        if value:
            from wfcast.clustering.feature_field import feature_field  # libpysal takes seconds to load

            return feature_field(paths, scope, value, layout)
        return files_field(paths, scope, count, layout, covers)


def _folder(out: PathLike | None, workspace: PathLike | None, given: list[Path]) -> Path:
    if out is not None:
        return as_path(out)
    home = workspace_path(workspace)
    return (
        Path(HOTSPOTS_FOLDER)
        if given and workspace is None and not (home / MANIFEST).exists()
        else home / HOTSPOTS_FOLDER
    )


def _neighbourhood(kind: str, distance: str | None, self_weight: float) -> Neighbourhood:
    kind = check_choice("weights", kind, (BAND, INVERSE, QUEEN))
    if kind == QUEEN and distance is not None:
        raise WfcastError("--weights queen links polygons that touch, so it takes no --distance.")
    if not 0 <= self_weight <= 100:
        raise WfcastError("--self-weight must lie between 0 and 100, where the nearest neighbour weighs 1.")
    return Neighbourhood(kind, math.inf if distance is None else to_metres(distance), float(self_weight))


def _checked(inference: Inference) -> Inference:
    if inference.z_threshold is not None and not 0 < inference.z_threshold < math.inf:
        raise WfcastError("--z-threshold must be a positive number, such as 2.")
    if not FEWEST_PERMUTATIONS <= inference.permutations <= MOST_PERMUTATIONS:
        raise WfcastError(f"--permutations must lie between {FEWEST_PERMUTATIONS} and {MOST_PERMUTATIONS:,}.")
    return inference


def _refuse_undefined(field: Field, z: np.ndarray) -> None:
    values, unit = field.values, "cell" if field.features is None else "feature"
    if len(values) < 3:
        raise WfcastError(
            f"Hotspots need at least three {unit}s with data, and there are {len(values)}. "
            "Choose a finer --grid or a larger --region."
        )
    if values.min() == values.max():
        raise WfcastError(
            f"Every {unit} has the same value, {values[0]:g}. A constant field has no hotspots; check the input."
        )
    if np.isnan(z).all():
        raise WfcastError(
            f"Every {unit} is a neighbour of every other, so none can stand out. "
            "Give a shorter --distance, a finer --grid or a larger --region."
        )
