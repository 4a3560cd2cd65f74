"""`evaluate`: any stored model's scores, beside its baselines."""

from collections.abc import Callable, Sequence
from typing import Any

from wfcast.arguments import PathLike, optional_path, refuse_unused
from wfcast.cube.workspace import Workspace, workspace_path
from wfcast.days import DateLike, Limits, parse_period
from wfcast.forecast.evaluation import score_forecasts
from wfcast.forecast.inference import Model
from wfcast.forecast.planning import make_plan
from wfcast.models.bundle import BUILTIN, OUTLOOK, open_bundles
from wfcast.sources.spread_benchmarks import BenchmarkFolder


def evaluate(
    start: DateLike | None = None,
    end: DateLike | None = None,
    *,
    test: str | None = None,
    lead: int | None = None,
    model: PathLike | Sequence[PathLike] = BUILTIN,
    workspace: PathLike | None = None,
    sensor: str | None = None,
    data: PathLike | None = None,
    indices: PathLike | None = None,
    global_data: PathLike | None = None,
    device: str = "auto",
    precision: str | None = None,
    scheduler: str | None = None,
    offline: bool = False,
    out: PathLike | None = None,
) -> dict[str, Any]:
    """Score the forecasts for `start` to `end`, or for a `test` period such as "2020:2022".

    Without either, every day is scored that the model has not seen. The result is what evaluation.json holds.
    With a benchmark folder as `data`, `test` names its years or its split.
    """
    bundles = open_bundles(model)
    if bundles[0].kind == OUTLOOK:
        from wfcast.outlook.evaluation import days_since_training, evaluate_outlook
        from wfcast.outlook.sources import Locations

        refuse_unused("a seasonal model", sensor=sensor, scheduler=scheduler)
        locations = Locations.of(workspace, data, indices, global_data)
        days = _days(start, end, test, lambda: days_since_training(bundles[0]))
        return evaluate_outlook(bundles[0], locations, days, lead, device, optional_path(out))
    refuse_unused("a next-day model", indices=indices, global_data=global_data)
    models = [Model(bundle, device, precision or "float32") for bundle in bundles]
    if path := optional_path(data):
        from wfcast.forecast.benchmark_evaluation import score_benchmark

        refuse_unused(
            "a benchmark",
            start=start,
            end=end,
            sensor=sensor,
            scheduler=scheduler,
            lead=lead not in (None, 1),
        )
        names = "+".join(bundle.path.name for bundle in bundles)
        folder = (
            optional_path(out) or workspace_path(workspace) / "evaluations" / f"{names}-{path.resolve().name}"
        )
        return score_benchmark(models, BenchmarkFolder.open(path), test, folder)
    opened = Workspace.open(workspace)
    days = _days(start, end, test, opened.days_of_fires)
    plan = make_plan(opened, models, days, 1 if lead is None else lead, sensor, offline, verify=True)
    return score_forecasts(plan, days is None, optional_path(out), scheduler)


def _days(
    start: DateLike | None, end: DateLike | None, test: str | None, held: Callable[[], range]
) -> range | None:
    """A period that is open at one end runs on as far as the days that are `held`."""
    if test is not None:
        refuse_unused("--test", start=start, end=end)
        return parse_period(test)
    return limits.closed_by(held()) if (limits := Limits.of(start, end)) else None
