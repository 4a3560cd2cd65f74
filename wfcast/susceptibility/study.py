"""`occurrence`: where fires tend to occur and why, after Cilli et al. (2022)."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from wfcast.arguments import PathLike, as_path, check_choice, check_seed, comma_list, several
from wfcast.clustering.counts import EVENTS, UNITS, scratch_workspace
from wfcast.cube.workspace import MANIFEST, Workspace, workspace_path
from wfcast.days import DateLike, Limits, to_date
from wfcast.errors import WfcastError
from wfcast.files import refuse_overwriting
from wfcast.forecast.scores import reported
from wfcast.geo.distances import describe_distance, to_metres
from wfcast.geo.grids import cell_size
from wfcast.geo.places import Place, parse_place
from wfcast.geo.regions import RegionLike, resolve_region
from wfcast.products.names import OCCURRENCE_FOLDER
from wfcast.sources.located import Layout
from wfcast.susceptibility import from_cells
from wfcast.susceptibility.choice import Choice
from wfcast.susceptibility.findings import SHAP_SCALE, Findings, rows_at
from wfcast.susceptibility.fitting import Design, apply_saved, fit
from wfcast.susceptibility.from_table import of_table
from wfcast.susceptibility.gathering import DEFAULT_CELL_METRES, Scope
from wfcast.susceptibility.growing import Growth
from wfcast.susceptibility.model import MODEL_FILE, Model
from wfcast.susceptibility.outputs import OUTPUTS, write_study
from wfcast.susceptibility.predictor_files import PredictorFiles, PredictorSpecs
from wfcast.susceptibility.predictors import player_of
from wfcast.susceptibility.subject import Subject
from wfcast.susceptibility.validation import BLOCK_METRES

log = logging.getLogger(__name__)

LIMITS = {"folds": (2, 20), "repeats": (1, 1000), "pimp": (0, 10_000), "trees": (1, 2000), "depth": (1, 1000)}

Names = str | Sequence[str]


@dataclass(frozen=True)
class Occurrence:
    """`metrics` is what metrics.json holds."""

    folder: Path
    paths: list[Path]
    metrics: dict[str, Any]


def occurrence(
    table: PathLike | None = None,
    *,
    label: str | None = None,
    features: Names = (),
    categorical: Names = (),
    numeric: Names = (),
    trust: Names = (),
    fires: PathLike | Sequence[PathLike] = (),
    predictors: PredictorSpecs = (),
    variables: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    workspace: PathLike | None = None,
    region: RegionLike | None = None,
    covers: RegionLike | None = None,
    grid: str | None = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
    season: str | None = None,
    sensor: str | None = None,
    count: str = EVENTS,
    model: PathLike | None = None,
    trees: int = Growth.trees,
    depth: int = Growth.depth,
    folds: int = 5,
    repeats: int = 3,
    block_size: str | None = None,
    pimp: int = 0,
    at: str | Place | Sequence[str | Place] = (),
    out: PathLike | None = None,
    seed: int = 0,
    offline: bool = False,
    scheduler: str | None = None,
    crs: str | None = None,
    x_column: str | None = None,
    y_column: str | None = None,
    date_column: str | None = None,
    date_order: str | None = None,
) -> Occurrence:
    """Fit, validate, map and explain a forest of fire occurrence; or with `model`, apply a saved one.

    The fires come from a `table` with a `label` column, from files of `fires`, or else from the workspace.
    `predictors` adds rasters and vectors to any of these. docs/occurrence.md describes every option.
    """
    _check_numbers(folds=folds, repeats=repeats, pimp=pimp, trees=trees, depth=depth)
    block_metres = BLOCK_METRES if block_size is None else to_metres(block_size)
    design = Design(folds, repeats, block_metres, pimp, Growth(trees, depth, check_seed(seed)), scheduler)
    places = _places(at)
    saved = None if model is None else Model.load(as_path(model))
    choice = Choice(comma_list(features), comma_list(categorical), comma_list(numeric), comma_list(trust))
    layout = Layout(sensor, crs, x_column, y_column, date_column, date_order=date_order)
    scope = Scope(
        cell_metres=_cell_metres(grid, saved),
        region=None if region is None else resolve_region(region),
        limits=Limits.of(start, end),
        season=season or (saved.card.season if saved else None),
        files=PredictorFiles(predictors, crs, variables or {}, units or {}),
        choice=Choice.of_model(saved.card.predictors) if saved else choice,
        sensor=layout.sensor,
        count=check_choice("count", count, UNITS),
        offline=offline,
        applying=saved is not None,
        points=saved.card.points if saved else None,
    )
    subject = _gather(table, label, fires, workspace, covers, layout, scope)
    folder = _folder(out, subject, saved)
    given = [*several(table), *several(fires), *(path for _, path in scope.files.named())]
    refuse_overwriting(map(as_path, given), folder, OUTPUTS)
    for place in places:
        rows_at(subject, place)

    fitted = apply_saved(saved, subject) if saved else fit(subject, choice, design, season)
    log.info(f"Explaining {len(fitted.rows):,} places.")
    shap = fitted.model.forest.shap(fitted.rows, player_of(fitted.model.card.predictors), scheduler)
    found = Findings(subject, fitted, shap)
    metrics = _metrics(found, scope.choice, places)
    return Occurrence(folder, write_study(folder, found, metrics), metrics)


def _check_numbers(**numbers: int) -> None:
    for name, (least, most) in LIMITS.items():
        if not least <= numbers[name] <= most:
            raise WfcastError(f"--{name} must lie between {least} and {most:,}, and is {numbers[name]}.")


def _places(at: Any) -> list[Place]:
    single = isinstance(at, str) or (len(at) and not isinstance(at[0], str | Sequence))
    return [parse_place(place) for place in ([at] if single else at)]


def _cell_metres(grid: str | None, saved: Model | None) -> float:
    usual = saved.card.cell_metres if saved else DEFAULT_CELL_METRES
    metres = usual if grid is None else to_metres(grid)
    if saved and saved.card.points is False and metres != usual:
        raise WfcastError(
            f"The forest was fitted on {describe_distance(usual)} cells only. Leave out --grid."
        )
    return metres


def _gather(
    table: PathLike | None,
    label: str | None,
    fires: PathLike | Sequence[PathLike],
    workspace: PathLike | None,
    covers: RegionLike | None,
    layout: Layout,
    scope: Scope,
) -> Subject:
    if table is not None:
        if fires or not (label or scope.applying):
            raise WfcastError(
                "Give either a table of places with --label COLUMN, which says which of them burned, "
                "or a list of fires with --fires FILE."
            )
        if scope.limits:
            raise WfcastError("--start and --end do not select a table's rows. Filter the table itself.")
        return of_table(as_path(table), label, layout, scope)
    if label:
        raise WfcastError("--label names a column of a table, and no table was given.")
    if fires:
        with scratch_workspace(fires, region=scope.region, covers=covers, **asdict(layout)) as scratch:
            return from_cells.of_fire_files(scratch, scope)
    if scope.applying and scope.region and not (workspace or (workspace_path(None) / MANIFEST).exists()):
        return from_cells.of_region(scope.region, scope)
    return from_cells.of_workspace(Workspace.open(workspace), scope)


def _folder(out: PathLike | None, subject: Subject, saved: Model | None) -> Path:
    name = f"{OCCURRENCE_FOLDER}-applied" if saved else OCCURRENCE_FOLDER
    folder = (
        as_path(out) if out else subject.workspace / name if subject.workspace else Path(f"wfcast-{name}")
    )
    if saved and (folder / MODEL_FILE).exists():
        raise WfcastError(
            f"{folder} holds a fitted study, whose results would be lost. Choose another --out."
        )
    folder.mkdir(parents=True, exist_ok=True)  # a folder that cannot be made should not wait for the fitting
    return folder


def _metrics(found: Findings, choice: Choice, places: list[Place]) -> dict[str, Any]:
    subject, model = found.subject, found.fitted.model
    return {
        "region": subject.name,
        "period": subject.days and [str(to_date(subject.days[at])) for at in (0, -1)],
        "cell_metres": cell_size(subject.grid),
        "simulated": found.simulated,
        "model": model.label,
        "probability_of": model.card.event,
        "places": len(subject.fire),
        "places_with_fire": int(subject.fire.sum()),
        "predictors": found.names,
        "missing_share": {
            name: reported(share) for name, share in found.fitted.predictors.isna().mean().items() if share
        },
        "left_out": choice.left_out,
        **found.fitted.metrics,
        "calibration": asdict(model.card.calibration),
        "shap": {
            "scale": SHAP_SCALE,
            "base_value": found.base_value,
            "mean_absolute": {
                found.names[number]: reported(found.strength[number]) for number in found.ranking
            },
        },
        "at": [found.at(place) for place in places],
    }
