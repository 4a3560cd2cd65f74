"""`explain`: why a forecast is what it is."""

from collections.abc import Sequence
from typing import Any

from wfcast.arguments import PathLike, check_choice, check_seed, optional_path, refuse_unused
from wfcast.attribution import areas
from wfcast.attribution.explanation import explain_forecast
from wfcast.attribution.methods import DEFAULT_DRAWS, DRAWS_WITH_LAYERS, METHODS, Method
from wfcast.cube.workspace import Workspace, workspace_path
from wfcast.days import DateLike, optional_period
from wfcast.errors import WfcastError
from wfcast.forecast.inference import Model
from wfcast.forecast.planning import make_plan
from wfcast.geo.places import Place, parse_place
from wfcast.models.bundle import BUILTIN, OUTLOOK, Bundle, open_bundles


def explain(
    date: DateLike | None = None,
    *,
    method: str = "shapley",
    at: str | Place | None = None,
    radius: str | None = None,
    area: PathLike | None = None,
    layer: str | None = None,
    draws: int | None = None,
    seed: int = 0,
    test: str | None = None,
    sample: int | None = None,
    limit: int | None = None,
    lead: int | None = None,
    model: PathLike | Sequence[PathLike] = BUILTIN,
    workspace: PathLike | None = None,
    sensor: str | None = None,
    data: PathLike | None = None,
    indices: PathLike | None = None,
    global_data: PathLike | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    offline: bool = False,
    out: PathLike | None = None,
) -> dict[str, Any]:
    """Explain the forecast that `predict` writes for `date`. The result is what explanation.json holds.

    It covers the region, the fire or place `at` a longitude and latitude, or the polygons of the file `area`.
    With a benchmark folder as `data`, it covers one `sample` of the `test` files, or the mean over `limit` of them.
    """
    bundles, point = open_bundles(model), None if at is None else parse_place(at)
    chosen = _method(check_choice("method", method, METHODS), draws, check_seed(seed), layer, bundles)
    if radius is not None and point is None:
        raise WfcastError("--radius is the distance around a point. Give --at LON,LAT too.")
    of_benchmarks = {"test": test, "sample": sample is not None, "limit": limit is not None}
    if bundles[0].kind == OUTLOOK:
        from wfcast.outlook.explanation import explain_outlook
        from wfcast.outlook.sources import Locations

        refuse_unused("a seasonal model", **of_benchmarks)
        if chosen.name != "shapley":
            raise WfcastError("A seasonal model is explained by Shapley values. Leave out --method.")
        refuse_unused(
            "a seasonal model", radius=radius, area=area, draws=draws, sensor=sensor, scheduler=scheduler
        )
        locations = Locations.of(workspace, data, indices, global_data)
        return explain_outlook(
            bundles[0], locations, optional_period(date), lead, point, device, optional_path(out)
        )
    refuse_unused("a next-day model", indices=indices, global_data=global_data)
    models = [Model(bundle, device) for bundle in bundles]
    if path := optional_path(data):
        from wfcast.attribution.samples import DEFAULT_LIMIT, explain_benchmark
        from wfcast.sources.spread_benchmarks import BenchmarkFolder

        later = lead not in (None, 1)
        refuse_unused(
            "a benchmark", date=date, at=point, area=area, sensor=sensor, scheduler=scheduler, lead=later
        )
        refuse_unused("--sample", limit=limit is not None and sample is not None)
        name = f"{'+'.join(bundle.path.name for bundle in bundles)}-{path.resolve().name}"
        part = "-".join(filter(None, [chosen.name, test, None if sample is None else str(sample)]))
        folder = optional_path(out) or workspace_path(workspace) / "explanations" / name / part.replace(
            ":", "-"
        )
        most = DEFAULT_LIMIT if limit is None else limit
        return explain_benchmark(models, BenchmarkFolder.open(path), test, chosen, sample, most, folder)
    refuse_unused("a workspace; it goes with --data", **of_benchmarks)
    refuse_unused("--at", area=area and point)
    dates = optional_period(date)
    plan = make_plan(Workspace.open(workspace), models, dates, 1 if lead is None else lead, sensor, offline)
    day, outline = plan.dates[0], optional_path(area)
    if point:
        where = areas.around(plan, day, point, radius)
    else:
        where = areas.outlined(plan, outline) if outline else areas.whole_region(plan)
    return explain_forecast(plan, day, where, chosen, optional_path(out), scheduler)


def _method(name: str, draws: int | None, seed: int, layer: str | None, bundles: list[Bundle]) -> Method:
    scattered = name == "gradient-shap" and any(bundle.stored.get("layers") for bundle in bundles)
    method = Method(
        name, (DRAWS_WITH_LAYERS if scattered else DEFAULT_DRAWS) if draws is None else draws, seed, layer
    )
    refuse_unused(
        f"--method {method.name}",
        layer=layer and method.name != "gradcam",
        draws=draws and method.name in ("ig", "gradcam"),
    )
    return method
