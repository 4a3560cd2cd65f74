"""Which outlooks a request means, and what each says of itself."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wfcast.days import describe, to_date, today
from wfcast.errors import WfcastError
from wfcast.models.bundle import Bundle
from wfcast.outlook.card import OutlookCard, days_used
from wfcast.outlook.inference import Model
from wfcast.outlook.inputs import MOST_OVERDUE, Inputs, Outlook
from wfcast.outlook.sources import Sources
from wfcast.products.stac import valid_window

log = logging.getLogger(__name__)


def latest_issue(card: OutlookCard, sources: Sources) -> int:
    """The last period at whose start an outlook could have been issued from these data."""
    needs = [(card.variables("fire")[-1], sources.cube, 0)]
    drivers = card.variables("drivers")
    needs += [(driver, sources.cube, MOST_OVERDUE) for driver in drivers]
    needs += [(of, sources.view, MOST_OVERDUE) for of in card.variables("global") if of not in drivers]
    last_days = [
        cube.calendar.days(cube.edge_period(variable.name) + 1 + overdue)[-1] + variable.latency
        for variable, cube, overdue in needs
        if not cube.is_static(variable.name)
    ]
    return sources.cube.calendar.number(min(*last_days, today()))


def choose_outlooks(model: Model, sources: Sources, dates: range | None, lead: int | None) -> list[Outlook]:
    """Without a date, the latest issue at each lead. Without a lead, the shortest that the data allow."""
    calendar, leads = sources.cube.calendar, model.leads(lead)
    if dates is None:
        issue = latest_issue(model.card, sources)
        return [Outlook(calendar, issue + lead - 1, lead) for lead in leads]
    targets = range(calendar.number(dates[0]), calendar.number(dates[-1]) + 1)
    if (days := calendar.days(targets[0])).start != dates[0]:
        log.info("%s lies in the period %s.", to_date(dates[0]), describe(days))
    issue = latest_issue(model.card, sources) if len(leads) > 1 else 0
    return [
        Outlook(calendar, target, next((lead for lead in leads if target - lead < issue), leads[-1]))
        for target in targets
    ]


def stage(model: Model, sources: Sources, outlooks: Sequence[Outlook], scratch: Path) -> Inputs:
    """The inputs of these outlooks, all of which must be possible."""
    inputs = Inputs.stage(model.card, sources, model.climatologies, outlooks, scratch)
    for outlook in outlooks:
        if lacking := inputs.lacking(outlook):
            raise WfcastError(
                f"The outlook for {describe(outlook.days)} at lead {outlook.lead} needs {lacking}, and there is none. "
                "Give data that hold it (for a workspace, `wfcast fetch --layers seasonal`), or another --date."
            )
    trained = days_used(model.card, "period")
    if any(outlook.days.start in trained for outlook in outlooks):
        log.warning("The model was trained on %s, so there it has seen the answer.", describe(trained))
    return inputs


def provenance(bundle: Bundle, model: Model, inputs: Inputs, outlook: Outlook) -> dict[str, Any]:
    """Nothing here depends on data later than the issue time."""
    card, cube, grid = model.card, inputs.sources.cube, inputs.grid
    start, end = valid_window(outlook.days)
    size = f"{grid.affine.a:g}°" if grid.crs and grid.crs.geographic else f"{grid.affine.a / 1000:g} km"
    tags = {
        "meaning": f"Probability that {card.variables('fire')[0].name} is above 0 in the {size} cell during "
        f"{describe(outlook.days)}",
        "model": bundle.label,
        "model_knows": card.knows,
        "precision": model.precision,
        "lead": outlook.lead,
        "periods": outlook.calendar.kind,
        "issued": f"{to_date(outlook.issued)}T00:00:00Z",
        "valid_start": start,
        "valid_end": end,
        "source": cube.name,
        "climatology": card.training["period"],
        "in_training_years": outlook.days.start in days_used(card, "period"),
        "fire_last_day": str(to_date(outlook.calendar.days(inputs.last_fire(outlook))[-1])),
    }
    for role, fields in (("layer", inputs.drivers), ("global", inputs.view_fields)):
        for field in fields:
            days = (
                "static" if field.static else describe(field.cube.calendar.days(field.period(outlook) or 0))
            )
            tags[f"{role}_{field.variable.name}"] = f"{days}, from {field.cube.name}"
    if inputs.index_variables:
        year, month = divmod(inputs.index_months(outlook)[-1], 12)
        known = inputs.indices(outlook)[1]
        tags["indices_last_month"] = f"{1970 + year}-{month + 1:02}"
        tags["indices_known"] = f"{known.sum():.0f} of {known.size} values"
    return tags | {"simulated": card.simulated or inputs.sources.simulated}
