"""`fetch`: fires and layers from Earth Engine or from open services, into a workspace."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from wfcast.arguments import PathLike, as_path, check_choice, comma_list, several
from wfcast.cube import seasonal
from wfcast.cube.catalogue import CATALOGUE, DRIVERS, LAYER_SETS, SEASONAL, SPREAD
from wfcast.cube.layers import LayerStore
from wfcast.cube.ledger import LEDGER, Ledger, record_looks
from wfcast.cube.sensors import MODIS, SENSORS
from wfcast.cube.workspace import EARTH_ENGINE, MANIFEST, OPEN, REMOTE_SOURCES, Workspace, workspace_path
from wfcast.days import DateLike, Limits, day_number, describe, period, to_date, today, year_days
from wfcast.errors import WfcastError
from wfcast.geo.distances import to_metres
from wfcast.geo.regions import RegionLike, resolve_region
from wfcast.sources.open.indices import index_jobs
from wfcast.sources.open.outlines import find_region
from wfcast.sources.plans import Job, Plan, Want, run_jobs
from wfcast.sources.supply import LATEST_DAYS

log = logging.getLogger(__name__)

SOURCE_NAMES = {EARTH_ENGINE: "Earth Engine", OPEN: "open services"}
FIRES_ONLY = "fires"
SEASONAL_YEARS = 10
FIRST_DAY = day_number("2000-01-01")
FORECAST_DAYS = 15
NAMED_LAYERS = 4  # in a notice; more are only counted


@dataclass
class Fetched:
    """What a fetch did or, in a dry run, would do."""

    workspace: Path
    source: str
    days: range
    # By asset or file: how many requests, and about how many bytes.
    requests: dict[str, tuple[int, int]]
    # By sensor: the days of the period that are now complete in the region.
    fire_days: dict[str, list[int]] = field(default_factory=dict)
    # By layer: the days for which it holds a weather forecast, and no observation yet.
    forecast_days: dict[str, list[int]] = field(default_factory=dict)
    seasonal: Path | None = None


def fetch(
    region: RegionLike | None = None,
    *,
    workspace: PathLike | None = None,
    source: str | None = None,
    layers: str | Sequence[str] = SPREAD,
    sensor: str | None = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
    grid: str | None = None,
    project: str | None = None,
    key_file: PathLike | None = None,
    dry_run: bool = False,
    scheduler: str | None = None,
) -> Fetched:
    """Fetch fires and `layers` (sets or single layers) for a period, by default the latest 30 days.

    The workspace remembers the region, source and account. What it already holds is not requested again,
    unless the source has revised it.
    """
    want = _want(layers, sensor, Limits.of(start, end))
    target = _workspace(workspace, region, grid)
    source = chosen_source(source, target)
    account = account_settings(target, project, key_file)

    # Another source's stamps say nothing of what this one has.
    ledger = Ledger.read(target) if source == target.source else Ledger()
    plan = _plan(replace(target, source=source, account=account), want, ledger)
    result = Fetched(target.path, source, want.days, _totals(plan.jobs))
    if dry_run:
        return result
    with target.editing():
        if source != target.source:
            (target.path / LEDGER).unlink(missing_ok=True)
        target.source, target.account = source, account
        target.save()
    _refuse_if_any(_carry_out(target, want, plan, scheduler))

    coverage, store = target.fires().coverage, LayerStore.of(target)
    for name in want.sensors:
        result.fire_days[name] = sorted(coverage.of(name).complete_days(target.outline) & set(want.days))
    for piece in store.pieces:
        if piece.forecast:
            result.forecast_days.setdefault(piece.layer, []).extend(first for first, _ in piece.periods)
    if lacking := [layer.name for layer in want.layers if layer.name not in store.names]:
        log.info(
            "Not to be had from %s here and for these days: %s.", SOURCE_NAMES[source], ", ".join(lacking)
        )
    if want.drivers:
        result.seasonal = seasonal.publish(target, range(want.days.start, min(want.days.stop, today())))
    return result


def top_up(workspace: Workspace, want: Want) -> None:
    """Fetch for another command, which can do without one satellite's feed."""
    failures = _carry_out(workspace, want, _plan(workspace, want, Ledger.read(workspace)), None)
    _refuse_if_any([(job, reason) for job, reason in failures if not job.dispensable])
    for job, reason in failures:
        log.warning("Going on without %s. %s", job.label, reason)


def chosen_source(source: str | None, workspace: Workspace | None) -> str:
    if source is None:
        return workspace.source if workspace and workspace.source in REMOTE_SOURCES else EARTH_ENGINE
    return check_choice("source", source, REMOTE_SOURCES)


def account_settings(
    workspace: Workspace | None, project: str | None, key_file: PathLike | None
) -> dict[str, str]:
    given = {"project": project, "key_file": key_file and str(as_path(key_file).resolve())}
    return (workspace.account if workspace else {}) | {
        key: str(value) for key, value in given.items() if value
    }


