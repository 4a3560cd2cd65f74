"""`report`: the morning's briefing as one HTML file that works offline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from wfcast import __version__
from wfcast.arguments import PathLike, optional_path
from wfcast.briefing.fires import active_fires
from wfcast.briefing.layers import analysis_layers, forecast_layer
from wfcast.briefing.map import MOST_DETECTIONS, draw_map
from wfcast.briefing.verification import Verified, verify
from wfcast.cube.workspace import Workspace
from wfcast.days import DateLike, optional_period, to_date, today
from wfcast.features.fire import ACTIVE_DAYS, HISTORY_DAYS, days_before
from wfcast.files import write_text
from wfcast.forecast.inference import Model
from wfcast.forecast.planning import NoForecastError, Plan, make_plan
from wfcast.forecast.prediction import write_forecasts
from wfcast.forecast.provenance import NEARLY_ALL
from wfcast.forecast.result import Forecast
from wfcast.geo.distances import describe_distance
from wfcast.geo.grids import cell_size
from wfcast.geo.places import describe_place
from wfcast.models.bundle import BUILTIN, open_bundles

VERIFIED_DAYS = 7


@dataclass(frozen=True)
class Report:
    path: Path
    # One for each lead.
    forecasts: list[Forecast]
    verification: list[Verified]


def report(
    date: DateLike | None = None,
    *,
    model: PathLike | Sequence[PathLike] = BUILTIN,
    workspace: PathLike | None = None,
    sensor: str | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    offline: bool = False,
    out: PathLike | None = None,
) -> Report:
    """Write report.html for `date`; by default, the day after the latest complete one.

    It issues a forecast for each lead, and keeps them in the workspace as `predict` does.
    """
    opened, dates = Workspace.open(workspace), optional_period(date)
    models = [Model(bundle, device) for bundle in open_bundles(model)]
    plan = make_plan(opened, models, dates, 1, sensor, offline)
    (issue,) = plan.dates
    leads = range(1, min(model.card.leads for model in models) + 1)
    forecasts = [
        write_forecasts(replace(plan, lead=lead, dates=[issue + lead - 1]), None, scheduler)[0]
        for lead in leads
    ]
    fires, active = active_fires(plan, issue, forecasts[0].path)
    verification = _verify_week(plan, issue, scheduler, offline)

    layers = [*(forecast_layer(forecast, opened.grid) for forecast in forecasts), *analysis_layers(opened)]
    recent = plan.evidence.fires.detections.during(days_before(issue, ACTIVE_DAYS))
    # VIIRS puts dozens in a cell, whose dots would hide its forecast.
    detections = recent.latest_in_each_cell(opened.grid)
    scripts, element = draw_map(layers, opened.outline, detections, fires)
    templates = Environment(
        loader=PackageLoader("wfcast.briefing", ""), autoescape=True, undefined=StrictUndefined
    )
    page = templates.get_template("page.html").render(
        tags=forecasts[0].provenance,
        forecasts=forecasts,
        layers=layers,
        fires=fires,
        active=active,
        verification=verification,
        scripts=scripts,
        element=element,
        bounds=opened.outline.bounds,
        cell=describe_distance(cell_size(opened.grid)),
        past=issue < today() and not plan.simulated,
        today=to_date(today()),
        thinned=len(detections) > MOST_DETECTIONS,
        nearly_all=NEARLY_ALL,
        active_days=ACTIVE_DAYS,
        history_days=HISTORY_DAYS,
        place=describe_place,
        version=__version__,
    )
    folder = optional_path(out) or opened.path / "reports" / str(to_date(issue))
    return Report(write_text(folder / "report.html", page), forecasts, verification)


def _verify_week(plan: Plan, issue: int, scheduler: str | None, offline: bool) -> list[Verified]:
    try:
        week = make_plan(
            plan.workspace,
            plan.models,
            days_before(issue, VERIFIED_DAYS),
            1,
            plan.sensor,
            offline,
            verify=True,
        )
    except NoForecastError:
        return []
    return verify(week, week.folder("forecasts"), scheduler)
