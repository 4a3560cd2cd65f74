"""`predict`: forecasts from any stored model."""

from collections.abc import Sequence

from wfcast.arguments import PathLike, as_path, optional_path, refuse_unused
from wfcast.cube.workspace import Workspace
from wfcast.days import DateLike, optional_period
from wfcast.files import refuse_overwriting
from wfcast.forecast.inference import LARGEST_TILE, Model
from wfcast.forecast.planning import CHUNK, make_plan
from wfcast.forecast.prediction import write_forecasts
from wfcast.forecast.result import Forecast
from wfcast.models.bundle import BUILTIN, OUTLOOK, open_bundles
from wfcast.products.names import ranking_names


def predict(
    date: DateLike | None = None,
    *,
    until: DateLike | None = None,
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
    assets: PathLike | None = None,
    assets_crs: str | None = None,
    out: PathLike | None = None,
    chunk: int = CHUNK,
    tile: int = LARGEST_TILE,
) -> list[Forecast]:
    """Write a forecast for each day from `date` to `until`; by default, the day after the latest complete one.

    Several models predict as an ensemble. `assets` is a file of places to rank by their risk.
    `chunk` and `tile`, in cells, trade memory for speed and change no value.
    """
    bundles, dates = open_bundles(model), optional_period(date, until)
    if bundles[0].kind == OUTLOOK:
        from wfcast.outlook.prediction import predict_outlook
        from wfcast.outlook.sources import Locations

        refuse_unused("a seasonal model", sensor=sensor, scheduler=scheduler, assets=assets)
        locations = Locations.of(workspace, data, indices, global_data)
        return predict_outlook(bundles[0], locations, dates, lead, device, precision, optional_path(out))
    refuse_unused(
        "a next-day model, which reads the workspace", data=data, indices=indices, global_data=global_data
    )
    models = [Model(bundle, device, precision or "float32", tile) for bundle in bundles]
    plan = make_plan(Workspace.open(workspace), models, dates, 1 if lead is None else lead, sensor, offline)
    plan.chunk = chunk
    places = None
    if assets is not None:
        from wfcast.forecast.assets import Assets

        written = [name for day in plan.dates for name in ranking_names(day)]
        refuse_overwriting([as_path(assets)], optional_path(out) or plan.folder("forecasts"), written)
        places = Assets.read(as_path(assets), assets_crs, plan.workspace)
    return write_forecasts(plan, optional_path(out), scheduler, places)