def _want(layers: str | Sequence[str], sensor: str | None, limits: Limits) -> Want:
    names = [name.lower().replace("-", "_") for name in comma_list(",".join(several(layers)))]
    if unknown := [name for name in names if name not in (*LAYER_SETS, FIRES_ONLY, *CATALOGUE)]:
        raise WfcastError(
            f"{unknown[0]!r} is no layer or set of layers. The sets are {', '.join(LAYER_SETS)} and {FIRES_ONLY}; "
            f"the layers are {', '.join(name for name, layer in CATALOGUE.items() if layer.origins)}."
        )
    members = {member for name in names if name != SEASONAL for member in LAYER_SETS.get(name, [name])}
    sensors: tuple[str, ...] = (check_choice("sensor", sensor, SENSORS),) if sensor else SENSORS
    members -= {f"cloud_{other}" for other in SENSORS if other not in sensors}
    if SEASONAL in names:  # its fire counts are MODIS's, the longest record
        sensors = (MODIS,) if names == [SEASONAL] and not sensor else tuple(dict.fromkeys([*sensors, MODIS]))
    return Want(
        _days(limits, SEASONAL in names),
        sensors,
        tuple(layer for layer in CATALOGUE.values() if layer.name in members),
        tuple(DRIVERS.values()) if SEASONAL in names else (),
    )


def _days(limits: Limits, is_seasonal: bool) -> range:
    first, last = limits.first, limits.last
    if last is None:
        last = max(today() - 1, first or 0)
    if first is None and is_seasonal:
        first = max(year_days(to_date(last).year - SEASONAL_YEARS).start, FIRST_DAY)
    days = period(min(last, today() - 1) - LATEST_DAYS + 1 if first is None else first, last)
    if days.start < FIRST_DAY or last > today() + FORECAST_DAYS:
        raise WfcastError(
            f"{describe(days)} reaches past what can be fetched: satellite fires begin in 2000, and weather "
            f"forecasts end on {to_date(today() + FORECAST_DAYS)}. Change --start or --end."
        )
    if is_seasonal and not any(part[-1] < today() for part in seasonal.periods_within(days)):
        raise WfcastError(f"{describe(days)} holds no whole 8-day period. Give an earlier --start.")
    return days


def _workspace(path: PathLike | None, region: RegionLike | None, grid: str | None) -> Workspace:
    if region is None and not (workspace_path(path) / MANIFEST).exists():
        raise WfcastError(f"There is no workspace at {workspace_path(path)} yet. Give --region, such as CA.")
    cell_metres = None if grid is None else to_metres(grid)
    wanted = Workspace.open(path).region if region is None else resolve_region(region, find_region)
    workspace = Workspace.plan(path, wanted, cell_metres, wanted)
    if workspace.simulated:
        raise WfcastError(f"{workspace.path} holds simulated data. Keep real data in another --workspace.")
    return workspace


def _plan(workspace: Workspace, want: Want, ledger: Ledger) -> Plan:
    own = {piece.layer for piece in LayerStore.of(workspace).pieces if not (piece.fetched or piece.periods)}
    want = replace(want, layers=tuple(layer for layer in want.layers if layer.name not in own))
    if workspace.source == EARTH_ENGINE:
        from wfcast.sources.earthengine.planning import plan_jobs
    else:
        from wfcast.sources.open.planning import plan_jobs
    plan = plan_jobs(workspace, want, ledger)
    if want.drivers:
        plan.jobs += index_jobs(workspace, ledger)
    return plan


def _carry_out(workspace: Workspace, want: Want, plan: Plan, scheduler: str | None) -> list[tuple[Job, str]]:
    if plan.jobs:
        layers = [layer.name for layer in (*want.layers, *want.drivers)]
        things = [f"{sensor.upper()} fires" for sensor in want.sensors]
        things += layers if len(layers) <= NAMED_LAYERS else [f"{len(layers)} layers"]
        source = SOURCE_NAMES[workspace.source]
        log.info(
            "Fetching from %s what is missing of %s: %s.", source, describe(want.days), ", ".join(things)
        )
    failures = run_jobs(workspace, plan.jobs, scheduler)
    if not failures:
        record_looks(workspace, want.sensors, want.days, plan.awaited)
        record_looks(workspace, [layer.name for layer in want.layers], want.days, set())
    return failures


def _refuse_if_any(failures: list[tuple[Job, str]]) -> None:
    if failures:
        reasons = {reason: job.label for job, reason in reversed(failures)}
        lines = [f"  {label}: {reason}" for reason, label in reversed(reasons.items())]
        raise WfcastError(
            "\n".join(
                ["Some downloads failed.", *lines[:5], "The others are kept: run the same command to resume."]
            )
        )


def _totals(jobs: list[Job]) -> dict[str, tuple[int, int]]:
    totals: dict[str, tuple[int, int]] = {}
    for job in jobs:
        requests, size = totals.get(job.label, (0, 0))
        totals[job.label] = (requests + job.requests, size + job.bytes)
    return totals
